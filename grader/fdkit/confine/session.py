"""Send one submission's requests to a sandboxed child, and restart the child after a fault."""

import socket
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from ..course.settings import Limits
from ..errors import GraderError, KitError
from ..harness.protocol import CallbackHandler, Fault, Reply, Request
from ..models import Submission
from .framing import ChildConfiguration, SelfTestTargets
from .launch import ForkServer
from .process import ChildFaultError, ChildProcess, ExternalKillError, Timeout

MAX_CONSECUTIVE_TIMEOUTS = 8  # after these, a function is not called again
WHOLE_FILE_SECONDS = 60  # for executing a submission's whole file, in all of its processes

_CONFINEMENT_ADVICE = (
    "Use Linux 5.13 or later with Landlock enabled, and keep the kit and the submissions out of "
    "Python's and the system's library directories. Without Landlock, grade as root, `chmod 700` "
    "the kit, submissions and output directories, and use a Python that every user can read. "
    "For code that you trust, --unconfined disables the sandbox."
)


class _Call(NamedTuple):
    child: ChildProcess | None
    timeout: Timeout  # what remains of it


class SandboxSession:
    """A `Transport` with a time budget for each function, so a hang affects no other function."""

    def __init__(
        self,
        supervisor: socket.socket,
        confined: bool,
        submission: Submission,
        limits: Limits,
        supplied_modules: dict[str, str] | None = None,
        is_whole_file: bool = False,
    ) -> None:
        self.timed_out_functions: set[str] = set()  # their calls get only `retry_seconds`
        self.has_slow_slice = False  # whether loading alone has used up a function's budget
        self.captured_output = bytearray()
        self.accounted_seconds: dict[str, float] = defaultdict(float)  # by function name
        self._supervisor = supervisor
        self._call_timeout = _create_timeout("call timeout", "call_seconds", limits)
        self._retry_timeout = _create_timeout("call timeout", "retry_seconds", limits)
        self._function_budget = _create_timeout("total time limit", "function_seconds", limits)
        self._training_budget = _create_timeout("total time limit", "call_seconds", limits)
        self._configuration = ChildConfiguration(
            confined=confined,
            memory_mb=limits.memory_mb,
            output_mb=limits.output_mb,
            main_filename=submission.main_filename,
            files=submission.files,
            supplied_modules=supplied_modules or {},
            is_whole_file=is_whole_file,
            statement_seconds=limits.call_seconds,
            barred_packages=limits.barred_packages,
        )
        self._child: ChildProcess | None = None
        self._waiting_calls: list[_Call] = []  # for a callback's result; the innermost is last
        self._loaded_functions: set[str] = set()  # in the current child
        self._load_faults: dict[str, Fault] = {}
        self._consecutive_timeouts: dict[str, list[Fault]] = defaultdict(list)  # by function name
        self._remaining_whole_file_seconds: float = WHOLE_FILE_SECONDS
        self._external_kill_count = 0

    def send(self, request: Request, on_callback: CallbackHandler | None = None) -> Reply:
        return complete_request(self.exchange, request, on_callback)

    def exchange(self, request: Request) -> Reply:
        """Send one message, and return the next: the request's result, or else a callback.

        A "return" request resumes the call that is waiting for the latest callback.
        """
        if request.action == "return":
            return self._resume_call(request)
        budget = self._function_budget
        step = request.remote_step  # it has its own budget, charged to no graded function
        functions = step.functions if step else (request.function,)
        for name in functions:
            if fault := self._get_repeated_timeout(name) or self._load_function(name):
                return Reply(fault=fault)
        if step and step.is_training_step:
            return self._start_call(request, self._retry_timeout, self._training_budget)
        is_hanging = any(self._consecutive_timeouts[name] for name in functions)
        has_timed_out = is_hanging or request.function in self.timed_out_functions
        timeout = self._retry_timeout if has_timed_out else self._call_timeout
        return self._start_call(request, timeout, budget)

    def close(self) -> None:
        """Stop the current child. The next request starts a new one."""
        child, self._child = self._child, None
        self._loaded_functions.clear()
        if child:
            child.close()

    def _get_repeated_timeout(self, name: str) -> Fault | None:
        """Return the fault that stands for each further call of a function that always hangs."""
        timeouts = self._consecutive_timeouts[name]
        return timeouts[0] if len(timeouts) >= MAX_CONSECUTIVE_TIMEOUTS else None

    def _load_function(self, name: str) -> Fault | None:
        """Load the function `name` if necessary. A failed load is not retried."""
        if name in self._loaded_functions or name in self._load_faults:
            return self._load_faults.get(name)
        is_first_load = name not in self.accounted_seconds
        request = Request("load", name)
        if self._configuration.is_whole_file:  # the experiments are charged to no function
            initial_seconds = self.accounted_seconds[name]
            seconds = max(self._remaining_whole_file_seconds, 0)
            description = f"the limit of {WHOLE_FILE_SECONDS} s for the whole file"
            reply = self._send_to_child(request, Timeout(seconds, description))
            self._remaining_whole_file_seconds -= self.accounted_seconds[name] - initial_seconds
            self.accounted_seconds[name] = initial_seconds
        else:
            budget = self._function_budget
            reply = self._start_call(request, budget, budget)
            self.has_slow_slice |= is_first_load and self.accounted_seconds[name] >= budget.seconds
        if reply.fault:
            self._load_faults[name] = reply.fault
        else:
            self._loaded_functions.add(name)
        return reply.fault

    def _start_call(self, request: Request, timeout: Timeout, budget: Timeout) -> Reply:
        """Send `request`. `timeout` limits this call, and `budget` all calls of its function."""
        remaining_seconds = budget.seconds - self.accounted_seconds[request.function]
        if remaining_seconds <= 0:
            message = f"{request.function} exceeded {budget.description}"
            return Reply(fault=Fault("timeout", message))
        if remaining_seconds < timeout.seconds:
            timeout = Timeout(remaining_seconds, budget.description)
        return self._continue_call(request, timeout)

    def _resume_call(self, response: Request) -> Reply:
        call = self._waiting_calls.pop()
        if self._child is call.child:
            return self._continue_call(response, call.timeout)
        # A call inside the callback has stopped the child.
        self.close()
        fault = response.fault or Fault("crashed", "the process ended during a callback")
        return self._finish_call(response, Reply(fault=fault))

    def _continue_call(self, request: Request, timeout: Timeout) -> Reply:
        """Send `request`. The time that the test spends in a callback does not count."""
        name = request.function
        initial_seconds = self.accounted_seconds[name]
        reply = self._send_to_child(request, timeout)
        if reply.callback_id is None:
            return self._finish_call(request, reply)
        remaining_seconds = timeout.seconds - (self.accounted_seconds[name] - initial_seconds)
        if remaining_seconds > 0:
            remaining_timeout = Timeout(remaining_seconds, timeout.description)
            self._waiting_calls.append(_Call(self._child, remaining_timeout))
            return reply
        self.close()
        fault = Fault("timeout", f"{name} exceeded {timeout.description}")
        return self._finish_call(request, Reply(fault=fault))

    def _finish_call(self, request: Request, reply: Reply) -> Reply:
        if reply.fault and reply.fault.kind == "timeout":
            self.timed_out_functions.add(request.function)
            self._consecutive_timeouts[request.function].append(reply.fault)
        elif not reply.fault and request.action != "load":
            self._consecutive_timeouts[request.function].clear()
        if reply.fault and reply.fault.kind == "out of memory":
            self.close()
        return reply

    def _send_to_child(self, request: Request, timeout: Timeout) -> Reply:
        if self._child is None:
            self._child = ChildProcess(self._supervisor, self._configuration, self.captured_output)
        child = self._child
        initial_seconds = child.accounted_seconds
        try:
            return child.send_request(request, timeout)
        except ChildFaultError as error:
            self.close()
            return Reply(fault=error.fault)
        except ExternalKillError:
            self.close()
            self._external_kill_count += 1
            if self._external_kill_count == 1:  # possibly unrelated: the caller reruns the case
                raise
            message = f"the system killed the process again, during a call of {request.function}"
            return Reply(fault=Fault("out of memory", message))
        finally:
            self.accounted_seconds[request.function] += child.accounted_seconds - initial_seconds


def complete_request(
    exchange: Callable[[Request], Reply], request: Request, on_callback: CallbackHandler | None
) -> Reply:
    """Send `request` through `exchange`, answer each callback, and return the final reply."""
    reply = exchange(request)
    while on_callback and reply.callback_id is not None:
        reply = exchange(on_callback(reply))
    return reply


def verify_confinement(
    fork_server: ForkServer, secret_paths: Iterable[Path], limits: Limits
) -> None:
    """Run the self-test in a child, and raise KitError if it reports any failure."""
    resolved_paths = [str(path.resolve()) for path in secret_paths]
    targets = SelfTestTargets(resolved_paths, fork_server.grader_pid)
    configuration = ChildConfiguration(
        confined=True, memory_mb=limits.memory_mb, output_mb=limits.output_mb, self_test=targets
    )
    try:
        with fork_server.start_supervisor() as supervisor:
            child = ChildProcess(supervisor, configuration, captured_output=bytearray())
            child.close()
        failures = child.isolation_failures
    except (GraderError, OSError) as error:
        failures = [f"The sandbox did not start. {error}"]
    if failures:
        failure_lines = "".join(f"  {failure}\n" for failure in failures)
        raise KitError(
            "Student code cannot be confined here, so nothing was graded.\n"
            f"{failure_lines}{_CONFINEMENT_ADVICE}"
        )


def _create_timeout(limit_name: str, setting_name: str, limits: Limits) -> Timeout:
    seconds = getattr(limits, setting_name)
    return Timeout(seconds, f"its {limit_name} of {seconds:g} s ({setting_name})")
