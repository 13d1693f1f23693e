"""Time the line searches for the wrong answers that were written from the handouts alone."""

import os
import time
from collections.abc import Iterator
from statistics import mean
from typing import Any
from unittest import mock

from fdkit.run.diagnosis.diagnoser import Diagnoser
from fdkit.run.kit_imports import import_from_kit
from tests.feedback.helpers import open_diagnosis
from tests.fresh_answers.answers import ANSWER_FILES, read_answers

from .rows import Measurement


def time_line_searches() -> Iterator[Measurement]:
    """Time each search with the confirmation of its repair, on one core for all processes."""
    durations: list[float] = []
    add_repair = Diagnoser._add_repair

    def add_timed_repair(*arguments: Any) -> None:
        start_time = time.perf_counter()
        try:
            add_repair(*arguments)
        finally:
            durations.append(time.perf_counter() - start_time)

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    with mock.patch.object(Diagnoser, "_add_repair", add_timed_repair):
        _diagnose_answers()
    os.sched_setaffinity(0, cores)
    yield Measurement(f"A line search, mean of {len(durations)}", mean(durations))
    yield Measurement("The longest line search", max(durations))


def _diagnose_answers() -> None:
    for path in ANSWER_FILES:
        if not path.stem.endswith("-bugs"):
            continue
        exercise, answers, submissions = read_answers(path)
        with import_from_kit(exercise.root), open_diagnosis(exercise) as diagnose_submission:
            for answer, submission in zip(answers, submissions, strict=True):
                diagnose_submission(submission, *{item["function"] for item in answer["mistakes"]})
