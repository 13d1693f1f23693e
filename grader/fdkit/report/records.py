"""Render grades.csv and changes.csv, and format the values that other reports share."""

import hashlib
import re
from collections.abc import Iterable

from ..models import EXCUSED, GradingResult, ScoreChange, SubmissionScore
from .csv_text import encode_csv, escape_csv_formula
from .staff_summary import describe_status

_PORTABLE_FILENAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,59}")


def format_points(points: float | None) -> str:
    """Return `points` with at most two decimals, or an empty string for None."""
    if points is None:
        return ""
    return f"{round(points, 2):g}"


def format_signed_points(points: float) -> str:
    """Return `points` as `format_points` does, with a sign unless it is zero."""
    return f"{round(points, 2):+g}" if round(points, 2) else "0"


def format_total(score: SubmissionScore) -> str:
    """Return the final total: a number, "EX" for an excused student, or an empty string."""
    return EXCUSED if score.adjustment.is_excused else format_points(score.total)


def format_point_cells(score: SubmissionScore, tiers: Iterable[str]) -> list[str]:
    """Return a table cell for each of `tiers` and one for the total, all empty without a score."""
    tier_cells = [format_points(score.tiers.get(tier)) for tier in tiers]
    return [*tier_cells, format_total(score)]


def get_feedback_filename(student: str) -> str:
    """Return a portable filename that is unique to `student`, even if case is ignored."""
    if _PORTABLE_FILENAME_PATTERN.fullmatch(student):
        return f"{student}.html"
    sanitized_name = re.sub(r"\W+", "_", student).strip("_")
    prefix = sanitized_name[:40] or "student"
    digest = hashlib.sha256(student.encode()).hexdigest()
    return f"{prefix}.{digest[:8]}.html"


def render_grades_csv(result: GradingResult) -> bytes:
    """Return the content of grades.csv, with one row for each student."""
    tiers = list(result.exercise.plan.points)
    header = ["student", "status", *tiers, "total", "name", "id", "late", "file", "detail"]
    header += ["automatic_total", "late_penalty"]
    return encode_csv([header, *(_build_grades_row(score, tiers) for score in result.scores)])


def render_changes_csv(changes: Iterable[ScoreChange]) -> bytes:
    rows = [
        [escape_csv_formula(change.student), change.previous_total, change.total, change.cause]
        for change in changes
    ]
    return encode_csv([["student", "previous_total", "total", "cause"], *rows])


def _build_grades_row(score: SubmissionScore, tiers: list[str]) -> list[str]:
    submission = score.submission
    return [
        escape_csv_formula(submission.student),
        score.status,
        *format_point_cells(score, tiers),
        escape_csv_formula(submission.name),
        escape_csv_formula(submission.lms_id),
        "late" if submission.late else "",
        escape_csv_formula(submission.source),
        escape_csv_formula(_describe_detail(score)),
        format_points(score.automatic_total),
        format_points(score.late_penalty),
    ]


def _describe_detail(score: SubmissionScore) -> str:
    absence = ["Absent from the latest download."] if score.is_absent else []
    return " ".join([*absence, describe_status(score)]).strip()
