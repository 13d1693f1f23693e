"""In every download layout, each student gets one submission with their own files."""

import os
import random
import subprocess
import sys
from pathlib import Path, PurePosixPath

import pytest

from fdkit.errors import KitError
from fdkit.harness.loader import Program
from fdkit.intake import tree
from fdkit.intake.nbgrader_layout import find_course_root
from tests.intake.helpers import STUB, create_answer, create_notebook, discover
from tests.packing import LAYOUTS, build_download_files, create_zip, pack_download, write_tree

CLASS_FILES = {
    "student-a": {"fd_loss.py": create_answer("a")},
    "student-b": {"fd_loss (1).py": b"\xef\xbb\xbf" + create_answer("b").replace(b"\n", b"\r\n")},
    "student-c": {
        "Untitled3.ipynb": create_notebook(b"!pip install x", create_answer("c"), STUB, b"1 / 0")
    },
    "student-d": {
        "w.zip": create_zip({"w/fd_loss.py": create_answer("d"), "__MACOSX/w/._fd_loss.py": b"\0"})
    },
    "student-e": {
        "fd_loss.py": create_answer("e"),
        ".ipynb_checkpoints/fd_loss.py": create_answer("old"),
    },
    "student-f": {"fd_loss.py": STUB, "fd_loss.ipynb": create_notebook(create_answer("f"))},
    "student-g": {"report.pdf": b"%PDF"},
}


def evaluate_answer(submission):
    """Return the submission's problem if it has one, else the result of its function `f`."""
    if submission.problem:
        return submission.problem
    filename = submission.main_filename
    function = Program(filename, submission.files[filename]).load("f")
    return function()


def evaluate_answers(submissions):
    return [evaluate_answer(submission) for submission in submissions]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_answers(layout, tmp_path):
    download = pack_download(layout, CLASS_FILES, tmp_path)

    submissions = discover(download)

    assert evaluate_answers(submissions) == [*"abcdef", "no answer"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_extracted_download_equals_its_zip(layout, tmp_path):
    files = build_download_files(layout, CLASS_FILES)
    (tmp_path / "class.zip").write_bytes(create_zip(files))
    assert discover(write_tree(tmp_path / "class", files)) == discover(tmp_path / "class.zip")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_single_student_download_keeps_helper_module(layout, tmp_path):
    student_files = {
        "fd_loss.py": b"import helper\n" + create_answer(),
        "helper.py": b"N = 1",
        "toy.py": b"",
    }
    (submission,) = discover(pack_download(layout, {"student-a": student_files}, tmp_path))
    assert submission.files == {name: student_files[name] for name in ("fd_loss.py", "helper.py")}
    assert "student" in submission.student


@pytest.mark.parametrize(
    ("path", "student", "lms_id", "late", "submitted"),
    [
        ("studenta_101_9001_fd_loss.py", "studenta", "101", False, ""),
        ("student_é_LATE_101_9001_fd_loss-1.py", "student_é", "101", True, ""),
        ("studenta_101_9001_7_2_loss.py", "studenta", "101", False, ""),
        ("team_1_101_9001_fd_loss.py", "team_1", "101", False, ""),
        ("team_1_LATE_101_9001_fd_loss.py", "team_1", "101", True, ""),
        ("new_101_9001_fd_loss.py", "new", "101", False, ""),
        ("studenta_101_9001_b_103_assignsubmission_file_a.py", "studenta", "101", False, ""),
        ("Participant_501_assignsubmission_file_a_103_9001_x.py", "Participant", "501", False, ""),
        ("lab_7_5_attempt_2026-03-01-14-05-09_x.py", "5", "5", False, "2026-03-01T14:05:09"),
        ("Lab_sa_attempt_2026-13-01-14-05-09_x.py", "sa", "sa", False, ""),
        ("anon_Ab3xZ_9001_fd_loss.py", "anon_Ab3xZ", "", False, ""),
        ("Student A_501_assignsubmission_file_/fd_loss.py", "Student A", "501", False, ""),
        (". A_501_assignsubmission_file/fd_loss.py", ". A", "501", False, ""),
        ("Participant_501_assignsubmission_file_fd_loss.py", "Participant", "501", False, ""),
        ("Lab_7_sa_attempt_2026-03-01-14-05-09_x.py", "sa", "sa", False, "2026-03-01T14:05:09"),
        ("301-77 - A-B - Mar 1, 2026 1205 AM/x.py", "A-B", "301", False, "2026-03-01T00:05:00"),
    ],
)
def test_lms_filename_identifies_student(tmp_path, path, student, lms_id, late, submitted):
    (submission,) = discover(write_tree(tmp_path, {path: create_answer()}))

    assert (submission.student, submission.lms_id) == (student, lms_id)
    assert (submission.late, submission.submitted) == (late, submitted)
    assert evaluate_answers([submission]) == [1]


@pytest.mark.parametrize(
    "pattern",
    [
        "studenta_{}_9001_fd_loss.py",
        "Student A_{}_assignsubmission_file/fd_loss.py",
        "{}-77 - Student A - Mar 1, 2026 205 PM/fd_loss.py",
    ],
)
def test_students_with_same_name_get_distinct_labels(tmp_path, pattern):
    files = {pattern.format(lms_id): create_answer(lms_id) for lms_id in (101, 102)}

    submissions = discover(write_tree(tmp_path, files))

    assert [submission.student[-5:] for submission in submissions] == ["(101)", "(102)"]
    assert evaluate_answers(submissions) == [101, 102]


@pytest.mark.parametrize("layout", ["canvas", "moodle", "moodle-flat", "blackboard", "brightspace"])
@pytest.mark.parametrize(
    "filename",
    [
        "studentc_103_9003_fd_loss.py",
        "103_9003_fd_loss.py",
        "Student C_103_assignsubmission_file_a.py",
        "student-c_attempt_2026-03-02-14-05-09_a.py",
        "103-77 - Student C - Mar 2, 2026 205 PM - a.py",
        "fd_loss/timestamp.txt",
    ],
)
def test_student_filename_does_not_change_identities(tmp_path, layout, filename):
    students = {name: {"fd_loss.py": create_answer(name)} for name in ("student-a", "student-b")}
    expected = discover(pack_download(layout, students, tmp_path / "before"))
    students["student-a"] = {filename: create_answer()}

    submissions = discover(pack_download(layout, students, tmp_path / "after"))

    assert [item.lms_id for item in submissions] == [item.lms_id for item in expected]
    assert {item.platform for item in submissions} == {layout.removesuffix("-flat")}


@pytest.mark.parametrize(
    ("prefixes", "expected_ids"),
    [
        (["team_1_11_90", "team_2_12_91"], {"team_1": "11", "team_2": "12"}),
        (["a_4001_70001", "team_12_4002_70002"], {"a": "4001", "team_12": "4002"}),
        (["a_41_7001", "b_42_7002_2026"], {"a": "41", "b": "42"}),
        (["a_11_90", "main_12_91", "test_13_92"], {"a": "11", "main": "12", "test": "13"}),
        (["ee_364_1_a", "ee_364_1_b"], {"ee_364_1_a_fd": "", "ee_364_1_b_fd": ""}),
        (["a", "b", "c_103_9003"], {"a_fd": "", "b_fd": "", "c_103_9003_fd": ""}),
    ],
)
def test_canvas_ids_are_decided_from_whole_download(tmp_path, prefixes, expected_ids):
    files = {f"{prefix}_fd.py": create_answer() for prefix in prefixes}
    submissions = discover(write_tree(tmp_path, files))
    assert {item.student: item.lms_id for item in submissions} == expected_ids


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-01 14:05:09 America/Los_Angeles", "2026-03-01T14:05:09-08:00"),
        ("2026-03-01 14:05:09 -0800", "2026-03-01T14:05:09-08:00"),
        ("2026-03-01 14:05:09", "2026-03-01T14:05:09+00:00"),
        ("2026-03-01 14:05:09 Nowhere", ""),
        ("2026-02-30 14:05:09 UTC", ""),
    ],
)
def test_nbgrader_timestamp_has_its_zone_or_is_unknown(tmp_path, text, expected):
    write_tree(tmp_path, {"submitted/a/fd_loss/timestamp.txt": text.encode()})
    assert discover(tmp_path)[0].submitted == expected


def test_download_of_another_exercise_is_refused(tmp_path):
    other_answer = {"other.py": b"def h():\n    return 1\n", "fd_loss.py": STUB}
    students = {"a": other_answer, "b": other_answer, "c": {"fd_loss.py": create_answer()}}
    options = {"other_exercises": {"other": ["h"]}}
    with pytest.raises(KitError, match="2 of 3 submissions answer other.*--exercise other"):
        discover(pack_download("canvas", students, tmp_path), **options)

    students["b"] = other_answer | students["c"]
    submissions = discover(pack_download("canvas", students, tmp_path), **options)

    assert [len(item.review_reasons) for item in submissions] == [1, 0, 0]


def test_sole_file_of_each_student_is_not_parsed(tmp_path, monkeypatch):
    students = {name: {"fd_loss.py": create_answer()} for name in ("student-a", "student-b")}
    download = pack_download("canvas", students, tmp_path)
    monkeypatch.delattr("fdkit.intake.reader.parse_statements")

    submissions = discover(download, other_exercises={"other": ["other_function"]})

    assert [item.problem for item in submissions] == [None, None]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_attachment_is_collected_under_expected_name(tmp_path, layout):
    students = {
        "student-a": {"fd_loss.py": STUB, "lab-log.html": b"old", "lab-log (2).html": b"a"},
        "student-b": {"Lab_Log-1.htm": b"b"},
        "student-c": {"fd_loss.py": STUB, "collab-logic.html": b"c"},
    }
    download = pack_download(layout, students, tmp_path)

    submissions = discover(download, attachment_names=["lab-log.html"])

    assert [item.attachments.get("lab-log.html") for item in submissions] == [b"a", b"b", None]


def test_latest_attempt_with_answer_is_selected(tmp_path):
    files = {
        "1-7 - Student A - Feb 28, 2026 1100 PM/fd_loss.py": create_answer("first"),
        "1-7 - Student A - Feb 28, 2026 1100 PM/helper.py": b"",
        "1-7 - Student A - Mar 1, 2026 905 AM/fd_loss.py": b"import helper\n"
        + create_answer("second"),
        "1-7 - Student A - Mar 1, 2026 205 PM/report.pdf": b"",
    }

    (submission,) = discover(write_tree(tmp_path, files))

    assert evaluate_answers([submission]) == ["second"]
    assert "helper.py" in submission.files
    assert "Of 3 attempts" in submission.notes[0]


def test_each_gradescope_group_member_gets_submission(tmp_path):
    metadata = b"""
submission_1:
  :submitters: [{":name": Student A, ":sid": "1"}, {":name": Student B, ":sid": "2"}]
submission_2:
  :submitters: [{":name": Student C, ":sid": "3"}]
"""
    files = {"submission_metadata.yml": metadata, "submission_1/fd_loss.py": create_answer()}
    submissions = discover(
        write_tree(tmp_path, files | {"submission_3/fd_loss.py": create_answer(3)})
    )
    assert [submission.student for submission in submissions] == [
        "Student A",
        "Student B",
        "Student C",
        "submission_3",
    ]
    assert evaluate_answers(submissions) == [1, 1, "no answer", 3]


def test_nbgrader_course_is_read_from_root_or_submitted_directory(tmp_path):
    course = pack_download("nbgrader", CLASS_FILES, tmp_path)
    write_tree(
        course, {"source/fd_loss/fd_loss.py": create_answer(), "submitted/student-h/lab1/a.py": b""}
    )
    for path in (course, course / "submitted"):
        submissions = discover(path)
        assert [submission.student for submission in submissions] == [*CLASS_FILES, "student-h"]
        assert submissions[0].submitted == "2026-03-01T14:05:09.000000+00:00"
        assert submissions[-1].problem == "no answer"


def test_course_root_is_found_only_for_nbgrader_layout(tmp_path):
    course = pack_download("nbgrader", CLASS_FILES, tmp_path)
    other_paths = [
        pack_download(layout, CLASS_FILES, tmp_path) for layout in ("directories", "canvas")
    ]

    assert find_course_root(course, "fd_loss") == course.resolve()
    assert find_course_root(course / "submitted", "fd_loss") == course.resolve()
    assert [find_course_root(path, "fd_loss") for path in other_paths] == [None, None]


@pytest.mark.parametrize(
    ("files", "students"),
    [
        ({"fd_loss.py": STUB, "sample_metrics.py": b"", "toy.py": b"", "fd_loss.md": b""}, ["in"]),
        ({"fd_loss.py": STUB, "mine.py": create_answer()}, ["in"]),
        ({"mine.py": create_answer(), "report.pdf": b""}, ["in"]),
        ({"mine.py": b"import util\n" + create_answer(), "util.py": b""}, ["in"]),
        ({"assignment/fd_loss.py": create_answer(), "tests_t0/test_a.py": b"f()"}, ["in"]),
        (
            {
                "Untitled.ipynb": create_notebook(create_answer()),
                "Untitled (1).ipynb": create_notebook(STUB),
            },
            ["in"],
        ),
        ({"student-a.py": create_answer(), "student-b.py": STUB}, ["student-a", "student-b"]),
        (
            {"student-1.py": create_answer(), "student-2.py": create_answer()},
            ["student-1", "student-2"],
        ),
        ({"a.py": create_answer(), "b/fd_loss.py": create_answer(), "README.md": b""}, ["a", "b"]),
        ({"a.py": create_answer(), "b.pdf": b"", "c/": b""}, ["a", "b", "c"]),
        ({"a.py": create_answer(), "b.py": create_answer(), ".git/HEAD": b""}, ["a", "b"]),
    ],
)
def test_directory_is_split_only_if_it_may_contain_several_students(tmp_path, files, students):
    assert [
        submission.student for submission in discover(write_tree(tmp_path / "in", files))
    ] == students


def test_zip_with_backslash_separators_has_directories(tmp_path):
    files = {
        "A.ZIP": create_zip(
            {"a\\": b"", "a\\FD_LOSS.PY": create_answer(1), "b\\x.py.txt": create_answer(2)}
        )
    }
    assert evaluate_answers(discover(write_tree(tmp_path, files) / "A.ZIP")) == [1, 2]


def test_layout_option_overrides_detection(tmp_path):
    directory = write_tree(
        tmp_path / "in", {"old.py": create_answer(1), "new.py": create_answer(2)}
    )
    assert [submission.student for submission in discover(directory, layout="class")] == [
        "new",
        "old",
    ]
    assert [submission.problem for submission in discover(directory, layout="student")] == [
        "ambiguous"
    ]


def test_single_file_finds_helpers_in_its_directory(tmp_path):
    write_tree(
        tmp_path,
        {"a.py": b"import util\n" + create_answer(), "util.py": b"", "b.py": create_answer()},
    )
    (submission,) = discover(tmp_path / "a.py")
    assert (submission.student, sorted(submission.files)) == ("a", ["a.py", "util.py"])


def test_output_directory_is_excluded(tmp_path):
    write_tree(
        tmp_path,
        {"a.py": create_answer(), "b.py": create_answer(), "out/fd_loss/results.json": b"{}"},
    )
    assert [
        submission.student
        for submission in discover(tmp_path, excluded_directory=tmp_path / "out/fd_loss")
    ] == ["a", "b"]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "absent", "Cannot read .*absent"),
        ({"a.zip": create_zip({"a.py": b""})[:-9]}, "a.zip", "not a readable zip"),
        ({"nbgrader_config.py": b"", "source/": b""}, ".", "nbgrader collect"),
    ],
)
def test_invalid_download_raises_kit_error(tmp_path, files, path, message):
    with pytest.raises(KitError, match=message):
        discover(write_tree(tmp_path, files) / path)


@pytest.mark.parametrize("layout", ["canvas", "directories"])
@pytest.mark.slow
def test_each_file_of_large_class_is_read_once(tmp_path, monkeypatch, layout):
    answers = [create_answer(index) for index in range(1000)]
    students = {f"s{index:04}": {"fd_loss.py": content} for index, content in enumerate(answers)}
    path = pack_download(layout, students, tmp_path)
    read_paths = []
    original_read = tree.File.read

    def record_read(file, max_bytes):
        read_paths.append(file.path)
        return original_read(file, max_bytes)

    monkeypatch.setattr(tree.File, "read", record_read)

    submissions = discover(path)

    assert [submission.files["fd_loss.py"] for submission in submissions] == answers
    assert 1000 <= len(read_paths) < 1010  # layout detection reads a few files twice


@pytest.mark.slow
def test_intake_does_not_import_torch():
    code = "import sys, fdkit.intake; sys.exit('torch' in sys.modules)"
    source = str(Path(tree.__file__).parents[2])
    process = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": source})
    assert process.returncode == 0


@pytest.mark.slow
def test_no_answer_is_lost_under_random_filenames(tmp_path):
    fragments = [
        *("a", "B", "é", "王", " ", "_", "-", ".", "/", "\\", "../", "\n", "=", "0", "٣", "²"),
        *("_101", "_9001_", "_LATE", "anon_Ab3xZ", "_assignsubmission_file", "_attempt_"),
        *("2026-03-01-14-05-09", "301-77 - ", " - Mar 1, 2026 205 PM", "99", "(1)", "x" * 300),
    ]
    templates = [
        next(iter(build_download_files(layout, {"s": {"x": b""}}))) for layout in LAYOUTS[3:8]
    ]
    rng = random.Random(0)
    for _ in range(400):
        name = rng.choice(templates)
        for _ in range(rng.randint(1, 4)):
            index = rng.randrange(1, len(name) + 1)
            name = name[:index] + rng.choice(fragments) + name[index + rng.choice([0, 1, 5]) :]
        if "/." in name.replace("\\", "/").replace("/../", "/") or "_." in name:
            continue  # a hidden file
        files = {
            "p_1_2_a.py": create_answer(),
            "q_3_4_a.py": create_answer(),
            f"{name}x.py": create_answer("mine"),
        }
        (tmp_path / "class.zip").write_bytes(create_zip(files))
        submissions = discover(tmp_path / "class.zip")
        (submission,) = [
            submission for submission in submissions if submission.student not in ("p", "q")
        ]
        assert len(submissions) == 3, name
        is_intact = submission.files.get(submission.main_filename) == create_answer("mine")
        assert is_intact or (submission.problem and submission.notes), name
        for key in submission.files:
            assert PurePosixPath(key).name == key and len(key.encode()) < 255, name
