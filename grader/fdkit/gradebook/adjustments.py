"""Turn the cells of adjustments.csv into an `Adjustment` for each student."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from ..course.settings import (
    DEFAULT_ADJUSTMENT_COLUMNS,
    OPTIONAL_ADJUSTMENT_COLUMNS,
    ExerciseSettings,
)
from ..errors import KitError
from ..harness.plan import Requirement
from ..models import EXCUSED, Adjustment, Submission
from .adjustments_file import ADJUSTMENTS_FILENAME, AdjustmentTable

EVERYONE = "*"  # as the student: the row applies to the whole class
MAX_TOTAL = 200  # leaves room for extra credit
MAX_EXTENSION_DAYS = 366

# With three digits after a comma, the comma could be a thousands separator.
_NUMBER_PATTERN = re.compile(r"\+?(?:\d+(?:\.\d*|,(?!\d{3}$)\d+)?|\.\d+)", re.ASCII)


def parse_adjustments(
    table: AdjustmentTable, settings: ExerciseSettings, submissions: Collection[Submission]
) -> dict[str, Adjustment]:
    """Return the adjustments by student, with the row for everyone applied to each.

    A row that matches no submission keeps its own text as its key.
    """
    known_columns = [
        *DEFAULT_ADJUSTMENT_COLUMNS,
        *OPTIONAL_ADJUSTMENT_COLUMNS,
        *map(str.casefold, settings.manual),
    ]
    if unknown := [column for column in table.columns if column not in known_columns]:
        raise KitError(
            f"{ADJUSTMENTS_FILENAME} has the unknown column {unknown[0]!r}. "
            f"The columns are: {', '.join(known_columns)}."
        )
    adjustments = dict.fromkeys((item.student for item in submissions), Adjustment())
    for student, row_key in match_rows(table, submissions).items():
        adjustments[student] = parse_row(row_key, table.rows[row_key], settings)
    common = adjustments.pop(EVERYONE, Adjustment())
    return {
        student: replace(
            own,
            waived=tuple(dict.fromkeys(common.waived + own.waived)),
            extension_days=max(common.extension_days, own.extension_days),
        )
        for student, own in adjustments.items()
    }


def match_rows(table: AdjustmentTable, submissions: Collection[Submission]) -> dict[str, str]:
    """Return each student's row key. A row may give a label, an LMS id or a name."""
    labels = {EVERYONE, *(submission.student for submission in submissions)}
    students_by_alias: dict[str, set[str]] = defaultdict(set)
    for submission in submissions:
        for alias in filter(None, (submission.student, submission.lms_id, submission.name)):
            students_by_alias[normalize_alias(alias)].add(submission.student)
    row_keys: dict[str, str] = {}
    for row_key in table.rows:
        matches = {row_key} & labels or students_by_alias[normalize_alias(row_key)] or {row_key}
        if len(matches) > 1:
            raise KitError(
                f"{ADJUSTMENTS_FILENAME}: {row_key!r} matches {' and '.join(sorted(matches))}. "
                "Write the student as grades.csv does."
            )
        (student,) = matches
        if row_keys.setdefault(student, row_key) != row_key:
            raise KitError(
                f"{ADJUSTMENTS_FILENAME}: the rows {row_keys[student]!r} and {row_key!r} are both "
                f"for {student}. Merge them."
            )
    return row_keys


def parse_row(student: str, cells: Mapping[str, str], settings: ExerciseSettings) -> Adjustment:
    """Return the adjustment in `cells`, or raise KitError for the first invalid one."""

    def parse_number(column: str, maximum: float) -> float | None:
        if not (text := cells.get(column, "")):
            return None
        if _NUMBER_PATTERN.fullmatch(text) and (value := float(text.replace(",", "."))) <= maximum:
            return value
        raise KitError(
            f"{ADJUSTMENTS_FILENAME}: the {column} of {student} is {text!r}; expected a number "
            f"from 0 to {maximum:g}{f', or {EXCUSED}' if column == 'total' else ''}."
        )

    filled_columns = {column for column, text in cells.items() if text}
    if student == EVERYONE and (
        invalid := filled_columns - {"waived", "extension_days", "comment", "note"}
    ):
        raise KitError(
            f"{ADJUSTMENTS_FILENAME}: the row {EVERYONE} can set waived and extension_days, "
            f"but not {min(invalid)}."
        )
    is_excused = cells.get("total", "").upper() == EXCUSED
    manual_points = {
        name: points
        for name, item in settings.manual.items()
        if (points := parse_number(name.casefold(), item.points)) is not None
    }
    return Adjustment(
        total=None if is_excused else parse_number("total", MAX_TOTAL),
        is_excused=is_excused,
        extension_days=parse_number("extension_days", MAX_EXTENSION_DAYS) or 0,
        file=cells.get("file", ""),
        comment=cells.get("comment", ""),
        note=cells.get("note", ""),
        submitted=_parse_time(student, cells.get("submitted", "")),
        waived=split_requirement_ids(cells.get("waived", "")),
        manual_points=manual_points,
    )


def validate_waivers(waived_ids: Iterable[str], requirements: Iterable[Requirement]) -> None:
    requirement_ids = {requirement.id for requirement in requirements}
    for requirement_id in waived_ids:
        if requirement_id not in requirement_ids:
            raise KitError(
                f"Cannot waive {requirement_id}: there is no such requirement. "
                f"Choose from: {', '.join(sorted(requirement_ids))}."
            )


def split_requirement_ids(cell: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;]+", cell))


def _parse_time(student: str, text: str) -> str:
    if not text:
        return ""
    try:
        if ":" in text:
            return datetime.fromisoformat(text).isoformat()
    except ValueError:
        pass
    raise KitError(
        f"{ADJUSTMENTS_FILENAME}: the submitted time of {student} is {text!r}; expected a date and "
        "time such as 2026-03-01T14:05. The T stops a spreadsheet from reformatting it."
    )


def normalize_alias(text: str) -> str:
    """Ignore case, Unicode form and spacing, and what a spreadsheet does to 0101."""
    alias = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", alias)
    return number[1] if number else alias
