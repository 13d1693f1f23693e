"""Start the fork server, and send it commands. This module does not import torch."""

import contextlib
import ctypes.util
import importlib.util
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import KitError
from .self_test import CANARY_VARIABLE

# One thread for each process, and no GPU: parallelism is across submissions.
SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
}
# The only variables that the fork server inherits from the grader: Python may need them to start.
INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")
_FORK_SERVER_ENVIRONMENT = SINGLE_THREAD_ENVIRONMENT | {
    "MALLOC_ARENA_MAX": "1",  # otherwise each thread may reserve 64 MB of address space
    # Page faults can take most of the time of code with large tensors. So reuse freed blocks up to
    # the maxima of glibc's adaptive thresholds, and request huge pages for larger ones.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Small tensors are allocated fastest from a large thread cache, without the fast bins.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=500:glibc.malloc.mxfast=0",
    "MPLBACKEND": "Agg",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}
_BOOTSTRAP_SOURCE = """
import gc, os, sys
gc.disable()
control_fd, confined, *import_paths = sys.argv[1:]
default_paths, sys.path = sys.path[1:], import_paths
import fdkit  # the grader's own copy, even if another one is installed
sys.path = default_paths + [path for path in import_paths if path not in default_paths]
from fdkit.confine.fork_server import run_fork_server
run_fork_server(int(control_fd), confined=confined == "True")
os._exit(0)
"""
START_SUPERVISOR_COMMAND = b"w"
START_RUNNER_COMMAND = b"r"
EXIT_TIMEOUT_SECONDS = 1  # between the fork server closing its sockets and exiting


@dataclass(frozen=True)
class ForkServer:
    """A trusted process's handle to a running fork server."""

    control_socket: socket.socket
    confined: bool
    grader_pid: int  # of the process that started it
    process: subprocess.Popen[bytes] | None = None  # only in that process

    def start_supervisor(self) -> socket.socket:
        """Return a connection to a new supervisor, which exits when the connection closes."""
        return self._start_process(START_SUPERVISOR_COMMAND)

    def start_runner(self) -> socket.socket:
        """Return a connection to a new runner, which can start supervisors of its own."""
        return self._start_process(START_RUNNER_COMMAND, self.control_socket.fileno())

    def raise_if_exited(self) -> None:
        """Raise KitError if the fork server has exited with an error, as when an import fails."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self.process and (exit_code := self.process.wait(EXIT_TIMEOUT_SECONDS)):
                raise KitError(_describe_exit(exit_code, self.confined))

    def _start_process(self, command: bytes, *descriptors: int) -> socket.socket:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            socket.send_fds(self.control_socket, [command], [child_socket.fileno(), *descriptors])
        return parent_socket


@contextlib.contextmanager
def start_fork_server(confined: bool) -> Iterator[ForkServer]:
    """Start a fork server, and kill it when the context exits."""
    _validate_platform(confined)
    parent_socket, child_socket = socket.socketpair()
    with child_socket, _set_canary_variable():
        arguments = [str(child_socket.fileno()), str(confined), *_find_import_paths()]
        process = subprocess.Popen(
            [sys.executable, "-s", "-u", "-c", _BOOTSTRAP_SOURCE, *arguments],
            pass_fds=[child_socket.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd="/",
            env=_build_environment(),
            start_new_session=True,  # only the grader receives Ctrl-C; it then stops this process
        )
    try:
        yield ForkServer(parent_socket, confined, os.getpid(), process)
    finally:
        parent_socket.close()
        process.kill()
        process.wait()


def _describe_exit(exit_code: int, confined: bool) -> str:
    advice = "Of the environment, it receives only " + ", ".join(INHERITED_VARIABLES) + "."
    if confined and not ctypes.util.find_library("seccomp"):
        advice = "The sandbox needs the library libseccomp2, which is not installed."
    return (
        f"Grading stopped: {sys.executable}, started to run student code, exited with status "
        f"{exit_code}. Its error is printed above. {advice}"
    )


def _build_environment() -> dict[str, str]:
    environment = dict(_FORK_SERVER_ENVIRONMENT)
    for name in filter(os.environ.get, INHERITED_VARIABLES):
        paths = filter(None, os.environ[name].split(os.pathsep))
        environment[name] = os.pathsep.join(map(os.path.abspath, paths))  # the server runs in /
    return environment


def _validate_platform(confined: bool) -> None:
    if os.name != "posix":
        raise KitError(
            f"Grading needs Linux, and the platform is {sys.platform}. Use WSL 2. "
            "`fdkit check` works on any system."
        )
    if confined and sys.platform != "linux":
        raise KitError(
            f"Student code can be confined only on Linux, and the platform is {sys.platform}. "
            "Grade in a Linux container or VM or, for code that you trust, pass --unconfined."
        )


def _find_import_paths() -> list[str]:
    """Return the directories from which this process imports fdkit and torch."""
    specs = [importlib.util.find_spec(package) for package in ("fdkit", "torch")]
    return [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]


@contextlib.contextmanager
def _set_canary_variable() -> Iterator[None]:
    """Set a variable that the self-test detects if a child inherits the grader's environment."""
    os.environ[CANARY_VARIABLE] = "1"
    try:
        yield
    finally:
        del os.environ[CANARY_VARIABLE]
