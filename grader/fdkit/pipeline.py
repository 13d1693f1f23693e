"""Grade a download: discover, run, score, report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .course.exercise import Exercise, read_kit
from .course.stub import generate_stub
from .errors import KitError
from .gradebook.adjustments import parse_adjustments
from .gradebook.adjustments_file import read_adjustment_table
from .gradebook.decisions import save_decision, waive_for_everyone
from .gradebook.directory import lock_directory, open_gradebook
from .gradebook.lms_export import SheetOptions, merge_status_into_entries, validate_sheet
from .gradebook.merge import match_students, merge_download
from .gradebook.nbgrader_export import export_to_nbgrader
from .gradebook.publishing import Publication, publish_reports
from .gradebook.recording import list_runnable_entries, record_run
from .gradebook.sheet_students import add_students_without_work
from .gradebook.store import Gradebook, write_gradebook
from .intake import Layout, discover_submissions
from .models import GradingResult, Submission
from .platforms.moodle_status import merge_worksheet_status
from .platforms.nbgrader_course import open_nbgrader_course
from .report.pages import compile_templates
from .run.batch import run_batch
from .run.options import RunOptions
from .score.scoring import score_submission

CACHE_DIRECTORY_NAME = ".journal"


@dataclass(frozen=True)
class Download:
    """A file, directory or zip of submissions, and how to read it."""

    path: Path
    layout: Layout = "auto"
    chosen_files: Mapping[str, str] = field(default_factory=dict)  # by student


@dataclass(frozen=True)
class ReportOptions:
    output_directory: Path
    sheet: SheetOptions | None = None
    write_junit: bool = False
    waived_ids: Sequence[str] = ()  # requirements to waive for everyone


def grade_download(
    exercise: Exercise, download: Download, run_options: RunOptions, report_options: ReportOptions
) -> Publication:
    """Merge the students of `download` into the output directory's gradebook, and grade them."""
    directory, sheet = report_options.output_directory, report_options.sheet

    # Discover. The destinations are validated now, so that a refusal precedes the long run.
    if directory.resolve() == download.path.resolve():
        raise KitError(f"--out is the download itself, {directory}. Choose another directory.")
    submissions = discover(exercise, download, directory, reject_other_exercise=True)
    course = None if download.layout == "student" else open_nbgrader_course(download.path, exercise)
    grade_sheet = validate_sheet(sheet, exercise.name, directory) if sheet else None
    with lock_directory(directory, "grading", wait=False):
        gradebook = open_gradebook(directory, exercise.name)
        submissions, chosen_files = _apply_file_choices(
            gradebook, submissions, exercise, download, directory
        )
        if course:
            submissions = course.merge_extensions(submissions)
        if grade_sheet:
            submissions = merge_worksheet_status(submissions, grade_sheet)
        merge_download(gradebook, submissions, str(download.path.resolve()), chosen_files)
        if grade_sheet:  # also for the students whose stored work was kept
            merge_status_into_entries(list(gradebook.entries.values()), grade_sheet)
            add_students_without_work(directory, gradebook, grade_sheet)

        # Run every stored submission. Those that have not changed come from the cache.
        entries = list_runnable_entries(gradebook)
        run_options = replace(
            run_options,
            cache_directory=directory / CACHE_DIRECTORY_NAME,
            private_paths=[download.path, directory],
        )
        compile_templates()  # the fork server is still importing torch
        baseline, outcomes = run_batch(exercise, [e.submission for e in entries], run_options)
        record_run(gradebook, exercise, baseline, entries, outcomes, run_options.confined)
        write_gradebook(directory, gradebook)

        # Score, with the staff's decisions.
        if waived_ids := list(report_options.waived_ids):
            waive_for_everyone(directory, gradebook, exercise.settings, waived_ids)
        messages: list[str] = []
        has_failure = False
        if course:
            messages, has_failure = export_to_nbgrader(directory, gradebook, exercise, course)

        # Report.
        publication = publish_reports(
            directory, exercise, sheet, report_options.write_junit, is_grading_run=True
        )
    return replace(
        publication,
        messages=messages + publication.messages,
        has_grader_error=has_failure or any(outcome.grader_error for outcome in outcomes),
    )


def discover(
    exercise: Exercise,
    download: Download,
    excluded_directory: Path | None = None,
    remembered_files: Mapping[str, str] = {},
    reject_other_exercise: bool = False,
) -> list[Submission]:
    """Return a submission for each student in `download`."""
    kit = read_kit(exercise.root)
    provided_paths = [
        path for item in kit.values() for path in (item.handout_path, *item.supplied_paths)
    ]
    other_exercises = {
        name: item.settings.functions for name, item in kit.items() if name != exercise.name
    }
    manual_items = exercise.settings.manual.values()
    return discover_submissions(
        download.path,
        exercise.name,
        exercise.settings.functions,
        layout=download.layout,
        chosen_files=download.chosen_files,
        remembered_files=remembered_files,
        excluded_directory=excluded_directory,
        attachment_names=[item.attachment for item in manual_items if item.attachment],
        stub=generate_stub(exercise),
        provided_filenames={path.name for path in provided_paths},
        other_exercises=other_exercises if reject_other_exercise else {},
    )


def grade_submissions(
    exercise: Exercise, submissions: Sequence[Submission], options: RunOptions
) -> GradingResult:
    """Run and score `submissions`, without a gradebook or a report."""
    baseline, outcomes = run_batch(exercise, submissions, options)
    scores = [
        score_submission(submission, outcome, baseline.requirements)
        for submission, outcome in zip(submissions, outcomes, strict=True)
    ]
    return GradingResult.from_scores(exercise, baseline, scores, options.confined)


def _apply_file_choices(
    gradebook: Gradebook,
    submissions: list[Submission],
    exercise: Exercise,
    download: Download,
    directory: Path,
) -> tuple[list[Submission], dict[str, str]]:
    """Return the submissions under their gradebook labels, and the chosen files by those labels.

    A choice from the command line is saved in adjustments.csv, so that it survives a regrade.
    """
    labels = match_students(gradebook, submissions)
    labelled = [replace(item, student=labels[item.student]) for item in submissions]
    roster = replace(gradebook, entries=dict(gradebook.entries))
    roster.add_students(labelled)
    for student, filename in download.chosen_files.items():
        save_decision(directory, roster, exercise.settings, labels[student], {"file": filename})

    table = read_adjustment_table(directory)
    adjustments = parse_adjustments(table, exercise.settings, roster.submissions)
    files = {student: adjustments[label].file for student, label in labels.items()}
    files = {student: filename for student, filename in files.items() if filename}
    if files != download.chosen_files:
        submissions = discover(exercise, download, directory, remembered_files=files)
        labelled = [replace(item, student=labels[item.student]) for item in submissions]
    return labelled, {labels[student]: filename for student, filename in files.items()}
