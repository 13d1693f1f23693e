"""The release of fd_training works alone, and no release has another exercise's solution."""

import sys

import pytest

from fdkit.course.exercise import read_exercise
from fdkit.errors import KitError
from fdkit.release import github, nbgrader, student
from fdkit.release.leaks import check_for_leaks
from tests.kit import ROOT, run_command

EXERCISE = read_exercise("fd_training")


@pytest.mark.parametrize(
    "released_name, leaked_name",
    [("fd_training", "fd_loss"), ("fd_training", "sample_metrics"), ("fd_loss", "fd_training")],
)
def test_solution_of_another_exercise_is_detected(released_name, leaked_name):
    files = {"helper.py": read_exercise(leaked_name).solution_path.read_bytes()}

    with pytest.raises(KitError, match=f"solution code of {leaked_name}"):
        check_for_leaks(files, read_exercise(released_name))


@pytest.mark.slow
@pytest.mark.parametrize("release_module", [student, nbgrader, github])
def test_release_has_no_secret_and_needs_no_scikit_learn(release_module):
    files = release_module.build_bundle(EXERCISE).student_visible_files

    check_for_leaks(files, EXERCISE)

    assert any(name.endswith("weights.npz") for name in files)
    assert not any(b"sklearn" in content for content in files.values())


@pytest.mark.slow
def test_training_command_runs_in_release(tmp_path):
    for name, content in student.collect_student_files(EXERCISE).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "assignment/fd_training.py").write_bytes(EXERCISE.solution_path.read_bytes())
    (tmp_path / "assignment/fd_loss.py").write_bytes((ROOT / "solution/fd_loss.py").read_bytes())
    short_run = (
        "from assignment.digits import __main__, experiment\n"
        "experiment.STEP_COUNT = 2\n"
        "raise SystemExit(__main__.main([]))"
    )

    process = run_command(sys.executable, "-c", short_run, cwd=tmp_path)

    assert "Density and coverage are omitted" in process.stdout
    assert len(list(tmp_path.glob("my-charts/digits_*.png"))) == 2
