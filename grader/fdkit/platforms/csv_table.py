"""Find the delimiter and the header row of a CSV file that a spreadsheet program has saved."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import KitError

DELIMITERS = ",;\t"
_MAX_CELL_LENGTH = 2**28  # Moodle stores a student's whole online text in one cell

Row = list[str]


class CsvSyntaxError(KitError):
    """A line after the header is not valid CSV. The message is that of the `csv` module."""

    def __init__(self, message: str, line_number: int) -> None:
        super().__init__(message)
        self.line_number = line_number


@dataclass(frozen=True)
class CsvTable:
    preamble: list[Row]  # the rows above the header
    header: Row
    header_line_number: int
    rows: dict[int, Row]  # the non-blank rows below the header, by the number of their last line


def parse_csv_table(text: str, is_header: Callable[[Row], bool]) -> CsvTable | None:
    """Return the table for the first of DELIMITERS with which a row satisfies `is_header`.

    Return None if there is no such delimiter. Raise CsvSyntaxError for an invalid later line.
    """
    csv.field_size_limit(_MAX_CELL_LENGTH)
    tables = (_parse_with_delimiter(text, delimiter, is_header) for delimiter in DELIMITERS)
    return next(filter(None, tables), None)


def count_filled_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _parse_with_delimiter(
    text: str, delimiter: str, is_header: Callable[[Row], bool]
) -> CsvTable | None:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    preamble: list[Row] = []
    table = None
    try:
        for row in reader:
            if not count_filled_cells(row):
                continue
            if table:
                table.rows[reader.line_num] = row
            elif is_header(row):
                table = CsvTable(preamble, row, reader.line_num, rows={})
            else:
                preamble.append(row)
    except csv.Error as error:
        if table:  # before the header, the cause may be the wrong delimiter
            raise CsvSyntaxError(str(error), reader.line_num) from error
    return table
