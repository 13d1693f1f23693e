"""Check that CPU load, a full disk and killed processes change no score or staff decision.

One submission in five hangs, crashes or exceeds a limit.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from fdkit.course.exercise import Exercise, read_kit
from fdkit.filesystem import write_atomically
from fdkit.pipeline import CACHE_DIRECTORY_NAME
from tests.kit import write_class
from tests.processes import kill_process

from .rows import Measurement
from .submissions import generate_sources
from .timing import FDKIT_COMMAND, time_command

CLASS_SIZE = 50
ADJUSTMENTS = "student,total,comment\nstudent-0001,77,Appeal\nstudent-0002,EX,\n"
POLL_INTERVAL_SECONDS = 0.2
INFINITE_LOOP = "while True: pass"
FAULTY_STATEMENTS = [
    INFINITE_LOOP,
    "import time; time.sleep(10**6)",
    "import ctypes; ctypes.string_at(0)",
    "import os; os._exit(0)",
    "raise SystemExit",
    "input()",
    "torch.ones(2**33)",
    "while True: print('x' * 100_000)",
    "x = (1 +* 2)",
    "{name}()",
]
# Mount a small tmpfs at $0, run the command until it is full, and copy the output to $0.copy.
# The script runs in a private mount namespace, so it needs no privilege.
_FULL_DISK_SCRIPT = """
    mount -t tmpfs -o size=64k tmpfs "$0" || exit
    cp "$0/../idle/adjustments.csv" "$0"
    "$@" --out "$0" 2>&1 | grep "No space left" && cp -a "$0/." "$0.copy"
"""


def run_stress_test(directory: Path) -> Iterator[Measurement]:
    """Grade a class of each exercise on an idle machine and then under stress, and compare."""
    for name, exercise in read_kit().items():
        yield from _stress_exercise(exercise, directory / name)


def _stress_exercise(exercise: Exercise, directory: Path) -> Iterator[Measurement]:
    class_directory = write_class(directory / "class", _generate_faulty_class(exercise))
    command = [*FDKIT_COMMAND, "grade", str(class_directory), f"--exercise={exercise.name}"]
    idle_output_directory = directory / "idle"
    write_atomically(idle_output_directory / "adjustments.csv", ADJUSTMENTS)
    idle_seconds = time_command([*command, "--out", idle_output_directory])
    yield Measurement(f"{exercise.name}: {CLASS_SIZE} on an idle machine", idle_seconds)

    start_time = time.perf_counter()
    with _saturate_cpus():
        output_directory = _grade_with_interruptions(command, directory)
    stressed_seconds = time.perf_counter() - start_time

    expected = _read_results(idle_output_directory)
    actual = _read_results(output_directory)
    if changed_students := [name for name in expected if actual[name] != expected[name]]:
        raise AssertionError(f"The results of {changed_students} changed under stress.")
    yield Measurement(
        "The same scores with every core busy, a full disk, a killed grader and a killed worker",
        stressed_seconds,
    )


def _generate_faulty_class(exercise: Exercise) -> dict[str, str]:
    """Make the first graded function or class of one student in five run a faulty statement."""
    sources = generate_sources(CLASS_SIZE, exercise=exercise)
    name = exercise.settings.functions[0]
    for student, statement in zip(list(sources)[::5], itertools.cycle(FAULTY_STATEMENTS)):
        sources[student] += f"def {name}(*args, **kwargs):\n    {statement.format(name=name)}\n"
    return sources


@contextmanager
def _saturate_cpus() -> Iterator[None]:
    """Run one busy process for each available core."""
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", INFINITE_LOOP]))
            stack.callback(process.kill)
        yield


def _grade_with_interruptions(command: list[str], directory: Path) -> Path:
    """Run `command` three times on one result cache, and return the output directory.

    The first run fills the disk, the second is killed, and the third loses a worker process.
    """
    mount_point = directory / "tmpfs"
    mount_point.mkdir()
    time_command(["unshare", "-rm", "sh", "-c", _FULL_DISK_SCRIPT, mount_point, *command])
    output_directory = directory / "tmpfs.copy"

    grader = _start_grader(command, output_directory)
    _wait_for_cached_results(grader, output_directory, result_count=CLASS_SIZE // 2)
    grader.kill()
    grader.wait()

    grader = _start_grader(command, output_directory)
    _wait_for_cached_results(grader, output_directory, result_count=3 * CLASS_SIZE // 4)
    kill_process(grader, "worker")
    exit_status = grader.wait()
    if exit_status != 0:
        raise AssertionError(f"The grader exited with status {exit_status} after losing a worker.")
    return output_directory


def _start_grader(command: list[str], output_directory: Path) -> psutil.Popen:
    return psutil.Popen([*command, "--out", str(output_directory)], stdout=subprocess.DEVNULL)


def _wait_for_cached_results(
    grader: psutil.Popen, output_directory: Path, result_count: int
) -> None:
    """Block until the cache in `output_directory` has `result_count` entries or `grader` exits."""
    cache_directory = output_directory / CACHE_DIRECTORY_NAME
    while grader.poll() is None:
        cache_entries = list(cache_directory.glob("*/*.json"))
        if len(cache_entries) >= result_count:
            return
        time.sleep(POLL_INTERVAL_SECONDS)


def _read_results(output_directory: Path) -> dict[str, list[object]]:
    """Return the fields of results.json that must not depend on the machine, by student."""
    document = json.loads((output_directory / "results.json").read_bytes())
    keys = ("status", "total", "comment", "excused", "passed", "diagnoses", "locations")
    return {entry["student"]: [entry[key] for key in keys] for entry in document["students"]}
