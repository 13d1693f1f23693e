"""Give each outcome its automatic points and one status."""

from collections.abc import Collection

from ..harness.plan import Requirement
from ..harness.points import sum_tier_points, sum_total_points
from ..models import (
    FAULT_DESCRIPTIONS,
    STATUS_GRADER_ERROR,
    STATUS_OK,
    Outcome,
    Submission,
    SubmissionScore,
)
from .review_reasons import list_review_reasons


def score_submission(
    submission: Submission,
    outcome: Outcome,
    requirements: list[Requirement],
    waived_ids: Collection[str] = (),
) -> SubmissionScore:
    """Return the score of `outcome`. An intake problem or a grader error gives no total.

    A waived requirement counts as passed, so that a waiver lowers nobody's score.
    """
    has_score = not (submission.problem or outcome.grader_error)
    tiers = sum_tier_points(requirements, {*outcome.passed, *waived_ids}) if has_score else {}
    total = sum_total_points(tiers) if has_score else None
    status = _select_status(submission, outcome)
    return SubmissionScore(
        submission=submission,
        outcome=outcome,
        status=status,
        tiers=tiers,
        total=total,
        automatic_total=total,
        earned_points=sum_total_points(sum_tier_points(requirements, set(outcome.passed))),
        requirements=requirements,
        review_reasons=tuple(list_review_reasons(submission, outcome, requirements, status)),
    )


def compute_function_percentage(
    requirements: list[Requirement], outcome: Outcome, function: str
) -> float:
    """Return the percentage of the points of `function` that `outcome` earns."""
    selected = [requirement for requirement in requirements if requirement.function == function]
    max_points = sum_total_points(sum_tier_points(selected, {item.id for item in selected}))
    earned = sum_total_points(sum_tier_points(selected, set(outcome.passed)))
    return round(100 * earned / max_points, 1) if max_points else 0


def _select_status(submission: Submission, outcome: Outcome) -> str:
    """Return the reason for having no score, else the most severe fault kind, else "ok"."""
    if submission.problem or outcome.grader_error:
        return submission.problem or STATUS_GRADER_ERROR
    fault_kinds = {failure.fault.kind for failure in outcome.failures.values() if failure.fault}
    return next((kind for kind in FAULT_DESCRIPTIONS if kind in fault_kinds), STATUS_OK)
