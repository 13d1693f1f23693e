"""No file outside a submission is read, and an exceeded limit affects only its student."""

import io
import os
import random
import stat
import zipfile

import pytest

from fdkit.errors import KitError
from fdkit.intake import limits
from tests.intake.helpers import DEEP_CODE, create_answer, discover, discover_one
from tests.packing import create_zip, pack_download, write_tree


@pytest.mark.parametrize("name", ["../fd_loss.py", "/fd_loss.py", "a/../../x.py", "C:\\x.py"])
def test_path_escaping_zip_is_reported(tmp_path, name):
    submission = discover_one(tmp_path, {"work.zip": create_zip({name: create_answer()})})
    assert (submission.problem, submission.files) == ("unreadable", {})
    assert "unsafe path" in submission.notes[0]


def test_symlink_is_followed_only_within_submission(tmp_path):
    write_tree(
        tmp_path, {"a/fd_loss.py": create_answer(), "b/": b"", "d/mine.txt": create_answer(4)}
    )
    (tmp_path / "b/fd_loss.py").symlink_to("../a/fd_loss.py")
    (tmp_path / "c").symlink_to("a")
    (tmp_path / "d/fd_loss.py").symlink_to("mine.txt")

    _, file_link, directory_link, internal_link = discover(tmp_path)

    assert (file_link.problem, directory_link.problem) == ("unreadable", "unreadable")
    assert "is a link" in file_link.notes[0]
    assert internal_link.files == {"fd_loss.py": create_answer(4)}


def test_symlinked_helper_is_not_read(tmp_path):
    write_tree(tmp_path, {"outside.py": b"N = 1", "student-a/": b""})
    (tmp_path / "student-a/util.py").symlink_to(tmp_path / "outside.py")
    submission = discover_one(tmp_path, {"fd_loss.py": b"import util\n" + create_answer()})
    assert list(submission.files) == ["fd_loss.py"]
    assert "util.py is a link" in submission.notes[0]


def test_symlink_in_zip_is_not_followed(tmp_path):
    (tmp_path / "outside.py").write_bytes(create_answer())
    link = zipfile.ZipInfo("fd_loss.py")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(link, str(tmp_path / "outside.py"))
    assert "is a link" in discover_one(tmp_path, {"work.zip": content.getvalue()}).notes[0]


def test_fifo_is_not_opened(tmp_path):
    (tmp_path / "student-a").mkdir()
    os.mkfifo(tmp_path / "student-a/fd_loss.py")
    assert "not a regular file" in discover_one(tmp_path, {}).notes[0]


def create_nested_zips(depth):
    files = {"fd_loss.py": create_answer()}
    for _ in range(depth):
        files = {"w.zip": create_zip(files)}
    return files


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"fd_loss.py": b"#" * (limits.MAX_CODE_BYTES + 1)}, "larger than the limit"),
        ({f"{index}.py": b"#" * limits.MAX_CODE_BYTES for index in range(9)}, "bytes of code"),
        (dict.fromkeys(["fd_loss.py", "a.py"], b"f\n" * limits.MB), "250,000 tokens"),
        ({"fd_loss.py": b"f\n" * (limits.MAX_LINE_COUNT + 1)}, "50,000 lines"),
        ({"fd_loss.ipynb": b'{"cells": [' + b"[]," * 5_000_000}, "JSON values"),
        ({"w.zip": create_zip({"a/" * 500 + "fd_loss.py": create_answer()})}, "directories deep"),
        (create_nested_zips(limits.MAX_ZIP_DEPTH + 1), "zips deep"),
    ],
    ids=["file", "total", "tokens", "lines", "json", "directories", "zips"],
)
@pytest.mark.slow
def test_exceeded_limit_affects_only_its_student(tmp_path, files, cause):
    download = pack_download("canvas", {"a": files, "b": {"fd_loss.py": create_answer()}}, tmp_path)

    oversized, valid = discover(download)

    assert (oversized.problem, valid.problem) == ("unreadable", None)
    assert cause in " ".join(oversized.notes)


def test_parser_overflow_during_layout_detection_affects_only_its_student(tmp_path):
    files = {"a/x.py": create_answer() + DEEP_CODE, "a/y.py": b"", "b.py": create_answer()}

    nested, valid = discover(write_tree(tmp_path, files))

    assert (nested.problem, valid.problem) == ("unreadable", None)
    assert "nested too deeply" in nested.notes[0]


def test_parse_budget_covers_all_files_of_student(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STUDENT_TOKEN_COUNT", 50)
    submission = discover_one(tmp_path, {f"a{index}.py": create_answer() for index in range(9)})
    assert submission.problem == "unreadable"
    assert "limit of 50 tokens" in submission.notes[0]


def test_oversized_attachment_is_listed_and_code_is_graded(tmp_path):
    files = {"fd_loss.py": create_answer(), "log.html": b" " * (limits.MAX_ATTACHMENT_BYTES + 1)}

    submission = discover_one(tmp_path, files, attachment_names=["log.html"])

    assert (submission.problem, submission.attachments) == (None, {})
    assert submission.review_reasons == ("log.html is larger than the limit of 8 MB.",)


@pytest.mark.parametrize(
    "limit", ["MAX_ENTRY_COUNT", "MAX_ZIP_INDEX_BYTES", "MAX_ZIP_CONTENT_BYTES"]
)
def test_oversized_download_is_rejected_before_reading_members(tmp_path, monkeypatch, limit):
    path = pack_download(
        "canvas", {f"s{index}": {"fd_loss.py": create_answer()} for index in range(101)}, tmp_path
    )
    monkeypatch.setattr(limits, limit, 100)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(KitError, match="limit"):
        discover(path)


def test_corrupt_nested_zip_is_read_correctly_or_reported(tmp_path):
    rng = random.Random(0)
    original = create_zip({"w/fd_loss.py": create_answer()})
    for _ in range(300):
        corrupted = bytearray(original)
        corrupted[rng.randrange(len(original))] = rng.randrange(256)
        submission = discover_one(tmp_path, {"work.zip": bytes(corrupted)})
        is_intact = submission.files.get(submission.main_filename) == create_answer()
        assert is_intact or (submission.problem and submission.notes)
