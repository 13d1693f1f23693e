"""Connections to `submission_with_objects.py`, in process and confined."""

from contextlib import closing
from pathlib import Path

import pytest

from fdkit.confine.session import SandboxSession
from fdkit.course.settings import Limits
from fdkit.harness.executor import RequestExecutor
from fdkit.harness.loader import Program
from fdkit.harness.student import Student
from fdkit.models import Submission

PATH = Path(__file__).with_name("submission_with_objects.py")
FUNCTIONS = tuple(
    "echo evaluate apply_twice differentiate_inside ignore_errors Network History Descent".split()
)


@pytest.fixture
def session(fork_server):
    submission = Submission("", main_filename=PATH.name, files={PATH.name: PATH.read_bytes()})
    limits = Limits(call_seconds=1, function_seconds=3)
    with (
        fork_server.start_supervisor() as supervisor,
        closing(SandboxSession(supervisor, True, submission, limits)) as session,
    ):
        yield session


@pytest.fixture
def confined(session):
    return Student(session, FUNCTIONS)


@pytest.fixture
def in_process():
    return Student(RequestExecutor(Program(PATH.name, PATH.read_bytes()), PATH.parent), FUNCTIONS)


@pytest.fixture(params=["in_process", pytest.param("confined", marks=pytest.mark.slow)])
def remote(request):
    return request.getfixturevalue(request.param)
