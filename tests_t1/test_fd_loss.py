"""T1, hidden: values against closed forms.

A mistake should fail only the requirements that are about it. So most tolerances are loose, each
term of a formula has a test in which the other terms vanish or cancel, and the tests of round-off
compare two of the submission's own results. Those tests use diagonal matrices and powers of two, on
which correct answers are exact.
"""

import math

import pytest
import torch

from fdkit.harness.expect import (
    assert_near,
    assert_tensor,
    both_dtypes,
    check,
    deterministic,
    float64,
    number,
    requirement,
)
from oracles import fd_loss as oracle
from oracles.fd_loss_baselines import compute_baseline_distance, compute_baseline_loss

pytestmark = deterministic

FD = "frechet_distance"
LOSS = "normalized_fd_loss"
TOLERANCE = 1e-4


def compute_diagonal_distance(student, variances, reference_variances, dtype):
    """Return the student's distance between two zero-mean Gaussians with diagonal covariances."""
    covariance = torch.tensor(variances, dtype=dtype).diag()
    reference_covariance = torch.tensor(reference_variances, dtype=dtype).diag()
    mean = torch.zeros(len(variances), dtype=dtype)
    return student.frechet_distance(mean, covariance, mean.clone(), reference_covariance)


def sample_loss_inputs(rng, count, dtype=torch.float64):
    distances = oracle.sample_uniform(rng, count, 0.02, 3)
    weights = oracle.sample_uniform(rng, count, 1.2, 3)
    return distances.to(dtype), weights.to(dtype)


@requirement(
    FD,
    "F1",
    "With equal covariances only the first term remains. Compute it by hand in 2D.",
    weight=2.5,
    id="mean_term",
)
def test_mean_term_matches_closed_form(student, rng):
    """Moving the means apart adds their squared Euclidean distance, whatever the covariances."""
    mean, covariance, reference_mean, reference_covariance = oracle.sample_problem(rng, 4).gaussians
    origin = torch.zeros_like(mean)
    expected = math.dist(mean.tolist(), reference_mean.tolist()) ** 2
    for other in (reference_covariance, covariance):
        centered = student.frechet_distance(
            origin.clone(), covariance, origin.clone(), other.clone()
        )

        result = student.frechet_distance(mean, covariance, reference_mean.clone(), other.clone())

        assert_near(result, number(centered) + expected, TOLERANCE * expected)


@requirement(
    FD,
    "F1",
    "Check that each covariance contributes the sum of its diagonal, once.",
    weight=2,
    id="trace_terms",
)
def test_trace_terms_match_closed_form(student, rng):
    """With equal means and one negligible covariance, the distance is the trace of the other."""
    problem = oracle.sample_centered_problem(rng, 4)
    correlated = problem.gaussians[1] + 1
    for dominant_index, negligible_index in [(1, 3), (3, 1)]:
        inputs = problem.copy_inputs()
        inputs[dominant_index] = correlated.clone()
        inputs[negligible_index] *= 2.0**-60

        result = student.frechet_distance(*inputs)

        expected = correlated.trace().item()
        assert_near(result, expected, 0.01 * expected, f"the trace of argument {dominant_index}")


@requirement(
    FD,
    "F1",
    "Follow steps 1 to 3 with matrix products and matrix roots, never elementwise ones.",
    weight=5.5,
    id="matrix_square_root_term",
)
def test_square_root_term_uses_sandwich_eigenvalues(student, rng):
    """Whatever its coefficient, the last term is the trace of the sandwich's matrix square root."""
    for d in (3, 6):
        problem = oracle.sample_centered_problem(rng, d)
        mean, covariance, *reference = oracle.create_diagonal_equivalent(problem)
        # The isotropic covariance has the same trace, so only the square-root term changes.
        isotropic = covariance.diagonal().mean() * torch.eye(d, dtype=torch.float64)
        expected = number(student.frechet_distance(mean, covariance, *reference))
        difference = abs(number(student.frechet_distance(mean, isotropic, *reference)) - expected)
        check(difference > TOLERANCE, "the result has no square-root term")

        result = student.frechet_distance(*problem.copy_inputs())

        assert_near(result, expected, 10 * TOLERANCE * difference, f"D = {d}")


@requirement(
    FD,
    "F1",
    "Write out all four terms for D = 1, and check which of them are squared.",
    weight=0.5,
    id="one_dimension",
)
@both_dtypes
def test_distance_matches_closed_form_in_1d(student, rng, dtype):
    """In 1D, FD is the squared difference of the means plus that of the standard deviations."""
    mean_offset, deviation, reference_deviation = oracle.sample_uniform(rng, 3, 1.5, 2.5).tolist()
    deviation += 2
    values = [[mean_offset - 1], [[deviation**2]], [-1], [[reference_deviation**2]]]

    result = student.frechet_distance(*(torch.tensor(value, dtype=dtype) for value in values))

    assert_near(result, mean_offset**2 + (deviation - reference_deviation) ** 2, 10 * TOLERANCE)


@requirement(
    FD,
    "F1",
    "Check that you sum over the coordinates, and do not average or take a final root.",
    weight=0.5,
    id="diagonal_covariances",
)
@both_dtypes
def test_distance_matches_closed_form_for_diagonal_covariances(student, rng, dtype):
    """With diagonal covariances the distance is the sum of the 1D distances."""
    mean = oracle.sample_uniform(rng, 5, 1, 2)
    reference_mean = oracle.sample_uniform(rng, 5, -2, 0)
    deviations = float64([3, 1, 2.5, 0.5, 2]) + oracle.sample_uniform(rng, 5, 0, 0.4)
    reference_deviations = float64([1, 2, 1.5, 3, 0.5]) + oracle.sample_uniform(rng, 5, 0, 0.4)
    inputs = mean, (deviations**2).diag(), reference_mean, (reference_deviations**2).diag()

    result = student.frechet_distance(*(tensor.to(dtype) for tensor in inputs))

    expected = ((mean - reference_mean) ** 2 + (deviations - reference_deviations) ** 2).sum()
    assert_near(result, expected.item(), 40 * TOLERANCE)


@requirement(
    FD,
    "F1",
    "Check whether a step assumes that A @ B equals B @ A.",
    weight=1,
    id="noncommuting_covariances_in_2d",
)
@both_dtypes
def test_distance_matches_closed_form_in_2d(student, rng, dtype):
    """In 2D, covariances that do not commute match the closed form."""
    a, b, c, d = oracle.sample_uniform(rng, 4, 0, 0.3).tolist()
    inputs = [[0, 0], [[4 + a, 1.5], [1.5, 1 + b]], [0, 0], [[1 + c, -0.8], [-0.8, 3 + d]]]
    inputs = [float64(values) for values in inputs]

    result = student.frechet_distance(*(tensor.to(dtype) for tensor in inputs))

    assert_near(result, oracle.compute_distance_2d(*inputs).item(), 10 * TOLERANCE)


@requirement(
    FD,
    "F1",
    "In 3D, check that your matrix square root times itself gives the original matrix.",
    weight=1,
    id="higher_dimensions",
)
@pytest.mark.parametrize(
    "d, dtype", [(3, torch.float64), (7, torch.float32), (72, torch.float64)], ids=str
)
def test_distance_matches_closed_form_above_2d(student, rng, d, dtype):
    """Above 2D, covariances that do not commute match the closed form."""
    problem = oracle.sample_centered_problem(rng, d)

    result = student.frechet_distance(*problem.copy_inputs(dtype))

    assert_near(result, problem.distance, TOLERANCE * problem.error_scale)


@requirement(
    FD,
    "F1",
    "Check each shortcut for a diagonal, identity or equal covariance against the general case.",
    weight=1,
    id="special_covariances",
)
def test_distance_matches_closed_form_for_special_covariances(student, rng):
    """The closed form holds when one covariance is diagonal or the identity, or both are equal."""
    origin = torch.zeros(3, dtype=torch.float64)
    identity = torch.eye(3, dtype=torch.float64)
    transport = oracle.sample_symmetric_matrix(rng, float64([0.5, 1.3, 2.2]))
    for label, reference, matrix in [
        ("identity", identity, transport),
        ("diagonal", float64([3, 0.5, 1.5]).diag(), transport),
        ("equal", transport, identity),
    ]:
        problem = oracle.create_problem(origin, origin, reference, matrix)
        tolerance = TOLERANCE * problem.error_scale
        swapped = problem.copy_inputs()[2:] + problem.copy_inputs()[:2]

        for inputs in (problem.copy_inputs(), swapped):
            assert_near(student.frechet_distance(*inputs), problem.distance, tolerance, label)


@requirement(
    FD,
    "F2",
    "Check that no intermediate tensor is float32 when the inputs are float64.",
    weight=0.5,
    id="distance_keeps_float64_precision",
)
def test_distance_preserves_float64_precision(student, rng):
    """With float64 inputs, the distance has float64 accuracy."""
    problem = oracle.sample_problem(rng, 4)

    result = student.frechet_distance(*problem.copy_inputs())

    assert_near(result, problem.distance, 1e-12 * problem.error_scale)


@requirement(
    FD,
    "F5",
    "Check for a matrix inverse or a Cholesky factor: both fail on a singular matrix.",
    weight=1,
    id="singular_covariances",
)
@both_dtypes
def test_distance_accepts_singular_covariances(student, rng, dtype):
    """Either covariance, or both, may be singular or zero. The distance is continuous there."""
    eigenvectors = oracle.sample_orthogonal_matrix(rng, 3)
    mean = oracle.sample_uniform(rng, 3, 1, 2)
    results = []
    for spectra in [
        ([4, 1, 0], [1, 1, 1]),
        ([1, 1, 4], [0, 4, 1]),
        ([4, 0, 0], [1, 0, 4]),
        ([0, 0, 0], [0, 0, 0]),
    ]:
        generated, reference = (
            oracle.symmetrize(eigenvectors * float64(spectrum) @ eigenvectors.T)
            for spectrum in spectra
        )
        shift = 1e-6 * torch.eye(3, dtype=torch.float64)
        nearby = student.frechet_distance(mean, generated + shift, -mean, reference + shift)
        inputs = mean, generated, -mean, reference

        result = student.frechet_distance(*(tensor.to(dtype, copy=True) for tensor in inputs))

        # The square root amplifies round-off to about the square root of the machine epsilon.
        assert_near(result, number(nearby), 0.05, f"spectra {spectra}")
        results.append(number(result))
    check(max(results) - min(results) > 0.05, "the result does not depend on the covariances")


@requirement(
    FD,
    "F5",
    "Set negative eigenvalues to zero before both square roots, in steps 1 and 3.",
    weight=1,
    id="negative_round_off_counts_as_zero",
)
@both_dtypes
def test_negative_eigenvalues_are_clamped_to_zero(student, dtype):
    """An eigenvalue that is negative by round-off is treated as zero."""
    eps = torch.finfo(dtype).eps
    indefinite = [1] + [-8 * eps] * 15
    ones = [1] * 16
    results = []
    for label, variances, tolerance in [
        ("generated", (indefinite, ones), 304 * eps),
        ("reference", (ones, indefinite), 304 * eps),
        ("both", (indefinite, indefinite), 64 * eps),
    ]:
        clamped = [[max(variance, 0) for variance in diagonal] for diagonal in variances]
        negative_sum = sum(min(variance, 0) for diagonal in variances for variance in diagonal)
        expected = number(compute_diagonal_distance(student, *clamped, dtype)) + negative_sum

        result = compute_diagonal_distance(student, *variances, dtype)

        assert_near(result, expected, tolerance, f"negative eigenvalues in {label}")
        results.append(number(result))
    check(max(results) - min(results) > 0.05, "the result does not depend on the covariances")


@requirement(
    FD,
    "F5",
    "eigvalsh reads only one triangle of its argument, so symmetrize the sandwich first.",
    weight=1,
    id="the_sandwich_is_symmetrized",
)
@both_dtypes
def test_sandwich_is_symmetrized(student, dtype):
    """Asymmetric round-off in a covariance does not affect the eigenvalues."""
    eps = torch.finfo(dtype).eps
    covariance = torch.tensor([[1, 0, 0], [0, 0, 4 * eps], [0, -4 * eps, 0]], dtype=dtype)
    origin = torch.zeros(3, dtype=dtype)
    identity = torch.eye(3, dtype=dtype)
    symmetric_inputs = [origin, oracle.symmetrize(covariance), origin, identity]
    expected = compute_baseline_distance(student, symmetric_inputs)

    for asymmetric in (covariance, covariance.T):
        result = student.frechet_distance(origin, asymmetric, origin.clone(), identity.clone())
        assert_near(result, expected, 64 * eps)


@requirement(
    FD,
    "F6",
    "Two Gaussians with equal means and zero covariances must give exactly 0.",
    weight=0.5,
    id="no_jitter_or_floor",
)
@both_dtypes
def test_distance_adds_no_jitter_or_floor(student, dtype):
    """No constant, however small, is added to a covariance or an eigenvalue."""
    eps = torch.finfo(dtype).eps
    tiny_variance = torch.finfo(dtype).tiny * 2**10
    # A correct answer gives 0. A wrong coefficient of a term gives another value.
    unit_distance = number(compute_diagonal_distance(student, [1], [1], dtype))
    for generated, reference, expected, tolerance in [
        ([0, 0], [0, 0], 0, 0),
        ([tiny_variance, 0], [0, 0], tiny_variance, tiny_variance / 1000),
        ([0, 0], [0, tiny_variance], tiny_variance, tiny_variance / 1000),
        ([1, 0], [0, 1], 2, 16 * eps),
        ([1, 0], [1, 0], unit_distance, 16 * eps),
        ([1, 0], [1, 1], unit_distance + 1, 16 * eps),
        ([1, 1], [1, 0], unit_distance + 1, 16 * eps),
    ]:
        result = compute_diagonal_distance(student, generated, reference, dtype)
        assert_near(result, expected, tolerance, f"variances {generated} and {reference}")


@requirement(
    FD,
    "F6",
    "Check for a threshold above zero. A tiny eigenvalue has a much larger square root.",
    weight=0.5,
    id="small_eigenvalues_are_kept",
)
@both_dtypes
def test_small_positive_eigenvalues_are_preserved(student, dtype):
    """Small positive eigenvalues are not rounded to zero."""
    eps = torch.finfo(dtype).eps
    root = 512 * eps
    # A correct answer gives 0. A wrong coefficient of the square-root term gives another value.
    unit_distance = number(compute_diagonal_distance(student, [1], [1], dtype))
    expected = (1 - root) ** 2 + unit_distance * (1 + root)
    for generated, reference in [([1, root**2], [1, 1]), ([1, 1], [1, root**2])]:
        result = compute_diagonal_distance(student, generated, reference, dtype)
        assert_near(result, expected, 32 * eps, f"variances {generated} and {reference}")


@requirement(
    FD,
    "F7",
    "Check for clamp, relu or abs applied after the four terms are added.",
    weight=0.5,
    id="the_distance_is_not_clamped",
)
@both_dtypes
def test_negative_distance_is_not_clamped(student, dtype):
    """A distance that is slightly negative by round-off is returned unchanged."""
    eps = torch.finfo(dtype).eps
    self_distance = number(compute_diagonal_distance(student, [1, 0], [1, 0], dtype))

    result = compute_diagonal_distance(student, [1, -12 * eps], [1, 0], dtype)

    assert_near(result, self_distance - 12 * eps, 8 * eps)


@requirement(
    FD,
    "F3",
    "Check for a global variable or cache that keeps a value between calls.",
    weight=2,
    id="each_call_stands_alone",
)
def test_distance_keeps_no_state_between_calls(student, rng):
    """A second call uses the current values of its arguments, even in the same tensor objects."""
    inputs = oracle.sample_problem(rng, 3).copy_inputs()
    second = oracle.sample_problem(rng, 3)
    expected = compute_baseline_distance(student, second.gaussians)
    student.frechet_distance(*inputs)
    for tensor, values in zip(inputs, second.gaussians, strict=True):
        tensor.detach().copy_(values)

    result = student.frechet_distance(*inputs)

    assert_near(result, expected, TOLERANCE * second.error_scale, "the second call")


@requirement(
    LOSS,
    "N1",
    "Divide each distance by its own magnitude, before you sum over the representations.",
    weight=1,
    id="separate_normalization",
)
def test_each_distance_is_normalized_separately(student, rng):
    """Far above eps, rescaling each distance by its own factor does not change the loss."""
    distances, weights = sample_loss_inputs(rng, 4)
    weights *= float64([1, 3, 9, 27])
    expected = compute_baseline_loss(student, 1e6 * distances, weights)

    for factors in ([1e12, 1e9, 1e6, 1e7], [1e6, 1e7, 1e9, 1e12]):
        result = student.normalized_fd_loss(float64(factors) * distances, weights.clone(), 0.01)
        assert_near(result, expected, TOLERANCE * abs(expected), f"distances times {factors}")


@requirement(
    LOSS,
    "N1",
    "Multiply each term by its weight, once. Do not divide by R or by the sum of the weights.",
    weight=1,
    id="weight_factors",
)
def test_large_distances_contribute_their_weights(student, rng):
    """Far above eps, each distance contributes its weight to the loss."""
    distances, weights = sample_loss_inputs(rng, 5)

    result = compute_baseline_loss(student, 1e6 * distances, weights)

    assert_near(float64(result), weights.sum().item(), 0.1)


@requirement(
    LOSS,
    "N1",
    "Give each distance its own denominator, then sum the weighted terms.",
    weight=1,
    id="the_loss_is_a_weighted_sum",
)
@both_dtypes
def test_loss_equals_weighted_sum(student, rng, dtype):
    """The loss is the sum of w * d / (d + eps), with no further normalization."""
    for count in (1, 4, 70):
        distances, weights = sample_loss_inputs(rng, count, dtype)

        result = student.normalized_fd_loss(distances, weights, eps=0.01)

        expected = oracle.compute_loss(distances, weights, 0.01).item()
        assert_near(result, expected, TOLERANCE * expected, f"R = {count}")


@requirement(
    LOSS,
    "N1",
    "Check for a division by zero, or a special case, when a weight or a distance is zero.",
    weight=1,
    id="zero_weights_and_distances",
)
def test_zero_weights_and_distances_contribute_zero(student):
    """A zero weight or distance contributes zero. If all are zero, the loss is a zero tensor."""
    for distances, weights, expected in [
        ([1, 0.03, 0], [0, 2, 5], 1.5),
        ([1, 3], [0, 0], 0),
        ([0, 0], [1, 2], 0),
    ]:
        result = student.normalized_fd_loss(float64(distances), float64(weights), eps=0.01)

        assert_near(result, expected, TOLERANCE, f"distances {distances}, weights {weights}")
        assert_tensor(result)


@requirement(
    LOSS,
    "N5",
    "Use the eps argument itself, with no hard-coded value, added constant or floor.",
    weight=1,
    id="any_positive_epsilon",
)
def test_loss_uses_given_epsilon(student, rng):
    """The eps argument is used unchanged, whether tiny or large."""
    for eps in (1e-60, 1e-9, 0.1, 3, 1e6):
        ratio = oracle.sample_uniform(rng, 1, 0.2, 3)

        result = student.normalized_fd_loss(ratio * eps, float64([1]), eps)

        assert_near(result, (ratio / (ratio + 1)).item(), TOLERANCE, f"eps = {eps}")


@requirement(
    LOSS,
    "N5",
    "Compare the default value of eps in your signature with the handout's.",
    weight=1.25,
    id="the_default_epsilon",
)
def test_epsilon_has_documented_default(student):
    """The default value of eps is 0.01."""
    for distance, expected in [(0.03, 0.75), (0.01, 0.5)]:
        result = student.normalized_fd_loss(float64([distance]), float64([1]))
        assert_near(result, expected, TOLERANCE)


@requirement(
    LOSS,
    "N6",
    "Round-off can make a distance negative. Do not clamp it or take its absolute value.",
    weight=1,
    id="tiny_negative_distances",
)
@both_dtypes
def test_loss_uses_negative_distances_unchanged(student, dtype):
    """A negative distance with d + eps > 0 is used unchanged in numerator and denominator."""
    for distance in (-(2**-40), -(2**-7), -15 * 2**-10):
        distances = torch.tensor([distance], dtype=dtype)
        weights = torch.ones(1, dtype=dtype)

        result = student.normalized_fd_loss(distances, weights, eps=2**-6)

        expected = distance / (distance + 2**-6)
        assert_near(result, expected, TOLERANCE * abs(expected), f"d = {distance}")


@requirement(
    LOSS,
    "N2",
    "Check the dtype of every intermediate tensor, including any that you create from eps.",
    weight=0.5,
    id="loss_keeps_float64_precision",
)
def test_loss_preserves_float64_precision(student, rng):
    """With float64 inputs, the loss has float64 accuracy."""
    distances, weights = sample_loss_inputs(rng, 5)

    result = student.normalized_fd_loss(distances, weights, eps=0.3)

    pairs = zip(distances.tolist(), weights.tolist(), strict=True)
    assert_near(result, math.fsum(w * d / (d + 0.3) for d, w in pairs), 1e-12)


@requirement(
    LOSS,
    "N3",
    "Check for a global variable, cache or running average that keeps a value between calls.",
    weight=1.25,
    id="loss_keeps_no_state",
)
def test_loss_keeps_no_state_between_calls(student, rng):
    """A second loss uses the current values of its arguments, even in the same tensor objects."""
    distances, weights = sample_loss_inputs(rng, 3)
    second_distances, second_weights = 4 + distances, 2 * weights
    expected = compute_baseline_loss(student, second_distances, second_weights)
    student.normalized_fd_loss(distances, weights, 0.01)
    distances.copy_(second_distances)
    weights.copy_(second_weights)

    result = student.normalized_fd_loss(distances, weights, 0.01)

    assert_near(result, expected, TOLERANCE * abs(expected), "the second call")
