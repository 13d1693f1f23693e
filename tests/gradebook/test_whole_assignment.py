"""One assignment from download to upload, through the real command, for Canvas and for Moodle."""

import subprocess
import time
import zipfile

import pytest

from tests.gradebook.helpers import read_csv
from tests.kit import FDKIT_COMMAND, RMS_ANSWER, copy_kit, invoke_fdkit
from tests.packing import create_zip

pytestmark = pytest.mark.slow

SETTINGS = """
[exercises.rms.late]
due = 2026-03-01T23:59:00
time_zone = "Europe/Berlin"
percent_per_day = 10

[exercises.rms.manual.essay]
title = "Written answer"
points = 20
"""
T0_POINTS, T1_POINTS, SHEET_MAXIMUM = 40, 60, 50
WRONG_VALUE = RMS_ANSWER.replace("mean", "sum")  # fails T1
WRONG_TYPE = RMS_ANSWER.replace("sqrt()", "sqrt().item()")  # fails T0
# By student: the LMS ID, the answer, and the day in March on which it was handed in at noon.
CLASS = {
    "a": (101, RMS_ANSWER, 1),
    "b": (102, WRONG_VALUE, 3),
    "c": (103, WRONG_TYPE, 4),
    "d": (104, f"{WRONG_VALUE}    # second attempt\n", 1),
    "e": (105, f"{RMS_ANSWER}# top-up\n", 2),
}
WEEKDAYS = {1: "Sunday", 2: "Monday", 3: "Tuesday", 4: "Wednesday"}


def write_download(path, platform, students):
    files = {}
    for student in students:
        lms_id, answer, day = CLASS[student]
        name = f"Student {student.upper()}_{lms_id}_assignsubmission_file/rms.py"
        if platform == "canvas":
            name = f"student{student}_{'LATE_' if day > 1 else ''}{lms_id}_{lms_id + 9000}_rms.py"
        files[name] = answer.encode()
    path.write_bytes(create_zip(files))
    return path


def write_sheet(path, platform):
    if platform == "canvas":
        rows = ["Student,ID,Section,rms (5)", f"Points Possible,,,{SHEET_MAXIMUM}"]
        rows += [f'"{name.upper()}, Student",{item[0]},1,' for name, item in CLASS.items()]
    else:
        rows = ["Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)"]
        rows += [
            f"Participant {lms_id},Student {name.upper()},Submitted for grading,,{SHEET_MAXIMUM},"
            f'"{WEEKDAYS[day]}, {day} March 2026, 12:00 PM"'
            for name, (lms_id, _, day) in CLASS.items()
        ]
    path.write_text("\n".join(rows))
    return path


def write_adjustments(path, platform):
    """Canvas gives no times, so staff enter those of the work that it flags as late."""
    rows = ["student,total,extension_days,comment,essay,submitted"]
    decisions = {"a": ",,,18", "b": ",,,10", "c": ",2,,15", "d": "77,,Appeal,", "e": ",,,20"}
    for student, cells in decisions.items():
        lms_id, _, day = CLASS[student]
        submitted = f"2026-03-0{day} 12:00" if platform == "canvas" and day > 1 else ""
        rows.append(f"{lms_id},{cells},{submitted}")
    path.write_text("\n".join(rows))


def kill_during_run(arguments, cache_directory):
    """Start a grading run, and kill it when it has cached its first outcome."""
    cached_before = set(cache_directory.rglob("*.json"))
    with subprocess.Popen([*FDKIT_COMMAND, *map(str, arguments)]) as process:
        while process.poll() is None and set(cache_directory.rglob("*.json")) == cached_before:
            time.sleep(0.002)
        process.kill()


@pytest.mark.parametrize("platform", ["canvas", "moodle"])
def test_every_total_of_whole_assignment(platform, tmp_path):
    kit, output_directory = copy_kit(tmp_path / "kit"), tmp_path / "out"
    with (kit / "kit.toml").open("a") as file:
        file.write(SETTINGS)
    sheet = write_sheet(tmp_path / "sheet.csv", platform)
    options = ["--kit", kit, "--exercise=rms", "--out", output_directory]

    invoke_fdkit("grade", write_download(tmp_path / "first.zip", platform, "abcd"), *options)
    rows = read_csv(output_directory / "grades.csv")
    assert [row["automatic_total"] for row in rows] == ["100", "40", "60", "40"]
    assert [row["total"] for row in rows] == [""] * 4  # the essay has no points yet

    write_adjustments(output_directory / "adjustments.csv", platform)
    top_up = ["grade", write_download(tmp_path / "late.zip", platform, "e"), *options]
    kill_during_run(top_up, output_directory / ".journal")
    invoke_fdkit(*top_up, "--sheet", sheet)
    waiver = invoke_fdkit(
        "report", output_directory, "--waive=T1.the_value_on_random_numbers", "--sheet", sheet
    )

    expected = {
        "101": (T0_POINTS + T1_POINTS) * 0.8 + 18,
        "102": (T0_POINTS + T1_POINTS) * 0.8 + 10 - 2 * 10,  # T1 waived; two days late
        "103": T1_POINTS * 0.8 + 15 - (3 - 2) * 10,  # three days late, with a two-day extension
        "104": 77,
        "105": (T0_POINTS + T1_POINTS) * 0.8 + 20 - 10,
    }
    rows = read_csv(output_directory / "grades.csv")
    assert {row["id"]: float(row["total"]) for row in rows} == expected
    (change,) = read_csv(output_directory / "changes.csv")
    assert (change["previous_total"], change["total"]) == ("22", "70")
    assert "22 -> 70 (waived T1." in waiver.stdout
    column = "rms (5)" if platform == "canvas" else "Grade"
    uploaded = [float(row[column]) for row in read_csv(output_directory / "upload.csv")[-5:]]
    assert uploaded == [total * SHEET_MAXIMUM / 100 for total in expected.values()]
    with zipfile.ZipFile(output_directory / "feedback.zip") as archive:
        feedback = {name: archive.read(name).decode() for name in archive.namelist()}
    for lms_id, total in expected.items():
        (text,) = [text for name, text in feedback.items() if f"_{lms_id}_" in name]
        assert f"{total:g}" in text
        assert ("Late penalty" in text) == (lms_id in ("102", "103", "105"))
