"""Run the grader's own code in a fork of the fork server, which has already imported torch.

This *runner* is trusted and unconfined, so its messages are pickled. It receives the tests' inputs
after the fork, so they never enter the fork server's memory, or a child's.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from ..errors import GraderError, KitError
from ..harness.garbage_collection import reduce_garbage_collection
from .launch import ForkServer

T = TypeVar("T")


@dataclass(frozen=True)
class _ProcessSettings:
    """What a fork of the grader would have inherited."""

    working_directory: Path
    environment: dict[str, str]
    import_paths: list[str]
    dont_write_bytecode: bool

    def apply(self) -> None:
        # The grader can use no relative path in a directory that it may not enter.
        with contextlib.suppress(PermissionError):
            os.chdir(self.working_directory)
        os.environ.update(self.environment | os.environ)
        sys.path[:] = self.import_paths
        sys.dont_write_bytecode = self.dont_write_bytecode


def iterate_in_runner(
    fork_server: ForkServer, generate: Callable[[ForkServer], Iterator[T]]
) -> Generator[T, None, None]:
    """Yield the items of the picklable `generate`, called in a runner. Closing kills the runner."""
    settings = _ProcessSettings(Path.cwd(), dict(os.environ), sys.path, sys.dont_write_bytecode)
    try:
        with Connection(fork_server.start_runner().detach()) as connection:
            connection.send(settings)
            connection.send((generate, fork_server.grader_pid))
            while not isinstance(message := connection.recv(), Exception):
                yield message
    except (EOFError, OSError) as error:
        fork_server.raise_if_exited()
        raise KitError(
            "The process that runs the tests ended unexpectedly. Check the available memory. "
            "Finished scores are kept: run the same command to resume."
        ) from error
    if not isinstance(message, StopIteration):
        raise message


def run_runner(connection_fd: int, control_fd: int, confined: bool) -> None:
    """Runner entry point. Send each generated item, then the exception that ends the iteration."""
    os.setpgid(0, 0)
    reduce_garbage_collection()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # for a test's print
    connection = Connection(connection_fd)
    os.register_at_fork(after_in_child=connection.close)  # a worker must not keep it open
    try:
        connection.recv().apply()
        generate, grader_pid = connection.recv()
        threading.Thread(target=_kill_group_on_disconnect, args=[connection]).start()
        for item in generate(ForkServer(socket.socket(fileno=control_fd), confined, grader_pid)):
            connection.send(item)
        connection.send(StopIteration())
    except KitError as error:
        connection.send(error)
    except BaseException:
        connection.send(GraderError(traceback.format_exc()))


def _kill_group_on_disconnect(connection: Connection) -> None:
    """Wait until the grader closes `connection` or exits, then kill the runner and its workers."""
    connection.poll(timeout=None)
    os.killpg(0, signal.SIGKILL)
