"""The course seed, the choice of kit, and what invalidates the result cache."""

import site

import pytest

from fdkit.cli.options import resolve_kit
from fdkit.course.exercise import read_exercise
from fdkit.course.staff_files import collect_course_files
from fdkit.errors import KitError
from fdkit.gradebook.store import Entry, Gradebook, write_gradebook
from fdkit.models import Baseline, Outcome, Submission
from fdkit.run import batch
from fdkit.run.options import RunOptions
from tests.gradebook.helpers import POINTS, REQUIREMENTS
from tests.kit import ROOT, copy_kit, replace_in_file, run_command, run_fdkit


@pytest.fixture
def kit(tmp_path):
    return copy_kit(tmp_path / "kit")


def test_seed_is_drawn_once_for_each_course(kit, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("FDKIT_SEED")

    exercise = read_exercise(root=kit)

    assert str(kit / "course-seed.txt") in capsys.readouterr().err
    assert read_exercise(root=kit).seed == exercise.seed
    assert read_exercise(root=copy_kit(tmp_path / "other")).seed != exercise.seed
    assert int(collect_course_files(exercise)["course-seed.txt"]) == exercise.seed
    assert kit / "course-seed.txt" in exercise.secret_paths


def test_seed_of_installed_kit_is_in_user_data_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("FDKIT_SEED")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    exercise = read_exercise(root=copy_kit(tmp_path / "venv/share/fd-loss-kit"))

    assert int((tmp_path / "data/fd-loss-kit/course-seed.txt").read_text()) == exercise.seed


def test_seed_key_takes_precedence(kit):
    replace_in_file(kit / "kit.toml", "torch_index =", "seed = 42\ntorch_index =")

    assert read_exercise(root=kit).seed == 42


def test_missing_inspector_is_refused_before_grading(kit):
    (kit / "solution/lab_log_inspector.py").unlink()

    with pytest.raises(KitError, match="lab_log_inspector.py, which is missing"):
        read_exercise("sample_metrics", kit)


def test_course_directory_without_kit_option_is_refused(kit, monkeypatch):
    monkeypatch.chdir(kit / "solution")

    with pytest.raises(KitError) as error:
        resolve_kit(None)

    assert str(kit) in str(error.value)
    assert str(ROOT) in str(error.value)
    assert resolve_kit(kit) == kit


def test_replay_names_sole_student_without_stored_source(tmp_path):
    entries = {"student-a": Entry(Submission("student-a"))}
    write_gradebook(tmp_path, Gradebook("fd_loss", entries=entries))

    process = run_fdkit("replay", tmp_path, "T0.a", status=2)

    assert "no stored source for student-a" in process.stderr


def test_make_passes_paths_literally(tmp_path):
    path = "a `touch x` $HOME $(shell touch y) it's.zip"
    options = [f"SUBMISSIONS={path}", f"OUT={path}", "KIT=", "FDKIT=printf '%s\\n'"]

    process = run_command("make", "-s", "-f", ROOT / "Makefile", "grade", *options, cwd=tmp_path)

    assert process.stdout.splitlines().count(path) == 2
    assert not list(tmp_path.iterdir())


@pytest.fixture
def count_runs(kit, tmp_path, monkeypatch):
    """Return a function that grades one submission, and returns how many were really run."""
    (kit / "shared_values.py").write_text("VALUE = 1\n")
    replace_in_file(kit / "tests_t1/test_rms.py", "import torch", "import shared_values, torch")
    (tmp_path / "packages").mkdir()
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path / "packages")])

    def count():
        run_keys = []

        def run_on_host(exercise, pending, needs_baseline, options):
            yield Baseline(REQUIREMENTS, [])
            run_keys.extend(pending)
            yield from ((key, Outcome(passed=list(POINTS))) for key in pending)

        monkeypatch.setattr(batch, "run_on_host", run_on_host)
        submission = Submission("student-a", main_filename="rms.py", files={"rms.py": b""})
        options = RunOptions(cache_directory=tmp_path / "cache")
        batch.run_batch(read_exercise("rms", kit), [submission], options)
        return len(run_keys)

    assert [count(), count()] == [1, 0]
    return count


def test_installing_package_invalidates_cache(count_runs, tmp_path):
    (tmp_path / "packages/einops-0.8.dist-info").mkdir()

    assert count_runs() == 1


def test_editing_imported_helper_invalidates_cache(count_runs, kit):
    (kit / "shared_values.py").write_text("VALUE = 2\n")

    assert count_runs() == 1


def test_empty_cache_entry_is_not_a_score(count_runs, tmp_path):
    for path in (tmp_path / "cache").rglob("*.json"):
        if path.stem != "baseline":
            path.write_text("{}")

    assert count_runs() == 1
