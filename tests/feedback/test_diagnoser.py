"""The feedback on constructed wrong answers, in the sandbox and without the tiers."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from fdkit.course.catalogue import read_catalogue
from fdkit.course.exercise import read_exercise
from fdkit.course.stub import generate_stub
from fdkit.feedback.examples import Example
from fdkit.harness.failure import CaseFailure
from fdkit.harness.protocol import Fault, Reply
from fdkit.models import Outcome
from fdkit.run.diagnosis import known_answers
from fdkit.run.diagnosis.diagnoser import Diagnoser
from fdkit.run.diagnosis.example_audit import find_example_violations
from tests.feedback.helpers import (
    create_requirement,
    create_submission,
    get_line_text,
    open_diagnosis,
    run_counterexample,
)
from tests.feedback.ordinary_bugs import BUGS, DISTANCE_WITH_HELPER, LOSS_IN_A_LOOP, insert_bugs

pytestmark = pytest.mark.slow

FD, LOSS = "frechet_distance", "normalized_fd_loss"
EXERCISE = read_exercise("fd_loss")
STUB = generate_stub(EXERCISE)
SOLUTION = EXERCISE.solution_path.read_text()
MESSAGES = {item.name: item.mistake.message for item in read_catalogue(EXERCISE) if item.mistake}


@pytest.fixture(scope="module")
def diagnose_submission():
    with open_diagnosis(EXERCISE) as diagnose:
        yield diagnose


@pytest.fixture(scope="module")
def diagnosed_bugs():
    """The exercise, submission, source, faulty lines and outcome of each ordinary bug."""
    results = []
    exercises = {name: read_exercise(name) for name, _, _ in BUGS}
    with ExitStack() as stack:
        diagnosers = {
            name: stack.enter_context(open_diagnosis(item)) for name, item in exercises.items()
        }
        for (name, function, answer), bugs in BUGS.items():
            for replacements in bugs:
                code, lines = insert_bugs(answer, replacements)
                source = generate_stub(exercises[name]) + code
                submission = create_submission(source)
                outcome = diagnosers[name](submission, function)
                results.append((exercises[name], submission, source, lines, outcome))
    return results


def create_wrong_distance(replacements):
    return STUB + insert_bugs(DISTANCE_WITH_HELPER, replacements)[0]


@pytest.mark.parametrize("name", ["fd_loss", "sample_metrics"])
def test_correct_answers_pass_every_example(name):
    assert find_example_violations(read_exercise(name)) == []


@pytest.mark.corpus
def test_each_bug_gets_a_counterexample_that_the_solution_passes(diagnosed_bugs):
    for exercise, _, source, lines, outcome in diagnosed_bugs:
        (counterexample,) = outcome.counterexamples

        assert run_counterexample(source, counterexample), lines
        assert run_counterexample(exercise.solution_path.read_text(), counterexample) is None, lines


@pytest.mark.corpus
def test_no_bug_gets_an_incorrect_line(diagnosed_bugs):
    for _, submission, _, lines, outcome in diagnosed_bugs:
        assert {get_line_text(submission, item) for item in outcome.locations} <= lines


@pytest.mark.corpus
def test_ninety_percent_of_bugs_get_a_line_or_a_named_mistake(diagnosed_bugs):
    explained = [
        outcome for *_, outcome in diagnosed_bugs if outcome.locations or outcome.diagnoses
    ]

    assert len(explained) >= 0.9 * len(diagnosed_bugs)


def test_two_mistakes_in_one_formula_are_both_named(diagnose_submission):
    source = create_wrong_distance({"torch.sum(diff ** 2)": "diff.norm()", "2 * cross": "cross"})

    outcome = diagnose_submission(create_submission(source), FD)

    mistakes = [item.mistake for item in outcome.diagnoses]
    assert len(mistakes) == 2
    assert MESSAGES["mean_norm_not_squared"] in mistakes
    assert any("factor" in mistake for mistake in mistakes)


def test_missing_gradient_is_named_before_the_dtype(diagnose_submission):
    source = create_wrong_distance(
        {"return mean_term": "return (mean_term", "2 * cross": "2 * cross).detach().double()"}
    )

    outcome = diagnose_submission(create_submission(source), FD)

    assert [item.rule for item in outcome.diagnoses] == ["F8", "F2"]


def test_line_is_found_in_a_notebook_cell(diagnose_submission):
    code, _ = insert_bugs(DISTANCE_WITH_HELPER, {"trace(sigma_r)": "trace(root)"})
    helper, distance = code.split("\n\n\n")

    outcome = diagnose_submission(create_submission([STUB, helper, distance], "a.ipynb"), FD)

    assert [(item.filename, item.line) for item in outcome.locations] == [("a.ipynb, cell 3", 11)]


def test_line_is_found_in_a_helper_module(diagnose_submission):
    code, _ = insert_bugs(DISTANCE_WITH_HELPER, {"values, vectors =": "vectors, values ="})
    helper, distance = code.split("\n\n\n")
    source = f"{STUB}\nfrom roots import matrix_sqrt\n{distance}"

    outcome = diagnose_submission(create_submission(source, roots=f"import torch{helper}"), FD)

    assert [(item.filename, item.line) for item in outcome.locations] == [("roots.py", 3)]


def test_wrong_constant_is_reported_where_it_is_defined(diagnose_submission):
    code = create_wrong_distance({"diff ** 2": "diff ** POWER"})
    submission = create_submission(f"{code}\nPOWER = 3\n")

    outcome = diagnose_submission(submission, FD)

    assert [get_line_text(submission, item) for item in outcome.locations] == ["POWER = 3"]


def test_infinite_loop_is_stopped_by_a_line_count_and_repaired(diagnose_submission):
    loop = {"for i in range(len(distances)):": "i = 0\n    while i < len(distances):"}
    code, _ = insert_bugs(LOSS_IN_A_LOOP, loop | {"/ scale": "/ scale\n        i *= 1"})
    submission = create_submission(STUB + code)

    outcome = diagnose_submission(submission, LOSS)

    assert outcome.public_faults[LOSS].kind == "timeout"
    assert "lines" in outcome.public_faults[LOSS].message
    assert [get_line_text(submission, item) for item in outcome.locations] == ["i *= 1"]


def test_exception_on_a_public_input_is_a_public_fault(diagnose_submission):
    submission = create_submission(create_wrong_distance({"mean - mu_r": "mean - mu"}))

    fault = diagnose_submission(submission, FD).public_faults[FD]

    assert fault.error == "NameError"
    assert get_line_text(submission, fault) == "diff = mean - mu"


def test_correct_function_gets_no_feedback(diagnose_submission):
    outcome = diagnose_submission(create_submission(STUB + DISTANCE_WITH_HELPER), FD)

    assert replace(outcome, failures={}) == Outcome()


@pytest.mark.parametrize("is_public", [True, False])
def test_only_a_public_timeout_is_reported_and_not_waited_for_again(is_public):
    class MissingFunctionSession:
        def send(self, request):
            return Reply(fault=load_fault)

        def close(self):
            pass

    load_fault, timeout = Fault("missing function"), Fault("timeout", line=7)
    requirement = create_requirement(FD, is_public)
    outcome = Outcome(failures={requirement.id: CaseFailure("", "", timeout)})

    Diagnoser(EXERCISE).add_feedback(
        outcome, create_submission(STUB), [requirement], lambda _: MissingFunctionSession()
    )

    assert outcome.public_faults == {FD: timeout if is_public else load_fault}


@pytest.mark.parametrize(
    "replacements",
    [{"trace(sigma_r)": "trace(root)"}, {"@ covariance @": "@ covariance.detach() @"}],
)
def test_probes_alone_give_counterexamples(replacements, monkeypatch):
    declarations = known_answers._read_declarations(EXERCISE.probes_path)
    probes = [item for item in declarations if not isinstance(item, Example)]
    monkeypatch.setattr(known_answers, "_read_declarations", lambda path: probes)
    source = create_wrong_distance(replacements)

    with open_diagnosis(EXERCISE) as diagnose:
        (counterexample,) = diagnose(create_submission(source), FD).counterexamples

    assert isinstance(run_counterexample(source, counterexample), AssertionError)
    assert run_counterexample(SOLUTION, counterexample) is None
