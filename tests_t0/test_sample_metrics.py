"""T0, public: values on small examples, return types, input mutation and input validation.

A weight is a percentage of its function's points.
"""

import functools
import math

import pytest
import torch

from fdkit.harness.expect import (
    assert_near,
    assert_scalar,
    assert_tensor,
    both_dtypes,
    check,
    deterministic,
    float64,
    pair,
    refused,
    requirement,
    unchanged,
)
from fdkit.harness.loader import load

pytestmark = deterministic

KID = "kernel_distance"
PRECISION_RECALL = "precision_recall"
DENSITY_COVERAGE = "density_coverage"
WORKED_GENERATED, WORKED_REFERENCE = [[-5], [1], [3]], [[0], [2], [6], [20]]
# M = 9, N = 11 and d = 3 all differ, and no point is on a boundary.
GENERAL_GENERATED = [
    [-10, -4, -4], [11, 1, -6], [38, 8, 5], [5, 0, -5], [20, -7, 9],
    [-7, 5, 8], [-4, 4, -2], [2, -1, -9], [32, 9, 7],
]  # fmt: skip
GENERAL_REFERENCE = [
    [18, 3, 2], [12, 4, 5], [15, -1, 0], [-6, -6, 6], [-27, 5, -4], [-24, 7, 9],
    [-18, 2, -6], [0, 9, 3], [-3, -2, 1], [-12, 6, -1], [-21, -3, 7],
]  # fmt: skip
# Both sets have duplicates, and at k = 1 both have points on boundaries.
TIED_GENERATED = [[-2], [0], [0], [4], [4], [5], [5], [11]]
TIED_REFERENCE = [[0], [0], [3], [10]]
# Each contract is checked on all of these: (generated, reference, k) by description.
CONTRACT_INPUTS = {
    "general sets": (GENERAL_GENERATED, GENERAL_REFERENCE, 2),
    "two rows each, with d = 1": ([[2], [7]], [[1], [4]], 1),
    "the largest k, with M = N": (GENERAL_GENERATED, GENERAL_REFERENCE[:9], 8),
    "all rows equal": ([[5, -2]] * 3, [[5, -2]] * 4, 2),
    "all rows zero": ([[0, 0]] * 4, [[0, 0]] * 3, 1),
    "equal sets": (GENERAL_GENERATED, GENERAL_GENERATED, 3),
    "distant sets": ([[90, 1], [93, 2], [95, 7]], [[1, 2], [3, -1]], 1),
}


def create_sets(dtype=torch.float64):
    generated = [[1, 2], [-3, 0], [4, 4], [0, -5], [9, 1], [2, 7]]
    reference = [[0, 1], [3, -2], [-1, 6], [5, 5], [-4, -4], [2, 2], [7, -6]]
    return torch.tensor(generated, dtype=dtype), torch.tensor(reference, dtype=dtype)


def assert_contract(student, function_name, dtype, assert_call):
    """Run `assert_call(function, generated, reference)` on each of CONTRACT_INPUTS."""
    inputs = dict(CONTRACT_INPUTS)
    if function_name == DENSITY_COVERAGE:
        inputs["k above M"] = (GENERAL_GENERATED[:2], GENERAL_REFERENCE, 10)
    for description, (generated, reference, k) in inputs.items():
        options = {} if function_name == KID else {"k": k}
        function = functools.partial(getattr(student, function_name), **options)
        sets = torch.tensor(generated, dtype=dtype), torch.tensor(reference, dtype=dtype)
        try:
            assert_call(function, *sets)
        except AssertionError as error:
            raise AssertionError(f"{description}: {error}") from None


def assert_returns_scalar(function, generated, reference):
    assert_scalar(function(generated, reference), generated.dtype)


def assert_returns_two_scalars(function, generated, reference):
    result = function(generated, reference)
    for score in pair(result):
        assert_scalar(score, generated.dtype)
    check(isinstance(result, tuple), f"expected a tuple, got a {type(result).__name__}")


def assert_returns_tensor(function, generated, reference):
    assert_tensor(function(generated, reference))


def assert_returns_two_tensors(function, generated, reference):
    for score in pair(function(generated, reference)):
        assert_tensor(score)


def assert_inputs_unchanged(function, generated, reference):
    with unchanged(generated=generated, reference=reference):
        function(generated, reference)


def assert_score(function, index, general, default_k, tied):
    """Assert the score at `index` of the result, given its expected value for three calls."""
    general_sets = float64(GENERAL_GENERATED), float64(GENERAL_REFERENCE)
    tied_sets = float64(TIED_GENERATED), float64(TIED_REFERENCE)
    for description, sets, options, expected in [
        ("the general sets with k = 2", general_sets, {"k": 2}, general),
        ("the general sets with the default k", general_sets, {}, default_k),
        ("the tied sets with k = 1", tied_sets, {"k": 1}, tied),
    ]:
        result = function(*(rows.clone() for rows in sets), **options)
        assert_near(pair(result)[index], expected, 1e-4, description)


def assert_features_checked(function):
    generated, reference = create_sets()
    function(generated=generated, reference=reference)

    for name in ("generated", "reference"):
        for description, value in [
            ("a NaN", float64([[1, 2]] * 6 + [[math.nan, 0]])),
            ("an infinity", float64([[1, 2]] * 6 + [[0, math.inf]])),
            ("a single row", float64([[1, 2]])),
            ("one axis", float64([1, 2, 3, 4, 5, 6])),
            ("another d", float64([[1, 2, 3]] * 6)),
            ("float32 with float64", create_sets(torch.float32)[0]),
        ]:
            inputs = {"generated": generated, "reference": reference} | {name: value}
            with refused(f"{description} in {name}"):
                function(*inputs.values())


def assert_k_checked(function, max_k):
    function(*create_sets(), k=max_k)

    for k in (0, -1, 2.5, max_k + 1):
        with refused(f"k = {k} with M = 6 and N = 7"):
            function(*create_sets(), k=k)


@requirement(
    KID,
    "K1",
    "Print your kernel values, and compare them with the handout's worked example.",
    weight=1,
    id="the_worked_kid",
)
def test_kid_on_worked_example(student):
    """The handout's two generated and three reference rows have a KID of 2."""
    result = student.kernel_distance(float64([[1, 1], [2, 0]]), float64([[0, 0], [1, -1], [0, 2]]))

    assert_near(result, 2, 1e-4)


@requirement(
    KID,
    "K1",
    "Compare each of your three terms, and its divisor, with the handout's formula.",
    weight=1,
    id="kid_on_general_sets",
)
def test_kid_on_general_sets(student):
    """KID has the expected value for sets in which M, N and d all differ."""
    result = student.kernel_distance(float64(GENERAL_GENERATED), float64(GENERAL_REFERENCE))

    assert_near(result, 5672834.1158, 0.05)


@requirement(
    KID,
    "K2",
    "Read K2 and K3 again: which pairs count, and which signs can the result have?",
    weight=1,
    id="kid_on_sets_of_one_size",
)
def test_kid_on_sets_of_one_size(student):
    """KID has the expected negative value for sets with M = N and a duplicate row."""
    generated, reference = float64([[3, -1], [-2, 4], [3, -1]]), float64([[-1, 5], [2, -3], [4, 0]])

    result = student.kernel_distance(generated, reference)

    assert_near(result, -586.1250, 0.005)


@requirement(
    KID,
    "G1",
    "Print the type, shape and dtype of your result.",
    weight=3,
    id="kid_is_a_scalar_tensor",
)
@both_dtypes
def test_kid_is_a_scalar_tensor(student, dtype):
    """kernel_distance returns a tensor of shape () in the dtype of its inputs."""
    assert_contract(student, KID, dtype, assert_returns_scalar)


@requirement(
    KID,
    "G1",
    "Pass device= to each tensor that you create, and leave the result on that device.",
    weight=3,
    id="kid_stays_on_the_device",
)
def test_kid_stays_on_input_device(student):
    """kernel_distance accepts GPU inputs and returns its result on the same device."""
    with student.on_simulated_gpu():
        assert_contract(student, KID, torch.float64, assert_returns_tensor)


@requirement(
    KID,
    "G2",
    "Check for in-place operations: /= and methods that end in an underscore.",
    weight=3,
    id="kid_leaves_its_inputs_alone",
)
def test_kid_leaves_inputs_unchanged(student):
    """kernel_distance does not change its inputs."""
    for dtype in (torch.float64, torch.float32):
        assert_contract(student, KID, dtype, assert_inputs_unchanged)


@requirement(
    KID,
    "G3",
    "Keep the stub's _check_features call as the first statement.",
    weight=3,
    id="kid_refuses_invalid_input",
)
def test_kid_rejects_invalid_input(student):
    """kernel_distance accepts valid sets, and raises ValueError for invalid ones."""
    assert_features_checked(student.kernel_distance)


@requirement(
    PRECISION_RECALL,
    "P1",
    "Print your radii, and compare them with the handout's table.",
    weight=1,
    id="the_worked_precision_and_recall",
)
def test_precision_and_recall_on_worked_example(student):
    """The handout's example has precision 2/3 and recall 2/4."""
    result = student.precision_recall(float64(WORKED_GENERATED), float64(WORKED_REFERENCE), k=1)

    precision, recall = pair(result)
    assert_near(precision, 2 / 3, 1e-4, "precision")
    assert_near(recall, 2 / 4, 1e-4, "recall")


@requirement(
    PRECISION_RECALL,
    "P1",
    "Print the radii of the reference balls, and the generated rows inside any of them.",
    weight=1,
    id="precision_on_public_examples",
)
def test_precision_on_public_examples(student):
    """Precision has the expected value for general sets, the default k, and ties."""
    assert_score(student.precision_recall, 0, general=6 / 9, default_k=8 / 9, tied=5 / 8)


@requirement(
    PRECISION_RECALL,
    "P2",
    "Print the radii of the generated balls, and the reference rows inside any of them.",
    weight=1,
    id="recall_on_public_examples",
)
def test_recall_on_public_examples(student):
    """Recall has the expected value for general sets, the default k, and ties."""
    assert_score(student.precision_recall, 1, general=8 / 11, default_k=10 / 11, tied=1 / 4)


@requirement(
    PRECISION_RECALL,
    "G1",
    "Print the type, shape and dtype of both results, for float64 too.",
    weight=3,
    id="precision_and_recall_are_scalar_tensors",
)
@both_dtypes
def test_precision_and_recall_are_scalar_tensors(student, dtype):
    """precision_recall returns a tuple of two tensors of shape () in the dtype of its inputs."""
    assert_contract(student, PRECISION_RECALL, dtype, assert_returns_two_scalars)


@requirement(
    PRECISION_RECALL,
    "G1",
    "Pass device= to each tensor that you create, and leave the result on that device.",
    weight=3,
    id="precision_and_recall_stay_on_the_device",
)
def test_precision_and_recall_stay_on_input_device(student):
    """precision_recall accepts GPU inputs and returns its result on the same device."""
    with student.on_simulated_gpu():
        assert_contract(student, PRECISION_RECALL, torch.float64, assert_returns_two_tensors)


@requirement(
    PRECISION_RECALL,
    "G2",
    "Check for in-place operations: -= and methods that end in an underscore.",
    weight=3,
    id="precision_and_recall_leave_their_inputs_alone",
)
def test_precision_and_recall_leave_inputs_unchanged(student):
    """precision_recall does not change its inputs."""
    for dtype in (torch.float64, torch.float32):
        assert_contract(student, PRECISION_RECALL, dtype, assert_inputs_unchanged)


@requirement(
    PRECISION_RECALL,
    "G3",
    "Keep the stub's three validation calls as the first statements.",
    weight=3,
    id="precision_and_recall_refuse_invalid_input",
)
def test_precision_and_recall_reject_invalid_input(student):
    """precision_recall accepts valid input, and raises ValueError for invalid sets or k."""
    assert_features_checked(student.precision_recall)
    assert_k_checked(student.precision_recall, max_k=5)
    with refused("k = 6 with M = 7 and N = 6"):
        student.precision_recall(*reversed(create_sets()), k=6)


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Print the rows inside each ball, and compare them with the handout's table.",
    weight=1,
    id="the_worked_density_and_coverage",
)
def test_density_and_coverage_on_worked_example(student):
    """The handout's example has density 4/3 and coverage 3/4."""
    result = student.density_coverage(float64(WORKED_GENERATED), float64(WORKED_REFERENCE), k=1)

    density, coverage = pair(result)
    assert_near(density, 4 / 3, 1e-4, "density")
    assert_near(coverage, 3 / 4, 1e-4, "coverage")


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Print the number of rows inside each reference ball, and your divisor.",
    weight=1,
    id="density_on_public_examples",
)
def test_density_on_public_examples(student):
    """Density has the expected value for general sets, the default k, and ties."""
    assert_score(student.density_coverage, 0, general=14 / 18, default_k=47 / 45, tied=9 / 8)


@requirement(
    DENSITY_COVERAGE,
    "D2",
    "Print which reference balls contain a generated row, and your divisor.",
    weight=1,
    id="coverage_on_public_examples",
)
def test_coverage_on_public_examples(student):
    """Coverage has the expected value for general sets, the default k, and ties."""
    assert_score(student.density_coverage, 1, general=5 / 11, default_k=10 / 11, tied=2 / 4)


@requirement(
    DENSITY_COVERAGE,
    "G1",
    "Print the type, shape and dtype of both results, for float64 too.",
    weight=3,
    id="density_and_coverage_are_scalar_tensors",
)
@both_dtypes
def test_density_and_coverage_are_scalar_tensors(student, dtype):
    """density_coverage returns a tuple of two tensors of shape () in the dtype of its inputs."""
    assert_contract(student, DENSITY_COVERAGE, dtype, assert_returns_two_scalars)


@requirement(
    DENSITY_COVERAGE,
    "G1",
    "Pass device= to each tensor that you create, and leave the result on that device.",
    weight=3,
    id="density_and_coverage_stay_on_the_device",
)
def test_density_and_coverage_stay_on_input_device(student):
    """density_coverage accepts GPU inputs and returns its result on the same device."""
    with student.on_simulated_gpu():
        assert_contract(student, DENSITY_COVERAGE, torch.float64, assert_returns_two_tensors)


@requirement(
    DENSITY_COVERAGE,
    "G2",
    "Check for in-place operations: -= and methods that end in an underscore.",
    weight=3,
    id="density_and_coverage_leave_their_inputs_alone",
)
def test_density_and_coverage_leave_inputs_unchanged(student):
    """density_coverage does not change its inputs."""
    for dtype in (torch.float64, torch.float32):
        assert_contract(student, DENSITY_COVERAGE, dtype, assert_inputs_unchanged)


@requirement(
    DENSITY_COVERAGE,
    "G3",
    "Keep the stub's two validation calls first. Do not check k against generated.",
    weight=3,
    id="density_and_coverage_refuse_invalid_input",
)
def test_density_and_coverage_reject_invalid_input(student):
    """density_coverage accepts valid input, and raises ValueError for invalid sets or k."""
    assert_features_checked(student.density_coverage)
    assert_k_checked(student.density_coverage, max_k=6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA; not graded")
@pytest.mark.parametrize("function_name", [KID, PRECISION_RECALL, DENSITY_COVERAGE])
def test_cuda_result_matches_cpu_result(submission, function_name):
    function = load(submission, function_name)

    result = function(*(tensor.cuda() for tensor in create_sets()))

    scores = [result] if function_name == KID else result
    assert all(score.is_cuda for score in scores)
    torch.testing.assert_close(result, function(*create_sets()), check_device=False)
