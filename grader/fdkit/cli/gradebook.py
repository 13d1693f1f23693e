"""The commands that work on an output directory, without running student code."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..course.exercise import Exercise, read_exercise
from ..errors import KitError
from ..escaping import escape_line
from ..harness.garbage_collection import reduce_garbage_collection
from . import options

if TYPE_CHECKING:
    from ..gradebook.publishing import Publication
    from ..gradebook.store import Gradebook


@click.command("report")
@click.argument("directory", type=options.EXISTING_DIRECTORY)
@options.add_kit_option
@options.add_sheet_options
@options.add_waive_option
def rebuild_reports(
    directory: Path,
    kit: Path | None,
    sheet: Path | None,
    column: str | None,
    overwrite: bool,
    waived_ids: tuple[str, ...],
) -> None:
    """Apply adjustments.csv, and write the reports of DIRECTORY again. No student code runs."""
    reduce_garbage_collection()
    from ..gradebook.decisions import waive_for_everyone
    from ..gradebook.lms_export import SheetOptions, store_sheet_status, validate_sheet
    from ..gradebook.publishing import publish_reports

    gradebook, exercise = open_output_directory(directory, kit)
    sheet_options = SheetOptions(sheet, column, overwrite) if sheet else None
    if sheet_options:
        grade_sheet = validate_sheet(sheet_options, exercise.name, directory)
        store_sheet_status(directory, exercise.name, grade_sheet)
    if waived_ids:
        waive_for_everyone(directory, gradebook, exercise.settings, list(waived_ids))
    print_publication(publish_reports(directory, exercise, sheet_options), directory)


def open_output_directory(directory: Path, kit: Path | None) -> tuple["Gradebook", Exercise]:
    """Return the gradebook in `directory`, and its exercise: by default from the recorded kit."""
    from ..gradebook.directory import find_gradebook

    gradebook = find_gradebook(directory)
    if gradebook is None:
        raise KitError(f"{directory} holds no scores. Name the output directory of `fdkit grade`.")
    if kit is None and (recorded_kit := gradebook.provenance.kit):
        kit = Path(recorded_kit)
        if not (kit / "kit.toml").is_file():
            raise KitError(
                f"{directory} was graded with {kit}, which no longer exists. Pass --kit."
            )
    return gradebook, read_exercise(gradebook.exercise, options.resolve_kit(kit))


def print_publication(publication: "Publication", directory: Path) -> None:
    from ..report import terminal

    terminal.print_scores(publication.result)
    terminal.print_changes(publication.changes)
    paths = f"Scores: {directory / 'grades.csv'}   Staff page: {directory / 'index.html'}"
    for message in [paths, *publication.messages]:
        print(escape_line(message))
