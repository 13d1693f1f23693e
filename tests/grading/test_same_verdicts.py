"""A score depends on the submission alone: not on where, how or with whom it is graded."""

import json
import sys
from dataclasses import replace

import pytest
import torch

from assignment import toy
from fdkit.harness.executor import RequestExecutor
from fdkit.harness.expect import float64
from fdkit.harness.loader import Program
from fdkit.harness.student import Student
from fdkit.pipeline import Download, discover, grade_submissions
from fdkit.run.options import RunOptions
from oracles.fd_loss_trajectory import SIMULATION, parse_trajectory, record_training
from tests.kit import (
    CATALOGUE_SOURCES,
    EXERCISE,
    ROOT,
    grade_with_cli,
    invoke_fdkit,
    run_command,
    run_fdkit,
    write_class,
)
from tests.packing import LAYOUTS, pack_download

pytestmark = pytest.mark.slow

ANSWER_NAMES = ["root_cached_by_identity", "eps_added_in_place", "distance_as_float"]


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    sources = {name: CATALOGUE_SOURCES[name] for name in ANSWER_NAMES}
    return write_class(tmp_path_factory.mktemp("class"), sources)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def results(download, output_directory):
    return grade_with_cli(download, output_directory, "--jobs", 3)


@pytest.mark.parametrize("name", ANSWER_NAMES)
def test_plain_pytest_agrees_with_confined_grader(download, output_directory, results, name):
    requirements = json.loads((output_directory / "results.json").read_bytes())["requirements"]
    expected = [
        f"{'FAIL' if item['id'] in results[name]['missed'] else 'pass'}  {item['statement']}"
        for item in requirements
    ]
    options = [f"--submission={download / name}.py", "--tb=no", "-pno:cacheprovider"]

    process = run_command(
        sys.executable, "-m", "pytest", *ROOT.glob("tests_t?"), *options, cwd=ROOT, status=1
    )

    actual = [line for line in process.stdout.splitlines() if line.startswith(("FAIL ", "pass "))]
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize("name", ["einsum", "denominator_live", "upstream_gradient_ignored"])
def test_remote_training_equals_direct_training(name):
    executor = RequestExecutor(Program("answer.py", CATALOGUE_SOURCES[name].encode()), ROOT)
    student = Student(executor, EXERCISE.plan.functions)
    namespace = {}
    exec(CATALOGUE_SOURCES[name], namespace)
    expected = toy.train(namespace["frechet_distance"], namespace["normalized_fd_loss"])

    table = student.run_remotely(record_training)(SIMULATION, EXERCISE.plan.functions)

    trajectory = parse_trajectory(table)
    assert trajectory.distance.tolist() == pytest.approx(expected.ema_fd, abs=1e-9)
    torch.testing.assert_close(
        trajectory.parameters, float64(expected.parameters), rtol=0, atol=1e-9
    )
    assert trajectory.loss.tolist() == pytest.approx(expected.normalized_loss, abs=1e-9)


def test_one_job_agrees_with_several(download, results, tmp_path):
    assert grade_with_cli(download, tmp_path, "--jobs", 1) == results


def test_single_submission_agrees_with_class(download, results, tmp_path):
    name = "root_cached_by_identity"

    single = grade_with_cli(download / f"{name}.py", tmp_path)

    assert single[name]["missed"] == results[name]["missed"]


def test_unconfined_run_agrees_and_is_labelled(download, results, tmp_path):
    assert grade_with_cli(download, tmp_path, "--unconfined") == results
    assert json.loads((tmp_path / "results.json").read_text())["confined"] is False
    assert "Graded unconfined" in (tmp_path / "index.html").read_text()


def test_every_lms_layout_gives_same_scores(results, tmp_path):
    """Each layout's files have their own comment, so no outcome is reused between layouts."""
    names = ["eps_added_in_place", "distance_as_float"]
    submissions = []
    for layout in LAYOUTS:
        students = {
            student: {"fd_loss.py": f"{CATALOGUE_SOURCES[name]}\n# {layout}\n".encode()}
            for student, name in zip(["student-a", "student-b"], names, strict=True)
        }
        discovered = discover(EXERCISE, Download(pack_download(layout, students, tmp_path)))
        submissions += [replace(item, student=f"{layout} {item.student}") for item in discovered]
    progress = []

    result = grade_submissions(
        EXERCISE, submissions, RunOptions(on_progress=lambda *counts: progress.append(counts))
    )

    expected = [sorted(results[name]["passed"]) for name in names] * len(LAYOUTS)
    assert [sorted(score.outcome.passed) for score in result.scores] == expected
    assert (progress[0], progress[-1]) == ((0, len(expected)), (len(expected), len(expected)))


def test_replay_shows_recorded_failure(download, results):
    name = "eps_added_in_place"
    requirement_id, failure = list(results[name]["missed"].items())[-1]

    process = invoke_fdkit("replay", download, requirement_id, "--student", name, status=1)

    assert failure["text"] in process.stdout


def test_check_reports_only_public_tier(download, results):
    process = run_fdkit("check", "--submission", download / "distance_as_float.py", status=1)

    assert f"T0: {results['distance_as_float']['tiers']['T0']:g} of 15" in process.stdout
    assert "T1" not in process.stdout
