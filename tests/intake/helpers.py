"""Small answers to an exercise with the functions `f` and `g`, and discovery helpers."""

import json

from fdkit.intake import discover_submissions
from tests.packing import write_tree

STUB = b"def f():\n    raise NotImplementedError\ndef g():\n    raise NotImplementedError\n"
# Python compiles this, but `parse_statements` exceeds the recursion limit.
DEEP_CODE = b'if __name__ == "__main__": pass\n' + b'elif __name__ == "__main__": pass\n' * 1200


def create_answer(value=1):
    return f"def f():\n    return {value!r}\ndef g():\n    return 0\n".encode()


def create_notebook(*cells):
    code_cells = [{"cell_type": "code", "source": cell.decode()} for cell in cells]
    return json.dumps({"cells": code_cells, "metadata": {"kernelspec": {"name": "other"}}}).encode()


def discover(path, **options):
    return discover_submissions(path, "fd_loss", ["f", "g"], **options)


def discover_one(directory, files, **options):
    (submission,) = discover(
        write_tree(directory / "student-a", files), layout="student", **options
    )
    return submission
