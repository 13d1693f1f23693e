"""The command that runs one student's work again, and shows one requirement in detail."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..course.exercise import read_exercise
from ..errors import KitError
from . import options
from .gradebook import open_output_directory
from .process_setup import configure_grading_process

if TYPE_CHECKING:
    from ..intake import Layout


@click.command("replay")
@click.argument("path", type=options.EXISTING_PATH)
@click.argument("requirement_id", metavar="REQUIREMENT")
@click.option("--student", help="Whose work to run, if PATH holds several students.")
@click.option("--exercise", "exercise_name", metavar="NAME", help="For a download.")
@options.add_kit_option
@options.add_layout_option
@options.add_choose_option
@options.add_unconfined_option
@options.add_container_option
def replay_requirement(
    path: Path,
    requirement_id: str,
    student: str | None,
    exercise_name: str | None,
    kit: Path | None,
    layout: "Layout",
    chosen_files: dict[str, str],
    unconfined: bool,
    use_container: bool | None,
) -> None:
    """Show one student's result for REQUIREMENT, such as T2.symmetry.

    PATH is an output directory, whose stored source is run, or a download. All the tests run in
    their usual order, because a failure can depend on earlier calls and on the time they took.
    """
    configure_grading_process()
    use_container = options.resolve_container(use_container, unconfined)
    from ..gradebook.store import STORE_DIRECTORY_NAME
    from ..pipeline import Download, discover, grade_submissions
    from ..report.terminal import print_replay
    from ..run.options import RunOptions

    if (path / STORE_DIRECTORY_NAME).is_dir():
        gradebook, exercise = open_output_directory(path, kit)
        submissions = gradebook.submissions
    else:
        exercise = read_exercise(exercise_name, options.resolve_kit(kit))
        submissions = discover(exercise, Download(path, layout, chosen_files))
    matches = [submission for submission in submissions if student in (None, submission.student)]
    if len(matches) != 1:
        raise KitError(f"Name one student of {path} with --student, as grades.csv spells them.")
    (submission,) = matches
    if not (submission.files or submission.problem):
        raise KitError(
            f"{path} has no stored source for {submission.student}. Replay their download."
        )

    run_options = RunOptions(
        confined=not unconfined, use_container=use_container, private_paths=[path]
    )
    result = grade_submissions(exercise, matches, run_options)
    known_ids = [requirement.id for requirement in result.requirements]
    if requirement_id not in known_ids:
        raise KitError(
            f"There is no requirement {requirement_id}. Choose from: {', '.join(known_ids)}."
        )
    (score,) = result.scores
    print_replay(score, requirement_id)
    sys.exit(requirement_id not in score.outcome.passed)
