"""Identify, from a grade sheet, the students who have a decision but no submission."""

from collections import defaultdict
from pathlib import Path

from ..models import NO_WORK_NOTE, Submission
from ..platforms.roster import Roster, get_student_key
from ..platforms.sheet_table import GradeSheet, StudentRow
from .adjustments import EVERYONE, match_rows, normalize_alias
from .adjustments_file import read_adjustment_table
from .store import Entry, Gradebook


def add_students_without_work(directory: Path, gradebook: Gradebook, sheet: GradeSheet) -> None:
    """Add an entry for each unmatched row of adjustments.csv that names one student of `sheet`.

    The entry has the sheet's ID and name, so the student's cell is filled and later work matches.
    """
    rows_by_alias: dict[str, dict[str, StudentRow]] = defaultdict(dict)
    for row in sheet.student_rows:
        for alias in filter(None, (row.lms_id, row.name, *row.logins)):
            rows_by_alias[normalize_alias(alias)][get_student_key(row)] = row
    roster = Roster(sheet.student_rows)
    matched_keys = {roster.match_submission(item)[0] for item in gradebook.submissions}

    students = match_rows(read_adjustment_table(directory), gradebook.submissions)
    for student in sorted(students.keys() - gradebook.entries.keys() - {EVERYONE}):
        rows = rows_by_alias[normalize_alias(student)]
        if len(rows) != 1 or not matched_keys.isdisjoint(rows):
            continue
        matched_keys.update(rows)
        (row,) = rows.values()
        submission = Submission(
            student,
            name=row.name if row.has_name else "",
            lms_id=row.lms_id,
            platform=sheet.platform,
            problem="no answer",
            notes=(NO_WORK_NOTE,),
        )
        gradebook.entries[student] = Entry(submission, is_absent=True)
