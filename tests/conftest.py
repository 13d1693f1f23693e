"""The project's own tests use a fixed course seed, and share the slowest set-up."""

import contextlib
import functools
import os

import pytest

from fdkit.confine.launch import start_fork_server
from fdkit.harness.garbage_collection import reduce_garbage_collection

os.environ["FDKIT_SEED"] = "7305918246"
reduce_garbage_collection()


@pytest.fixture(scope="session", autouse=True)
def get_fork_server():
    """Grade in process with one fork server, which imports torch once. A subprocess has its own."""
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:

        @functools.cache
        def get_server(confined):
            return stack.enter_context(start_fork_server(confined))

        for module in ("fdkit.run.execution", "fdkit.cli.process_setup"):
            patch.setattr(
                f"{module}.start_fork_server",
                lambda confined: contextlib.nullcontext(get_server(confined)),
            )
        yield get_server


@pytest.fixture(scope="session")
def fork_server(get_fork_server):
    return get_fork_server(True)


def pytest_collection_modifyitems(items):
    """Leave the short files for the end of a parallel run, so that all workers finish together."""
    slow_paths = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_paths)
