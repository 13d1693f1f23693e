"""Collect the two sets of files that releases share: the students' and the staff's."""

import dataclasses
import re
from pathlib import Path

from ..course.exercise import Exercise
from ..course.staff_files import collect_course_files, collect_grader_files
from ..course.stub import generate_stub
from ..errors import KitError
from ..filesystem import list_files, read_files
from ..harness.plan import PUBLIC_SEED, STUDENT_PYTEST_OPTIONS
from .bundle import Files, prefix_paths, render_template
from .requirements import render_requirements

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The modules and subpackages of fdkit that the public tests import.
_STUDENT_PACKAGE_ENTRIES = (
    "__init__.py",
    "errors.py",
    "escaping.py",
    "filesystem.py",
    "source",
    "harness",
)
_ORACLE_IMPORT_PATTERN = re.compile(rb"(from|import) oracles")


def collect_support_files(exercise: Exercise) -> Files:
    """Return the public tests, their harness, the supplied files and requirements.txt."""
    _check_supplied_paths_exist(exercise)
    course_paths = [
        *exercise.public_tier_paths,
        *exercise.list_tier_helpers(exercise.plan.public),
        *exercise.supplied_paths,
    ]
    if exercise.oracle_path not in course_paths:
        _check_public_tiers_import_no_oracle(exercise)
    package_paths = [
        path for name in _STUDENT_PACKAGE_ENTRIES for path in list_files(_PACKAGE_DIRECTORY / name)
    ]
    plan = dataclasses.replace(exercise.plan, seed=PUBLIC_SEED)
    pytest_options = " ".join(STUDENT_PYTEST_OPTIONS)
    files = {
        **read_files(exercise.root, course_paths),
        **prefix_paths("fdkit", read_files(_PACKAGE_DIRECTORY, package_paths)),
        "conftest.py": render_template("conftest.py", exercise, plan=plan),
        "pytest.ini": render_template("pytest.ini", exercise, plan=plan, options=pytest_options),
    }
    stub_file = {f"assignment/{exercise.name}.py": generate_stub(exercise).encode()}
    return files | {"requirements.txt": render_requirements(files | stub_file)}


def collect_staff_kit(exercise: Exercise) -> Files:
    """Return a kit that grades `exercise` with `PYTHONPATH=grader python -m fdkit`."""
    return collect_course_files(exercise) | collect_grader_files(exercise)


def has_charts(exercise: Exercise) -> bool:
    """Return True if students get a module that draws charts for `exercise`."""
    return exercise.root / "charts" / f"{exercise.name}.py" in exercise.supplied_paths


def has_lab(exercise: Exercise) -> bool:
    """Return True if students get the lab with `exercise`."""
    return exercise.root / "lab" / "__main__.py" in exercise.supplied_paths


def list_readable_filenames(exercise: Exercise) -> list[str]:
    """Return the supplied guides, and the supplied modules in assignment/, as relative paths."""
    paths = [path.relative_to(exercise.root) for path in exercise.supplied_paths]
    return [
        path.as_posix()
        for path in paths
        if path.suffix == ".md" or (path.suffix == ".py" and path.parts[0] == "assignment")
    ]


def _check_supplied_paths_exist(exercise: Exercise) -> None:
    for name in exercise.settings.supplied:
        if not (exercise.root / name).exists():
            raise KitError(f"kit.toml supplies {name}, which is missing from {exercise.root}.")


def _check_public_tiers_import_no_oracle(exercise: Exercise) -> None:
    for path in exercise.public_tier_paths:
        if _ORACLE_IMPORT_PATTERN.search(path.read_bytes()):
            raise KitError(
                f"{path} is public but imports the oracles, which reveal the answers. Hide "
                f'that tier or, to release them too, add "oracles/{exercise.name}.py" to '
                "`supplied` in kit.toml."
            )
