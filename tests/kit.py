"""What the kit's tests share: running the command, copies of the kit, and constructed answers."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from fdkit.cli import main
from fdkit.course.catalogue import read_catalogue
from fdkit.course.exercise import read_exercise
from fdkit.course.stub import generate_stub
from fdkit.models import Submission
from fdkit.pipeline import grade_submissions
from fdkit.run.options import RunOptions

ROOT = Path(__file__).parents[1]
FDKIT_COMMAND = [sys.executable, "-m", "fdkit"]
EXERCISE = read_exercise("fd_loss")
SOLUTION = EXERCISE.solution_path.read_text()
STUB = generate_stub(EXERCISE)
CATALOGUE_SOURCES = {answer.name: answer.source for answer in read_catalogue(EXERCISE)}
RMS_ANSWER = "def rms(values):\n    return (values * values).mean().sqrt()\n"

# The scores of answers in which only one function is implemented.
LOSS_ONLY_SCORE, DISTANCE_ONLY_SCORE = 40.25, 59.75


def run_command(*command, status=0, env=None, **options):
    """Run a command with this environment's programs on PATH, and require its exit status."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "GITHUB"))}
    process = subprocess.run(
        [str(part) for part in command],
        env=inherited | {"PATH": path} | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )
    assert status is None or process.returncode == status, process.stdout + process.stderr
    return process


def skip_outside_ci(reason):
    """Skip a test that needs a missing program. CI installs them all, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def run_fdkit(*arguments, **options):
    return run_command(*FDKIT_COMMAND, *arguments, **options)


def invoke_fdkit(*arguments, status=0):
    """Like `run_fdkit`, but in this process and with its fork server, which saves their imports."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def grade_with_cli(path, output_directory, *arguments, **options):
    """Run `fdkit grade`: in this process, unless `options` has an environment for a new one."""
    run = run_fdkit if "env" in options else invoke_fdkit
    run("grade", path, "--out", output_directory, *arguments, **options)
    return read_results(output_directory)


def read_results(output_directory):
    students = json.loads((output_directory / "results.json").read_bytes())["students"]
    return {student["student"]: student for student in students}


def grade_in_process(sources, exercise=EXERCISE, **run_options):
    """Grade `sources`, a dict of source code by student, and return their scores by student."""
    filename = exercise.solution_path.name
    submissions = [
        Submission(student, main_filename=filename, files={filename: source.encode()})
        for student, source in sources.items()
    ]
    result = grade_submissions(exercise, submissions, RunOptions(**run_options))
    return {score.student: score for score in result.scores}


def grade_without_feedback(sources, exercise=EXERCISE):
    """Like `grade_in_process`, but faster: naming the requirements skips the diagnosis."""
    from fdkit.run.suite import open_suite  # it imports torch

    with open_suite(exercise) as suite:
        requirement_ids = [requirement.id for requirement in suite.cases]
    return grade_in_process(sources, exercise, requirement_ids=requirement_ids)


def write_class(directory, answers):
    directory.mkdir(parents=True, exist_ok=True)
    for student, code in answers.items():
        (directory / f"{student}.py").write_text(code)
    return directory


def prepend_to_function(code, function="frechet_distance", answer=SOLUTION):
    """Return `answer` with `function` running `code` before anything else."""
    first = {"frechet_distance": "pair", "normalized_fd_loss": "normalization"}[function]
    line = f"    _check_{first}("
    return answer.replace(line, textwrap.indent(textwrap.dedent(code), "    ") + f"\n{line}", 1)


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def copy_kit(directory, example="third-exercise"):
    """Copy the course's files, with an exercise from examples/ added as the docs say."""
    ignored_names = shutil.ignore_patterns("__pycache__")
    for name in ["assignment", "solution", "oracles", "charts", "lab", "docs"]:
        shutil.copytree(ROOT / name, directory / name, ignore=ignored_names)
    for tier in ROOT.glob("tests_t?"):
        shutil.copytree(tier, directory / tier.name, ignore=ignored_names)
    for name in ["kit.toml", "conftest.py", "pyproject.toml"]:
        shutil.copy(ROOT / name, directory)
    shutil.copytree(
        ROOT / "examples" / example, directory, ignore=ignored_names, dirs_exist_ok=True
    )
    with (directory / "kit.toml").open("a") as settings:
        settings.write((directory / "add-to-kit.toml").read_text())
    return directory
