"""Staff decisions in adjustments.csv: their effect, their validation, and concurrent edits."""

import random
from dataclasses import replace

import pytest

from fdkit.course.settings import ManualItem
from fdkit.errors import KitError
from fdkit.gradebook.adjustments_file import EditConflictError
from fdkit.gradebook.decisions import read_decision, save_decision
from fdkit.gradebook.publishing import publish_reports
from fdkit.gradebook.store import read_gradebook
from tests.gradebook.helpers import (
    POINTS,
    REQUIREMENTS,
    configure_exercise,
    create_answer,
    get_review_text,
    grade_download,
    read_column,
    read_csv,
)
from tests.kit import EXERCISE, SOLUTION, write_class
from tests.packing import pack_download, write_tree

ESSAY_EXERCISE = configure_exercise(manual={"essay": ManualItem("Essay", 20)})


@pytest.fixture
def adjustments_path(download, output_directory):
    grade_download(download, output_directory)
    return output_directory / "adjustments.csv"


def save_cells(directory, student, expected=None, **cells):
    gradebook = read_gradebook(directory)
    save_decision(directory, gradebook, EXERCISE.settings, student, cells, expected or {})


def test_override_and_excusal_survive_regrade(adjustments_path, download, output_directory, runner):
    adjustments_path.write_text("student,total,comment\nstudent-a,EX,\nstudent-b,88.5,Appeal\n")
    grade_download(download, output_directory)
    runner.broken_ids = {"T0.a"}

    publication = grade_download(download, output_directory)

    assert read_column(output_directory) == {"student-a": "EX", "student-b": "88.5"}
    assert read_column(output_directory, "automatic_total") == {
        "student-a": "85",
        "student-b": "55",
    }
    assert publication.changes == []
    assert not publication.result.scores[0].is_below(50)


@pytest.mark.parametrize("is_reported_first", [True, False])
def test_resubmission_after_override_is_listed_until_confirmed(
    adjustments_path, download, output_directory, is_reported_first
):
    adjustments_path.write_text("student,total\nstudent-b,80\n")
    if is_reported_first:
        assert not get_review_text(publish_reports(output_directory, EXERCISE), "student-b")
    write_class(download, {"student-b": create_answer(comment="fixed")})

    grade_download(download, output_directory)
    listed = grade_download(download, output_directory)
    save_cells(output_directory, "student-b", comment="Checked again")
    confirmed = publish_reports(output_directory, EXERCISE)

    assert "resubmitted after the override" in get_review_text(listed, "student-b")
    assert not get_review_text(confirmed, "student-b")
    assert read_column(output_directory)["student-b"] == "80"


@pytest.mark.parametrize("layout", ["canvas", "moodle"])
def test_chosen_file_is_distinguished_from_longer_name(runner, tmp_path, output_directory, layout):
    answers = {"old_final.py": create_answer("T1.b"), "final.py": create_answer()}
    files = {filename: answer.encode() for filename, answer in answers.items()}
    download = pack_download(layout, {"student-a": files}, tmp_path)
    (score,) = grade_download(download, output_directory).result.scores
    student, warning = score.student, "is not the graded one"
    before = grade_download(download, output_directory, chosen_files={student: "old_final.py"})

    save_cells(output_directory, student, file="final.py")

    assert warning not in get_review_text(before, student)
    assert warning in get_review_text(publish_reports(output_directory, EXERCISE), student)
    assert warning not in get_review_text(grade_download(download, output_directory), student)


def test_chosen_file_survives_regrade(download, output_directory):
    answers = {"fd_loss.py": create_answer("T2.c"), "other.py": create_answer("T0.a")}
    write_tree(download / "student-c", {name: code.encode() for name, code in answers.items()})
    grade_download(download, output_directory, chosen_files={"student-c": "other.py"})

    grade_download(download, output_directory)

    assert read_column(output_directory)["student-c"] == "85"


def test_waiver_lowers_nobody_and_is_explained(runner, output_directory, tmp_path):
    rng = random.Random(0)
    failed_ids = {f"s{index}": rng.sample(list(POINTS), rng.randint(0, 4)) for index in range(12)}
    answers = {student: create_answer(*ids) for student, ids in failed_ids.items()}
    download = write_class(tmp_path / "class", answers)
    grade_download(download, output_directory)

    grade_download(download, output_directory, waived_ids=["T2.c"])

    assert read_column(output_directory) == {
        student: str(100 - sum(POINTS[name] for name in ids if name != "T2.c"))
        for student, ids in failed_ids.items()
    }
    changes = read_csv(output_directory / "changes.csv")
    assert {row["student"] for row in changes} == {s for s in failed_ids if "T2.c" in failed_ids[s]}
    assert {row["cause"] for row in changes} == {"waived T2.c"}


def test_unscored_manual_item_leaves_total_blank(adjustments_path, download, output_directory):
    adjustments_path.write_text("student,essay\nstudent-b,12.5\n")

    publication = grade_download(download, output_directory, ESSAY_EXERCISE)

    assert read_column(output_directory) == {"student-a": "", "student-b": f"{70 * 0.8 + 12.5:g}"}
    assert "essay" in get_review_text(publication, "student-a")
    score = publication.result.scores[1]
    assert score.automatic_total + sum(line.points for line in score.lines) == score.total


def test_row_without_submission_is_scored_and_listed(adjustments_path, output_directory):
    adjustments_path.write_text("student,total\nstudent-bb,90\n")

    publication = publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory) == {
        "student-a": "100",
        "student-b": "70",
        "student-bb": "90",
    }
    assert "most similar name is student-b" in get_review_text(publication, "student-bb")


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffstudent,total\r\nstudent-b,"87,5"\r\n',
        "Student;Total;Extension Days\nSTUDENT-B ;87,5;\n;;\n",
        "Lab 7\n\ncomment\tstudent\ttotal\n\tstudent-b\t87.50\n",
        "student,total,comment,,\nstudent-b,87.5\nstudent-b,,Appeal,,\n",
    ],
)
def test_spreadsheet_forms_give_same_total(adjustments_path, output_directory, content):
    adjustments_path.write_text(content, newline="")

    publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory) == {"student-a": "100", "student-b": "87.5"}


@pytest.mark.parametrize(
    "content, message",
    [
        ("student,totl\nstudent-b,80\n", "unknown column 'totl'"),
        ("student,total\nstudent-b,eighty\n", "'eighty'; expected a number"),
        ("student,total\nstudent-b,nan\n", "expected a number"),
        ("student,total\nstudent-b,-5\n", "expected a number"),
        ("student,total\nstudent-b,87,5\n", "line 2: '5' is in no named column"),
        ("student,total\nstudent-b,80\nstudent-b,81\n", "an earlier row has '80'"),
        ("student,total\n,80\n", "the student column is empty"),
        ("student,total\n*,80\n", "but not total"),
        ("student,waived\n*,T9.x\n", "Cannot waive T9.x"),
        ("student,submitted\nstudent-b,01/02/2026 10:00\n", "such as 2026-03-01T14:05"),
        ("student-a,80\nstudent,total\nstudent-b,80\n", "data above its header row"),
        ("student-b,80\n", "needs a header row"),
    ],
)
def test_invalid_file_is_refused_and_changes_nothing(
    adjustments_path, output_directory, content, message
):
    adjustments_path.write_text(content)

    with pytest.raises(KitError, match=message):
        publish_reports(output_directory, EXERCISE)

    assert adjustments_path.read_text() == content
    assert read_column(output_directory) == {"student-a": "100", "student-b": "70"}


def test_saving_stale_spreadsheet_copy_loses_neither_entry(adjustments_path, output_directory):
    stale_copy = adjustments_path.read_text()
    save_cells(output_directory, "student-a", total="91")
    adjustments_path.write_text(f"{stale_copy}student-b,72\n")

    publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory) == {"student-a": "91", "student-b": "72"}
    assert "student-a,91" in adjustments_path.read_text()


def test_deleting_row_of_current_copy_removes_decision(adjustments_path, output_directory):
    save_cells(output_directory, "student-a", total="91")
    adjustments_path.write_text(adjustments_path.read_text().splitlines()[0])

    publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory)["student-a"] == "100"


def test_conflicting_spreadsheet_edit_wins_and_is_listed(adjustments_path, output_directory):
    stale_copy = adjustments_path.read_text()
    save_cells(output_directory, "student-a", total="91")
    adjustments_path.write_text(f"{stale_copy}student-a,92\n")

    publication = publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory)["student-a"] == "92"
    assert "'91'" in get_review_text(publication, "student-a")


def test_edit_from_stale_tab_is_refused(adjustments_path, output_directory):
    save_cells(output_directory, "student-a", {"total": ""}, total="91")

    with pytest.raises(EditConflictError, match="'91'"):
        save_cells(output_directory, "student-a", {"total": ""}, total="50")


@pytest.mark.parametrize("comment", ["=1+1", "- first\n- second", "'quoted', and; more", "é ∞"])
def test_comment_round_trips_as_text(adjustments_path, output_directory, comment):
    save_cells(output_directory, "student-a", comment=comment)

    cells = read_decision(output_directory, read_gradebook(output_directory), "student-a")

    assert cells == {"comment": comment}
    assert not read_csv(adjustments_path)[0]["comment"].startswith(("=", "-"))


def test_identical_code_is_listed_only_if_comments_match(runner, output_directory, tmp_path):
    answers = {
        "student-a": create_answer(comment="mine"),
        "student-b": create_answer(comment="mine").replace("\n", "\r\n") + "\n\n",
        "student-c": create_answer(comment="another"),
        "student-d": SOLUTION,
    }

    publication = grade_download(write_class(tmp_path / "class", answers), output_directory)

    assert "identical to that of student-b" in get_review_text(publication, "student-a")
    assert not get_review_text(publication, "student-c")
    assert "identical to the solution" in get_review_text(publication, "student-d")


def test_shared_helper_does_not_make_different_code_identical(runner, output_directory, tmp_path):
    files = {}
    for student in ("student-a", "student-b"):
        code = f"import helper\nfrechet_distance = lambda: helper.EPSILON  # {student}\n"
        files |= {f"{student}/fd_loss.py": code.encode(), f"{student}/helper.py": b"EPSILON = 0\n"}

    publication = grade_download(write_tree(tmp_path / "class", files), output_directory)

    assert publication.result.scores[0].total == 100
    assert not get_review_text(publication, "student-a")


@pytest.mark.parametrize("content", [None, "", ",,\r\n"])
def test_deleted_or_emptied_file_is_restored(adjustments_path, output_directory, content):
    adjustments_path.write_text("student,total\nstudent-b,88\n")
    publish_reports(output_directory, EXERCISE)
    adjustments_path.unlink()
    if content is not None:
        adjustments_path.write_text(content)

    publish_reports(output_directory, EXERCISE)

    assert read_column(output_directory)["student-b"] == "88"
    assert "student-b,88" in adjustments_path.read_text()


def test_saved_time_has_form_that_excel_keeps(adjustments_path, output_directory):
    save_cells(output_directory, "student-a", submitted="2026-03-01 14:05")

    assert read_csv(adjustments_path)[0]["submitted"] == "2026-03-01T14:05"


def test_waiver_of_removed_requirement_gives_warning(download, output_directory, monkeypatch):
    grade_download(download, output_directory, waived_ids=["T0.a"])
    renamed = [replace(REQUIREMENTS[0], id="T0.z"), *REQUIREMENTS[1:]]
    monkeypatch.setattr("tests.gradebook.helpers.REQUIREMENTS", renamed)

    publication = grade_download(download, output_directory, waived_ids=["T0.z"])

    assert read_column(output_directory) == {"student-a": "100", "student-b": "70"}
    assert "waives T0.a, which the tests no longer have" in " ".join(publication.messages)


def test_conflicting_class_waiver_is_reported(adjustments_path, output_directory):
    save_cells(output_directory, "*", waived="T1.b")
    adjustments_path.write_text("student,waived\n*,T0.a\n")

    publication = publish_reports(output_directory, EXERCISE)

    assert "waived was also set to 'T1.b'" in " ".join(publication.messages)
