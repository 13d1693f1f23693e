"""Grade with plain pytest, nbgrader and otter-grader.

Each `grade_with` function returns the duration in seconds, without the setup, and the scores.
"""

import functools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbformat import v4

from fdkit.harness.plan import STUDENT_PYTEST_OPTIONS
from tests.kit import write_class
from tests.release.environments import create_environment

from .submissions import EXERCISE, Scores, read_scores
from .timing import time_command

_ASSIGNMENT_NAME = "a"

# All requirements are checked in one graded cell, which is nbgrader's fastest configuration.
_NBGRADER_TEST_TEMPLATE = """
import contextlib, io
from benchmarks.direct_calls import check_requirement
with contextlib.redirect_stderr(io.StringIO()):
    total = sum(
        points
        for requirement_id, points in {points_by_requirement}.items()
        if check_requirement({exercise_name!r}, requirement_id, globals())
    )
round(float(total), 2)
"""
_OTTER_TEST_HEADER = """
from otter.test_files import test_case
OK_FORMAT = False
name = "all"
"""
_OTTER_TEST_TEMPLATE = """
@test_case(name={requirement_id!r}, points={points})
def test_{index}(env):
    from benchmarks.direct_calls import check_requirement
    assert check_requirement("fd_loss", {requirement_id!r}, env)
"""


def grade_with_pytest(directory: Path, sources: dict[str, str]) -> tuple[float, Scores]:
    """Run one pytest process for each of `sources`, two at a time."""
    write_class(directory, sources)
    submission_paths = sorted(directory.iterdir())
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--noconftest",
        "--disable-plugin-autoload",
        "-pbenchmarks.direct_calls",
    ]
    command += [*STUDENT_PYTEST_OPTIONS, f"--exercise={EXERCISE.name}"]
    command += [str(EXERCISE.get_tier_path(tier)) for tier in EXERCISE.plan.points]

    def run_pytest(path: Path) -> None:
        time_command([*command, f"--submission={path}"], allowed_statuses=(0, 1))

    start_time = time.perf_counter()
    with ThreadPoolExecutor(max_workers=2) as executor:
        list(executor.map(run_pytest, submission_paths))
    seconds = time.perf_counter() - start_time
    scores = {path.stem: float(path.with_suffix(".score").read_text()) for path in submission_paths}
    return seconds, scores


def grade_with_nbgrader(
    course_directory: Path,
    sources: dict[str, str],
    points_by_requirement: dict[str, float],
    exercise_name: str = EXERCISE.name,
) -> tuple[float, Scores]:
    """Create a course with a notebook for each of `sources`, and run `nbgrader autograde`."""
    test_source = _NBGRADER_TEST_TEMPLATE.format(
        points_by_requirement=points_by_requirement, exercise_name=exercise_name
    )
    _write_nbgrader_notebook(course_directory / "source", "pass", test_source)
    config_path = course_directory / "nbgrader_config.py"
    config_path.write_text('c.CourseDirectory.course_id = "course"\n')
    time_command(["nbgrader", "generate_assignment", _ASSIGNMENT_NAME], course_directory)
    for student, source in sources.items():
        _write_nbgrader_notebook(course_directory / "submitted" / student, source, test_source)

    seconds = time_nbgrader_autograde(course_directory)

    time_command(["nbgrader", "export"], course_directory)
    return seconds, read_scores(course_directory / "grades.csv", "student_id", "score")


def time_nbgrader_autograde(course_directory: Path) -> float:
    """Return the duration of `nbgrader autograde`, which skips the students that it has graded."""
    return time_command(["nbgrader", "autograde", _ASSIGNMENT_NAME], course_directory)


def grade_with_otter(
    directory: Path, submission_path: Path, points_by_requirement: dict[str, float]
) -> tuple[float, Scores]:
    """Generate an autograder in `directory`, and run it on `submission_path`."""
    test_cases = [
        _OTTER_TEST_TEMPLATE.format(requirement_id=requirement_id, points=points, index=index)
        for index, (requirement_id, points) in enumerate(points_by_requirement.items())
    ]
    (directory / "tests").mkdir(parents=True, exist_ok=True)
    (directory / "tests/all.py").write_text(_OTTER_TEST_HEADER + "".join(test_cases))
    otter = [_create_otter_environment(directory.with_name("otter-venv")), "-m", "otter"]
    time_command([*otter, "generate"], directory)

    seconds = time_command([*otter, "run", "-a", "autograder.zip", submission_path], directory)

    document = json.loads((directory / "results.json").read_text())
    total = sum(entry.get("score", 0) for entry in document["tests"])
    return seconds, {submission_path.stem: total}


@functools.cache
def _create_otter_environment(directory: Path) -> Path:
    """Return an interpreter without nbgrader, one of whose dependencies doubles otter's time."""
    python = create_environment(directory, ["otter-grader", "ipykernel", "fd-loss-kit"])
    (directory / "share").symlink_to(Path(sys.prefix, "share"))  # Jupyter's kernels and templates
    return python


def _write_nbgrader_notebook(parent_directory: Path, answer_source: str, test_source: str) -> None:
    """Write the assignment's directory, with one notebook of two cells, in `parent_directory`."""
    defaults = {"schema_version": 3, "grade": False, "solution": False, "locked": False}
    answer_metadata = defaults | {"grade_id": "answer", "solution": True}
    test_metadata = defaults | {"grade_id": "tests", "grade": True, "locked": True, "points": 100}
    cells = [
        v4.new_code_cell(answer_source, metadata={"nbgrader": answer_metadata}),
        v4.new_code_cell(test_source.strip(), metadata={"nbgrader": test_metadata}),
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
    assignment_directory = parent_directory / _ASSIGNMENT_NAME
    assignment_directory.mkdir(parents=True)
    nbformat.write(notebook, assignment_directory / f"{_ASSIGNMENT_NAME}.ipynb")
