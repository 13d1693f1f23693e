"""Score a gradebook's stored outcomes, with the staff's decisions applied. Runs no student code."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..course.exercise import Exercise
from ..models import (
    NO_WORK_NOTE,
    Adjustment,
    Baseline,
    GradingResult,
    Outcome,
    Submission,
    SubmissionScore,
)
from ..score.adjusting import apply_adjustment
from ..score.class_review import list_class_review_reasons
from ..score.scoring import score_submission
from .adjustments import parse_adjustments, split_requirement_ids, validate_waivers
from .adjustments_file import ADJUSTMENTS_FILENAME, read_adjustment_table
from .directory import open_gradebook
from .history import History, read_history
from .store import Entry, Gradebook, compute_source_digest


def read_result(directory: Path, exercise: Exercise) -> GradingResult:
    """Return the final scores of the gradebook in `directory`."""
    return score_gradebook(directory, open_gradebook(directory, exercise.name), exercise)


def score_gradebook(directory: Path, gradebook: Gradebook, exercise: Exercise) -> GradingResult:
    """Return the final scores. A row of adjustments.csv without work gets a score of its own."""
    table = read_adjustment_table(directory)
    for cells in table.rows.values():
        if waived_ids := split_requirement_ids(cells.get("waived", "")):
            validate_waivers(waived_ids, chain(*gradebook.requirement_sets.values()))
    adjustments = parse_adjustments(table, exercise.settings, gradebook.submissions)
    history = read_history(directory)
    entries = dict(gradebook.entries)
    for student in adjustments.keys() - entries.keys():
        entries[student] = _build_entry_without_work(student, gradebook)
    class_reasons = list_class_review_reasons(
        {student: entry.own_code_digest for student, entry in entries.items()},
        gradebook.solution_code_digest,
        {student: entry.attachments for student, entry in entries.items()},
    )
    scores = []
    for student, entry in sorted(entries.items()):
        score = _score_entry(entry, adjustments[student], gradebook, exercise)
        reasons = [*score.review_reasons, *class_reasons[student], *_explain_entry(entry, score)]
        if score.adjustment.overrides_total and student in gradebook.entries:
            reasons = []  # a person has reviewed them
        reasons += _explain_resubmission(score, history)
        if score.adjustment.note:
            reasons.append(f"Note in {ADJUSTMENTS_FILENAME}: {score.adjustment.note}")
        scores.append(replace(score, review_reasons=tuple(reasons)))
    baseline = Baseline(gradebook.requirements, gradebook.reference_curves)
    return GradingResult.from_scores(
        exercise, baseline, scores, gradebook.confined, gradebook.provenance
    )


def _score_entry(
    entry: Entry, adjustment: Adjustment, gradebook: Gradebook, exercise: Exercise
) -> SubmissionScore:
    requirements = gradebook.requirement_sets.get(entry.requirement_set, gradebook.requirements)
    outcome = entry.outcome or Outcome()
    score = score_submission(entry.submission, outcome, requirements, adjustment.waived)
    score = replace(score, is_absent=entry.is_absent, attachments=entry.attachments)
    return apply_adjustment(score, adjustment, exercise.settings, entry.platform_penalty)


def _build_entry_without_work(student: str, gradebook: Gradebook) -> Entry:
    warning = f"{ADJUSTMENTS_FILENAME} has a row for this student, but no submission matches it."
    for similar in difflib.get_close_matches(student, gradebook.entries, n=1):
        warning += f" The most similar name is {similar}."
    submission = Submission(student, problem="no answer", notes=(NO_WORK_NOTE,))
    return Entry(submission, is_absent=True, merge_warning=warning)


def _explain_entry(entry: Entry, score: SubmissionScore) -> Iterator[str]:
    if entry.merge_warning:
        yield entry.merge_warning
    if entry.is_outdated and entry.submission.files:
        yield "The grader failed on the latest run, so the earlier score is kept."
    elif entry.is_outdated:
        yield (
            "The score is from an earlier run whose source is not stored, so it may not reflect "
            "the current tests. Grade this student's download again."
        )
    chosen_file = score.adjustment.file
    if chosen_file and not entry.submission.is_graded_file(chosen_file):
        yield f"The chosen file {chosen_file} is not the graded one. Grade the download again."


def _explain_resubmission(score: SubmissionScore, history: History) -> Iterator[str]:
    if history.get_decided_digest(score) in (None, compute_source_digest(score.submission)):
        return
    if score.adjustment.overrides_total:
        yield (
            "The student resubmitted after the override, which still applies. Change the total "
            "or its comment to confirm it."
        )
    else:
        yield (
            "The student resubmitted after staff entered the submitted time, which still applies. "
            "Change the time or the comment to confirm it."
        )
