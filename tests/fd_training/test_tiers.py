"""The tiers reach a verdict on any result, and score each graded name apart from the others."""

import pytest

from fdkit.course.exercise import read_exercise
from tests.kit import grade_without_feedback

pytestmark = pytest.mark.slow

EXERCISE = read_exercise("fd_training")
SOLUTION = EXERCISE.solution_path.read_text()
# Each statement runs after `estimate` and `compute_objective`, inside WRAPPER_TEMPLATE.
CORRUPTIONS = {
    "none": "result = None",
    "strings": "result = tuple('abc'[: len(result)])",
    "nan": "result = map_result(lambda value: value * float('nan'))",
    "overflow": "result = map_result(lambda value: value * 0 + 1e308)",
    "complex": "result = map_result(lambda value: value * 1j)",
    "boolean": "result = map_result(lambda value: value > 0)",
    "empty": "result = map_result(lambda value: value.flatten()[:0])",
    "lists": "result = map_result(lambda value: value.tolist())",
    "overwrites-inputs": "[tensor.data.fill_(float('inf')) for tensor in list_tensors(args)]",
}
WRAPPER_TEMPLATE = """
def list_tensors(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in list_tensors(item)]
    return [value] if torch.is_tensor(value) else []

def wrap_function(function):
    def call_function(*args):
        result = function(*args)
        def map_result(transform):
            return (*map(transform, result[:2]), *result[2:])
        {statement}
        return result
    return call_function

EMAMoments.estimate = wrap_function(EMAMoments.estimate)
FeatureQueue.estimate = wrap_function(FeatureQueue.estimate)
compute_objective = wrap_function(compute_objective)
"""


def build_corrupted_source(statement):
    return SOLUTION + WRAPPER_TEMPLATE.format(statement=statement)


@pytest.fixture(scope="module")
def scores():
    sources = {name: build_corrupted_source(code) for name, code in CORRUPTIONS.items()}
    sources["control"] = build_corrupted_source("result = map_result(lambda value: value)")
    for name in EXERCISE.settings.functions:
        sources[f"without-{name}"] = SOLUTION.replace(f" {name}", " Other")
    return grade_without_feedback(sources, EXERCISE)


def test_corrupted_result_loses_points_without_grader_error(scores):
    errors = {name: score.outcome.grader_error for name, score in scores.items()}

    assert not any(errors.values()), errors
    assert [name for name, score in scores.items() if score.total == 100] == ["control"]


@pytest.mark.parametrize(
    "name, prefix",
    [("EMAMoments", "ema_"), ("FeatureQueue", "queue_"), ("compute_objective", "objective_")],
)
def test_missing_name_loses_exactly_its_own_requirements(scores, name, prefix):
    own_ids = {item for item in scores["control"].outcome.passed if f".{prefix}" in item}

    assert own_ids
    assert scores[f"without-{name}"].outcome.failures.keys() == own_ids
