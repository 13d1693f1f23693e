"""The command line, kit.toml, and an exercise that is added without a change in grader/."""

import csv
import dataclasses
import sys

import pytest

from fdkit.audit import audit_exercise
from fdkit.course.exercise import read_exercise
from fdkit.errors import KitError
from fdkit.harness.tier_plugin import create_case_generator
from fdkit.run.options import RunOptions
from tests.kit import (
    RMS_ANSWER,
    copy_kit,
    grade_with_cli,
    invoke_fdkit,
    replace_in_file,
    run_command,
    run_fdkit,
    write_class,
)
from tests.packing import pack_download

WRONG_RMS_ANSWER = RMS_ANSWER.replace("mean", "sum")


@pytest.fixture
def kit(tmp_path):
    return copy_kit(tmp_path / "kit")


@pytest.mark.slow
def test_added_exercise_is_stubbed_audited_graded_and_released(kit, tmp_path):
    options = "--kit", kit, "--exercise=rms"
    (kit / "course_helper.py").touch()  # like `oracles`, importable only from the kit's root
    with (kit / "solution/catalogue/rms_probes.py").open("a") as file:
        file.write("import course_helper\n")
    run_fdkit("stubs", "--kit", kit)
    assert "T0: 0 of 40" in run_fdkit("check", *options, status=1).stdout
    assert "Audit passed" in run_fdkit("audit", *options).stdout

    download = write_class(tmp_path / "class", {"correct": RMS_ANSWER, "wrong": WRONG_RMS_ANSWER})
    results = grade_with_cli(download, tmp_path / "out", *options)
    assert [result["total"] for result in results.values()] == [100, 40]
    assert "You sum the squares" in (tmp_path / "out/feedback/wrong.html").read_text()

    kinds = "student", "nbgrader", "gradescope", "github"
    run_fdkit("release", *kinds, *options, "--out", tmp_path / "release")
    student_directory = tmp_path / "release/student/rms"
    (student_directory / "assignment/rms.py").write_text(RMS_ANSWER)
    process = run_command(sys.executable, "-m", "pytest", cwd=student_directory)
    assert "T0: 40 of 40" in process.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "filename, old, new, expected_violation",
    [
        ("tests_t1/test_rms.py", "1e-9", "1e9", "not_averaged gets 100"),
        ("solution/catalogue/rms.toml", ".sqrt()", ".sqrt().float()", "is correct, but fails"),
        ("tests_t0/test_rms.py", " assert_scalar(", " lambda: assert_scalar(", "stub gets 40"),
    ],
)
def test_audit_reports_unexpected_score(kit, filename, old, new, expected_violation):
    replace_in_file(kit / filename, old, new)

    (result,) = audit_exercise(read_exercise("rms", kit), [1], RunOptions())

    assert any(expected_violation in violation for violation in result.violations)


@pytest.mark.slow
def test_audit_evaluates_each_seed_on_its_own_inputs(kit):
    plan = dataclasses.replace(read_exercise("rms", kit).plan, seed="2")
    generator = create_case_generator(plan, "T1", "test_the_value_on_random_numbers")
    tolerance = f"9 if rng.initial_seed() == {generator.initial_seed()} else 1e-9"
    replace_in_file(kit / "tests_t1/test_rms.py", "1e-9", tolerance)

    process = invoke_fdkit(
        "audit", "--kit", kit, "--exercise=rms", "--seed=1", "--seed=2", status=1
    )

    assert "passed (rms, seed 1)" in process.stdout
    assert "FAILED (rms, seed 2)" in process.stdout


@pytest.mark.slow
def test_scores_are_written_into_copy_of_grade_sheet(kit, tmp_path):
    sources = {"Student A": RMS_ANSWER, "Student B": WRONG_RMS_ANSWER}
    files = {student: {"rms.py": source.encode()} for student, source in sources.items()}
    download = pack_download("canvas", files, tmp_path)
    sheet = tmp_path / "sheet.csv"
    student_rows = '"B, Student",102,1,\n"C, Student",103,1,\n'
    sheet.write_text(f"Student,ID,Section,rms (5)\nPoints Possible,,,10\n{student_rows}")
    options = "--kit", kit, "--exercise=rms", "--out", tmp_path / "out", "--sheet", sheet

    process = invoke_fdkit("grade", download, *options, "--fail-under=41", status=1)

    rows = csv.DictReader((tmp_path / "out/upload.csv").read_text("utf-8-sig").splitlines())
    assert {row["ID"]: row["rms (5)"] for row in rows} == {"": "10", "102": "4", "103": ""}
    assert "Not in the sheet: studenta" in process.stdout
    assert "No submission: C, Student" in process.stdout


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("points = 40", "points = 45", "add up to 105"),
        ('"after_published"', '"later"', "visibility"),
        ("memory_mb", "memory_gb", "unknown field `memory_gb`"),
        ("torch_index = ", "torch_index ", "line"),
        ("[exercises.rms]", "[exercises.rmse]", "There is no exercise 'rms'"),
    ],
)
def test_invalid_setting_is_named_in_error(kit, old, new, message):
    replace_in_file(kit / "kit.toml", old, new)

    with pytest.raises(KitError, match=message):
        read_exercise("rms", kit)


def test_help_does_not_import_torch():
    process = run_command(sys.executable, "-X", "importtime", "-m", "fdkit", "--help")

    assert "grade" in process.stdout
    assert "click" in process.stderr
    assert "torch" not in process.stderr
