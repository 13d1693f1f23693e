"""Run a batch of submissions: reuse the cached outcomes, and run and cache the rest."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from ..course.exercise import Exercise
from ..models import Baseline, Outcome, Submission
from .cache import ResultCache, compute_cache_key
from .container.job import run_in_container
from .execution import run_on_host
from .options import RunOptions

_BASELINE_KEY = "baseline"


def run_batch(
    exercise: Exercise, submissions: Sequence[Submission], options: RunOptions
) -> tuple[Baseline, list[Outcome]]:
    """Return an outcome for each submission. One with an intake problem gets an empty outcome."""
    cache = ResultCache(exercise, options)
    keys = [None if item.problem else compute_cache_key(item) for item in submissions]
    distinct = {key: item for key, item in zip(keys, submissions, strict=True) if key}

    baseline = None if options.fresh else cache.read(_BASELINE_KEY, Baseline)
    outcomes: dict[str, Outcome] = {}
    if baseline:
        for key in distinct:
            if (outcome := cache.read(key, Outcome)) and _is_complete(outcome, baseline):
                outcomes[key] = outcome
    pending = {
        key: replace(item, attachments={})  # they are large, and no test reads them
        for key, item in distinct.items()
        if key not in outcomes
    }

    if pending or baseline is None:
        options.on_progress(len(outcomes), len(distinct))
        run = run_in_container if options.use_container else run_on_host
        with closing(run(exercise, pending, baseline is None, options)) as events:
            for event in events:
                if isinstance(event, Baseline):
                    baseline = event
                    cache.write(_BASELINE_KEY, baseline)
                    continue
                key, outcome = event
                outcomes[key] = outcome
                if not outcome.grader_error:
                    cache.write(key, outcome)
                options.on_progress(len(outcomes), len(distinct))
    assert baseline is not None
    return baseline, [outcomes[key] if key else Outcome() for key in keys]


def _is_complete(outcome: Outcome, baseline: Baseline) -> bool:
    """Return True if a cached `outcome` has a verdict for every requirement."""
    return {*outcome.passed, *outcome.failures} == {item.id for item in baseline.requirements}
