"""Process-wide settings, which only the command line changes."""

import io
import os
import sys

import click

from ..confine.launch import SINGLE_THREAD_ENVIRONMENT, ForkServer, start_fork_server
from ..harness.garbage_collection import reduce_garbage_collection


def configure_standard_streams() -> None:
    """Escape a character that the terminal's encoding lacks, instead of raising."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def configure_grading_process() -> None:
    """Call this before torch is imported: torch reads its thread count from the environment."""
    reduce_garbage_collection()
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # they could deselect or alter graded tests
        os.environ.pop(name, None)


def start_early_fork_server(confined: bool) -> ForkServer:
    """Return a fork server that imports torch while this command reads its input."""
    return click.get_current_context().with_resource(start_fork_server(confined))
