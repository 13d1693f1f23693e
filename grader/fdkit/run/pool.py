"""Distribute indexed tasks over forked processes, and recover if any process dies."""

import gc
import multiprocessing
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.sharedctypes import Synchronized
from typing import Any, TypeVar

from ..confine.affinity import list_cores, set_cores
from ..confine.lifetime import set_parent_death_signal

T = TypeVar("T")

_task_function: Callable[[int], Any]  # in a pool process: inherited by fork, so never pickled


def map_in_parallel(
    function: Callable[[int], T], task_count: int, process_count: int
) -> Generator[tuple[int, T | None], None, None]:
    """Yield `(index, function(index))` as each task finishes.

    The result is None for a task that kills its process even when it is retried alone.
    """
    pending = set(range(task_count))
    while pending:
        yield from _run_until_pool_breaks(function, pending, process_count)
        # Tasks start in order, so these were running when the pool broke.
        for index in sorted(pending)[:process_count]:
            pending.remove(index)
            yield from list(_run_until_pool_breaks(function, {index}, 1)) or [(index, None)]


def _run_until_pool_breaks(
    function: Callable[[int], T], pending: set[int], process_count: int
) -> Iterator[tuple[int, T | None]]:
    """Run the tasks in `pending`, and remove each from it as it finishes."""
    unrelated_processes = set(multiprocessing.active_children())
    process_count = min(process_count, len(pending))
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(
        max_workers=process_count,
        mp_context=context,
        initializer=_initialize_process,
        initargs=(function, process_count, context.Value("i", 0)),
    )
    with pool:
        try:
            with suppress(BrokenProcessPool):
                indices = {pool.submit(_run_task, index): index for index in sorted(pending)}
                for future in as_completed(indices):
                    result = future.result()
                    index = indices.pop(future)
                    pending.remove(index)
                    yield index, result
        finally:  # after an error, do not wait for a student's infinite loop
            for process in set(multiprocessing.active_children()) - unrelated_processes:
                process.kill()


def _initialize_process(
    function: Callable[[int], Any], process_count: int, started_count: "Synchronized[int]"
) -> None:
    global _task_function
    _task_function = function
    # A worker and its child take turns, which is fastest on one core. With fewer processes than
    # cores, the system chooses better.
    cores = list_cores()
    if process_count == len(cores):
        with started_count.get_lock():
            set_cores(os.getpid(), [cores[started_count.value]])
            started_count.value += 1
    gc.freeze()  # so that garbage collection does not copy the pages shared with the parent
    set_parent_death_signal()


def _run_task(index: int) -> Any:
    return _task_function(index)
