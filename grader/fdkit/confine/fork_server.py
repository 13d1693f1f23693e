"""The process that every child is forked from. It holds torch, and no test, solution or seed.

For each command on the control socket, it forks a runner or a supervisor. A supervisor runs one
child at a time. When its worker exits, it kills the child and removes the scratch directory.
"""

import contextlib
import gc
import json
import os
import shutil
import signal
import socket
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from ..harness.executor import RequestExecutor
from ..harness.loader import Program
from ..harness.protocol import Request
from ..harness.serialization import deserialize_tensor, serialize_tensor
from .backend import SandboxBackend, UnconfinedBackend
from .child import run_child_process
from .framing import ChildConfiguration, encode_frame, pop_message
from .launch import START_RUNNER_COMMAND
from .runner import run_runner

MAX_DESCRIPTOR_COUNT = 3  # in one command


def run_fork_server(control_fd: int, confined: bool) -> None:
    backend = _create_backend(confined)
    _initialize_torch()
    _initialize_harness()
    gc.freeze()  # so that garbage collection in a child does not copy the shared pages
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the forks
    control_socket = socket.socket(fileno=control_fd)

    def execute_command(command: bytes, descriptors: list[int]) -> None:
        control_socket.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if command == START_RUNNER_COMMAND:
            run_runner(descriptors[0], descriptors[1], confined)
        else:
            _run_supervisor(socket.socket(fileno=descriptors[0]), backend)

    for command, descriptors in _receive_commands(control_socket):
        _fork_process(partial(execute_command, command, descriptors), descriptors)


def _create_backend(confined: bool) -> SandboxBackend:
    if not confined:
        return UnconfinedBackend()
    from .linux_backend import LinuxBackend  # its dependencies exist only on Linux

    return LinuxBackend()


def _initialize_torch() -> None:
    """Trigger torch's lazy initialization once, instead of in every child."""
    torch.set_num_threads(1)
    for dtype in (torch.float32, torch.float64):
        matrix = deserialize_tensor(serialize_tensor(torch.eye(3, dtype=dtype)))
        matrix.requires_grad_()
        eigenvalues, eigenvectors = torch.linalg.eigh(matrix.detach())
        product = (eigenvectors * eigenvalues) @ matrix + matrix.T / 2
        root_sum = torch.linalg.eigvalsh(product).clamp(min=0).sqrt().sum()
        scalar = root_sum + matrix.trace() - matrix.square().max() * matrix.norm()
        scalar.backward()
        torch.linalg.cholesky_ex(matrix)


def _initialize_harness() -> None:
    """Build the message decoders and compile the loader's regular expressions once."""
    request = Request("call", "f")
    for message in (ChildConfiguration(True, 0, 0), request):
        pop_message(bytearray(encode_frame(message)), type(message))
    cells = [{"cell_type": "code", "source": "%time x = 1\ny = (\ndef f(): return x"}]
    program = Program("a.ipynb", json.dumps({"cells": cells}).encode())
    encode_frame(RequestExecutor(program, Path()).send(request))


def _run_supervisor(worker_socket: socket.socket, backend: SandboxBackend) -> None:
    """For each start command, send the child's PID and scratch directory, then its exit code."""
    for _, descriptors in _receive_commands(worker_socket):
        scratch_directory = Path(tempfile.mkdtemp(prefix="fdkit-"))
        run_child = partial(run_child_process, descriptors, scratch_directory, backend)
        child_pid = _fork_process(run_child, descriptors)
        try:
            worker_socket.sendall(encode_frame((child_pid, str(scratch_directory))))
            worker_socket.recv(1)  # returns on the stop command, or when the worker exits
        finally:
            os.kill(child_pid, signal.SIGKILL)
            _, wait_status = os.waitpid(child_pid, 0)
            _remove_directory(scratch_directory)
        worker_socket.sendall(encode_frame(os.waitstatus_to_exitcode(wait_status)))


def _receive_commands(connection: socket.socket) -> Iterator[tuple[bytes, list[int]]]:
    """Yield each one-byte command with its descriptors, until `connection` closes."""
    while True:
        command, descriptors, _, _ = socket.recv_fds(connection, 1, MAX_DESCRIPTOR_COUNT)
        if not descriptors:
            return
        yield command, descriptors


def _remove_directory(directory: Path) -> None:
    with contextlib.suppress(RecursionError):  # student code chooses the nesting depth
        shutil.rmtree(directory, ignore_errors=True)


def _fork_process(target: Callable[[], None], descriptors: list[int]) -> int:
    """Run `target` in a fork that takes over `descriptors` and never returns. Return its PID."""
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        target()
    except (EOFError, ConnectionError):
        pass  # the grader has closed the connection
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
