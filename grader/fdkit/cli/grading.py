"""The commands that run students' code: options, terminal output and exit statuses."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..course.exercise import Exercise
from . import options
from .gradebook import print_publication
from .process_setup import configure_grading_process, start_early_fork_server

if TYPE_CHECKING:
    from ..intake import Layout

EXIT_BELOW_THRESHOLD = 1
EXIT_GRADER_ERROR = 3
EXIT_INTERRUPTED = 130


@click.command("grade")
@click.argument("path", type=options.EXISTING_PATH)
@options.add_exercise_options
@click.option(
    "--out",
    "output_directory",
    type=options.DIRECTORY,
    help="The output directory. [default: out/EXERCISE/NAME]",
)
@options.add_jobs_option
@click.option(
    "--fail-under",
    type=click.FloatRange(0, 100),
    metavar="POINTS",
    help="Exit 1 if anyone has fewer points, or no score.",
)
@options.add_layout_option
@options.add_choose_option
@options.add_sheet_options
@options.add_waive_option
@click.option("--ci", is_flag=True, help="Also write junit.xml, a job summary and annotations.")
@click.option("--fresh", is_flag=True, help="Ignore cached results, and run everything again.")
@options.add_unconfined_option
@options.add_container_option
def grade_path(
    path: Path,
    exercise: Exercise,
    output_directory: Path | None,
    jobs: int | None,
    fail_under: float | None,
    layout: "Layout",
    chosen_files: dict[str, str],
    sheet: Path | None,
    column: str | None,
    overwrite: bool,
    waived_ids: tuple[str, ...],
    ci: bool,
    fresh: bool,
    unconfined: bool,
    use_container: bool | None,
) -> None:
    """Grade PATH: a file, one student's directory, a class, a zip or an nbgrader course."""
    configure_grading_process()
    use_container = options.resolve_container(use_container, unconfined)
    fork_server = None if use_container else start_early_fork_server(not unconfined)
    from ..gradebook.lms_export import SheetOptions
    from ..pipeline import Download, ReportOptions, grade_download
    from ..platforms.ci import report_to_github
    from ..report import terminal
    from ..run.options import RunOptions

    output_directory = output_directory or Path("out", exercise.name, path.resolve().name)
    download = Download(path, layout, chosen_files)
    sheet_options = SheetOptions(sheet, column, overwrite) if sheet else None
    report_options = ReportOptions(output_directory, sheet_options, ci, waived_ids)
    try:
        with terminal.show_progress_bar() as on_progress:
            run_options = RunOptions(
                jobs=jobs,
                confined=not unconfined,
                use_container=use_container,
                fresh=fresh,
                on_progress=on_progress,
                fork_server=fork_server,
            )
            publication = grade_download(exercise, download, run_options, report_options)
    except KeyboardInterrupt:
        click.echo("Stopped. Finished scores are kept: run the same command to resume.", err=True)
        sys.exit(EXIT_INTERRUPTED)

    result = publication.result
    print_publication(publication, output_directory)
    if ci:
        report_to_github(result, fail_under)
    if publication.has_grader_error:
        sys.exit(EXIT_GRADER_ERROR)
    if fail_under is not None and any(score.is_below(fail_under) for score in result.scores):
        sys.exit(EXIT_BELOW_THRESHOLD)
