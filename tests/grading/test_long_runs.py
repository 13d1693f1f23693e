"""Interrupt, kill, resume and regrade a run of the small example exercise `rms`."""

import errno
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from fdkit.errors import KitError
from fdkit.filesystem import write_atomically
from fdkit.run.pool import map_in_parallel
from tests.kit import (
    FDKIT_COMMAND,
    RMS_ANSWER,
    ROOT,
    copy_kit,
    grade_with_cli,
    invoke_fdkit,
    read_results,
    replace_in_file,
    run_command,
    write_class,
)
from tests.processes import kill_process

STUDENT_COUNT = 12
EXPECTED_TOTALS = [100 if index % 3 else 40 for index in range(STUDENT_COUNT)]
POLL_INTERVAL_SECONDS = 0.02
EXIT_TIMEOUT_SECONDS = 30
EXIT_INVALID_INPUT, EXIT_GRADER_ERROR, EXIT_INTERRUPTED = 2, 3, 130


class GradingRun:
    """A copy of the kit, and a class in which every third submission is wrong."""

    def __init__(self, directory, answer):
        self.kit = copy_kit(directory / "kit")
        wrong_answer = answer.replace("mean", "sum")
        # The comment gives each submission its own cache key.
        sources = {
            f"student-{index:02}": f"{answer if total == 100 else wrong_answer}# {index}"
            for index, total in enumerate(EXPECTED_TOTALS)
        }
        self.class_directory = write_class(directory / "class", sources)
        self.output_directory = directory / "out"
        self.options = [f"--kit={self.kit}", "--exercise=rms"]
        self.arguments = ["grade", self.class_directory, "--out", self.output_directory]
        self.arguments += self.options

    def grade_class(self, status=0):
        return grade_with_cli(
            self.class_directory, self.output_directory, *self.options, status=status
        )

    def start_grader(self):
        """Start the grader, and return its process once it has cached a few outcomes."""
        grader = psutil.Popen(
            [*FDKIT_COMMAND, *map(str, self.arguments), "--jobs=2"],
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            # If pytest runs as a shell's background job, SIGINT is inherited as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while len(self.list_cache_entries()) < 3:
            assert grader.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        return grader

    def list_cache_entries(self):
        """Return the path and the modification time of each cache file."""
        paths = self.output_directory.glob(".journal/*/*.json")
        return {(path, path.stat().st_mtime_ns) for path in paths}

    def read_totals(self):
        return [result["total"] for result in read_results(self.output_directory).values()]


@pytest.fixture
def run(tmp_path):
    return GradingRun(tmp_path, RMS_ANSWER)


@pytest.fixture
def slow_run(tmp_path):
    """A run that lasts long enough to be interrupted."""
    answer = RMS_ANSWER.replace("    return", "    import time; time.sleep(0.1)\n    return")
    return GradingRun(tmp_path, answer)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_exited(processes):
    deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop_grader", "expected_status"),
    [
        # A terminal signals the whole process group on Ctrl-C.
        (lambda grader: os.killpg(grader.pid, signal.SIGINT), EXIT_INTERRUPTED),
        (lambda grader: grader.kill(), -signal.SIGKILL),
        (lambda grader: kill_process(grader, "runner"), EXIT_INVALID_INPUT),
    ],
    ids=["interrupt", "kill", "kill-runner"],
)
def test_stopped_run_leaves_no_process_and_resumes(slow_run, stop_grader, expected_status):
    grader = slow_run.start_grader()
    descendants = grader.children(recursive=True)

    stop_grader(grader)

    assert grader.wait() == expected_status
    wait_until_exited(descendants)
    assert len(descendants) >= 6  # the fork server, the runner, two workers and their supervisors
    assert not any(map(is_running, descendants))
    initial_entries = slow_run.list_cache_entries()
    assert len(initial_entries) <= STUDENT_COUNT  # a complete cache also holds the baseline

    slow_run.grade_class()

    assert initial_entries <= slow_run.list_cache_entries()
    assert slow_run.read_totals() == EXPECTED_TOTALS


@pytest.mark.slow
@pytest.mark.parametrize("role", ["fork server", "worker", "supervisor", "child"])
def test_killing_subprocess_changes_no_score(slow_run, role):
    grader = slow_run.start_grader()

    kill_process(grader, role)

    assert grader.wait() == 0
    assert slow_run.read_totals() == EXPECTED_TOTALS


@pytest.mark.slow
def test_regrade_reruns_only_what_changed(run):
    run.grade_class()
    initial_entries = run.list_cache_entries()

    (run.class_directory / "student-00.py").write_text(RMS_ANSWER)
    (run.class_directory / "student-11.py").unlink()
    (run.output_directory / "upload.csv").write_text("the scores before this change")
    assert run.grade_class()["student-00"]["total"] == 100
    assert len(run.list_cache_entries() - initial_entries) == 1
    assert (run.output_directory / "feedback/student-11.html").exists()  # absent, but kept
    assert [path.name for path in run.output_directory.glob("upload*")] == ["upload.csv.outdated"]

    replace_in_file(run.kit / "tests_t1/test_rms.py", "1e-9", "1e9")
    assert {result["total"] for result in run.grade_class().values()} == {100}

    replace_in_file(run.kit / "kit.toml", "T0 = { points = 40", "T0 = { points = 41")
    replace_in_file(run.kit / "kit.toml", "T1 = { points = 60", "T1 = { points = 59")
    assert run.grade_class()["student-01"]["tiers"] == {"T0": 41, "T1": 59}


@pytest.mark.slow
def test_error_in_test_reports_grader_error_without_score(run):
    assertion = "assert_near(student.rms(values), expected, 1e-9)"
    raise_index_error_if_wrong = "[0][student.rms(values) > 1.5 * expected]"
    test_path = run.kit / "tests_t1/test_rms.py"
    replace_in_file(test_path, assertion, f"{raise_index_error_if_wrong}; {assertion}")

    results = run.grade_class(status=EXIT_GRADER_ERROR)

    assert results["student-00"]["status"] == "grader error"
    assert results["student-00"]["total"] is None
    assert "student-00,grader error,,,," in (run.output_directory / "grades.csv").read_text()
    assert results["student-01"]["total"] == 100
    assert len(run.list_cache_entries()) == 1 + EXPECTED_TOTALS.count(100)


@pytest.mark.slow
def test_failing_solution_aborts_grading(run):
    replace_in_file(run.kit / "tests_t1/test_rms.py", "** 0.5", "** 0.6")

    process = invoke_fdkit(*run.arguments, status=EXIT_INVALID_INPUT)

    assert "does not earn 100 points" in process.stderr
    files = [path for path in run.output_directory.rglob("*") if path.is_file()]
    assert [path for path in files if path.suffix != ".lock"] == []


def test_task_that_always_kills_its_process_affects_no_other_task():
    def run_task(index):
        return os._exit(1) if index == 2 else -index

    results = dict(map_in_parallel(run_task, task_count=6, process_count=2))

    assert results == {0: 0, 1: -1, 2: None, 3: -3, 4: -4, 5: -5}


def test_grading_finishes_in_process_that_has_used_several_threads():
    source = """if True:
        import torch
        from fdkit.course.exercise import read_exercise
        from tests.kit import grade_in_process
        torch.ones(10**6).exp()
        exercise = read_exercise("sample_metrics")
        sources = {"a": exercise.solution_path.read_text()}
        scores = grade_in_process(sources, exercise, requirement_ids=["T3.kid_sees_the_shift"])
        print(scores["a"].outcome.passed)
    """

    process = run_command(
        sys.executable, "-c", source, env={"OMP_NUM_THREADS": "2"}, cwd=ROOT, timeout=120
    )

    assert process.stdout == "['T3.kid_sees_the_shift']\n"


def test_full_disk_preserves_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_atomically(tmp_path / "grades.csv", "previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)

    with pytest.raises(KitError, match="grades.csv: No space left"):
        write_atomically(tmp_path / "grades.csv", "next", durable=True)

    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]
