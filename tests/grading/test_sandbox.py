"""The self-test, the resource monitor and the time limits, with real child processes."""

import os
import shutil
import sys
import textwrap
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from fdkit.confine import launch
from fdkit.confine.launch import start_fork_server
from fdkit.confine.self_test import CANARY_VARIABLE
from fdkit.confine.session import MAX_CONSECUTIVE_TIMEOUTS, SandboxSession, verify_confinement
from fdkit.confine.stack_dump import find_student_frame
from fdkit.course.exercise import read_exercise
from fdkit.course.settings import Limits
from fdkit.errors import KitError
from fdkit.harness.protocol import Request
from fdkit.models import Submission
from fdkit.run.suite import open_suite
from tests.kit import ROOT, grade_in_process, run_fdkit

pytestmark = pytest.mark.slow

SLEEP_FOREVER = "import time; time.sleep(10**6)"
SMALL_LIMITS = Limits(call_seconds=2, retry_seconds=0.1, function_seconds=2.5, output_mb=1)


@contextmanager
def open_session(fork_server, body, limits=SMALL_LIMITS, function_names=("f",)):
    """Yield a session for a submission in which every function executes `body`."""
    indented_body = textwrap.indent(body, "    ")
    source = "".join(f"def {name}(*args, **kwargs):\n{indented_body}\n" for name in function_names)
    submission = Submission("student-a", main_filename="a.py", files={"a.py": source.encode()})
    with (
        fork_server.start_supervisor() as supervisor,
        closing(SandboxSession(supervisor, True, submission, limits)) as session,
    ):
        yield session


def test_self_test_accepts_sandbox_and_restores_environment(fork_server):
    verify_confinement(fork_server, [Path(__file__)], Limits())

    assert CANARY_VARIABLE not in os.environ


def test_self_test_reports_every_failure_without_isolation(monkeypatch):
    monkeypatch.setattr(launch, "_build_environment", lambda: None)  # Popen then inherits it

    with start_fork_server(confined=False) as server, pytest.raises(KitError) as raised:
        verify_confinement(server, [Path(__file__)], Limits())

    assert [line.strip() for line in str(raised.value).splitlines()[1:-1]] == [
        f"Student code can read {Path(__file__).resolve()}.",
        "Student code can read the grader's environment variables through /proc.",
        "Student code can write outside its scratch directory.",
        "Student code can change a file's mode.",
        "Student code can open a socket.",
        "Student code can start a process.",
        "Student code can send a signal.",
        "Student code inherits the grader's environment variables.",
    ]


def test_scratch_directory_is_removed_on_close(fork_server):
    with open_session(fork_server, "import os; raise ValueError(os.getcwd())") as session:
        scratch_directory = Path(session.send(Request("call", "f")).fault.message)
        assert scratch_directory.is_dir()

    assert not scratch_directory.exists()


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("while True: print('x' * 10**5)", "f printed more than the limit of 1 MB (output_mb)"),
        (
            "open('a', 'wb', buffering=1 << 22).write(bytes(1 << 21))",
            "f wrote more than the limit of 1 MB to files (output_mb)",
        ),
        (
            "for name in 'abc': open(name, 'wb').write(bytes(1 << 19))",
            "f wrote more than the limit of 1 MB to files (output_mb)",
        ),
        (
            "for index in range(501): open(str(index), 'w').close()",
            "f exceeded the limit of 500 files",
        ),
        ("import os; os._exit(7)", "f exited the process with status 7"),
    ],
    ids=["printed-bytes", "one-file", "several-files", "file-count", "exit"],
)
def test_fault_message_names_function_and_value(fork_server, body, expected_message):
    with open_session(fork_server, f"{body}\n{SLEEP_FOREVER}") as session:
        reply = session.send(Request("call", "f"))

    assert reply.fault.message == expected_message


def test_repeated_hang_reaches_call_timeout_then_retry_timeout_then_total_limit(fork_server):
    with open_session(fork_server, SLEEP_FOREVER) as session:
        messages = [session.send(Request("call", "f")).fault.message for _ in range(8)]

    assert list(dict.fromkeys(messages)) == [
        "f exceeded its call timeout of 2 s (call_seconds)",
        "f exceeded its call timeout of 0.1 s (retry_seconds)",
        "f exceeded its total time limit of 2.5 s (function_seconds)",
    ]


def test_function_is_not_called_after_consecutive_timeouts(fork_server):
    limits = Limits(call_seconds=0.1, retry_seconds=0.05, function_seconds=100)
    with open_session(fork_server, SLEEP_FOREVER, limits) as session:
        faults = [session.send(Request("call", "f")).fault for _ in range(MAX_CONSECUTIVE_TIMEOUTS)]
        initial_seconds = session.accounted_seconds["f"]

        reply = session.send(Request("call", "f"))

    assert reply.fault == faults[0]
    assert session.accounted_seconds["f"] == initial_seconds


@pytest.mark.parametrize(
    ("statement", "expected_kind"),
    [
        (SLEEP_FOREVER, "timeout"),
        ("while True: abs(1)", "timeout"),
        ("sum(range(10**15))", "timeout"),
        ("import ctypes; ctypes.string_at(0)", "crashed"),
        ("import os; os.abort()", "crashed"),
    ],
)
def test_timeout_and_crash_report_student_line(fork_server, statement, expected_kind):
    with open_session(fork_server, f"x = 1\n{statement}", Limits(call_seconds=0.3)) as session:
        fault = session.send(Request("call", "f")).fault

    assert (fault.kind, fault.filename, fault.line) == (expected_kind, "a.py", 3)


def test_stack_dump_names_helper_and_cell_with_escaped_characters():
    dump = rb"""Stack (most recent call first):
  File "/lib/torch/a.py", line 9 in g
  File "/scratch/pkg/r\xe9.py", line 7 in g
  File "\u4f5c.ipynb, cell 2", line 5 in f"""

    assert find_student_frame(dump, "作.ipynb", Path("/scratch")) == ("pkg/ré.py", 7)
    assert find_student_frame(dump, "作.ipynb", Path("/other")) == ("作.ipynb, cell 2", 5)


def test_library_path_reaches_fork_server(monkeypatch, tmp_path):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n[ -n "$LD_LIBRARY_PATH" ] && exec {sys.executable} "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))

    with start_fork_server(confined=True) as server:
        verify_confinement(server, [launcher], Limits())

        assert server.process.poll() is None


def test_python_that_does_not_start_is_named_instead_of_seccomp(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")

    with start_fork_server(confined=True) as server, pytest.raises(KitError) as raised:
        grade_in_process({}, fork_server=server)

    assert "/bin/false, started to run student code, exited with status 1" in str(raised.value)
    assert "seccomp" not in str(raised.value)


def test_tests_run_with_grader_copy_of_package_instead_of_installed_one(tmp_path):
    package = shutil.copytree(ROOT / "grader/fdkit", tmp_path / "grader/fdkit")
    (package / "run/worker.py").write_text("raise ImportError('the copy was imported')")
    options = ["--kit", ROOT, "--out", tmp_path / "out"]
    environment = {"PYTHONPATH": str(package.parent)}

    process = run_fdkit("grade", ROOT / "solution/fd_loss.py", *options, env=environment, status=1)

    assert "the copy was imported" in process.stderr


@pytest.mark.parametrize("exercise_name", ["fd_loss", "sample_metrics"])
def test_hang_in_every_function_uses_under_twenty_five_accounted_seconds(
    fork_server, exercise_name
):
    exercise = read_exercise(exercise_name)
    limits, function_names = exercise.settings.limits, exercise.settings.functions

    with (
        open_suite(exercise) as suite,
        open_session(fork_server, SLEEP_FOREVER, limits, function_names) as session,
    ):
        outcome = suite.run(session)

    assert outcome.passed == []
    assert {failure.fault.kind for failure in outcome.failures.values()} == {"timeout"}
    total_seconds = sum(session.accounted_seconds.values())
    assert len(function_names) * limits.call_seconds <= total_seconds < 25
