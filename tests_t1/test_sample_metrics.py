"""T1, hidden: cases that can be checked by hand, each isolating one term, score or rule.

A plain number stands for a row with d = 1. Points lie on a boundary only in the tests of
boundaries and of edge inputs. There the rows have integer norms and exact means, so every method
of computing a distance is exact. A weight is a percentage of its function's points.
"""

import functools
from types import SimpleNamespace
from typing import NamedTuple

import torch

from fdkit.harness.expect import (
    assert_near,
    both_dtypes,
    check,
    deterministic,
    float64,
    pair,
    requirement,
)
from oracles import sample_metrics as oracle
from oracles.sample_metrics_checks import (
    DENSITY_COVERAGE,
    KID,
    PRECISION_RECALL,
    SCORE_NAMES,
    TOLERANCE,
    assert_nontrivial,
    assert_scores_near,
    assert_scores_within,
    compute_scores,
    unpack_scores,
)

pytestmark = deterministic

SHAPES = ((9, 14, 1), (31, 27, 3), (12, 12, 12), (8, 11, 70))  # M, N, d


class Case(NamedTuple):
    """Query points, ball centres, k, and the expected scores."""

    points: list
    centers: list
    k: int
    inside_fraction: float  # the fraction of the points that are in any ball
    density: float
    coverage: float


# The vertices of a regular simplex with sides of 1. Every ball has radius 1, whichever neighbour
# sets it and whether or not it is squared, so these cases test only the counting. Multiplying a
# vertex by 1.5 puts it in its own ball only, and a sum of two vertices is in the balls of both.
SIMPLEX = torch.eye(7, dtype=torch.float64) / 2**0.5
IN_ONE_BALL = (1.5 * SIMPLEX).tolist()
IN_TWO_BALLS = (SIMPLEX[:-1] + SIMPLEX[1:]).tolist()
IN_NO_BALL = (9 * SIMPLEX).tolist()
IN_ALL_BALLS = (SIMPLEX / 8).tolist()
VERTICES = SIMPLEX.tolist()
COUNTS = [
    Case([IN_ONE_BALL[0], *IN_TWO_BALLS[:3], IN_NO_BALL[0]], VERTICES, 2, 4 / 5, 7 / 10, 4 / 7),
    Case(IN_ONE_BALL[:3] + IN_TWO_BALLS[3:5] + IN_NO_BALL[:4], VERTICES, 3, 5 / 9, 7 / 27, 6 / 7),
    Case(IN_ALL_BALLS[:2] + IN_ONE_BALL[:1] + IN_NO_BALL[:1], VERTICES, 2, 3 / 4, 15 / 8, 7 / 7),
]
OVERLAPS = [
    # Balls (-4, 4), (0, 8), (8, 12) and (10, 14).
    Case([1, 3, 7, 17, -7], [0, 4, 10, 12], 1, 3 / 5, 5 / 5, 2 / 4),
    # Balls (-10, 10), (8, 12) and (10, 14): 7 is inside one, but not that of its nearest row.
    Case([7, 15, 31], [0, 10, 12], 1, 1 / 3, 1 / 3, 1 / 3),
    # Balls (-2, 2), (0, 4), (2, 10) and (6, 34).
    Case([1, 33, 41], [0, 2, 6, 20], 1, 2 / 3, 3 / 3, 3 / 4),
]
RANKS = [
    # The left ends of the balls are -2, 0, 2, 6; then -6, -2, 0, 2; then -14, -10, -2, 0.
    Case([-1, -5, -13, -15], [0, 2, 6, 14], 1, 1 / 4, 1 / 4, 1 / 4),
    Case([-1, -5, -13, -15], [0, 2, 6, 14], 2, 2 / 4, 3 / 8, 2 / 4),
    Case([-1, -5, -13, -15], [0, 2, 6, 14], 3, 3 / 4, 6 / 12, 3 / 4),
]
DISCS = [
    # Two discs of radius 5. An L1 ball would exclude (3, 3), and an L-infinity ball include (4, 4).
    Case([[3, 3], [4, 4], [9, 9]], [[0, 0], [-5, 0]], 1, 1 / 3, 1 / 3, 1 / 2),
    Case([[3, 3], [4, 4], [-2, 1], [-8, -3]], [[0, 0], [-5, 0]], 1, 3 / 4, 4 / 4, 2 / 2),
]
EDGE_INPUTS = [
    Case([1, 9], [0, 2], 1, 1 / 2, 2 / 2, 2 / 2),  # two rows each
    Case([0, 0], [0, 0], 1, 0, 0, 0),  # all rows zero
    Case([3, 3, 3], [3, 3, 3, 3], 2, 0, 0, 0),  # all rows equal
    Case([3, 4], [3, 3, 3], 1, 0, 0, 0),  # all centres equal
    Case([1, 1, 1], [0, 2, 10], 1, 3 / 3, 6 / 3, 2 / 3),  # all points equal
    Case([101, 103], [0, 2, 6], 1, 0, 0, 0),  # distant sets
    Case([0, 2, 6, 16], [0, 2, 6, 16], 1, 1, 1, 1),  # equal sets
    # Balls (-2, 2), (0, 4), (2, 10) and (6, 26).
    Case([-2, 1, 4, 26], [0, 2, 6, 16], 1, 2 / 4, 3 / 4, 3 / 4),
    # Two discs of radius 5, with three points on their boundaries.
    Case([[3, 4], [0, 5], [-9, 0], [-10, 0]], [[0, 0], [-5, 0]], 1, 1 / 4, 1 / 4, 1 / 2),
    # Two balls of radius zero, (4, 12) and (8, 16).
    Case([0, 9, 21, 30], [0, 0, 8, 12], 1, 1 / 4, 2 / 4, 2 / 4),
]
DUPLICATES = [
    # Two empty balls, (4, 12) and (8, 16); then (-8, 8) twice, (0, 16) and (0, 24).
    Case([1, -3, 9, 9, -9], [0, 0, 8, 12], 1, 2 / 5, 4 / 5, 2 / 4),
    Case([1, -3, 9, 9, -9], [0, 0, 8, 12], 2, 4 / 5, 10 / 10, 4 / 4),
    # Balls (-6, 2), (-2, 2), (-2, 6) and (0, 20): both neighbours of 0 are 2 away.
    Case([-7, -3, 25], [-2, 0, 2, 10], 2, 1 / 3, 1 / 6, 1 / 4),
]
# For every k, the k-th point is on the boundary of the ball of 0, and the earlier ones are inside.
BOUNDARY_POINTS, BOUNDARY_CENTERS = [-2, -6, -14, -30, -62, -126], [0, 2, 6, 14, 30, 62]
# The ball of 0 contains the first k points.
DEFAULT_K_SETS = [-1, -5, -13, -29, -61, -125, -201], [0, 2, 6, 14, 30, 62, 126]


def to_features(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype).reshape(len(values), -1)


def compute_kid(student, generated, reference, dtype=torch.float64):
    sets = to_features(generated, dtype), to_features(reference, dtype)
    return compute_scores(student, KID, *sets)[0]


def assert_kid(student, generated, reference, expected, dtype=torch.float64):
    actual = compute_kid(student, generated, reference, dtype)
    assert_near(float64(actual), expected, 10 * TOLERANCE, f"{generated} against {reference}")


def assert_kid_difference(student, first_sets, second_sets, expected):
    """Assert the difference of two KIDs, in which the terms that they share cancel."""
    actual = compute_kid(student, *first_sets) - compute_kid(student, *second_sets)
    assert_near(float64(actual), expected, 10 * TOLERANCE, f"{first_sets} minus {second_sets}")


def compute_ball_scores(
    student, function_name, points, centers, k, dtype=torch.float64, score_names=None
):
    """Return by name the scores that count `points` in the balls of `centers`."""
    sets = to_features(points, dtype), to_features(centers, dtype)
    names = SCORE_NAMES[function_name]
    if function_name == DENSITY_COVERAGE:
        return dict(zip(names, compute_scores(student, function_name, *sets, k), strict=True))
    return {
        name: compute_scores(student, function_name, *ordered_sets, k)[index]
        for index, (name, ordered_sets) in enumerate(zip(names, [sets, sets[::-1]], strict=True))
        if name in (score_names or names)
    }


def assert_cases(student, function_name, cases, score_names=None, dtype=torch.float64):
    """Assert the scores in `score_names`, by default both, for each of `cases`."""
    for case in cases:
        actual = compute_ball_scores(student, function_name, *case[:3], dtype, score_names)
        for name in score_names or actual:
            expected = getattr(case, name, case.inside_fraction)
            assert_near(float64(actual[name]), expected, TOLERANCE, f"{name} in {case}")


def correct_score_order(student, function_name):
    """Return `student`, or if it returns two correct scores in reverse order, a corrected proxy.

    The tests of the balls use this, so that a reversed tuple costs only the tests of the scores.
    """
    generated, reference, intervals = draw_cases(0, function_name, (SHAPES[1],))[0]
    actual = compute_scores(student, function_name, generated, reference)
    if any(
        not abs(score - expected.midpoint) <= expected.tolerance
        for score, expected in zip(reversed(actual), intervals, strict=True)
    ):
        return student

    def call_and_reverse(*args, **kwargs):
        return pair(getattr(student, function_name)(*args, **kwargs))[::-1]

    return SimpleNamespace(**{function_name: call_and_reverse})


@functools.cache
def draw_cases(seed, function_name, shapes, dtype=torch.float64):
    """Return (generated, reference, the oracle's intervals at k = 2) for each of `shapes`."""
    rng = torch.Generator().manual_seed(seed)
    cases = []
    for shape in shapes:
        sets = [rows.to(dtype) for rows in oracle.draw_random_sets(rng, *shape)]
        cases.append((*sets, oracle.compute_scores(function_name, *sets, 2)))
    return cases


def assert_matches_oracle_for_all_shapes(student, function_name, rng, dtype):
    for *sets, intervals in draw_cases(rng.initial_seed(), function_name, SHAPES, dtype):
        actual = compute_scores(student, function_name, *sets)
        description = f"shapes {[tuple(rows.shape) for rows in sets]}"
        assert_scores_within(function_name, actual, intervals, description)


def assert_shift_acts_like(student, function_name, shift, large_shift, dtype=torch.float64):
    """Assert that points on boundaries score the same after `shift` as after `large_shift`.

    A positive shift moves the points into the balls. The submission is compared with itself, so
    an error in a radius or a divisor does not fail this assertion.
    """
    actual, expected = (
        compute_ball_scores(
            student,
            function_name,
            [point + offset for point in BOUNDARY_POINTS],
            BOUNDARY_CENTERS,
            2,
            dtype,
        )
        for offset in (shift, large_shift)
    )
    for name in actual:
        description = f"{name} of points shifted from a boundary by {shift}"
        assert_near(float64(actual[name]), expected[name], TOLERANCE, description)


def assert_resolves_float64_distances(student, function_name):
    assert_nontrivial(student, function_name)
    for sign in (1, -1):
        assert_shift_acts_like(student, function_name, sign * 2**-30, sign / 4)


def assert_default_k(student, function_name, expected_k):
    assert_nontrivial(student, function_name)
    actual, expected = (
        compute_ball_scores(student, function_name, *DEFAULT_K_SETS, k) for k in (None, expected_k)
    )
    for name in actual:
        assert_near(float64(actual[name]), expected[name], TOLERANCE, f"{name} without k")


@functools.cache
def draw_successive_sets(seed):
    """Return three pairs of sets with one shape and different scales."""
    rng = torch.Generator().manual_seed(seed)
    return [
        [factor * rows for rows in oracle.draw_unambiguous_sets(rng, 23, 23, 2, k=2)]
        for factor in (1, 8, 1 / 8)
    ]


def assert_calls_are_independent(student, function_name, rng, *k):
    """Compare calls on two reused tensors with calls on new tensors that have the same scores.

    Those hold the sets swapped for KID, and the rows reversed otherwise. This also exposes a cache
    whose key is a shape.
    """
    assert_nontrivial(student, function_name)
    all_sets = draw_successive_sets(rng.initial_seed())
    buffers = [rows.clone() for rows in all_sets[0]]
    all_scores = []
    for sets in all_sets:
        for buffer, rows in zip(buffers, sets, strict=True):
            buffer.copy_(rows)
        result = getattr(student, function_name)(*buffers, *k)
        all_scores.append(unpack_scores(function_name, result))

    for sets, actual in zip(all_sets, all_scores, strict=True):
        equivalent_sets = sets[::-1] if function_name == KID else [rows.flip(0) for rows in sets]
        expected = compute_scores(student, function_name, *equivalent_sets, *k)
        assert_scores_near(function_name, actual, expected, "with reused tensors")


@requirement(
    KID,
    "K1",
    "Check the sum over pairs of generated rows, and its divisor.",
    weight=2,
    id="kid_generated_term",
)
def test_kid_generated_term(student):
    """The term within the generated set is the mean of the kernel over its pairs."""
    # Against rows of zeros, the other two terms are constant.
    zeros = [0, 0]
    assert_kid_difference(student, ([1, 2, 3], zeros), ([0, 1, 2], zeros), 434 / 3 - 29 / 3)


@requirement(
    KID,
    "K1",
    "Check the sum over pairs of reference rows, and its divisor.",
    weight=2,
    id="kid_reference_term",
)
def test_kid_reference_term(student):
    """The term within the reference set is the mean of the kernel over its pairs."""
    zeros = [0, 0]
    assert_kid_difference(student, (zeros, [1, 2, 3]), (zeros, [0, 1, 2]), 434 / 3 - 29 / 3)


@requirement(
    KID,
    "K1",
    "Check the sign, the factor and the divisor of the sum across the sets.",
    weight=3,
    id="kid_cross_term",
)
def test_kid_cross_term(student):
    """The term across the sets is minus twice the mean of the kernel over all pairs."""
    # Negating one set leaves both within-set terms unchanged.
    assert_kid_difference(student, ([3, 4], [0, -1, -2]), ([3, 4], [0, 1, 2]), 2 * (1263 + 501) / 6)


@requirement(
    KID,
    "K1",
    "Check that the kernel adds 1 and then takes the third power.",
    weight=1,
    id="kid_kernel_is_cubic",
)
def test_kid_kernel_is_cubic(student):
    """In one dimension the kernel is the cube of the product plus one."""
    # Only the generated term varies, and its factor cancels in a ratio of differences.
    low, middle, high = (compute_kid(student, [x, x + 1], [0, 0]) for x in (1, 2, 3))

    check(middle != low, f"KID is {low!r} for two different generated sets")
    ratio = float64((high - low) / (middle - low))
    assert_near(ratio, (13**3 - 3**3) / (7**3 - 3**3), TOLERANCE, "the ratio of two differences")


@requirement(
    KID,
    "K2",
    "For M = N = 2, list the pairs in each of the three sums, and compare with your code.",
    weight=3,
    id="kid_of_equal_sizes",
)
@both_dtypes
def test_kid_of_equal_sizes(student, dtype):
    """With M = N, self-pairs are left out within the sets, and no pair is left out across them."""
    assert_kid(student, [1, 2], [0, 1], 27 + 1 - 2 * 37 / 4, dtype)
    assert_kid(student, [1, 3], [-1, 0], 64 + 1 - 2 * -6 / 4, dtype)
    assert_kid(student, [-1, 1], [0, 1], 0 + 1 - 2 * 10 / 4, dtype)


@requirement(
    KID,
    "K1",
    "Check that each of the three sums is divided by its own number of pairs.",
    weight=1,
    id="kid_of_unequal_sizes",
)
@both_dtypes
def test_kid_of_unequal_sizes(student, dtype):
    """KID matches its definition when M < N and when M > N."""
    assert_kid(student, [1, 2], [0, -1, 1], 27 + 2 / 3 - 2 * 36 / 6, dtype)
    assert_kid(student, [1, 2, 0], [-1, 0], 29 / 3 + 1 - 2 * 3 / 6, dtype)


@requirement(
    KID,
    "K1",
    "Check that d is the number of columns, and that it divides only the dot product.",
    weight=2,
    id="kid_in_any_dimension",
)
@both_dtypes
def test_kid_in_any_dimension(student, rng, dtype):
    """KID matches its definition, whether d is below, at or above the number of rows."""
    assert_matches_oracle_for_all_shapes(student, KID, rng, dtype)


@requirement(
    KID,
    "K2",
    "Identify a self-pair by its row indices, not by equal values.",
    weight=1,
    id="kid_with_duplicates",
)
def test_kid_with_duplicates(student):
    """Equal rows at different indices are a pair like any other."""
    assert_kid(student, [1, 1, 2], [0, 0, 1], 62 / 3 + 1 - 2 * 49 / 9)
    assert_kid(student, [2, 2], [1, 1], 125 + 8 - 2 * 27)


@requirement(
    KID,
    "K1",
    "Check for special handling of equal rows, equal sets or zeros: none is needed.",
    weight=3,
    id="kid_on_edge_inputs",
)
@both_dtypes
def test_kid_on_edge_inputs(student, dtype):
    """KID follows its definition when all rows are equal or zero, and for equal sets."""
    assert_kid(student, [0, 0], [0, 0, 0], 0, dtype)
    assert_kid(student, [2, 2, 2], [2, 2], 0, dtype)
    assert_kid(student, [1, 2], [0, 0], 27 + 1 - 2, dtype)
    assert_kid(student, [1, 1, 1], [-1, 2], 8 - 1 - 2 * 27 / 2, dtype)
    assert_kid(student, [0, 1, 2], [0, 1, 2], 2 * 29 / 3 - 2 * 192 / 9, dtype)


@requirement(
    KID,
    "K3",
    "Check for a clamp or an absolute value applied to the sum of the three terms.",
    weight=8,
    id="negative_kid",
)
@both_dtypes
def test_negative_kid_is_not_clipped(student, dtype):
    """A negative estimate is returned as it is, also for a set against itself."""
    assert_nontrivial(student, KID)
    features = to_features([-1, 1], dtype)

    copy_score = compute_kid(student, [-1, 1], [-1, 1], dtype)
    same_tensor_result = student.kernel_distance(features, features)

    # The exact value is -8. The other tests check the magnitude of negative estimates.
    check(copy_score < -TOLERANCE, f"expected a negative KID for equal sets, got {copy_score!r}")
    assert_near(same_tensor_result, copy_score, TOLERANCE, "one tensor twice")


@requirement(
    KID,
    "G6",
    "Check that no intermediate tensor is float32 when the inputs are float64.",
    weight=1,
    id="kid_keeps_float64_precision",
)
def test_kid_keeps_float64_precision(student, rng):
    """With float64 inputs KID is computed in float64 precision."""
    for *sets, (interval,) in draw_cases(rng.initial_seed(), KID, SHAPES[:2]):
        tolerance = interval.tolerance * 1e-12 / oracle.KERNEL_ROUND_OFF

        (actual,) = compute_scores(student, KID, *sets)

        assert_near(float64(actual), interval.midpoint, tolerance)


@requirement(
    KID,
    "G2",
    "Check for a global variable or cache that keeps a value between calls.",
    weight=3,
    id="each_kid_stands_alone",
)
def test_kid_ignores_earlier_calls(student, rng):
    """Each call uses the current values of its arguments, even if the tensors are reused."""
    assert_calls_are_independent(student, KID, rng)


@requirement(
    PRECISION_RECALL,
    "P1",
    "Test generated rows against reference balls, and count each row at most once.",
    weight=2,
    id="precision",
)
@both_dtypes
def test_precision_counts_generated_rows_in_reference_balls(student, dtype):
    """Precision is the fraction of generated rows inside any reference ball."""
    assert_cases(student, PRECISION_RECALL, COUNTS, ["precision"], dtype)


@requirement(
    PRECISION_RECALL,
    "P2",
    "Test reference rows against balls whose radii come from the generated set.",
    weight=2,
    id="recall",
)
@both_dtypes
def test_recall_counts_reference_rows_in_generated_balls(student, dtype):
    """Recall is the fraction of reference rows inside any generated ball."""
    assert_cases(student, PRECISION_RECALL, COUNTS, ["recall"], dtype)


@requirement(
    PRECISION_RECALL,
    "P1",
    "Compare each distance with the radius of its own ball, and test every ball.",
    weight=2,
    id="precision_with_unequal_radii",
)
def test_precision_with_unequal_radii(student):
    """Precision follows its definition when the balls overlap and differ in size."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, OVERLAPS + RANKS[1:], ["precision"])


@requirement(
    PRECISION_RECALL,
    "P2",
    "Compare each distance with the radius of its own ball, and test every ball.",
    weight=2,
    id="recall_with_unequal_radii",
)
def test_recall_with_unequal_radii(student):
    """Recall follows its definition when the balls overlap and differ in size."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, OVERLAPS + RANKS[1:], ["recall"])


@requirement(
    PRECISION_RECALL,
    "P1",
    "Test every ball, not only the one whose centre is nearest.",
    weight=8,
    id="precision_and_recall_use_every_ball",
)
def test_precision_and_recall_use_every_ball(student):
    """A row inside a large ball counts, even if the centre of a small ball is nearer."""
    student = correct_score_order(student, PRECISION_RECALL)
    # Seven small balls near 0, and one around 1 with a radius of about 1 for any k.
    centers = [*(index / 256 for index in range(7)), 1]
    points = [0.375, *range(10, 17)]

    assert_cases(student, PRECISION_RECALL, [Case(points, centers, 2, 1 / 8, 1 / 16, 1 / 8)])


@requirement(
    PRECISION_RECALL,
    "B1",
    "The smallest distance from a row to its own set is to itself. Check your index.",
    weight=1,
    id="precision_and_recall_radii",
)
def test_precision_and_recall_use_kth_neighbor_radius(student):
    """Each radius is the distance to the k-th nearest other row, for every valid k."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, RANKS)


@requirement(
    PRECISION_RECALL,
    "B1",
    "Check that distances and radii are Euclidean, and either both squared or neither.",
    weight=2,
    id="precision_and_recall_in_any_dimension",
)
@both_dtypes
def test_precision_and_recall_in_any_dimension(student, rng, dtype):
    """The balls are Euclidean, whether d is below, at or above the number of rows."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, DISCS, dtype=dtype)
    assert_matches_oracle_for_all_shapes(student, PRECISION_RECALL, rng, dtype)


@requirement(
    PRECISION_RECALL,
    "B3",
    "Check the comparison for a point whose distance equals the radius.",
    weight=1,
    id="precision_and_recall_on_boundaries",
)
@both_dtypes
def test_precision_and_recall_exclude_boundary_points(student, dtype):
    """A point on the boundary of a ball is outside it."""
    assert_nontrivial(student, PRECISION_RECALL)
    assert_shift_acts_like(student, PRECISION_RECALL, 0, -1 / 4, dtype)


@requirement(
    PRECISION_RECALL,
    "B2",
    "Exclude only the row itself from its neighbours, not every row at distance zero.",
    weight=1,
    id="precision_and_recall_with_duplicates",
)
def test_precision_and_recall_with_duplicates(student):
    """Duplicate rows, and rows that are equally far away, each count as a neighbour."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, DUPLICATES)


@requirement(
    PRECISION_RECALL,
    "B3",
    "Try two rows, equal rows, equal sets and distant sets. A ball of radius zero is empty.",
    weight=3,
    id="precision_and_recall_on_edge_inputs",
)
@both_dtypes
def test_precision_and_recall_on_edge_inputs(student, dtype):
    """The scores follow their definitions for two rows, empty balls, and values of 0 or 1."""
    student = correct_score_order(student, PRECISION_RECALL)

    assert_cases(student, PRECISION_RECALL, EDGE_INPUTS, dtype=dtype)


@requirement(
    PRECISION_RECALL,
    "P3",
    "Compare the default value of k in your signature with the handout's.",
    weight=2,
    id="precision_and_recall_default_k",
)
def test_precision_and_recall_default_k(student):
    """The default value of k is 3."""
    assert_default_k(student, PRECISION_RECALL, 3)


@requirement(
    PRECISION_RECALL,
    "G6",
    "Check that distances stay float64, and are compared without rounding or tolerance.",
    weight=1,
    id="precision_and_recall_keep_float64_precision",
)
def test_precision_and_recall_keep_float64_precision(student):
    """With float64 inputs, a point that is only just inside a ball is inside."""
    assert_resolves_float64_distances(student, PRECISION_RECALL)


@requirement(
    PRECISION_RECALL,
    "G2",
    "Check for a global variable or cache that keeps a value between calls.",
    weight=3,
    id="each_precision_and_recall_stands_alone",
)
def test_precision_and_recall_ignore_earlier_calls(student, rng):
    """Each call uses the current values of its arguments, even if the tensors are reused."""
    assert_calls_are_independent(student, PRECISION_RECALL, rng, 2)


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Count every pair of a ball and a row inside it, and check the divisor.",
    weight=3,
    id="density",
)
@both_dtypes
def test_density_counts_every_membership(student, dtype):
    """Density counts every ball that contains a generated row, and divides by k and M."""
    assert_cases(student, DENSITY_COVERAGE, COUNTS, ["density"], dtype)


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Density is not a fraction. Check for a clamp, or a row that is counted only once.",
    weight=3,
    id="density_above_one",
)
def test_density_can_exceed_one(student):
    """Density exceeds one when generated rows lie in more than k balls on average."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    # The ratio of two densities with equal k, M and N does not depend on the divisor.
    sparse, dense = (
        compute_ball_scores(student, DENSITY_COVERAGE, points, VERTICES, 2)["density"]
        for points in (IN_ONE_BALL[:3], IN_ALL_BALLS[:3])
    )

    check(dense > 1, f"expected a density above 1 for rows that are in all 7 balls, got {dense!r}")
    assert_near(float64(7 * sparse), dense, TOLERANCE, "7 times the density of rows in one ball")


@requirement(
    DENSITY_COVERAGE,
    "D2",
    "Coverage is a fraction of the reference balls. Check the axis that you reduce.",
    weight=3,
    id="coverage",
)
@both_dtypes
def test_coverage_counts_nonempty_reference_balls(student, dtype):
    """Coverage is the fraction of reference balls that contain a generated row."""
    assert_cases(student, DENSITY_COVERAGE, COUNTS, ["coverage"], dtype)


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Compare each distance with the radius of its own ball, and test every ball.",
    weight=1,
    id="density_with_unequal_radii",
)
def test_density_with_unequal_radii(student):
    """Density follows its definition when the balls overlap and differ in size."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, OVERLAPS + RANKS[1:], ["density"])


@requirement(
    DENSITY_COVERAGE,
    "D2",
    "Compare each distance with the radius of its own ball, and test every ball.",
    weight=1,
    id="coverage_with_unequal_radii",
)
def test_coverage_with_unequal_radii(student):
    """Coverage follows its definition when the balls overlap and differ in size."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, OVERLAPS + RANKS[1:], ["coverage"])


@requirement(
    DENSITY_COVERAGE,
    "B1",
    "The smallest distance from a row to its own set is to itself. Check your index.",
    weight=2,
    id="density_and_coverage_radii",
)
def test_density_and_coverage_use_kth_neighbor_radius(student):
    """Each radius is the distance to the k-th nearest other row, for every valid k."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, RANKS)


@requirement(
    DENSITY_COVERAGE,
    "B1",
    "Check that distances and radii are Euclidean, and either both squared or neither.",
    weight=3,
    id="density_and_coverage_in_any_dimension",
)
@both_dtypes
def test_density_and_coverage_in_any_dimension(student, rng, dtype):
    """The balls are Euclidean, whether d is below, at or above the number of rows."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, DISCS, dtype=dtype)
    assert_matches_oracle_for_all_shapes(student, DENSITY_COVERAGE, rng, dtype)


@requirement(
    DENSITY_COVERAGE,
    "B3",
    "Check the comparison for a point whose distance equals the radius.",
    weight=2,
    id="density_and_coverage_on_boundaries",
)
@both_dtypes
def test_density_and_coverage_exclude_boundary_points(student, dtype):
    """A point on the boundary of a ball is outside it."""
    assert_nontrivial(student, DENSITY_COVERAGE)
    assert_shift_acts_like(student, DENSITY_COVERAGE, 0, -1 / 4, dtype)


@requirement(
    DENSITY_COVERAGE,
    "B2",
    "Exclude only the row itself from its neighbours, not every row at distance zero.",
    weight=2,
    id="density_and_coverage_with_duplicates",
)
def test_density_and_coverage_with_duplicates(student):
    """Duplicate rows, and rows that are equally far away, each count as a neighbour."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, DUPLICATES)


@requirement(
    DENSITY_COVERAGE,
    "B3",
    "Try two rows, equal rows, equal sets and distant sets. A ball of radius zero is empty.",
    weight=5,
    id="density_and_coverage_on_edge_inputs",
)
@both_dtypes
def test_density_and_coverage_on_edge_inputs(student, dtype):
    """The scores follow their definitions for two rows, empty balls, and values of 0 or 1."""
    student = correct_score_order(student, DENSITY_COVERAGE)

    assert_cases(student, DENSITY_COVERAGE, EDGE_INPUTS, dtype=dtype)
    # k is at its maximum, and above M.
    assert_cases(student, DENSITY_COVERAGE, [Case([-1, -5], [0, 2, 6, 14], 3, 1, 5 / 6, 3 / 4)])


@requirement(
    DENSITY_COVERAGE,
    "D3",
    "Compare the default value of k in your signature with the handout's.",
    weight=1,
    id="density_and_coverage_default_k",
)
def test_density_and_coverage_default_k(student):
    """The default value of k is 5."""
    assert_default_k(student, DENSITY_COVERAGE, 5)


@requirement(
    DENSITY_COVERAGE,
    "G6",
    "Check that distances stay float64, and are compared without rounding or tolerance.",
    weight=1,
    id="density_and_coverage_keep_float64_precision",
)
def test_density_and_coverage_keep_float64_precision(student):
    """With float64 inputs, a point that is only just inside a ball is inside."""
    assert_resolves_float64_distances(student, DENSITY_COVERAGE)


@requirement(
    DENSITY_COVERAGE,
    "G2",
    "Check for a global variable or cache that keeps a value between calls.",
    weight=3,
    id="each_density_and_coverage_stands_alone",
)
def test_density_and_coverage_ignore_earlier_calls(student, rng):
    """Each call uses the current values of its arguments, even if the tensors are reused."""
    assert_calls_are_independent(student, DENSITY_COVERAGE, rng, 2)
