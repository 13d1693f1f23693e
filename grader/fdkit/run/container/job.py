"""Both ends of a run in a container: a job goes in on stdin, and events come back on stdout.

Nothing is mounted and there is no network, so the container can change nothing on the host.
Inside it, student code is confined and self-tested exactly as on a Linux host.
"""

import subprocess
import tempfile
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from ...course.exercise import Exercise, read_exercise
from ...course.staff_files import collect_course_files
from ...errors import KitError
from ...filesystem import write_atomically
from ...models import Submission
from ..execution import RunEvent, run_on_host
from ..options import RunOptions
from .image import build_image, find_engine

_RUN_FLAGS = [
    "--rm",
    "--interactive",
    "--network=none",
    "--read-only",
    "--tmpfs=/tmp:rw,exec,mode=1777",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
]


@dataclass
class _Job:
    exercise_name: str
    course_files: dict[str, bytes]
    submissions: dict[str, Submission]  # by cache key
    needs_baseline: bool
    process_count: int | None
    confined: bool


def run_in_container(
    exercise: Exercise, pending: dict[str, Submission], needs_baseline: bool, options: RunOptions
) -> Generator[RunEvent, None, None]:
    """Do what `run_on_host` does, in a new container."""
    engine = find_engine()
    command = [*engine, "run", *_RUN_FLAGS, build_image(engine, exercise), "run-job"]
    course_files = collect_course_files(exercise)
    job = _Job(exercise.name, course_files, pending, needs_baseline, options.jobs, options.confined)
    with (
        tempfile.TemporaryFile() as error_file,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=error_file
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:  # the exit status reports the cause
                process.stdin.write(msgspec.msgpack.encode(job))
            yield from _decode_events(process.stdout)
            exit_status = process.wait()
        finally:
            process.terminate()
        if exit_status != 0:
            error_file.seek(0)
            message = error_file.read().decode(errors="replace").strip().removeprefix("Error: ")
            raise KitError(f"The container exited with status {exit_status}. {message}")


def serve_job(input_stream: BinaryIO, output_stream: BinaryIO) -> None:
    """Run the job in `input_stream`, and write a line of JSON for each event."""
    job = msgspec.msgpack.decode(input_stream.read(), type=_Job)
    with tempfile.TemporaryDirectory() as kit:
        for name, content in job.course_files.items():
            write_atomically(Path(kit, name), content, private=True)
        exercise = read_exercise(job.exercise_name, Path(kit))
        options = RunOptions(job.process_count, job.confined)
        with closing(run_on_host(exercise, job.submissions, job.needs_baseline, options)) as events:
            for event in events:
                output_stream.write(msgspec.json.encode(event) + b"\n")
                output_stream.flush()


def _decode_events(lines: Iterable[bytes]) -> Generator[RunEvent, None, None]:
    for line in lines:
        if line.endswith(b"\n"):  # a killed container may leave a partial line
            yield msgspec.json.decode(line, type=RunEvent)
