"""The commands that need no browser."""

import io
import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest

import charts.__main__
import charts.sample_metrics
from lab import questions
from lab.__main__ import main
from lab.app import create_app
from lab.press import draw_sets, score_sets
from lab.strips import Strip
from lab.submission import Submission
from tests.kit import ROOT, run_command

SOLUTION_DIRECTORY = ROOT / "solution"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cwd"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def stub_file(working_directory):
    function_names = "kernel_distance", "density_coverage", "frechet_distance"
    stubs = [f"def {name}(*sets):\n    raise NotImplementedError\n" for name in function_names]
    (working_directory / "stub.py").write_text("".join(stubs))


@pytest.mark.slow
def test_presses_reproduces_logged_run_from_its_seed(solution_path, tmp_path):
    client = create_app(solution_path, tmp_path).test_client()
    key = "0" * 24
    for field, choices in questions.CHOICES_BY_FIELD.items():
        client.post(f"/log/{key}/write", json={"run": 1, "field": field, "value": min(choices)})
    for _ in range(2):
        client.post(f"/log/{key}/press", json={"run": 1})
    [run] = json.loads((tmp_path / f"log-{key}.json").read_bytes())["runs"]
    arguments = f"presses --d 2048 --presses 2 --seed {run['seed']}".split()

    assert main(arguments, answer_directory=SOLUTION_DIRECTORY) == 0

    json_path = Path("lab-logs/strips_d2048.json")
    assert sorted(Path().rglob("*.*")) == [json_path, json_path.with_suffix(".png")]
    assert json.loads(json_path.read_bytes())["presses"] == run["presses"]
    assert run["presses"][0] != run["presses"][1]


def test_all_scores_of_press_use_same_sets(submission_path, write_submission):
    write_submission(
        submission_path,
        kernel_distance="return generated[0, 0]",
        density_coverage="return generated[0, 0], reference[0, 0] + k",
    )
    sets = draw_sets(2, seed=0, press_index=0)

    scores = score_sets(Submission(submission_path), sets)

    assert scores["kid"] == scores["density"]
    assert len(set(scores["kid"].values())) == 4
    assert set(scores["coverage"].values()) == {(sets["R"][0, 0] + 5).item()}


@pytest.mark.parametrize("values", [[0, 0], [1, 1], [-0.002, 0.001], [0.9, 1.4], [-1e90, 1e90]])
def test_axis_contains_every_value_and_has_ticks(values):
    strip = Strip("kid", {"R-again": values})

    low, high = strip.compute_axis_limits()
    ticks = strip.compute_ticks()

    assert low < min(values) <= max(values) < high
    assert 2 <= len(ticks) <= 5
    assert all(low <= tick <= high for tick in ticks)


@pytest.mark.slow
def test_presses_and_charts_write_identical_files(submission_path, tmp_path):
    chart_paths = charts.sample_metrics.draw(submission_path, tmp_path / "charts")
    main(["presses", "--d", "2", "16", "--submission", str(submission_path)])

    assert [path.stem for path in chart_paths] == ["strips_d2048", "strips_d2", "strips_d16"]
    assert not Path("lab-logs/strips_d2048.png").exists()
    for path in chart_paths[1:]:
        assert path.read_bytes() == Path("lab-logs", path.name).read_bytes()


@pytest.mark.slow
def test_expected_counts_separated_runs(submission_path, write_submission):
    write_submission(
        submission_path,
        kernel_distance="return generated.mean()",
        density_coverage="return 1.5, 0.5",
    )

    assert main(["expected", "--runs", "2", "--submission", str(submission_path)]) == 0

    results = json.loads(Path("lab-logs/expected.json").read_bytes())
    scores = results.pop("settings")["2048"]
    assert results == {"version": 1, "runs": 2, "presses": 5}
    assert scores["kid"]["A"]["mean"] == pytest.approx(0.05, abs=0.002)
    assert scores["kid"]["A"]["separated"] == 2
    assert scores["density"]["A"] == {"mean": 1.5, "deviation": 0, "separated": 0}


@pytest.mark.slow
@pytest.mark.parametrize("reference_protocol", ["population", "sample"])
def test_intercept_removes_bias_of_empirical_distance(reference_protocol, capsys):
    """Without extrapolation, R-again's distance at N = 4000 is at least 0.02."""
    arguments = ["intercept", "--reference", reference_protocol, "--repeats", "20"]

    assert main(arguments, answer_directory=SOLUTION_DIRECTORY) == 0

    output = capsys.readouterr().out
    rows = re.findall(r"(?m)^\S+ +(-?\d\.\d+) +(\d\.\d+)$", output)
    intercepts = [float(intercept) for intercept, _ in rows]
    population_distances = [float(distance) for _, distance in rows]
    assert population_distances == [0, 0.04, 0.0256, 0]
    assert intercepts == pytest.approx(population_distances, abs=0.012)
    assert all(f"\n{label}: " in output for label in questions.METHOD_LABELS.values())
    assert "Caution" not in output


def test_ladder_takes_several_values_and_warns_when_close_to_d(capsys):
    fd_path = SOLUTION_DIRECTORY / "fd_loss.py"

    main(["intercept", "--ladder", "20", "40", "80", "--fd", str(fd_path)])

    output = capsys.readouterr().out
    assert "N ladder: 20, 40, 80\n" in output
    assert "Caution: N = 20 is close to d" in output


@pytest.mark.usefixtures("stub_file")
@pytest.mark.parametrize(
    ("command_line", "exit_status", "message"),
    [
        ("", 1, "Cannot read assignment/sample_metrics.py"),
        ("presses --submission stub.py", 1, "kernel_distance and density_coverage are not impl"),
        ("intercept --fd stub.py", 1, "frechet_distance is not implemented in stub.py"),
        ("intercept --d 2", 1, "python -m lab intercept --fd path/to/fd_loss.py --d 2"),
        ("intercept --submission stub.py", 2, "No such option"),
        ("intercept --ladder 100 100", 1, "two different values of N"),
        ("intercept --ladder 16 100", 1, "must exceed d = 16"),
        ("intercept --d 2 16", 2, "unexpected extra argument (16)"),
        ("presses --d 2 3", 2, "Invalid value for '--d'"),
        ("--port 70000", 2, "Invalid value for '--port'"),
    ],
)
def test_failed_command_reports_cause(command_line, exit_status, message, capsys):
    assert main(command_line.split()) == exit_status
    assert message in capsys.readouterr().err


def test_help_lists_every_command(capsys):
    assert main(["-h"]) == 0

    command_list = capsys.readouterr().out.partition("Commands:")[2]
    command_names = re.findall(r"(?m)^  (\w+)", command_list)
    assert command_names == ["expected", "intercept", "presses", "serve"]


@pytest.mark.usefixtures("stub_file")
def test_charts_reports_unimplemented_functions(capsys):
    exit_status = charts.__main__.main(["--exercise=sample_metrics", "--submission=stub.py"])

    assert exit_status == 1
    assert "are not implemented in stub.py" in capsys.readouterr().err


def test_serve_reports_port_in_use(solution_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listening_socket:
        port = listening_socket.getsockname()[1]
        exit_status = main(["--port", str(port), "--submission", str(solution_path)])

    assert exit_status == 1
    assert "Choose another --host or --port" in capsys.readouterr().err


@pytest.mark.parametrize("package", ["lab", "charts"])
def test_missing_library_is_one_line_with_install_command(package, solution_path):
    path = f"{ROOT}{os.pathsep}{ROOT / 'grader'}"
    command = [sys.executable, "-S", "-m", package, "--submission", solution_path]  # -S: no library

    process = run_command(*command, env={"PYTHONPATH": path}, status=1)

    [line] = process.stderr.splitlines()
    assert line.endswith("is not installed. Run `python -m pip install -r requirements.txt`.")


def test_serve_reports_missing_server_library(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "lab.server", raising=False)
    monkeypatch.setitem(sys.modules, "waitress.server", None)

    assert main([]) == 1
    assert "lab: waitress is not installed. Run `python -m pip" in capsys.readouterr().err


def test_intercept_prints_to_stream_with_windows_code_page(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)

    assert main(["intercept", "--ladder", "20", "40"], answer_directory=SOLUTION_DIRECTORY) == 0

    assert stream.buffer.getvalue().decode().startswith("FID∞ at d = 16")


def test_charts_distinguishes_stub_from_unsupported_operation(capsys):
    template = "def frechet_distance(*args):\n    {}\nnormalized_fd_loss = frechet_distance\n"
    Path("stub.py").write_text(template.format("raise NotImplementedError('frechet_distance')"))
    Path("mask.py").write_text(template.format("return (args[1] > 0) @ (args[1] > 0)"))

    assert charts.__main__.main(["--exercise=fd_loss", "--submission=stub.py"]) == 1
    assert "frechet_distance is not implemented" in capsys.readouterr().err
    with pytest.raises(NotImplementedError, match="Bool"):
        charts.__main__.main(["--exercise=fd_loss", "--submission=mask.py"])
