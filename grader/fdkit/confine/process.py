"""The grader's handle to one child process: start it, exchange frames with it, and stop it."""

import contextlib
import dataclasses
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..errors import GraderError
from ..harness.connection import MALFORMED_REPLY_FAULT
from ..harness.protocol import Fault, Reply, Request
from .affinity import list_cores, set_cores
from .framing import ChildConfiguration, encode_frame, pop_message, receive_message
from .resource_monitor import (
    POLL_INTERVAL_SECONDS,
    ResourceLimitError,
    ResourceMonitor,
    create_disk_quota_error,
)
from .stack_dump import STACK_DUMP_SIGNAL, find_student_frame

STALL_TIMEOUT_SECONDS = 600  # wall-clock time of one call; exceeding it is a grader error
EXIT_TIMEOUT_SECONDS = 0.2  # accounted time between closing the channel and exiting
STACK_DUMP_TIMEOUT_SECONDS = 0.2  # accounted time in which a child must report its stack
EXIT_POLL_INTERVAL_SECONDS = 0.001
MAX_CAPTURED_OUTPUT_BYTES = 4000
READ_SIZE_BYTES = 1 << 16

_START_CHILD_COMMAND = b"s"
_STOP_CHILD_COMMAND = b"e"


class ChildFaultError(Exception):
    """Student code has made the child unusable."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class ExternalKillError(Exception):
    """The child received SIGKILL from an administrator or the kernel's out-of-memory killer."""


@dataclass(frozen=True)
class Timeout:
    seconds: float  # of accounted time
    description: str  # the limit and its configured value, for the fault's message


class ChildProcess:
    def __init__(
        self,
        supervisor: socket.socket,
        configuration: ChildConfiguration,
        captured_output: bytearray,
    ) -> None:
        """Start a child. The start of its stdout and stderr is appended to `captured_output`."""
        self._supervisor = supervisor
        self._output_mb = configuration.output_mb
        self._captured_output = captured_output
        self._receive_buffer = bytearray()
        self._exit_code: int | None = None
        self._channel, child_channel = socket.socketpair()
        self._output_fd, child_output_fd = os.pipe()
        self._main_filename = configuration.main_filename
        self._stack_dump_fd, child_stack_dump_fd = os.pipe()
        os.set_blocking(self._stack_dump_fd, False)
        self._stack_dump = b""
        try:
            with (
                child_channel,
                os.fdopen(child_output_fd, "wb"),
                os.fdopen(child_stack_dump_fd, "wb"),
            ):
                descriptors = [child_channel.fileno(), child_output_fd, child_stack_dump_fd]
                socket.send_fds(supervisor, [_START_CHILD_COMMAND], descriptors)
            pid, scratch_directory = receive_message(supervisor, tuple[int, str])
            self._scratch_directory = Path(scratch_directory)
            set_cores(pid, list_cores())
            self._channel.sendall(encode_frame(configuration))
            self.isolation_failures = receive_message(self._channel, list[str])
            self._monitor = ResourceMonitor(pid, scratch_directory, self._output_mb)
        except (OSError, EOFError, psutil.Error) as error:
            output = os.read(self._output_fd, MAX_CAPTURED_OUTPUT_BYTES).decode(errors="replace")
            self.close()
            raise GraderError(f"The child process did not start. {output.strip()}") from error
        self._channel.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._poller.register(self._output_fd, select.POLLIN)

    @property
    def accounted_seconds(self) -> float:
        return self._monitor.accounted_seconds

    def send_request(self, request: Request, timeout: Timeout) -> Reply:
        """Send `request` and return the reply.

        Raises:
            ChildFaultError: The child exceeded a limit, exited or sent a malformed reply.
            ExternalKillError: Another process or the kernel killed the child.
        """
        try:
            reply = self._wait_for_reply(request, timeout)
        except ResourceLimitError as error:
            fault = Fault(error.kind, f"{request.function} {error.description}")
            if error.kind == "timeout":
                self._request_stack_dump()
                fault = self._add_location(fault)
            raise ChildFaultError(fault) from None
        if request.action == "load" and reply.callback_id is not None:
            raise ChildFaultError(MALFORMED_REPLY_FAULT)
        return reply

    def close(self) -> int:
        """Kill the child if it is still running, and return its exit code."""
        if self._exit_code is None:
            self._exit_code = 0  # so that a failed close is not repeated
            try:
                self._supervisor.sendall(_STOP_CHILD_COMMAND)
                self._exit_code = receive_message(self._supervisor, int)
            except (OSError, EOFError) as error:
                raise GraderError("The supervisor process exited unexpectedly.") from error
            finally:
                self._channel.close()
                os.close(self._output_fd)
                os.close(self._stack_dump_fd)
        return self._exit_code

    def _wait_for_reply(self, request: Request, timeout: Timeout) -> Reply:
        unsent = memoryview(encode_frame(request))
        start_time = time.monotonic()
        deadline = None
        while True:
            if unsent:
                unsent = self._send_bytes(unsent)
            events = dict(self._poller.poll(POLL_INTERVAL_SECONDS * 1000))
            if self._output_fd in events:
                self._read_output()
            if events.get(self._channel.fileno(), 0) & ~select.POLLOUT:
                reply = self._read_reply(request.function)
                if reply is not None and not unsent:
                    if self._monitor.is_sample_due():
                        self._monitor.sample_usage(count_sleep=False)
                    return reply
            if not self._monitor.is_sample_due():
                continue
            elapsed_seconds = time.monotonic() - start_time
            self._monitor.sample_usage(count_sleep=elapsed_seconds >= POLL_INTERVAL_SECONDS)
            if deadline is None:  # the first sample may include time from earlier calls
                deadline = self.accounted_seconds + timeout.seconds
            if self.accounted_seconds >= deadline:
                raise ResourceLimitError("timeout", f"exceeded {timeout.description}")
            if elapsed_seconds > STALL_TIMEOUT_SECONDS:
                raise GraderError(
                    f"{request.function} neither returned nor reached its timeout in "
                    f"{STALL_TIMEOUT_SECONDS} s of wall-clock time. The machine is overloaded."
                )

    def _send_bytes(self, data: memoryview) -> memoryview:
        """Send what fits in the socket's buffer, and return the remainder."""
        # If the child has exited, the next read reports it.
        with contextlib.suppress(BlockingIOError, ConnectionError):
            sent_count = self._channel.send(data)
            data = data[sent_count:]
        self._poller.modify(self._channel, select.POLLIN | (select.POLLOUT if data else 0))
        return data

    def _read_output(self) -> None:
        data = os.read(self._output_fd, READ_SIZE_BYTES)
        if not data:
            self._poller.unregister(self._output_fd)
        remaining_capacity = MAX_CAPTURED_OUTPUT_BYTES - len(self._captured_output)
        self._captured_output += data[:remaining_capacity]
        self._monitor.record_output(len(data))

    def _read_reply(self, function_name: str) -> Reply | None:
        """Read from the channel. Return the reply if it is complete, otherwise None."""
        try:
            data = self._channel.recv(READ_SIZE_BYTES)
        except ConnectionError:
            data = b""
        if not data:
            raise self._classify_exit(function_name)
        self._receive_buffer += data
        try:
            reply = pop_message(self._receive_buffer, Reply)
        except ValueError:
            raise ChildFaultError(MALFORMED_REPLY_FAULT) from None
        if reply is not None and self._receive_buffer:  # trailing bytes
            raise ChildFaultError(MALFORMED_REPLY_FAULT)
        return reply

    def _classify_exit(self, function_name: str) -> Exception:
        """Return the exception that explains why the channel closed."""
        if not self._wait_until(self._monitor.has_exited, EXIT_TIMEOUT_SECONDS):
            # Student code closed the descriptor and kept running.
            return ChildFaultError(MALFORMED_REPLY_FAULT)
        self._read_student_frame()
        exit_code = self.close()
        if exit_code >= 0:
            message = f"{function_name} exited the process with status {exit_code}"
            return ChildFaultError(Fault("exited", message))
        signal_number = -exit_code
        if signal_number == signal.SIGKILL:
            return ExternalKillError()
        if signal_number == signal.SIGXFSZ:
            return create_disk_quota_error(self._output_mb)
        description = signal.strsignal(signal_number)
        message = f"{function_name} was terminated by signal {signal_number} ({description})"
        return ChildFaultError(self._add_location(Fault("crashed", message)))

    def _request_stack_dump(self) -> None:
        """Signal the child, and wait until its stack dump shows a frame of the submission."""
        self._monitor.send_signal(STACK_DUMP_SIGNAL)
        with contextlib.suppress(ResourceLimitError):  # the timeout remains the fault
            self._wait_until(
                lambda: self._read_student_frame() or self._monitor.has_exited(),
                STACK_DUMP_TIMEOUT_SECONDS,
            )

    def _read_student_frame(self) -> tuple[str, int] | None:
        if self._exit_code is None and len(self._stack_dump) < READ_SIZE_BYTES:
            with contextlib.suppress(BlockingIOError):
                self._stack_dump += os.read(self._stack_dump_fd, READ_SIZE_BYTES)
        return find_student_frame(self._stack_dump, self._main_filename, self._scratch_directory)

    def _add_location(self, fault: Fault) -> Fault:
        filename, line = self._read_student_frame() or ("", 0)
        return dataclasses.replace(fault, filename=filename, line=line)

    def _wait_until(self, condition: Callable[[], object], timeout_seconds: float) -> bool:
        """Return True if `condition` holds within `timeout_seconds` of accounted time."""
        deadline = self.accounted_seconds + timeout_seconds
        while not condition():
            time.sleep(EXIT_POLL_INTERVAL_SECONDS)
            if self._monitor.is_sample_due():
                self._monitor.sample_usage(count_sleep=True)
            if self.accounted_seconds >= deadline:
                return False
        return True
