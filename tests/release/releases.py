"""Helpers that the release tests share."""

import ast
import functools

from fdkit.course.catalogue import read_catalogue
from fdkit.release.bundle import publish_bundle
from tests.kit import EXERCISE, grade_without_feedback, prepend_to_function

# A catalogue answer that fails public and hidden tests.
JITTER_ANSWER = next(item for item in read_catalogue(EXERCISE) if item.name == "jitter_on_both")


@functools.cache
def grade_reference_answers():
    """Return the scores that every platform must reproduce, under "jitter" and "denied"."""
    denied_answer = prepend_to_function("raise PermissionError")
    scores = grade_without_feedback({"jitter": JITTER_ANSWER.source, "denied": denied_answer})
    assert all(0 < score.total < 100 for score in scores.values())
    return scores


def collect_hidden_failure_messages():
    """Return the staff's messages for the hidden tests that JITTER_ANSWER fails."""
    score = grade_reference_answers()["jitter"]
    hidden_ids = {item.id for item in score.requirements if not item.public}
    return {item.text for key, item in score.outcome.failures.items() if key in hidden_ids}


def get_expected_total(answer_name):
    return grade_reference_answers()[answer_name].total


def publish_release(release_module, output_directory, exercise=EXERCISE):
    """Do what `fdkit release` does, in this process, and return `output_directory`."""
    publish_bundle(release_module.build_bundle(exercise), exercise, output_directory)
    return output_directory


def fill_notebook(notebook, code):
    """Replace each function's cell in `notebook` with that function's definition in `code`."""
    functions = [
        node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    definitions = {node.name: ast.get_source_segment(code, node) for node in functions}
    for cell in notebook.cells:
        cell.source = definitions.get(cell.id, cell.source)
