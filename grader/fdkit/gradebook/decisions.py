"""Validate a staff decision, and record it in adjustments.csv."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..course.settings import ExerciseSettings
from ..errors import KitError
from .adjustments import (
    EVERYONE,
    match_rows,
    parse_adjustments,
    split_requirement_ids,
    validate_waivers,
)
from .adjustments_file import edit_adjustment_row, read_adjustment_table
from .store import Gradebook

MAX_CELL_LENGTH = 20_000


def read_decision(directory: Path, gradebook: Gradebook, student: str) -> dict[str, str]:
    """Return the cells of a student's row, or of the row for everyone, by column."""
    table = read_adjustment_table(directory)
    row_key = match_rows(table, gradebook.submissions).get(student, student)
    return dict(table.rows.get(row_key, {}))


def save_decision(
    directory: Path,
    gradebook: Gradebook,
    settings: ExerciseSettings,
    student: str,
    cells: Mapping[str, str],
    expected: Mapping[str, str] = {},
) -> None:
    """Set some cells of one row. Raise KitError, and write nothing, if a value is invalid.

    Args:
        directory: The output directory.
        gradebook: Its gradebook.
        settings: The exercise's settings, for its manual items.
        student: A label of grades.csv, or `EVERYONE`.
        cells: The new text by column.
        expected: The text that the caller last read, by column; see `edit_adjustment_row`.
    """
    cells = {column: text.replace("\r\n", "\n").strip() for column, text in cells.items()}
    if "submitted" in cells:  # Excel reformats "2026-03-01 14:05", but not the form with a T
        cells["submitted"] = re.sub(r"^(\d{4}-\d\d-\d\d) ", r"\1T", cells["submitted"])
    table = read_adjustment_table(directory)
    row_key = match_rows(table, gradebook.submissions).get(student, student)
    added_waivers = set(split_requirement_ids(cells.get("waived", "")))
    added_waivers -= set(split_requirement_ids(table.get_cell(row_key, "waived")))
    validate_waivers(sorted(added_waivers), gradebook.requirements)
    for column, text in cells.items():
        if len(text) > MAX_CELL_LENGTH:
            raise KitError(
                f"The {column} has {len(text)} characters; the limit is {MAX_CELL_LENGTH}."
            )
        table.set_cell(row_key, column, text)
    parse_adjustments(table, settings, gradebook.submissions)
    edit_adjustment_row(directory, row_key, cells, expected)


def waive_for_everyone(
    directory: Path, gradebook: Gradebook, settings: ExerciseSettings, requirement_ids: list[str]
) -> None:
    """Add `requirement_ids` to those that are already waived for the whole class."""
    current = read_decision(directory, gradebook, EVERYONE).get("waived", "")
    waived = " ".join(dict.fromkeys([*split_requirement_ids(current), *requirement_ids]))
    save_decision(directory, gradebook, settings, EVERYONE, {"waived": waived}, {"waived": current})
