"""The commands that run trusted code, your own or the solution, in this process."""

import importlib
import os
import sys
from pathlib import Path

import click

from ..course.exercise import Exercise, read_exercise
from ..harness.garbage_collection import reduce_garbage_collection
from ..harness.plan import STUDENT_PYTEST_OPTIONS
from . import options

_FORWARD_UNKNOWN_OPTIONS = {"ignore_unknown_options": True}


@click.command("check", context_settings=_FORWARD_UNKNOWN_OPTIONS)
@options.add_exercise_options
@click.option("--submission", type=options.EXISTING_FILE, help="[default: assignment/EXERCISE.py]")
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
def run_public_tests(
    exercise: Exercise, submission: Path | None, pytest_arguments: tuple[str, ...]
) -> None:
    """Run the public tests on your own work, as a student sees them."""
    reduce_garbage_collection()
    import pytest

    arguments = [str(exercise.get_tier_path(tier)) for tier in exercise.plan.public]
    arguments += [
        f"--rootdir={exercise.root}",
        "--noconftest",
        "--disable-plugin-autoload",
        "-pfdkit.cli.pytest_plugin",
    ]
    arguments += [*STUDENT_PYTEST_OPTIONS, f"--exercise={exercise.name}"]
    arguments += [f"--submission={submission or exercise.stub_path}", *pytest_arguments]
    exit_status = pytest.main(arguments)
    sys.stdout.flush()
    os._exit(exit_status)  # finalizing torch takes as long as the tests do


@click.command("charts")
@options.add_exercise_options
@click.option(
    "--submission", type=options.EXISTING_FILE, help="Code that you trust. [default: the solution]"
)
@click.option(
    "--out",
    "output_directory",
    type=options.DIRECTORY,
    help="[default: charts for the solution, else my-charts]",
)
def draw_charts(exercise: Exercise, submission: Path | None, output_directory: Path | None) -> None:
    """Draw an exercise's charts."""
    default_directory = "my-charts" if submission else "charts"
    arguments = [
        f"--exercise={exercise.name}",
        f"--submission={submission or exercise.solution_path}",
        f"--out={output_directory or default_directory}",
    ]
    _run_package_main(exercise.root, "charts", arguments)


@click.command("lab", context_settings=_FORWARD_UNKNOWN_OPTIONS, add_help_option=False)
@options.add_kit_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run_lab(kit: Path | None, arguments: tuple[str, ...]) -> None:
    """Run the draw-and-score lab on the solution."""
    root = read_exercise(root=options.resolve_kit(kit)).root
    _run_package_main(root, "lab", list(arguments), answer_directory=root / "solution")


def _run_package_main(root: Path, package: str, arguments: list[str], **keywords: Path) -> None:
    sys.path.insert(0, str(root))
    sys.exit(importlib.import_module(f"{package}.__main__").main(arguments, **keywords))
