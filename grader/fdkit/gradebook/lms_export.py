"""Exchange files with the LMS: read its grade sheet, and write upload.csv and feedback.zip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import KitError
from ..filesystem import write_atomically
from ..models import GradingResult, SubmissionScore
from ..platforms.feedback_archive import UPLOAD_ACTIONS, build_feedback_archive
from ..platforms.grade_sheet import SheetScore, fill_sheet, read_sheet
from ..platforms.moodle_status import merge_worksheet_status
from ..platforms.sheet_table import GradeSheet
from ..report.records import format_points, format_signed_points
from .directory import lock_directory, open_gradebook
from .history import History, read_history, write_history
from .sheet_students import add_students_without_work
from .store import Entry, write_gradebook

UPLOAD_FILENAME = "upload.csv"
FEEDBACK_FILENAME = "feedback.zip"
_SHEET_ACTIONS = {"canvas": "in Grades, Import", "moodle": "Upload grading worksheet"}


@dataclass(frozen=True)
class SheetOptions:
    path: Path  # an LMS grade sheet, to fill in a copy of
    column: str | None = None
    overwrite: bool = False  # replace filled cells that fdkit did not write


def validate_sheet(sheet: SheetOptions, exercise_name: str, directory: Path) -> GradeSheet:
    """Return the parsed sheet, or raise KitError if it cannot take scores."""
    outputs = [directory / name for name in (UPLOAD_FILENAME, "grades.csv")]
    if sheet.path.resolve() in [path.resolve() for path in outputs]:
        raise KitError(
            f"The reports would overwrite {sheet.path}. Move it, or choose another --out."
        )
    return read_sheet(sheet.path, exercise_name, sheet.column, read_history(directory).sheet_cells)


def merge_status_into_entries(entries: Sequence[Entry], sheet: GradeSheet) -> None:
    """Update stored submissions with a Moodle worksheet's times, extensions and draft states."""
    submissions = [entry.submission for entry in entries]
    for entry, submission in zip(entries, merge_worksheet_status(submissions, sheet), strict=True):
        entry.submission = submission


def store_sheet_status(directory: Path, exercise_name: str, sheet: GradeSheet) -> None:
    """Merge the sheet's times and students into the gradebook, outside a grading run."""
    with lock_directory(directory, "grading", wait=False):
        gradebook = open_gradebook(directory, exercise_name)
        merge_status_into_entries(list(gradebook.entries.values()), sheet)
        add_students_without_work(directory, gradebook, sheet)
        write_gradebook(directory, gradebook)


def export_to_lms(
    directory: Path,
    result: GradingResult,
    feedback_pages: Mapping[str, str],
    sheet: SheetOptions | None,
    history: History,
) -> list[str]:
    """Write the files to upload, and return the messages for the instructor."""
    messages: list[str] = []
    steps = []
    if sheet:
        grade_sheet = read_sheet(
            sheet.path, result.exercise.name, sheet.column, history.sheet_cells
        )
        messages += _write_upload_sheet(directory, result, grade_sheet, sheet.overwrite, history)
        action = _SHEET_ACTIONS[grade_sheet.platform]
        steps.append(f"Sheet to upload: {directory / UPLOAD_FILENAME} ({action}).")

    archive = build_feedback_archive(result, feedback_pages)
    if archive.omitted_students:
        students = "; ".join(archive.omitted_students)
        messages.append(f"Not in {FEEDBACK_FILENAME}, so send the page in feedback/: {students}")
    if archive.platforms:
        write_atomically(directory / FEEDBACK_FILENAME, archive.content, private=True)
        actions = "; ".join(UPLOAD_ACTIONS[platform] for platform in sorted(archive.platforms))
        steps.append(f"Feedback to upload: {directory / FEEDBACK_FILENAME} ({actions}).")
    if len(steps) > 1:
        steps = [f"{number}. {step}" for number, step in enumerate(steps, start=1)]
    if "moodle" in archive.platforms:
        steps.append(
            f"Upload the worksheet before {FEEDBACK_FILENAME}: afterwards, Moodle skips its rows."
        )
    return messages + steps


def _write_upload_sheet(
    directory: Path, result: GradingResult, sheet: GradeSheet, overwrite: bool, history: History
) -> list[str]:
    scores = [
        SheetScore(
            score.submission, score.total, score.adjustment.is_excused, _format_score_summary(score)
        )
        for score in result.scores
    ]
    filled = fill_sheet(sheet, scores, history.sheet_cells, overwrite)
    # The history is saved first, so that no uploaded value is later taken for a staff entry.
    history.sheet_cells = filled.written_cells
    write_history(directory, history)
    write_atomically(directory / UPLOAD_FILENAME, filled.content, private=True)
    messages = list(filled.notes)
    if filled.unmatched_students:
        messages.append(f"Not in the sheet: {'; '.join(filled.unmatched_students)}")
    if filled.unmatched_row_names:
        messages.append(f"No submission: {'; '.join(filled.unmatched_row_names)}")
    return messages


def _format_score_summary(score: SubmissionScore) -> str:
    """Return one paragraph for the student, for the sheet's comment column."""
    sentences = [f"Autograder: {format_points(score.total)} of 100."]
    sentences += [f"{line.label}: {format_signed_points(line.points)}." for line in score.lines]
    if score.adjustment.comment:
        sentences.append(f"Comment from staff: {score.adjustment.comment}")
    return " ".join([*sentences, "See your feedback file for details."])
