"""Compare the kit's grading cost with that of other graders, and across class sizes."""

import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from fdkit.course.exercise import read_exercise
from tests.kit import prepend_to_function, write_class
from tests.processes import measure_peak_memory

from .peers import grade_with_nbgrader, grade_with_otter, grade_with_pytest, time_nbgrader_autograde
from .review import time_gradebook
from .rows import Comparison, Row
from .submissions import (
    EXERCISE,
    assert_scores_match,
    build_long_notebook,
    generate_sources,
    grade_with_kit,
    read_kit_scores,
    read_requirement_points,
    write_moodle_zip,
)
from .timing import FDKIT_COMMAND, time_command

CLASS_SIZE = 100
# A smaller number times nbgrader and pytest on that many students, and scales their time up.
BASELINE_SAMPLE_SIZE = int(os.environ.get("BASELINE_SAMPLE_SIZE", CLASS_SIZE))
MAX_SECONDS_PER_HANG = 10


def compare_fd_loss_class(directory: Path) -> Iterator[Comparison]:
    """Grade a class of fd_loss, and compare it with its variations and with the other graders."""
    sources = generate_sources(CLASS_SIZE)
    class_directory = write_class(directory / "class", sources)
    output_directory = directory / "out"
    seconds, kit_scores = grade_with_kit(class_directory, output_directory)

    with (class_directory / "student-0000.py").open("a") as file:
        file.write("CHANGED = True\n")
    kit_seconds, scores = grade_with_kit(class_directory, output_directory)
    assert_scores_match("the regrade", scores, kit_scores)
    yield Comparison("Regrading 100 after one changed", "the first run", seconds, kit_seconds, 10)

    notebooks = {student: build_long_notebook(source) for student, source in sources.items()}
    zip_path = write_moodle_zip(directory / "zip", notebooks)
    kit_seconds, scores = grade_with_kit(zip_path, directory / "zip-out")
    assert_scores_match("the notebooks", scores, kit_scores)
    yield Comparison("100 long notebooks", "plain files", seconds, kit_seconds, 1 / 1.5)

    hanging_source = prepend_to_function("while True: pass")
    hangs = {name: f"{hanging_source}STUDENT = {name!r}\n" for name in list(sources)[4::10]}
    class_directory = write_class(directory / "hangs", sources | hangs)
    kit_seconds, _ = grade_with_kit(class_directory, directory / "hangs-out")
    seconds_per_hang = (kit_seconds - seconds) / len(hangs)
    yield Comparison(
        "Added by each of 10 hangs", "the limit", MAX_SECONDS_PER_HANG, seconds_per_hang, 1
    )

    sample = dict(islice(sources.items(), BASELINE_SAMPLE_SIZE))
    pytest_seconds, scores = grade_with_pytest(directory / "pytest", sample)
    assert_scores_match("the kit", kit_scores, scores)
    pytest_seconds *= CLASS_SIZE / len(sample)
    baseline = "a pytest process each, two at a time"
    yield Comparison("fd_loss, 100 students", baseline, pytest_seconds, seconds, 9)
    yield _compare_with_nbgrader(directory, EXERCISE.name, sources, seconds, target_ratio=20)


def compare_class(exercise_name: str, directory: Path) -> Iterator[Comparison]:
    """Grade a class of `exercise_name` with the kit and with nbgrader."""
    sources = generate_sources(CLASS_SIZE, exercise=read_exercise(exercise_name))
    class_directory = write_class(directory / "class", sources)
    kit_seconds, _ = grade_with_kit(
        class_directory, directory / "out", f"--exercise={exercise_name}"
    )
    yield _compare_with_nbgrader(directory, exercise_name, sources, kit_seconds, target_ratio=10)


def _compare_with_nbgrader(
    directory: Path,
    exercise_name: str,
    sources: dict[str, str],
    kit_seconds: float,
    target_ratio: float,
) -> Comparison:
    """Grade `sources` with nbgrader, and require the scores that the kit wrote in `out/`."""
    sample = dict(islice(sources.items(), BASELINE_SAMPLE_SIZE))
    points = read_requirement_points(directory / "out")
    seconds, scores = grade_with_nbgrader(directory / "course", sample, points, exercise_name)
    kit_scores = read_kit_scores(directory / "out")
    assert_scores_match("the kit", kit_scores, scores)
    startup_seconds = time_nbgrader_autograde(directory / "course")
    seconds = startup_seconds + (seconds - startup_seconds) * len(sources) / len(sample)
    workload = f"{exercise_name}, 100 students"
    return Comparison(workload, "nbgrader autograde", seconds, kit_seconds, target_ratio)


def compare_class_sizes(directory: Path) -> Iterator[Row]:
    """Compare the time per submission and the peak memory for classes of 100 and 1,000."""
    seconds_each, megabytes = {}, {}
    for count in (100, 1000):
        class_directory = write_class(directory / f"class-{count}", generate_sources(count))
        command = [*FDKIT_COMMAND, "grade", class_directory, "--out", directory / f"out-{count}"]
        start_time = time.perf_counter()
        megabytes[count] = measure_peak_memory(command) / 2**20
        seconds_each[count] = (time.perf_counter() - start_time) / count
    scores = [read_kit_scores(directory / name) for name in ("out-1000", "out-100")]
    assert_scores_match("the class of 1,000", *scores)
    for quantity, values, target_ratio in [
        ("seconds each", seconds_each, 1 / 1.1),
        ("MB of all processes", megabytes, 1 / 1.5),
    ]:
        workload = f"A class of 1,000: {quantity}"
        yield Comparison(workload, "a class of 100", values[100], values[1000], target_ratio)
    yield from time_gradebook(directory / "out-100", 100)
    yield from time_gradebook(directory / "out-1000", 1000)


def compare_single_submission(directory: Path) -> Iterator[Comparison]:
    """Time `make check` and `fdkit grade` on one incorrect submission."""
    sources = generate_sources(1, incorrect_fraction=1)
    class_directory = write_class(directory / "class", sources)
    (submission_path,) = class_directory.iterdir()
    yield _compare_check_with_import(submission_path)
    yield _compare_grade_with_otter(submission_path, directory)


def _compare_check_with_import(submission_path: Path) -> Comparison:
    import_command = [sys.executable, "-c", "import torch"]
    check_command = ["make", "check", f"ARGS=--submission={submission_path}"]
    import_durations = []
    check_durations = []
    for _ in range(7):
        import_durations.append(time_command(import_command))
        # make exits with status 2 if a test fails.
        check_durations.append(time_command(check_command, allowed_statuses=(0, 2)))
    # Status 2 could also be a broken command, so require that the solution passes.
    time_command([*FDKIT_COMMAND, "check", "--submission", EXERCISE.solution_path])
    return Comparison(
        workload="One student's make check",
        baseline="import torch",
        baseline_value=median(import_durations),
        kit_value=median(check_durations),
        target_ratio=1 / 1.5,
    )


def _compare_grade_with_otter(submission_path: Path, directory: Path) -> Comparison:
    output_directory = directory / "out"
    otter_durations = []
    kit_durations = []
    for _ in range(5):
        kit_seconds, kit_scores = grade_with_kit(submission_path, output_directory, "--fresh")
        points = read_requirement_points(output_directory)
        otter_seconds, otter_scores = grade_with_otter(directory / "otter", submission_path, points)
        assert_scores_match("otter", otter_scores, kit_scores)
        otter_durations.append(otter_seconds)
        kit_durations.append(kit_seconds)
    return Comparison(
        workload="One incorrect submission, with feedback",
        baseline="otter run",
        baseline_value=median(otter_durations),
        kit_value=median(kit_durations),
        target_ratio=4,
    )
