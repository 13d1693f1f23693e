"""Time the features that no other tool has, on small and large inputs."""

import time
from collections.abc import Iterator
from pathlib import Path

from fdkit.course.exercise import read_kit
from fdkit.pipeline import Download, discover
from fdkit.run.container.image import build_image, find_engine
from tests.kit import write_class

from .rows import Measurement
from .submissions import (
    EXERCISE,
    assert_scores_match,
    build_long_notebook,
    generate_sources,
    grade_with_kit,
    write_moodle_zip,
)
from .timing import FDKIT_COMMAND, time_command

RELEASE_TARGETS = ("student", "nbgrader", "gradescope", "github")


def time_features(directory: Path) -> Iterator[Measurement]:
    """Time grading, intake and the authoring commands."""
    for student_count in (5, 1000):
        yield from _time_moodle_round_trip(directory / f"moodle-{student_count}", student_count)
    yield Measurement("fdkit --help", time_command([*FDKIT_COMMAND, "--help"]))
    for exercise_name in read_kit():
        yield from _time_authoring_commands(directory / exercise_name, exercise_name)


def time_container(directory: Path) -> Iterator[Measurement]:
    """Grade a small and a large class on the host, and in a container whose image is built."""
    build_image(find_engine(), EXERCISE)
    for student_count in (1, 100):
        class_directory = write_class(
            directory / str(student_count), generate_sources(student_count)
        )
        scores = []
        for option in ("--no-container", "--container"):
            output_directory = directory / f"out-{student_count}{option}"
            seconds, run_scores = grade_with_kit(class_directory, output_directory, option)
            scores.append(run_scores)
            yield Measurement(f"Grading {student_count} with {option}", seconds)
        assert_scores_match("the container", *scores)


def _time_moodle_round_trip(directory: Path, student_count: int) -> Iterator[Measurement]:
    """Time the steps around the tests. Five distinct answers keep the run itself short."""
    notebooks = [build_long_notebook(source) for source in generate_sources(5).values()]
    students = {f"student-{index:04}": notebooks[index % 5] for index in range(student_count)}
    zip_path = write_moodle_zip(directory, students)
    start_time = time.perf_counter()
    discover(EXERCISE, Download(zip_path))
    seconds = time.perf_counter() - start_time
    yield Measurement(f"Discovering {student_count} long notebooks in a Moodle zip", seconds)

    grade_with_kit(zip_path, directory / "out")
    seconds = time_command([*FDKIT_COMMAND, "report", directory / "out"])
    yield Measurement(f"The reports and feedback.zip of {student_count}", seconds)


def _time_authoring_commands(directory: Path, exercise_name: str) -> Iterator[Measurement]:
    output_directories = {"charts": directory / "charts"}
    for target in RELEASE_TARGETS:
        output_directories[f"release {target}"] = directory / target
    for subcommand in [*output_directories, "audit"]:
        command = [*FDKIT_COMMAND, *subcommand.split(), "--exercise", exercise_name]
        if subcommand in output_directories:
            command += ["--out", str(output_directories[subcommand])]
        yield Measurement(f"fdkit {subcommand}, {exercise_name}", time_command(command))
