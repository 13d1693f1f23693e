"""T2, hidden: gradients, frozen inputs, and the invariances of the distance and the loss.

A constant function satisfies every invariance, so each such test first checks that the result
depends on the arguments.
"""

import pytest
import torch

from fdkit.harness.expect import (
    assert_all_near,
    assert_near,
    both_dtypes,
    check,
    deterministic,
    float64,
    gradients,
    number,
    requirement,
)
from oracles import fd_loss as oracle
from oracles.fd_loss_baselines import compute_baseline_distance, compute_baseline_loss

pytestmark = deterministic

FD = "frechet_distance"
LOSS = "normalized_fd_loss"
TOLERANCE = 1e-4
UPSTREAM_GRADIENT = -1.5  # not 1, to detect a custom backward pass that ignores it


def compute_gradients(student, inputs):
    """Return the mean gradient and the symmetric part of the covariance gradient, in float64."""
    distance = student.frechet_distance(*inputs)
    mean_gradient, covariance_gradient = gradients(
        distance, *inputs[:2], upstream=UPSTREAM_GRADIENT
    )
    mean_gradient = mean_gradient.double()
    covariance_gradient = oracle.symmetrize(covariance_gradient.double())
    return mean_gradient / UPSTREAM_GRADIENT, covariance_gradient / UPSTREAM_GRADIENT


def assert_gradients_match(student, problem, tolerance, prefix=""):
    inputs = problem.copy_inputs(grad_count=2)
    mean_gradient, covariance_gradient = compute_gradients(student, inputs)
    assert_all_near(mean_gradient, problem.mean_gradient, tolerance, f"{prefix}mean gradient")
    assert_all_near(
        covariance_gradient, problem.covariance_gradient, tolerance, f"{prefix}covariance gradient"
    )


def normalize_traceless_part(matrix):
    """Remove the multiple of I that a trace term contributes, and scale the rest to unit norm."""
    traceless = matrix - matrix.diagonal().mean() * torch.eye(len(matrix), dtype=matrix.dtype)
    return traceless / traceless.norm()


def transform_moment(moment, matrix):
    """Return a mean or a covariance after the features are multiplied by `matrix`."""
    if moment.ndim == 1:
        return matrix @ moment
    return oracle.symmetrize(matrix @ moment @ matrix.T)


def sample_loss_inputs(rng, dtype=torch.float64):
    distances = oracle.sample_uniform(rng, 4, 0.1, 3)
    weights = oracle.sample_uniform(rng, 4, 1.2, 3)
    return distances.to(dtype), weights.to(dtype)


@requirement(
    FD,
    "F8",
    "Differentiate the first term by hand and compare, including when the means are equal.",
    weight=1.5,
    id="the_mean_gradient",
)
@both_dtypes
def test_mean_gradient_matches_closed_form(student, rng, dtype):
    """The gradient with respect to the mean is correct, including for equal means."""
    problem = oracle.sample_problem(rng, 3)
    distinct_inputs = problem.copy_inputs(dtype, grad_count=2)
    equal_inputs = problem.copy_inputs(dtype, grad_count=2)
    equal_inputs[2] = equal_inputs[0].detach().clone()

    actual, _ = compute_gradients(student, distinct_inputs)
    assert_all_near(actual, problem.mean_gradient, 1e-3, "distinct means")

    actual, _ = compute_gradients(student, equal_inputs)
    assert_all_near(actual, float64([0, 0, 0]), 1e-3, "equal means")

    problem = oracle.sample_problem(rng, 1)
    actual, _ = compute_gradients(student, problem.copy_inputs(dtype, grad_count=2))
    assert_all_near(actual, problem.mean_gradient, 1e-3, "D = 1")


@requirement(
    FD,
    "F8",
    "The covariance appears in two terms. Check that both stay in the autograd graph.",
    weight=2,
    id="the_covariance_gradient",
)
@pytest.mark.parametrize(
    "d, dtype", [(1, torch.float64), (3, torch.float32), (6, torch.float64)], ids=str
)
def test_covariance_gradient_matches_closed_form(student, rng, d, dtype):
    """The gradient with respect to the covariance matches its closed form."""
    problem = oracle.sample_problem(rng, d)

    _, actual = compute_gradients(student, problem.copy_inputs(dtype, grad_count=2))

    assert_all_near(actual, problem.covariance_gradient, 2e-3, "covariance gradient")


@requirement(
    FD,
    "F8",
    "The gradient must pass through the sandwich and its eigenvalues. Check steps 2 and 3.",
    weight=3.5,
    id="matrix_square_root_gradient",
)
def test_square_root_term_has_correct_gradient_direction(student, rng):
    """Whatever its coefficient, the square-root term's gradient has the correct direction."""
    problem = oracle.sample_centered_problem(rng, 6)
    expected = normalize_traceless_part(problem.covariance_gradient)

    _, gradient = compute_gradients(student, problem.copy_inputs(grad_count=2))

    actual = normalize_traceless_part(gradient)
    sign = (actual * expected).sum().sign()
    assert_all_near(sign * actual, expected, 1e-3, "the direction of the covariance gradient")


@requirement(
    FD,
    "F8",
    "Check for an early return that leaves the autograd graph, or a root of a zero distance.",
    weight=1,
    id="gradient_at_the_minimum",
)
def test_gradient_is_continuous_at_identical_gaussians(student, rng):
    """For identical Gaussians, backward works and the gradients are the limit of nearby ones."""
    mean, covariance, *_ = oracle.sample_problem(rng, 3).gaussians
    identity = torch.eye(3, dtype=torch.float64)
    results = []
    for offset in (0, 1e-5, 1):
        generated = [mean + offset, covariance + offset * identity]
        inputs = [tensor.requires_grad_() for tensor in generated]
        results.append(compute_gradients(student, [*inputs, mean.clone(), covariance.clone()]))
    identical, nearby, distant = results

    check(distant[1].any(), "the covariance gradient is zero for different Gaussians")
    assert_all_near(identical[0], nearby[0], 1e-3, "mean gradient")
    assert_all_near(identical[1], nearby[1], 1e-3, "covariance gradient")


@requirement(
    FD,
    "F8",
    "Run torch.autograd.gradcheck, and check for detach, item or NumPy on a generated input.",
    weight=1,
    id="gradients_agree_with_finite_differences",
)
def test_gradients_match_finite_differences(student, rng):
    """Both gradients match finite differences of the function's own values."""
    problem = oracle.sample_problem(rng, 2)
    step = 2**-9
    actual = compute_gradients(student, problem.copy_inputs(grad_count=2))
    check(actual[1].any(), "the covariance gradient is zero")

    for argument_index, direction in [
        (0, float64([1, 0])),
        (0, float64([0, 1])),
        (1, float64([[1, 0], [0, 0]])),
        (1, float64([[0, 0], [0, 1]])),
        (1, float64([[0, 1], [1, 0]])),
    ]:
        upper_inputs = problem.copy_inputs()
        upper_inputs[argument_index] += step * direction
        lower_inputs = problem.copy_inputs()
        lower_inputs[argument_index] -= step * direction
        upper_distance = number(student.frechet_distance(*upper_inputs))
        lower_distance = number(student.frechet_distance(*lower_inputs))
        expected = (upper_distance - lower_distance) / (2 * step)

        derivative = (actual[argument_index] * direction).sum()
        assert_near(
            derivative, expected, 0.02, f"argument {argument_index} along {direction.tolist()}"
        )


@requirement(
    FD,
    "F8",
    "Compute eigenvectors only of the detached reference covariance.",
    weight=1,
    id="repeated_eigenvalues",
)
def test_gradients_are_correct_for_repeated_eigenvalues(student, rng):
    """Gradients are correct when either covariance, or the sandwich, has repeated eigenvalues."""
    identity = torch.eye(3, dtype=torch.float64)
    generic = oracle.sample_symmetric_matrix(rng, float64([0.7, 1.2, 1.8]))
    for label, reference, transport in [
        ("both multiples of I", identity, 2 * identity),
        ("equal covariances", generic, identity),
        ("reference I", identity, generic),
        ("generated I", generic @ generic, generic.inverse()),
        ("sandwich I", generic, generic.inverse()),
        ("one repeated pair", float64([1, 1, 4]).diag(), float64([1.5, 1.5, 0.5]).diag()),
    ]:
        matrices = map(oracle.symmetrize, (reference, transport))
        problem = oracle.create_problem(float64([1, 0, -1]), float64([0, 2, 1]), *matrices)

        _, actual = compute_gradients(student, problem.copy_inputs(grad_count=2))

        assert_all_near(actual, problem.covariance_gradient, 1e-3, label)


@requirement(
    FD,
    "F8",
    "Check whether the backward pass clips, smooths or rounds the gradient.",
    weight=0.5,
    id="gradients_are_exact",
)
def test_gradients_preserve_precision_and_magnitude(student, rng):
    """Gradients have float64 accuracy, and stay exact when a small variance makes them large."""
    assert_gradients_match(student, oracle.sample_problem(rng, 3), 1e-10)

    reference = float64([1, 1]).diag()
    transport = float64([2, 2**-24]).diag()
    problem = oracle.create_problem(float64([2**12, 0]), float64([0, 0]), reference, transport)
    assert_gradients_match(student, problem, 1e-3, prefix="small variance: ")


@requirement(
    FD,
    "F8",
    "Call your function with requires_grad on the mean only, then on the covariance only.",
    weight=1,
    id="either_generated_input_may_be_constant",
)
def test_gradient_reaches_only_input_that_requires_grad(student, rng):
    """The mean and the covariance each get their gradient when the other does not require one."""
    problem = oracle.sample_problem(rng, 2)
    joint_gradients = compute_gradients(student, problem.copy_inputs(grad_count=2))
    for argument_index in (0, 1):
        inputs = problem.copy_inputs()
        inputs[argument_index].requires_grad_()

        actual = compute_gradients(student, inputs)[argument_index]

        check(actual.abs().max() > 0, f"argument {argument_index} got no gradient")
        assert_all_near(
            actual, joint_gradients[argument_index], TOLERANCE, f"argument {argument_index} only"
        )


def assert_input_is_frozen(function, inputs, frozen_index, trainable_indices):
    """Assert that a gradient reaches a trainable input, and never `inputs[frozen_index]`."""
    for indices in (trainable_indices, []):
        copies = [tensor.clone() for tensor in inputs]
        for index in (frozen_index, *indices):
            copies[index].requires_grad_()

        result = function(*copies)

        if not indices and not getattr(result, "requires_grad", False):
            continue
        actual = gradients(result, *copies)
        is_trained = any(actual[index].any() for index in indices)
        check(is_trained or not indices, f"no gradient reached the arguments {indices}")
        check(not actual[frozen_index].any(), f"a gradient reached argument {frozen_index}")


@requirement(
    FD,
    "F9",
    "Pass a reference mean that requires grad, call backward, and inspect its .grad.",
    weight=2,
    id="the_reference_mean_is_frozen",
)
def test_reference_mean_receives_no_gradient(student, rng):
    """No gradient reaches the reference mean."""
    for d in (3, 1):
        inputs = oracle.sample_problem(rng, d).gaussians
        assert_input_is_frozen(student.frechet_distance, inputs, 2, trainable_indices=[0, 1])


@requirement(
    FD,
    "F9",
    "Check that every use of the reference covariance is detached, including its trace.",
    weight=2,
    id="the_reference_covariance_is_frozen",
)
def test_reference_covariance_receives_no_gradient(student, rng):
    """No gradient reaches the reference covariance."""
    for d in (3, 1):
        inputs = oracle.sample_problem(rng, d).gaussians
        assert_input_is_frozen(student.frechet_distance, inputs, 3, trainable_indices=[1])


@requirement(
    FD,
    "F1",
    "Swap the two Gaussians and compare the results. Only the gradients should differ.",
    weight=0.5,
    id="symmetry",
)
def test_distance_is_symmetric(student, rng):
    """Swapping the two Gaussians does not change the distance."""
    problem = oracle.sample_problem(rng, 4)
    inputs = problem.copy_inputs()
    baseline = compute_baseline_distance(student, problem.gaussians)

    swapped = student.frechet_distance(*inputs[2:], *inputs[:2])

    assert_near(swapped, baseline, TOLERANCE * problem.error_scale)


@requirement(
    FD,
    "F1",
    "Check for an elementwise product or square root where a matrix operation is required.",
    weight=1,
    id="orthogonal_changes_of_coordinates",
)
def test_distance_is_invariant_under_orthogonal_maps(student, rng):
    """Rotating or reflecting both Gaussians does not change the distance."""
    problem = oracle.sample_problem(rng, 4)
    baseline = compute_baseline_distance(student, problem.gaussians)
    random_orthogonal = oracle.sample_orthogonal_matrix(rng, 4)
    signed_permutation = float64([1, -1, 1, 1]).diag().roll(1, 0)
    for matrix in (random_orthogonal, signed_permutation):
        transformed = [transform_moment(moment, matrix) for moment in problem.copy_inputs()]

        assert_near(
            student.frechet_distance(*transformed), baseline, TOLERANCE * problem.error_scale
        )


@requirement(
    FD,
    "F1",
    "Check that the result depends on the means only through their difference.",
    weight=1,
    id="translation",
)
def test_distance_is_invariant_under_translation(student, rng):
    """Adding one vector to both means does not change the distance."""
    problem = oracle.sample_problem(rng, 3)
    translated = problem.copy_inputs()
    offset = oracle.sample_uniform(rng, 3, 10, 30)
    translated[0] += offset
    translated[2] += offset
    baseline = compute_baseline_distance(student, problem.gaussians, argument_indices=(0, 2))

    result = student.frechet_distance(*translated)

    assert_near(result, baseline, TOLERANCE * problem.error_scale)


@requirement(
    FD,
    "F6",
    "Check for a hard-coded constant, such as a jitter, a threshold or an upper bound.",
    weight=0.5,
    id="scale",
)
def test_distance_scales_quadratically(student, rng):
    """Scaling the features by c scales the distance by c squared, however small or large c is."""
    problem = oracle.sample_problem(rng, 3)
    baseline = compute_baseline_distance(student, problem.gaussians)
    for dtype, c in [
        (torch.float64, 2.0**-40),
        (torch.float64, 2.0**40),
        (torch.float32, 2.0**-12),
        (torch.float32, 2.0**12),
    ]:
        scaled = [tensor * c**tensor.ndim for tensor in problem.copy_inputs(dtype)]

        result = number(student.frechet_distance(*scaled)) / c**2

        assert_near(
            float64(result), baseline, TOLERANCE * problem.error_scale, f"FD / c**2 at c = {c}"
        )


@requirement(
    LOSS,
    "N7",
    "The distance appears twice. Only the numerator should stay in the autograd graph.",
    weight=2,
    id="the_denominator_is_a_constant_to_autograd",
)
@both_dtypes
def test_denominator_carries_no_gradient(student, rng, dtype):
    """The gradient with respect to each distance is w / (d + eps)."""
    distances, weights = sample_loss_inputs(rng, dtype)
    distances.requires_grad_()

    loss = student.normalized_fd_loss(distances, weights, eps=0.01)

    (actual,) = gradients(loss, distances, upstream=UPSTREAM_GRADIENT)
    expected = UPSTREAM_GRADIENT * oracle.compute_loss_gradient(distances, weights, 0.01)
    assert_all_near(actual.double(), expected, 10 * TOLERANCE, "the gradient")


@requirement(
    LOSS,
    "N7",
    "Stop the gradient of each denominator. Otherwise a large distance gets almost no gradient.",
    weight=8.25,
    id="stop_gradient",
)
def test_gradient_is_inversely_proportional_to_distance(student, rng):
    """Far above eps, equal weights give each distance the same product of distance and gradient."""
    distances = oracle.sample_uniform(rng, 3, 1, 2) * float64([1e3, 1e7, 1e5])
    inputs = distances.clone().requires_grad_()

    loss = student.normalized_fd_loss(inputs, float64([1, 1, 1]), eps=0.01)

    if isinstance(loss, torch.Tensor):
        loss = loss.sum()  # a missing sum fails other requirements
    (gradient,) = gradients(loss, inputs)
    shares = gradient * distances / number(loss)
    assert_all_near(shares, float64([1, 1, 1]) / 3, 0.01, "distance * gradient / loss")


@requirement(
    LOSS,
    "N7",
    "Check for a branch or mask that skips zero weights, and so leaves the autograd graph.",
    weight=1.25,
    id="gradient_with_zero_weights",
)
def test_zero_weight_gives_zero_gradient(student):
    """A distance with a zero weight gets a zero gradient, and backward works if all are zero."""
    for weights in ([0, 2], [0, 0]):
        distances = float64([3, 0.5], requires_grad=True)

        loss = student.normalized_fd_loss(distances, float64(weights), eps=0.01)

        (gradient,) = gradients(loss, distances)
        assert_all_near(gradient.sign(), float64(weights).sign(), 0, "the sign of the gradient")


@requirement(
    LOSS,
    "N7",
    "Check for a branch, mask or clamp that treats some distances as a special case.",
    weight=1,
    id="slopes_at_the_edges",
)
def test_loss_gradient_is_correct_for_extreme_distances(student):
    """The gradient is w / (d + eps) for zero, negative and very large distances too."""
    distances = float64([0, -(2**-22), 2**30], requires_grad=True)
    weights = float64([1, 2, 3])

    loss = student.normalized_fd_loss(distances, weights, eps=2**-20)

    (actual,) = gradients(loss, distances)
    ratios = actual / oracle.compute_loss_gradient(distances, weights, 2**-20)
    assert_all_near(ratios, float64([1, 1, 1]), 1e-10, "actual gradient / expected gradient")


@requirement(
    LOSS,
    "N8",
    "Pass weights that require grad, call backward, and inspect their .grad.",
    weight=1.5,
    id="the_weights_are_frozen",
)
def test_weights_receive_no_gradient(student, rng):
    """No gradient reaches the weights."""
    distances, weights = sample_loss_inputs(rng)
    weights[1] = 0
    for count in (4, 1):
        inputs = distances[:count], weights[:count]
        assert_input_is_frozen(student.normalized_fd_loss, inputs, 1, trainable_indices=[0])


@requirement(
    LOSS,
    "N1",
    "Check that each term depends only on its own distance and weight.",
    weight=1.5,
    id="representations_add_up",
)
def test_loss_is_additive_over_representations(student, rng):
    """The loss of several representations is the sum of their own losses, in any order."""
    distances, weights = sample_loss_inputs(rng)
    partial_losses = [
        compute_baseline_loss(student, distances[indices], weights[indices])
        for indices in ([0], [1, 2, 3])
    ]

    for order in ([0, 1, 2, 3], [2, 3, 1, 0]):
        total_loss = student.normalized_fd_loss(distances[order], weights[order], 0.01)
        assert_near(total_loss, sum(partial_losses), TOLERANCE, f"in the order {order}")


@requirement(
    LOSS,
    "N1",
    "Doubling every weight must double the loss. Do not normalize or threshold the weights.",
    weight=1,
    id="the_loss_is_linear_in_the_weights",
)
def test_loss_is_linear_in_weights(student, rng):
    """Scaling the weights by any factor scales the loss by the same factor."""
    distances, weights = sample_loss_inputs(rng)
    baseline = compute_baseline_loss(student, distances, weights)
    check(baseline > 0, f"expected a positive loss, got {baseline!r}")

    for factor in (2.0**-60, 3.0, 2.0**40):
        result = student.normalized_fd_loss(distances.clone(), factor * weights, 0.01)
        assert_near(
            result, factor * baseline, TOLERANCE * factor * baseline, f"weights times {factor}"
        )
