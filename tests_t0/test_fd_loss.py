"""T0, public: return types, unchanged inputs, input validation, and a few known values."""

import contextlib
import itertools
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
    gradients,
    refused,
    requirement,
    unchanged,
)
from fdkit.harness.loader import load

pytestmark = deterministic

FD = "frechet_distance"
LOSS = "normalized_fd_loss"
DEVICE_HINT = (
    "Pass the inputs' device to every tensor that you create, and do not return a CPU copy."
)
BOUNDARY_HINT = "Check each early return, and each loop or mask that can select no element."

DENSE = [[2, 0.5], [0.5, 1]]
ZERO = [[0, 0], [0, 0]]
# Valid arguments at the boundary of each function's domain, by description.
DISTANCE_BOUNDARY_CASES = {
    "D = 1": ([2], [[3]], [-1], [[5]]),
    "D = 1 and zero variances": ([2], [[0]], [-1], [[0]]),
    "identical Gaussians": ([1, 2], DENSE, [1, 2], DENSE),
    "equal means and a diagonal reference": ([1, 2], DENSE, [1, 2], [[3, 0], [0, 5]]),
    "identity covariances": ([1, 2], [[1, 0], [0, 1]], [0, 0], [[1, 0], [0, 1]]),
    "a zero covariance": ([1, 2], ZERO, [3, 5], DENSE),
    "a zero reference covariance": ([1, 2], DENSE, [3, 5], ZERO),
    "zeros everywhere": ([0, 0], ZERO, [0, 0], ZERO),
    "singular covariances": ([1, 2], [[1, 2], [2, 4]], [3, 5], [[9, 3], [3, 1]]),
    "round-off in the covariances": (
        [0, 0],
        [[1, 1e-15], [0, -2e-15]],
        [0, 0],
        [[1, 0], [1e-15, -2e-15]],
    ),
}
LOSS_BOUNDARY_CASES = {
    "R = 1": ([2], [3], 0.5),
    "R = 1 and a zero weight": ([2], [0], 0.5),
    "one zero weight": ([2, 5], [0, 3], 0.5),
    "all-zero weights": ([2, 5], [0, 0], 0.5),
    "all-zero distances": ([0, 0], [3, 7], 0.5),
    "negative distances": ([-0.25, -0.125], [3, 7], 0.5),
    "equal distances and unit weights": ([2, 2], [1, 1], 0.5),
    "a tiny eps and a huge distance": ([1e-20, 1e20], [3, 7], 1e-20),
    "an integer eps": ([2, 5], [3, 7], 4),
}


def create_distance_inputs(dtype=torch.float64, d=3):
    inputs = {
        "mean": float64([1, -2, 0.5])[:d],
        "covariance": float64([[2, 0.5, 0], [0.5, 1, 0.25], [0, 0.25, 3]])[:d, :d],
        "reference_mean": float64([0.25, 1, -1])[:d],
        "reference_covariance": float64([[1, -0.25, 0.5], [-0.25, 2, 0], [0.5, 0, 1]])[:d, :d],
    }
    return {name: tensor.to(dtype, copy=True) for name, tensor in inputs.items()}


def create_loss_inputs(dtype=torch.float64, count=3):
    return {
        "distances": torch.tensor([0.5, 2, 7][:count], dtype=dtype),
        "weights": torch.tensor([3, 0.25, 1][:count], dtype=dtype),
    }


def create_arguments(values, dtype, requires_grad=False):
    """Return `values` with each list converted to a tensor."""
    options = {"dtype": dtype, "requires_grad": requires_grad}
    return [torch.tensor(item, **options) if isinstance(item, list) else item for item in values]


def compute_centered_distance(student, variances, reference_variances):
    """Return your distance between two zero-mean 2D Gaussians with diagonal covariances."""
    generated = float64([0, 0]), float64(variances).diag()
    reference = float64([0, 0]), float64(reference_variances).diag()
    return student.frechet_distance(*generated, *reference)


@contextlib.contextmanager
def describe_case(description):
    """Add the description of the input to the message of a failed assertion."""
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"with {description}: {error}") from None


def assert_boundary_results_are_scalars(student, function, cases):
    for description, values in cases.items():
        with describe_case(description):
            assert_scalar(function(*create_arguments(values, torch.float64)), torch.float64)
            with student.on_simulated_gpu():
                assert_scalar(function(*create_arguments(values, torch.float32)), torch.float32)


def assert_boundary_inputs_are_unchanged(function, parameter_names, cases):
    results = set()
    for (description, values), requires_grad in itertools.product(cases.items(), [False, True]):
        arguments = create_arguments(values, torch.float64, requires_grad)
        tensors = dict(zip(parameter_names, arguments, strict=False))
        with describe_case(description), unchanged(**tensors):
            result = function(*arguments)
        results.add(repr(result.tolist() if isinstance(result, torch.Tensor) else result))
    check(len(results) > 1, "the result is the same for every input")


@requirement(
    FD,
    "F1",
    "Compute the handout's example by hand, and compare each term with your code's.",
    weight=0.25,
    id="the_worked_distance",
)
def test_distance_matches_worked_example(student):
    """In 1D, means 1 and 0 with variances 4 and 1 are at distance 2."""
    result = student.frechet_distance(float64([1]), float64([[4]]), float64([0]), float64([[1]]))

    assert_near(result, 2, 1e-4)


@requirement(
    FD,
    "F1",
    "The first case that fails shows the term: the means, the diagonals, or the matrix roots.",
    weight=1,
    id="known_distances",
)
def test_distance_matches_known_values(student):
    """In 3D, the distance matches known values for equal, diagonal and dense covariances."""
    mean = [1.3, -2.1, 0.6]
    reference_mean = [0.4, 1.7, -0.8]
    dense = [[5.3, 1.9, -1.1], [1.9, 2.6, 0.7], [-1.1, 0.7, 3.4]]
    reference_dense = [[1.2, -0.9, 0.5], [-0.9, 4.7, 2.3], [0.5, 2.3, 6.1]]
    diagonal = [[5.3, 0, 0], [0, 2.6, 0], [0, 0, 3.4]]
    reference_diagonal = [[1.2, 0, 0], [0, 4.7, 0], [0, 0, 6.1]]
    for description, covariance, reference_covariance, expected in [
        ("equal covariances", dense, dense, 17.21),
        ("diagonal covariances", diagonal, reference_diagonal, 19.366531),
        ("dense covariances", dense, reference_dense, 21.437568),
    ]:
        values = mean, covariance, reference_mean, reference_covariance

        result = student.frechet_distance(*map(float64, values))

        assert_near(result, expected, 1e-4, description)


@requirement(
    FD,
    "F6",
    "Remove any small constant that you add or use as a lower bound.",
    weight=0.25,
    id="known_singular_distance",
)
def test_distance_matches_known_value_for_singular_covariances(student):
    """The variances (4, 0) and (0, 9) are at distance 13, to float64 precision."""
    assert_near(compute_centered_distance(student, [4, 0], [0, 9]), 13, 1e-13)


@requirement(
    FD,
    "F5",
    "Set negative eigenvalues to zero before you take their roots.",
    weight=0.25,
    id="known_round_off_distance",
)
def test_distance_matches_known_value_despite_round_off(student):
    """The distance is still 13 when round-off makes either zero variance negative."""
    assert_near(compute_centered_distance(student, [4, -1e-14], [0, 9]), 13, 1e-12)
    assert_near(compute_centered_distance(student, [4, 0], [-2e-14, 9]), 13, 1e-12)


@requirement(
    FD,
    "F7",
    "Return the sum of the four terms unchanged.",
    weight=0.25,
    id="known_negative_distance",
)
def test_distance_matches_known_negative_value(student):
    """Round-off in a variance can make the distance negative, and it stays negative."""
    assert_near(compute_centered_distance(student, [1, -3e-15], [1, 0]), -3e-15, 2e-15)


@requirement(
    FD,
    "F2",
    "Print the type, shape and dtype of your result.",
    weight=0.5,
    id="distance_is_a_scalar_tensor",
)
@both_dtypes
def test_distance_returns_scalar_tensor(student, dtype):
    """frechet_distance returns a tensor of shape () in the dtype of its inputs."""
    inputs = create_distance_inputs(dtype)

    assert_scalar(student.frechet_distance(*inputs.values()), dtype)


@requirement(FD, "F2", DEVICE_HINT, weight=0.5, id="distance_stays_on_the_device")
def test_distance_preserves_device(student):
    """With inputs on a simulated GPU, frechet_distance returns its result on that GPU."""
    with student.on_simulated_gpu():
        assert_tensor(student.frechet_distance(*create_distance_inputs().values()))


@requirement(
    FD,
    "F3",
    "Check for in-place operations: += and methods that end in an underscore.",
    weight=0.5,
    id="distance_leaves_its_inputs_alone",
)
def test_distance_does_not_modify_inputs(student):
    """frechet_distance changes neither the values of its inputs nor their requires_grad."""
    for dtype, requires_grad in itertools.product([torch.float64, torch.float32], [False, True]):
        inputs = create_distance_inputs(dtype)
        for tensor in inputs.values():
            tensor.requires_grad_(requires_grad)

        with unchanged(**inputs):
            student.frechet_distance(*inputs.values())


@requirement(FD, "F2", BOUNDARY_HINT, weight=2, id="distance_type_on_boundary_inputs")
def test_distance_returns_scalar_tensor_for_boundary_inputs(student):
    """For zero, singular or equal arguments too, the distance's type, dtype and device hold."""
    assert_boundary_results_are_scalars(student, student.frechet_distance, DISTANCE_BOUNDARY_CASES)


@requirement(
    FD,
    "F3",
    "Check for an in-place operation in a branch, or an assignment through a mask.",
    weight=1.5,
    id="distance_preserves_boundary_inputs",
)
def test_distance_does_not_modify_boundary_inputs(student):
    """frechet_distance is not constant, and leaves zero, singular or equal arguments unchanged."""
    parameter_names = list(create_distance_inputs())

    assert_boundary_inputs_are_unchanged(
        student.frechet_distance, parameter_names, DISTANCE_BOUNDARY_CASES
    )


@requirement(
    FD,
    "F4",
    "Keep the stub's call to _check_pair as the first statement of the function.",
    weight=2,
    id="distance_refuses_invalid_input",
)
def test_distance_rejects_invalid_input(student):
    """frechet_distance accepts valid Gaussians, and raises ValueError for invalid ones."""
    valid_inputs = create_distance_inputs(d=2)
    student.frechet_distance(**valid_inputs)

    for prefix in ("", "reference_"):
        for name, defect, value in [
            ("mean", "that contains NaN", float64([math.nan, 0])),
            ("mean", "with two dimensions", float64([[1, 2]])),
            ("covariance", "that is asymmetric", float64([[2, 1], [0, 2]])),
            ("covariance", "that is indefinite", float64([[1, 2], [2, 1]])),
            ("covariance", "in float32 among float64 inputs", torch.eye(2, dtype=torch.float32)),
        ]:
            invalid_inputs = valid_inputs | {prefix + name: value}
            with refused(f"a {prefix}{name} {defect}"):
                student.frechet_distance(*invalid_inputs.values())

    reference_1d = {"reference_mean": float64([0]), "reference_covariance": float64([[1]])}
    with refused("Gaussians of different dimensions"):
        student.frechet_distance(*(valid_inputs | reference_1d).values())

    for defect, mean, covariance in [
        ("a negative variance", float64([1]), float64([[-1]])),
        ("an infinite variance", float64([1]), float64([[math.inf]])),
        ("D = 0", float64([]), float64([]).reshape(0, 0)),
        ("an integer dtype", torch.tensor([1]), torch.tensor([[1]])),
    ]:
        with refused(f"identical Gaussians with {defect}"):
            student.frechet_distance(mean, covariance, mean, covariance)


@requirement(
    LOSS,
    "N1",
    "Compare your loss and its gradient with the handout's worked example.",
    weight=0.25,
    id="the_worked_loss",
)
def test_loss_matches_worked_example(student):
    """One distance of 2 with weight 1 gives the loss 2 / 2.01 and the gradient 1 / 2.01."""
    distances = float64([2], requires_grad=True)

    loss = student.normalized_fd_loss(distances, float64([1]), eps=0.01)

    assert_near(loss, 2 / 2.01, 1e-5)
    assert_near(gradients(loss, distances)[0], 1 / 2.01, 1e-5, "the gradient")


@requirement(
    LOSS,
    "N1",
    "Compute the four terms by hand, and compare each with your code's.",
    weight=0.75,
    id="known_losses",
)
def test_loss_matches_known_values(student):
    """With four unequal distances and weights, the loss matches known values for two epsilons."""
    for options, expected in [({"eps": 0.3}, 2.620213), ({}, 5.259293)]:
        distances = float64([0.7, 2.9, 0.05, 11])
        weights = float64([1.6, 0.2, 3.1, 0.9])

        result = student.normalized_fd_loss(distances, weights, **options)

        assert_near(result, expected, 1e-4, f"eps = {options.get('eps', 'the default')}")


@requirement(
    LOSS,
    "N6",
    "Do not clamp a distance or a denominator, and add only eps.",
    weight=0.25,
    id="known_negative_loss",
)
def test_loss_matches_known_value_for_negative_distance(student):
    """The distance -3e-9 with weight 1 and eps = 5e-9 gives the loss -1.5."""
    assert_near(student.normalized_fd_loss(float64([-3e-9]), float64([1]), eps=5e-9), -1.5, 1e-6)


@requirement(
    LOSS,
    "N2",
    "Print the type, shape and dtype of your result.",
    weight=0.25,
    id="loss_is_a_scalar_tensor",
)
@both_dtypes
def test_loss_returns_scalar_tensor(student, dtype):
    """normalized_fd_loss returns a tensor of shape () in the dtype of the distances."""
    inputs = create_loss_inputs(dtype)

    assert_scalar(student.normalized_fd_loss(*inputs.values()), dtype)


@requirement(LOSS, "N2", DEVICE_HINT, weight=0.25, id="loss_stays_on_the_device")
def test_loss_preserves_device(student):
    """With inputs on a simulated GPU, normalized_fd_loss returns its result on that GPU."""
    with student.on_simulated_gpu():
        assert_tensor(student.normalized_fd_loss(*create_loss_inputs().values()))


@requirement(
    LOSS,
    "N3",
    "Check for in-place operations. A detached tensor shares memory with the original.",
    weight=0.5,
    id="loss_leaves_its_inputs_alone",
)
def test_loss_does_not_modify_inputs(student):
    """normalized_fd_loss changes neither the values of its inputs nor their requires_grad."""
    for dtype, requires_grad in itertools.product([torch.float64, torch.float32], [False, True]):
        inputs = create_loss_inputs(dtype)
        for tensor in inputs.values():
            tensor.requires_grad_(requires_grad)

        with unchanged(**inputs):
            student.normalized_fd_loss(*inputs.values())


@requirement(LOSS, "N2", BOUNDARY_HINT, weight=1.25, id="loss_type_on_boundary_inputs")
def test_loss_returns_scalar_tensor_for_boundary_inputs(student):
    """For zero weights and extreme distances too, the loss's type, dtype and device hold."""
    assert_boundary_results_are_scalars(student, student.normalized_fd_loss, LOSS_BOUNDARY_CASES)


@requirement(
    LOSS,
    "N3",
    "Check for an in-place operation in a branch, or an assignment through a mask.",
    weight=1.25,
    id="loss_preserves_boundary_inputs",
)
def test_loss_does_not_modify_boundary_inputs(student):
    """normalized_fd_loss is not constant, and leaves zero or negative arguments unchanged."""
    parameter_names = list(create_loss_inputs())

    assert_boundary_inputs_are_unchanged(
        student.normalized_fd_loss, parameter_names, LOSS_BOUNDARY_CASES
    )


@requirement(
    LOSS,
    "N4",
    "Keep the stub's call to _check_normalization as the first statement of the function.",
    weight=1.25,
    id="loss_refuses_invalid_input",
)
def test_loss_rejects_invalid_input(student):
    """normalized_fd_loss accepts valid arguments, and raises ValueError for invalid ones."""
    valid_inputs = create_loss_inputs(count=2) | {"eps": 0.5}
    student.normalized_fd_loss(**valid_inputs)

    for defect, overrides in {
        "empty distances": {"distances": float64([]), "weights": float64([])},
        "an infinite distance": {"distances": float64([1, math.inf])},
        "a denominator of zero": {"distances": float64([1, -0.5])},
        "a negative weight": {"weights": float64([1, -1])},
        "fewer weights than distances": {"weights": float64([1])},
        "float32 weights with float64 distances": {"weights": torch.ones(2, dtype=torch.float32)},
        "scalars in place of vectors": {"distances": float64(1), "weights": float64(1)},
        "a NaN distance with all-zero weights": {
            "distances": float64([1, math.nan]),
            "weights": float64([0, 0]),
        },
        "eps = 0": {"eps": 0.0},
        "a negative eps": {"eps": -0.25},
        "an infinite eps": {"eps": math.inf},
    }.items():
        invalid_inputs = valid_inputs | overrides
        with refused(defect):
            student.normalized_fd_loss(*invalid_inputs.values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU; earns no points")
@pytest.mark.parametrize(
    "function_name, create_inputs", [(FD, create_distance_inputs), (LOSS, create_loss_inputs)]
)
def test_result_on_real_gpu_matches_cpu(submission, function_name, create_inputs):
    function = load(submission, function_name)

    result = function(*(tensor.cuda() for tensor in create_inputs().values()))

    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), function(*create_inputs().values()))
