"""Run submissions on this machine: start the fork server, verify the sandbox, and fill a pool."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from ..confine.affinity import list_cores
from ..confine.launch import ForkServer, start_fork_server
from ..confine.runner import iterate_in_runner
from ..course.exercise import Exercise
from ..models import Baseline, Outcome, Submission
from .options import RunOptions, ignore_progress
from .pool import map_in_parallel

# The solution's baseline, or a submission's cache key and outcome.
RunEvent = Baseline | tuple[str, Outcome]

_SOLUTION_KEY = "solution"
_WORKER_DIED_MESSAGE = (
    "The grader's worker process died twice on this submission. Check the available memory."
)


def run_on_host(
    exercise: Exercise, pending: dict[str, Submission], needs_baseline: bool, options: RunOptions
) -> Generator[RunEvent, None, None]:
    """Yield the baseline if it is needed, then the outcome of each of `pending` as it finishes."""
    with ExitStack() as stack:
        server = options.fork_server or stack.enter_context(start_fork_server(options.confined))
        picklable_options = replace(options, fork_server=None, on_progress=ignore_progress)
        generate = partial(_run_tasks, exercise, pending, needs_baseline, picklable_options)
        yield from iterate_in_runner(server, generate)


def _run_tasks(
    exercise: Exercise,
    pending: dict[str, Submission],
    needs_baseline: bool,
    options: RunOptions,
    fork_server: ForkServer,
) -> Iterator[RunEvent]:
    from .worker import open_worker  # it imports torch, which only the runner has loaded

    with open_worker(exercise, fork_server, options) as worker:
        # The solution is the first task, so that no core waits for it.
        tasks = {_SOLUTION_KEY: worker.solution} | pending if needs_baseline else pending
        keys = list(tasks)
        process_count = options.jobs or len(list_cores())
        results = map_in_parallel(
            lambda index: worker.run(tasks[keys[index]]), len(keys), process_count
        )
        outcomes = {}  # withheld until the solution has passed
        with closing(results):
            for index, outcome in results:
                outcomes[keys[index]] = outcome or Outcome(grader_error=_WORKER_DIED_MESSAGE)
                if _SOLUTION_KEY in outcomes:
                    yield worker.create_baseline(outcomes.pop(_SOLUTION_KEY))
                    needs_baseline = False
                if not needs_baseline:
                    yield from outcomes.items()
                    outcomes.clear()
