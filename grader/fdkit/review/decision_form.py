"""Convert between the decision form and the cells of a student's row in adjustments.csv.

The form carries the cells that it was rendered from, and only the fields that differ from them are
saved. So two tabs can edit one student, and an edit of the same cell is detected.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..course.settings import ExerciseSettings
from ..models import EXCUSED

_COMMON_COLUMNS = ("total", "comment", "extension_days", "submitted", "file", "waived", "note")


@dataclass(frozen=True)
class DecisionForm:
    """Cell texts by column."""

    cells: dict[str, str]  # what the fields show
    expected: dict[str, str]  # what the file held when the form was rendered
    conflicts: dict[str, str] = field(default_factory=dict)  # saved by someone else meanwhile

    @property
    def edited_cells(self) -> dict[str, str]:
        return {name: text for name, text in self.cells.items() if text != self.expected[name]}

    @property
    def is_excused(self) -> bool:
        return self.cells["total"].upper() == EXCUSED


def build_form(stored_cells: Mapping[str, str], settings: ExerciseSettings) -> DecisionForm:
    cells = _select_cells(stored_cells, settings)
    return DecisionForm(cells, expected=cells)


def parse_form(fields: Mapping[str, str], settings: ExerciseSettings) -> DecisionForm:
    """Return the posted form. A column without a field counts as unchanged."""
    expected = _select_cells(_strip_prefix(fields, "expected."), settings)
    cells = _select_cells(expected | _strip_prefix(fields, "cell."), settings)
    if "excused" in fields and cells["total"].upper() != EXCUSED:
        cells["total"] = EXCUSED
    return DecisionForm(cells, expected)


def rebase_form(
    form: DecisionForm, stored_cells: Mapping[str, str], settings: ExerciseSettings
) -> DecisionForm:
    """Return the edits of a refused `form` on top of the cells that the file holds now."""
    stored = _select_cells(stored_cells, settings)
    conflicts = {
        column: stored[column]
        for column, text in form.edited_cells.items()
        if stored[column] not in (text, form.expected[column])
    }
    return DecisionForm(stored | form.edited_cells, stored, conflicts)


def _select_cells(cells: Mapping[str, str], settings: ExerciseSettings) -> dict[str, str]:
    columns = [*_COMMON_COLUMNS, *map(str.casefold, settings.enabled_manual_items)]
    # A browser posts every newline as CRLF.
    return {column: cells.get(column, "").replace("\r\n", "\n").strip() for column in columns}


def _strip_prefix(fields: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {name.removeprefix(prefix): fields[name] for name in fields if name.startswith(prefix)}
