"""The tiers reach a verdict whatever a function returns or does to its inputs."""

import pytest

from fdkit.course.exercise import read_exercise
from tests.kit import grade_without_feedback

pytestmark = pytest.mark.slow

# Each statement runs after the solution's function, inside WRAPPER_TEMPLATE.
CORRUPTIONS = {
    "none": "result = None",
    "string": "result = 'two'",
    "nan": "result = map_result(lambda value: value * float('nan'))",
    "overflow": "result = map_result(lambda value: value.double() * 1e308)",
    "large-integer": "result = map_result(lambda value: 10**400)",
    "complex": "result = map_result(lambda value: value * 1j)",
    "boolean": "result = map_result(lambda value: value > 0)",
    "empty": "result = map_result(lambda value: value.reshape(1)[:0])",
    "mixed-tuple": "result = (args[0], 1, [])",
    "none-if-requires-grad": "result = None if args[0].requires_grad else result",
    "sets-requires-grad": "[tensor.requires_grad_() for tensor in args[:2] if tensor.is_leaf]",
    "overwrites-inputs": "[tensor.data.fill_(float('inf')) for tensor in args[:2]]",
    "reshapes-input": "args[1].data = args[1].data.flatten()[:1]",
}
WRAPPER_TEMPLATE = """
def wrap_function(function):
    def call_function(*args, **kwargs):
        result = function(*args, **kwargs)
        def map_result(transform):
            return tuple(map(transform, result)) if isinstance(result, tuple) else transform(result)
        {statement}
        return result
    return call_function
"""


def build_corrupted_source(exercise, statement):
    wrapper = WRAPPER_TEMPLATE.format(statement=statement)
    assignments = [f"{name} = wrap_function({name})\n" for name in exercise.settings.functions]
    return exercise.solution_path.read_text() + wrapper + "".join(assignments)


@pytest.mark.parametrize("exercise_name", ["fd_loss", "sample_metrics"])
def test_corrupted_result_loses_points_without_grader_error(exercise_name):
    exercise = read_exercise(exercise_name)
    sources = {name: build_corrupted_source(exercise, code) for name, code in CORRUPTIONS.items()}
    sources["control"] = build_corrupted_source(exercise, "result = map_result(lambda x: x)")

    scores = grade_without_feedback(sources, exercise)

    assert [name for name, score in scores.items() if score.outcome.grader_error] == []
    assert [name for name, score in scores.items() if score.total == 100] == ["control"]
