"""Run the Makefile's install rules, with an interpreter that records pip's arguments."""

import shutil
import sys

import pytest

from tests.kit import ROOT, run_command

pytestmark = pytest.mark.slow

PYTHON_SCRIPT = f"""#!/bin/sh
[ "$1 $2" = "-m pip" ] || exec '{sys.executable}' "$@"
echo "$*" >> pip.log
"""


@pytest.fixture
def run_make_grade(tmp_path):
    """Return a function that runs `make grade`, and returns the pip commands of that run."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "kit.toml").write_text("")
    python = tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(PYTHON_SCRIPT)
    python.chmod(0o755)

    def run_make(*variables):
        (tmp_path / "pip.log").write_text("")
        environment = {"TORCH_INDEX": "", "MAKEFLAGS": ""}
        run_command("make", "grade", "FDKIT=true", *variables, cwd=tmp_path, env=environment)
        return (tmp_path / "pip.log").read_text().splitlines()

    return run_make


def test_first_run_installs_only_kit_quietly(run_make_grade):
    (command,) = run_make_grade()

    assert command.endswith("-c constraints.txt -e .")
    assert "--quiet" in command
    assert run_make_grade() == []


@pytest.mark.parametrize(
    "variables, expected_index",
    [([], "file:///setting"), (["TORCH_INDEX=file:///variable"], "file:///variable")],
)
def test_torch_is_installed_first_from_index(run_make_grade, tmp_path, variables, expected_index):
    (tmp_path / "kit.toml").write_text('torch_index = "file:///setting"')

    torch_command, kit_command = run_make_grade(*variables)

    assert f"--no-deps --index-url {expected_index} torch" in torch_command
    assert "--index-url" not in kit_command


def test_nbgrader_is_installed_once_for_nbgrader_course(run_make_grade, tmp_path):
    (tmp_path / "course/submitted/student-a/fd_loss").mkdir(parents=True)
    run_make_grade()

    (command,) = run_make_grade("SUBMISSIONS=course")

    assert command.endswith("-e .[nbgrader]")
    assert run_make_grade("SUBMISSIONS=course") == []
