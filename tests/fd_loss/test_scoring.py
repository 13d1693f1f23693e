"""The order of the scores of wrong answers. `make audit` checks each mistake's score band."""

import itertools

import pytest

from fdkit.course.catalogue import SEVERITY_BANDS, read_catalogue
from fdkit.course.stub import generate_stub
from fdkit.score.scoring import compute_function_percentage
from tests.kit import (
    DISTANCE_ONLY_SCORE,
    EXERCISE,
    LOSS_ONLY_SCORE,
    SOLUTION,
    grade_without_feedback,
    prepend_to_function,
)

pytestmark = pytest.mark.slow

MISTAKES = {answer.name: answer.mistake for answer in read_catalogue(EXERCISE) if answer.mistake}
CONSTANT = ("distance_constant", "loss_constant")
NO_FORMULA = ("distance_as_indicator", "loss_as_weight_sum")
# In the first two pairs, the errors cancel in training or in the worked example.
MISTAKE_PAIRS = [
    ("distance_gradient_negated", "loss_gradient_negated"),
    ("no_mean_term", "cross_term_not_doubled"),
    ("cross_term_not_doubled", "floor_of_1e_12"),
    ("denominator_live", "loss_averaged"),
]
RANKED_NAMES = [
    "floor_of_1e_12",
    "zero_weights_return_int",
    "denominator_live",
    "cross_term_not_doubled",
    "covariances_ignored",
    "distance_detached",
]
SINGLE_NAMES = sorted({*RANKED_NAMES, *itertools.chain(*MISTAKE_PAIRS)})

# Each function is correct only when it is called by the training loop in its own process.
CORRECT_ONLY_IN_TRAINING_LOOP = """
import sys

def restrict_to_training_loop(function):
    def call(*args, **kwargs):
        result = function(*args, **kwargs)
        is_training = sys._getframe(1).f_code.co_name in ("record_distance", "compute_loss")
        return result if is_training else 0 * result
    return call

frechet_distance = restrict_to_training_loop(frechet_distance)
normalized_fd_loss = restrict_to_training_loop(normalized_fd_loss)
"""


def apply_mistakes(names):
    source = SOLUTION
    for name in names:
        for old_text, new_text in MISTAKES[name].answers[name].items():
            assert source.count(old_text) == 1
            source = source.replace(old_text, new_text)
    return source


def list_failed_ids(score, prefix):
    return {name for name in score.outcome.failures if name.startswith(prefix)}


@pytest.fixture(scope="module")
def scores():
    """Return the scores by name, or by the tuple of names for an answer with two mistakes."""
    sources = {name: apply_mistakes([name]) for name in SINGLE_NAMES}
    sources |= {names: apply_mistakes(names) for names in [CONSTANT, NO_FORMULA, *MISTAKE_PAIRS]}
    sources |= {
        "stub": generate_stub(EXERCISE),
        "loss only": prepend_to_function("raise NotImplementedError"),
        "distance only": prepend_to_function("raise NotImplementedError", "normalized_fd_loss"),
        "training loop only": SOLUTION + CORRECT_ONLY_IN_TRAINING_LOOP,
        # The toy's distance passes through this interval after its first steps.
        "wrong at some steps": prepend_to_function(
            "if eps == 0.1 and 40 < distances[0] < 41: distances = 2 * distances - distances.data",
            "normalized_fd_loss",
        ),
    }
    scores_by_student = grade_without_feedback({str(key): code for key, code in sources.items()})
    return {key: scores_by_student[str(key)] for key in sources}


def test_every_mistake_has_severity():
    assert {mistake.severity for mistake in MISTAKES.values()} == set(SEVERITY_BANDS)


@pytest.mark.parametrize("name", SINGLE_NAMES)
def test_score_is_within_severity_band(scores, name):
    score, mistake = scores[name], MISTAKES[name]
    minimum, maximum = SEVERITY_BANDS[mistake.severity]

    percentage = compute_function_percentage(score.requirements, score.outcome, mistake.function)

    assert minimum <= percentage <= maximum


def test_eigenvalue_floor_scores_highest(scores):
    floor, *others = (scores[name].total for name in RANKED_NAMES)

    assert 88 <= floor < 100
    assert floor > max(others)


def test_missing_stop_gradient_costs_at_least_fifteen_points(scores):
    assert scores["denominator_live"].total <= 85


@pytest.mark.parametrize("name", ["covariances_ignored", "distance_detached"])
def test_missing_factor_scores_five_points_above_missed_concept(scores, name):
    assert scores["cross_term_not_doubled"].total >= scores[name].total + 5


@pytest.mark.parametrize("names, maximum", [(CONSTANT, 10), (NO_FORMULA, 15)])
def test_answer_without_formula_earns_only_contract_points(scores, names, maximum):
    score = scores[names]

    assert score.total == score.tiers["T0"] <= maximum


@pytest.mark.parametrize("names", MISTAKE_PAIRS, ids="+".join)
def test_two_mistakes_score_below_either_one(scores, names):
    assert scores[names].total < min(scores[name].total for name in names)


def test_gradients_that_cancel_fail_training_for_both_functions(scores):
    score = scores["distance_gradient_negated", "loss_gradient_negated"]

    passed_ids = {name for name in score.outcome.passed if name.startswith("T3")}

    assert passed_ids == {
        "T3.the_distance_is_right_at_every_step",
        "T3.the_loss_is_right_at_every_step",
    }


@pytest.mark.parametrize(
    "name, expected_id",
    [("no_mean_term", "T1.mean_term"), ("cross_term_not_doubled", "T1.higher_dimensions")],
)
def test_slip_does_not_fail_tests_of_other_terms(scores, name, expected_id):
    term_ids = {"T1.mean_term", "T1.trace_terms", "T1.matrix_square_root_term"}

    failed_ids = list_failed_ids(scores[name], "T1") & (term_ids | {"T1.higher_dimensions"})

    assert failed_ids == {expected_id}


def test_integer_result_for_zero_weights_fails_public_test_of_n2(scores):
    score = scores["zero_weights_return_int"]
    failed_ids = list_failed_ids(score, "T0")

    assert [item.rule for item in score.requirements if item.id in failed_ids] == ["N2"]


def test_training_earns_nothing_unless_ordinary_calls_reproduce_it(scores):
    assert scores["training loop only"].tiers["T3"] == 0


def test_gradient_that_is_wrong_at_few_steps_fails_training(scores):
    assert set(scores["wrong at some steps"].outcome.failures) == {"T3.loss_gradient_at_every_step"}


@pytest.mark.parametrize(
    "name, expected",
    [("stub", 0), ("loss only", LOSS_ONLY_SCORE), ("distance only", DISTANCE_ONLY_SCORE)],
)
def test_functions_are_scored_separately(scores, name, expected):
    assert scores[name].total == expected
