"""Collect the files that grade an exercise on another machine, by relative path."""

from importlib import metadata
from pathlib import Path

from ..filesystem import list_files, read_files
from .exercise import Exercise
from .seed import SEED_FILENAME

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def collect_course_files(exercise: Exercise) -> dict[str, bytes]:
    """Return the kit's files for `exercise`, with the solution, the hidden tests and the seed."""
    paths = [exercise.root / "kit.toml", exercise.handout_path]
    paths += [*exercise.supplied_paths, *exercise.grading_input_paths]
    return read_files(exercise.root, paths) | {SEED_FILENAME: f"{exercise.seed}\n".encode()}


def collect_grader_files(exercise: Exercise) -> dict[str, bytes]:
    """Return the fdkit package under grader/, and the lists of its dependencies."""
    package_files = read_files(_PACKAGE_DIRECTORY, list_files(_PACKAGE_DIRECTORY))
    dependencies = metadata.requires("fd-loss-kit") or []
    runtime_dependencies = [entry for entry in dependencies if "extra ==" not in entry]
    constraints_path = exercise.root / "constraints.txt"
    return {
        **{f"grader/fdkit/{name}": content for name, content in package_files.items()},
        "requirements.txt": "\n".join(["-c constraints.txt", *runtime_dependencies, ""]).encode(),
        "constraints.txt": constraints_path.read_bytes() if constraints_path.exists() else b"",
    }
