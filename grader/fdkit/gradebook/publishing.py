"""Rebuild every report of an output directory from its store and adjustments.csv."""

import shlex
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..course.exercise import Exercise
from ..filesystem import write_atomically
from ..models import GradingResult, ScoreChange
from ..platforms.ci import render_junit_xml
from ..report.output_directory import write_reports
from ..report.pages import ReplayCommandBuilder
from ..report.records import render_changes_csv, render_grades_csv
from .adjustments import EVERYONE
from .adjustments_file import ADJUSTMENTS_FILENAME, read_adjustment_table, restore_adjustments_file
from .directory import lock_directory
from .history import History, read_history, write_history
from .lms_export import SheetOptions, export_to_lms
from .results import read_result
from .store import compute_digest


@dataclass(frozen=True)
class Publication:
    result: GradingResult
    changes: list[ScoreChange]
    messages: list[str]  # for the instructor
    has_grader_error: bool = False


def publish_reports(
    directory: Path,
    exercise: Exercise,
    sheet: SheetOptions | None = None,
    write_junit: bool = False,
    is_grading_run: bool = False,
) -> Publication:
    """Score the stored outcomes and write the reports. No student code runs.

    Args:
        directory: The output directory.
        exercise: The exercise that it holds.
        sheet: The grade sheet to fill in a copy of, if any.
        write_junit: Whether to write junit.xml.
        is_grading_run: Whether to replace changes.csv even if no total has changed.
    """
    with lock_directory(directory, "reports"):
        manual_columns = [name.casefold() for name in exercise.settings.enabled_manual_items]
        restore_adjustments_file(directory, manual_columns)
        result = read_result(directory, exercise)
        history = read_history(directory)
        messages = _preserve_edited_grades(directory, result, history)
        messages += _list_adjustment_warnings(directory, result)

        build_replay_command = create_replay_command_builder(directory, result.confined)
        feedback_pages = write_reports(result, directory, build_replay_command)
        if write_junit:
            write_atomically(directory / "junit.xml", render_junit_xml(result), private=True)

        # The history is written last: after a kill, the next run reports the same changes.
        changes = history.record_scores(result.scores)
        if changes or is_grading_run:
            write_atomically(directory / "changes.csv", render_changes_csv(changes), private=True)
        write_history(directory, history)
        messages += export_to_lms(directory, result, feedback_pages, sheet, history)
    return Publication(result, changes, messages)


def _list_adjustment_warnings(directory: Path, result: GradingResult) -> list[str]:
    """Return the problems of adjustments.csv that no student's review reasons show."""
    warnings = []
    waived_ids = {name for score in result.scores for name in score.adjustment.waived}
    if removed_ids := sorted(waived_ids - {item.id for item in result.requirements}):
        warnings.append(
            f"{ADJUSTMENTS_FILENAME} waives {', '.join(removed_ids)}, which the tests no longer "
            "have. If a requirement was renamed, waive its new ID."
        )
    if note := read_adjustment_table(directory).get_cell(EVERYONE, "note"):
        warnings.append(f"Note in the row {EVERYONE} of {ADJUSTMENTS_FILENAME}: {note}")
    return warnings


def _preserve_edited_grades(directory: Path, result: GradingResult, history: History) -> list[str]:
    """Copy grades.csv aside if someone has changed it since fdkit wrote it."""
    path = directory / "grades.csv"
    new_digest = compute_digest(render_grades_csv(result))
    expected_digests = (history.grades_csv_digest, new_digest)
    history.grades_csv_digest = new_digest
    if not path.is_file() or compute_digest(path.read_bytes()) in expected_digests:
        return []
    candidates = (directory / f"grades-previous-{number}.csv" for number in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    write_atomically(backup_path, path.read_bytes(), durable=True, private=True)
    return [
        f"grades.csv may have been edited, so it is kept as {backup_path}. "
        "Only decisions in adjustments.csv change a score."
    ]


def create_replay_command_builder(directory: Path, confined: bool) -> ReplayCommandBuilder:
    """Return a function that builds `fdkit replay` commands for the output directory."""
    prefix = shlex.join([sys.executable, "-m", "fdkit", "replay", str(directory.resolve())])
    options = [] if confined else ["--unconfined"]

    def build_replay_command(student: str, requirement_id: str) -> str:
        return f"{prefix} {shlex.join([requirement_id, f'--student={student}', *options])}"

    return build_replay_command
