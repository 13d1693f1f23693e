"""Parse the CSV table of an LMS grade sheet. canvas.py and moodle.py interpret its columns."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import KitError
from .csv_table import CsvSyntaxError, Row, parse_csv_table


@dataclass(frozen=True)
class StudentRow:
    """One student's row in a grade sheet."""

    cells: Row  # the same list as in `GradeSheet.rows`
    name: str
    lms_id: str
    logins: tuple[str, ...]  # the institution's identifiers for the student
    max_score: float
    has_name: bool = True  # False if `name` is only an identifier
    read_only_reason: str = ""  # written to follow the name: "has a locked grade"


@dataclass(frozen=True)
class GradeSheet:
    rows: list[Row]  # the header is first
    score_index: int  # the column that receives the scores
    student_rows: list[StudentRow]
    text_indices: list[int]  # columns that the LMS does not import, such as names
    platform: str
    column_key: str  # identifies the score column across exports, even if it is renamed
    comment_index: int | None = None  # the column of feedback comments


def parse_table(text: str, is_header: Callable[[list[str]], bool]) -> list[Row]:
    """Return the header and the non-empty rows after it, padded to the header's width.

    The header is the first row whose normalized cells satisfy `is_header`. If there is none,
    return an empty list.
    """
    try:
        table = parse_csv_table(text, lambda row: is_header(normalize_row(row)))
    except CsvSyntaxError as error:
        raise KitError(
            f"line {error.line_number} is not valid CSV ({error}). Download the sheet again."
        ) from error
    if table is None:
        return []
    header = [title.strip() for title in _strip_trailing_blanks(table.header)]
    column_count = len(header)
    rows = [header]
    for line_number, row in table.rows.items():
        if (cell_count := len(_strip_trailing_blanks(row))) > column_count:
            raise KitError(
                f"line {line_number} has more cells ({cell_count}) than the header "
                f"({column_count}). Remove the extra cells, or download the sheet again."
            )
        padded_row = row + [""] * column_count
        rows.append(padded_row[:column_count])
    return rows


def parse_number(cell: str) -> float | None:
    """Parse a non-negative number with a decimal point or a decimal comma, or return None."""
    number = cell.strip()
    has_both_separators = re.fullmatch(r"[1-9](?:,[0-9]{3}[.]|[.][0-9]{3},)[0-9]+", number)
    if has_both_separators:
        number = number[0] + number[2:]
    if not re.fullmatch(r"[0-9]{1,6}(?:[.,][0-9]+)?", number):
        return None
    return float(number.replace(",", "."))


def parse_max_score(cell: str, description: str) -> float:
    """Parse a positive number, or raise a KitError that names the cell by `description`.

    Exactly three decimals are rejected, because the separator could be a thousands separator.
    """
    max_score = parse_number(cell)
    if not max_score or re.search(r"[.,][0-9]{3}$", cell.strip()):
        value = f'"{cell}"' if cell.strip() else "blank"
        raise KitError(
            f"{description} is {value}, so scores cannot be scaled. "
            "Write it as a positive number, such as 10 or 12.5."
        )
    return max_score


def select_cells(row: Row, titles: list[str], selected_titles: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(cell for cell, title in zip(row, titles, strict=True) if title in selected_titles)


def normalize_row(row: Row) -> list[str]:
    return [normalize_cell(cell) for cell in row]


def normalize_cell(cell: str) -> str:
    """Fold case and character width, and collapse whitespace, for comparisons."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def _strip_trailing_blanks(row: Row) -> Row:
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return row[:length]
