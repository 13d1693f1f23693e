"""No run into an existing output directory loses or misplaces a score."""

import json
import os
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from fdkit.course.exercise import read_exercise
from fdkit.errors import KitError
from fdkit.gradebook.directory import lock_directory
from fdkit.gradebook.store import read_gradebook
from tests.gradebook.helpers import (
    create_answer,
    get_review_text,
    grade_download,
    read_column,
    read_csv,
)
from tests.intake.helpers import DEEP_CODE
from tests.kit import EXERCISE, write_class
from tests.packing import create_zip, write_tree


def write_zip(path, answers):
    files = {name: answer.encode() for name, answer in answers.items()}
    return write_tree(path.parent, {path.name: create_zip(files)}) / path.name


def test_late_student_is_added_and_others_are_labelled_absent(download, output_directory, tmp_path):
    grade_download(download, output_directory)
    late = write_class(tmp_path / "late", {"student-c": create_answer("T3.d")}) / "student-c.py"

    grade_download(late, output_directory)

    assert read_column(output_directory) == {
        "student-a": "100",
        "student-b": "70",
        "student-c": "80",
    }
    details = read_column(output_directory, "detail")
    assert ["Absent" in detail for detail in details.values()] == [True, True, False]
    assert len(list((output_directory / "feedback").iterdir())) == 3


def test_absent_student_is_regraded_from_stored_source(download, output_directory, runner):
    grade_download(download, output_directory)
    (download / "student-b.py").unlink()
    runner.broken_ids = {"T0.a"}

    grade_download(download, output_directory)

    cause = "regraded with the current tests"
    assert [list(row.values()) for row in read_csv(output_directory / "changes.csv")] == [
        ["student-a", "100", "85", cause],
        ["student-b", "70", "55", cause],
    ]


def test_namesake_in_second_section_gets_own_row(runner, output_directory, tmp_path):
    path = tmp_path / "submissions.zip"
    grade_download(
        write_zip(path, {"studenta_101_1_fd_loss.py": create_answer()}), output_directory
    )
    write_zip(path, {"studenta_202_2_fd_loss.py": create_answer("T2.c")})

    grade_download(path, output_directory)
    grade_download(path, output_directory)

    assert read_column(output_directory) == {"studenta": "100", "studenta (202)": "65"}


def test_renamed_student_is_matched_by_id(runner, output_directory, tmp_path):
    path = tmp_path / "submissions.zip"
    write_zip(path, {"studenta_101_1_fd_loss.py": create_answer("T2.c")})
    grade_download(path, output_directory)

    grade_download(
        write_zip(path, {"studentz_101_2_fd_loss.py": create_answer()}), output_directory
    )

    assert read_column(output_directory) == {"studenta": "100"}


def test_older_download_does_not_replace_resubmission(download, output_directory, tmp_path):
    grade_download(download, output_directory)
    resubmission = write_class(tmp_path / "new", {"student-b": create_answer(comment="fixed")})
    grade_download(resubmission, output_directory)

    publication = grade_download(download, output_directory)

    assert read_column(output_directory)["student-b"] == "100"
    assert "older version" in get_review_text(publication, "student-b")


def test_upload_without_code_keeps_earlier_score(download, output_directory):
    grade_download(download, output_directory)
    (download / "student-b.py").unlink()
    write_tree(download, {"student-b/report.pdf": b"%PDF-1.4"})

    publication = grade_download(download, output_directory)

    assert read_column(output_directory)["student-b"] == "70"
    assert "no answer" in get_review_text(publication, "student-b")


def test_grader_error_keeps_earlier_score(download, output_directory, runner):
    grade_download(download, output_directory)
    runner.grader_error = "a test raised KeyError"

    publication = grade_download(download, output_directory)

    assert publication.has_grader_error
    assert read_column(output_directory) == {"student-a": "100", "student-b": "70"}
    assert "earlier score is kept" in get_review_text(publication, "student-a")


def test_second_file_without_student_name_is_refused(runner, output_directory, tmp_path):
    first = write_class(tmp_path / "one", {"fd_loss": create_answer()}) / "fd_loss.py"
    second = write_class(tmp_path / "two", {"fd_loss": create_answer("T0.a")}) / "fd_loss.py"
    grade_download(first, output_directory)

    with pytest.raises(KitError, match="identifies no student"):
        grade_download(second, output_directory)

    assert read_column(output_directory) == {"fd_loss": "100"}


def test_directory_of_another_exercise_is_refused(download, output_directory, tmp_path):
    grade_download(download, output_directory)
    other_download = write_class(tmp_path / "other", {"student-a": "kernel_distance = print"})

    with pytest.raises(KitError, match="holds the scores of fd_loss"):
        grade_download(other_download, output_directory, read_exercise("sample_metrics"))


def test_foreign_grades_csv_is_refused(download, output_directory):
    write_tree(output_directory, {"grades.csv": b"my own grades"})

    with pytest.raises(KitError, match="was not written by fdkit"):
        grade_download(download, output_directory)

    assert (output_directory / "grades.csv").read_bytes() == b"my own grades"


def test_edited_grades_csv_is_preserved(download, output_directory):
    grade_download(download, output_directory)
    (output_directory / "grades.csv").write_text("student,total\nstudent-b,75\n")

    grade_download(download, output_directory)

    assert "student-b,75" in (output_directory / "grades-previous-1.csv").read_text()


def test_second_grader_is_refused(download, output_directory):
    with lock_directory(output_directory, "grading"), pytest.raises(KitError, match="Another"):
        grade_download(download, output_directory)


def test_parser_overflow_in_own_code_digest_does_not_stop_run(download, output_directory):
    (download / "student-c.py").write_bytes(create_answer().encode() + DEEP_CODE)

    grade_download(download, output_directory)

    assert read_column(output_directory)["student-b"] == "70"


def test_files_are_private_in_existing_directory(download, output_directory):
    output_directory.mkdir(mode=0o755)

    grade_download(download, output_directory, write_junit=True)

    files = [path for path in output_directory.rglob("*") if path.is_file() and path.stat().st_size]
    assert len(files) > 8
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_results_record_kit_and_seed_fingerprint(download, output_directory):
    grade_download(download, output_directory)
    first = (output_directory / "results.json").read_text()

    grade_download(download, output_directory, replace(EXERCISE, seed=EXERCISE.seed + 1))

    second = json.loads((output_directory / "results.json").read_text())
    assert second["kit"] == str(EXERCISE.root)
    assert second["kit_version"][0].isdigit()
    assert second["seed_fingerprint"] != json.loads(first)["seed_fingerprint"]
    assert str(EXERCISE.seed) not in first


def test_kill_at_any_write_loses_nothing(download, tmp_path, monkeypatch):
    top_up = write_class(tmp_path / "top-up", {"student-c": create_answer("T3.d", "T1.b")})
    replace_file = os.replace
    for allowed_write_count in range(100):
        output_directory = tmp_path / f"out-{allowed_write_count}"
        grade_download(download, output_directory)
        (output_directory / "adjustments.csv").write_text("student,total\nstudent-a,95\n")
        remaining_writes = iter(range(allowed_write_count))

        def replace_until_killed(source, target, remaining_writes=remaining_writes):
            if next(remaining_writes, None) is None:
                raise KeyboardInterrupt
            replace_file(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_until_killed)
            try:
                grade_download(top_up, output_directory, waived_ids=["T1.b"])
                break
            except KeyboardInterrupt:
                pass
        grade_download(top_up, output_directory, waived_ids=["T1.b"])

        expected = {"student-a": "95", "student-b": "100", "student-c": "80"}
        assert read_column(output_directory) == expected, allowed_write_count
    assert 8 <= allowed_write_count < 99


def test_stored_state_of_version_1_opens_whole(output_directory):
    """Renaming a stored field breaks this test. Add a migration instead of editing the file."""
    content = Path(__file__).with_name("state-version-1.json").read_bytes()
    write_tree(output_directory, {".gradebook/state.json": content})

    (entry,) = read_gradebook(output_directory).entries.values()

    stored = json.loads(content)["entries"]["student-a"]
    for record, stored_record in [
        (entry, stored),
        (entry.submission, stored["submission"]),
        (entry.outcome, stored["outcome"]),
        (entry.outcome.failures["T1.b"], stored["outcome"]["failures"]["T1.b"]),
    ]:
        assert set(stored_record) <= set(vars(record))
    assert entry.outcome.passed == ["T0.a", "T2.c", "T3.d"]
