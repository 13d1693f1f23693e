"""Read and write adjustments.csv, so that neither the review page nor a spreadsheet loses an entry.

Each edit by fdkit is journalled with a revision number, and the file's header carries the last
revision that it includes. If a spreadsheet saves an older copy, the newer edits are applied again.
A file that is deleted or emptied is read from its latest backup in the store.
"""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..course.settings import DEFAULT_ADJUSTMENT_COLUMNS
from ..errors import KitError
from ..filesystem import write_atomically
from ..platforms.csv_table import (
    DELIMITERS,
    CsvSyntaxError,
    CsvTable,
    count_filled_cells,
    parse_csv_table,
)
from ..report.csv_text import encode_csv, escape_csv_formula
from .directory import lock_directory
from .store import STATE_VERSION, get_store_path, read_record, write_record

ADJUSTMENTS_FILENAME = "adjustments.csv"
MAX_FILE_BYTES = 16 << 20

_JOURNAL_NAME = "decisions.json"
_BACKUP_NAME = "adjustments-backup.csv"
_REVISION_TITLE = re.compile(r"revision_(\d{1,9})")


class EditConflictError(KitError):
    """A cell was changed by someone else since the caller read it."""


@dataclass
class AdjustmentTable:
    """The cells of adjustments.csv, as text."""

    columns: list[str]
    rows: dict[str, dict[str, str]] = field(default_factory=dict)  # by student, then by column
    revision: int = 0

    def get_cell(self, student: str, column: str) -> str:
        return self.rows.get(student, {}).get(column, "")

    def set_cell(self, student: str, column: str, value: str) -> None:
        if column not in self.columns:
            self.columns.append(column)
        self.rows.setdefault(student, {})[column] = value


@dataclass
class _Edit:
    revision: int
    student: str
    column: str
    old: str
    new: str


@dataclass
class _Journal:
    version: int = STATE_VERSION
    edits: list[_Edit] = field(default_factory=list)


def read_adjustment_table(directory: Path) -> AdjustmentTable:
    """Return the file's cells, with the journalled edits that an older copy of it lacks."""
    table = (
        _parse_file(directory / ADJUSTMENTS_FILENAME)
        or _parse_file(get_store_path(directory, _BACKUP_NAME))
        or AdjustmentTable(list(DEFAULT_ADJUSTMENT_COLUMNS))
    )
    journal = read_record(directory, _JOURNAL_NAME, _Journal) or _Journal()
    for edit in journal.edits:
        if edit.revision > table.revision:
            _reapply_edit(table, edit)
    table.revision = max([table.revision, *(edit.revision for edit in journal.edits[-1:])])
    return table


def write_adjustment_table(directory: Path, table: AdjustmentTable) -> None:
    """Write `table`. Hold the "adjustments" lock from reading it until now."""
    _write_table(directory / ADJUSTMENTS_FILENAME, table)
    _write_table(get_store_path(directory, _BACKUP_NAME), table)


def restore_adjustments_file(directory: Path, manual_columns: list[str]) -> None:
    """Back up the file. Rewrite it if it is absent or empty, or lacks journalled edits."""
    with lock_directory(directory, "adjustments"):
        table = read_adjustment_table(directory)
        saved_table = _parse_file(directory / ADJUSTMENTS_FILENAME)
        if saved_table is None or saved_table.revision < table.revision:
            table.columns += [column for column in manual_columns if column not in table.columns]
            write_adjustment_table(directory, table)
        else:
            _write_table(get_store_path(directory, _BACKUP_NAME), table)


def edit_adjustment_row(
    directory: Path, student: str, cells: Mapping[str, str], expected: Mapping[str, str] = {}
) -> None:
    """Set `cells` in the row of `student`, and leave every other cell as it is.

    Args:
        directory: The output directory.
        student: The row's key in `AdjustmentTable.rows`.
        cells: The new text by column.
        expected: The text that the caller last saw, by column. If a cell now holds neither that
            nor the new text, EditConflictError is raised and nothing is written.
    """
    with lock_directory(directory, "adjustments"):
        table = read_adjustment_table(directory)
        journal = read_record(directory, _JOURNAL_NAME, _Journal) or _Journal()
        edits = []
        for column, new in cells.items():
            old = table.get_cell(student, column)
            if old not in (new, expected.get(column, old)):
                raise EditConflictError(
                    f"Someone else set the {column} of {student} to {old!r}, so {new!r} was not "
                    "saved. Check it, and save again."
                )
            if old != new:
                edits.append(_Edit(table.revision + 1, student, column, old, new))
                table.set_cell(student, column, new)
        if edits:
            table.revision += 1
            journal.edits += edits
            write_record(directory, _JOURNAL_NAME, journal)
            write_adjustment_table(directory, table)


def _reapply_edit(table: AdjustmentTable, edit: _Edit) -> None:
    """If both sides changed the cell, the file's value wins and the other goes to `note`."""
    current = table.get_cell(edit.student, edit.column)
    if current == edit.old:
        table.set_cell(edit.student, edit.column, edit.new)
    elif current != edit.new:
        conflict = f"{edit.column} was also set to {edit.new!r} through fdkit."
        note = f"{table.get_cell(edit.student, 'note')} {conflict}"
        table.set_cell(edit.student, "note", note.strip())


def _write_table(path: Path, table: AdjustmentTable) -> None:
    revision_titles = [f"revision_{table.revision}"] if table.revision else []
    rows = [[*table.columns, *revision_titles]]
    for student, cells in table.rows.items():
        if any(cells.values()):
            row = [(cells | {"student": student}).get(column, "") for column in table.columns]
            rows.append([*map(escape_csv_formula, row), *("" for _ in revision_titles)])
    write_atomically(path, encode_csv(rows), durable=True, private=True)


def _parse_file(path: Path) -> AdjustmentTable | None:
    """Return None if `path` is absent or empty."""
    csv_table = _read_csv_table(path) if path.exists() else None
    if csv_table is None:
        return None
    titles = [_normalize_title(cell) for cell in csv_table.header]
    revisions = {title: int(m[1]) for title in titles if (m := _REVISION_TITLE.fullmatch(title))}
    columns = [title for title in titles if title and title not in revisions]
    if repeated := {column for column in columns if columns.count(column) > 1}:
        raise KitError(f"{path} has the column {min(repeated)!r} twice. Remove one.")
    table = AdjustmentTable(columns, revision=max(revisions.values(), default=0))
    for line_number, row in csv_table.rows.items():
        _add_row(table, titles, row, f"{path}, line {line_number}")
    return table


def _add_row(table: AdjustmentTable, titles: list[str], row: list[str], location: str) -> None:
    cells = {}
    for index, cell in enumerate(map(_unescape_cell, row)):
        title = titles[index] if index < len(titles) else ""
        if cell and title not in table.columns:
            raise KitError(f"{location}: {cell!r} is in no named column. Quote a cell with commas.")
        if cell:
            cells[title] = cell
    if not (student := cells.pop("student", "")):
        raise KitError(f"{location}: the student column is empty.")
    for column, cell in cells.items():
        if (earlier := table.get_cell(student, column)) not in ("", cell):
            raise KitError(
                f"{location}: the {column} of {student} is {cell!r}, but an earlier row has "
                f"{earlier!r}. Keep one."
            )
        table.set_cell(student, column, cell)


def _read_csv_table(path: Path) -> CsvTable | None:
    """Return None if `path` has only blank cells."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise KitError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise KitError(f'Cannot read {path}: {error}. Save it as "CSV UTF-8".') from error
    if not text.strip(DELIMITERS + string.whitespace):
        return None
    try:
        csv_table = parse_csv_table(text, lambda row: "student" in map(_normalize_title, row))
    except CsvSyntaxError as error:
        raise KitError(f"{path}, line {error.line_number}: {error}.") from error
    if csv_table is None:
        raise KitError(f"{path} needs a header row such as {','.join(DEFAULT_ADJUSTMENT_COLUMNS)}.")
    # A title above the header has one cell; a decision has more.
    if any(count_filled_cells(row) > 1 for row in csv_table.preamble):
        raise KitError(
            f"{path} has data above its header row, which is line {csv_table.header_line_number}. "
            "Move the header to the top."
        )
    return csv_table


def _normalize_title(cell: str) -> str:
    return "_".join(cell.casefold().replace("-", " ").split())


def _unescape_cell(cell: str) -> str:
    """Strip white space, and the apostrophe that `escape_csv_formula` adds."""
    cell = cell.strip()
    return cell[1:] if cell == escape_csv_formula(cell[1:]) and cell.startswith("'") else cell
