"""The feedback, on answers that were written from the handout alone after it was finished."""

import sys

import pytest

from fdkit.course.catalogue import read_catalogue
from fdkit.pipeline import grade_submissions
from fdkit.run.options import RunOptions
from tests.feedback.helpers import get_line_text, run_counterexample
from tests.fresh_answers.answers import ANSWER_FILES, read_answers

pytestmark = [pytest.mark.slow, pytest.mark.corpus]


@pytest.fixture(scope="module", params=ANSWER_FILES, ids=lambda path: path.stem)
def graded_file(request):
    """The exercise of one file, and each of its answers with its score."""
    exercise, answers, submissions = read_answers(request.param)
    scores = grade_submissions(exercise, submissions, RunOptions()).scores
    return exercise, list(zip(answers, scores, strict=True))


def test_only_answers_with_mistakes_lose_points(graded_file):
    _, scored_answers = graded_file

    for answer, score in scored_answers:
        assert (score.total == 100) == (not answer["mistakes"]), answer["name"]


def test_counterexamples_fail_on_the_answer_and_pass_on_the_solution(
    graded_file, tmp_path, monkeypatch
):
    exercise, scored_answers = graded_file
    solution = exercise.solution_path.read_text()

    for answer, score in scored_answers:
        directory = tmp_path / answer["name"]
        directory.mkdir()
        for name, code in answer.get("helpers", {}).items():
            (directory / f"{name}.py").write_text(code)
            monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.syspath_prepend(directory)
        for counterexample in score.outcome.counterexamples:
            assert run_counterexample(answer["source"], counterexample), answer["name"]
            assert run_counterexample(solution, counterexample) is None, answer["name"]


def test_ninety_five_percent_get_a_counterexample(graded_file):
    _, scored_answers = graded_file
    wrong_answers = [(answer, score) for answer, score in scored_answers if answer["mistakes"]]

    missing = [
        answer["name"] for answer, score in wrong_answers if not score.outcome.counterexamples
    ]

    assert len(wrong_answers) >= 20
    assert len(missing) <= 0.05 * len(wrong_answers), missing


def test_no_named_mistake_is_incorrect(graded_file):
    exercise, scored_answers = graded_file
    messages = {
        item.name: item.mistake.message for item in read_catalogue(exercise) if item.mistake
    }

    for answer, score in scored_answers:
        for diagnosis in score.outcome.diagnoses:
            labels = [item for item in answer["mistakes"] if item["function"] == diagnosis.function]
            print(answer["name"], diagnosis.mistake, [label["what"] for label in labels])
            assert any(
                "like" not in label or messages.get(label["like"]) == diagnosis.mistake
                for label in labels
            ), (answer["name"], diagnosis)


def test_no_reported_line_is_incorrect(graded_file):
    _, scored_answers = graded_file

    incorrect = []
    for answer, score in scored_answers:
        for location in score.outcome.locations:
            labels = [item for item in answer["mistakes"] if item["function"] == location.function]
            text = get_line_text(score.submission, location)
            if not any(
                "lines" not in label or text in map(str.strip, label["lines"]) for label in labels
            ):
                incorrect.append((answer["name"], text, location.edit))

    assert incorrect == []


def test_ninety_percent_get_a_named_mistake_or_a_line(graded_file):
    _, scored_answers = graded_file
    wrong_answers = [(answer, score) for answer, score in scored_answers if answer["mistakes"]]

    unexplained = [
        answer["name"]
        for answer, score in wrong_answers
        if not (score.outcome.diagnoses or score.outcome.locations)
    ]

    assert len(unexplained) <= 0.1 * len(wrong_answers), unexplained


def test_ninety_percent_of_labelled_answers_have_every_mistake_named(graded_file):
    _, scored_answers = graded_file

    is_fully_named = [
        len(score.outcome.diagnoses) >= len({item["like"] for item in answer["mistakes"]})
        for answer, score in scored_answers
        if answer["mistakes"] and all("like" in item for item in answer["mistakes"])
    ]

    assert sum(is_fully_named) >= 0.9 * len(is_fully_named)
