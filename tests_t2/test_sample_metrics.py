"""T2, hidden: mathematical properties of the scores.

A constant satisfies every invariance, so those tests start with `assert_nontrivial`. They use
sets with no point near a boundary, so that round-off cannot change a count. Inputs and expected
values are cached by seed, and shared by all submissions. A weight is a percentage of its
function's points.
"""

import functools
import itertools
import math

import pytest
import torch

from fdkit.harness.expect import (
    assert_near,
    both_dtypes,
    check,
    deterministic,
    float64,
    number,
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
)

pytestmark = deterministic

M, N, D, K = 29, 37, 3, 2
OFFSET = float64([3, -7, 5, 0, 1, -2])


@functools.cache
def draw_sets(seed, m=M, n=N, k=K):
    return oracle.draw_unambiguous_sets(torch.Generator().manual_seed(seed), m, n, D, k)


@functools.cache
def draw_large_case(seed, function_name, k):
    """Return (generated, reference, the oracle's intervals)."""
    sets = oracle.draw_large_sets(torch.Generator().manual_seed(seed))
    return *sets, oracle.compute_scores(function_name, *sets, k)


@functools.cache
def draw_scaled_kid_cases(seed):
    """Return (generated, reference, the oracle's interval) by description."""
    cases = {}
    for scale, offset, dtype, round_off in [
        (2**-12, 0, torch.float64, 1e-12),
        (2**40, 0, torch.float64, TOLERANCE),
        (2**10, 0, torch.float32, TOLERANCE),
        (1, 5, torch.float64, TOLERANCE),
    ]:
        sets = [(scale * rows + offset).to(dtype) for rows in draw_sets(seed)]
        cases[f"scale {scale}, offset {offset}"] = *sets, oracle.compute_kid(*sets, round_off)
    return cases


def assert_matches_oracle_on_large_sets(student, function_name, rng, k=K):
    *sets, intervals = draw_large_case(rng.initial_seed(), function_name, k)

    actual = compute_scores(student, function_name, *sets, k)

    assert_scores_within(function_name, actual, intervals, "large")


def assert_permutation_invariant(student, function_name, rng):
    assert_nontrivial(student, function_name)
    for m, n in [(M, N), (N, M), (M, M)]:
        sets = draw_sets(rng.initial_seed(), m, n)
        shuffled = [rows[torch.randperm(len(rows), generator=rng)] for rows in sets]

        actual = compute_scores(student, function_name, *shuffled)

        expected = compute_scores(student, function_name, *sets)
        assert_scores_near(function_name, actual, expected, f"M = {m}, N = {n}")


def assert_rigid_motion_invariant(student, function_name, rng, offset):
    assert_nontrivial(student, function_name)
    # Columns of tiny variance move no point across a boundary, unless they are standardized.
    sets = [
        torch.cat([rows, 2**-14 * torch.randn(rows.shape, generator=rng, dtype=rows.dtype)], dim=1)
        for rows in draw_sets(rng.initial_seed())
    ]
    random_matrix = torch.randn(2 * D, 2 * D, generator=rng, dtype=torch.float64)
    before = compute_scores(student, function_name, *sets)
    for description, orthogonal_matrix in [
        ("rotated", torch.linalg.qr(random_matrix).Q),
        ("reflected", float64([1, -1, 1, 1, 1, 1]).diag().roll(1, 0)),
    ]:
        transformed = [rows @ orthogonal_matrix + offset for rows in sets]
        actual = compute_scores(student, function_name, *transformed)
        assert_scores_near(function_name, actual, before, description)


def assert_constant_columns_ignored(student, function_name, rng):
    assert_nontrivial(student, function_name)
    sets = draw_sets(rng.initial_seed())
    padded_sets = [torch.nn.functional.pad(rows, (1, 2), value=0.5) for rows in sets]

    actual = compute_scores(student, function_name, *padded_sets)

    expected = compute_scores(student, function_name, *sets)
    assert_scores_near(function_name, actual, expected, "with constant columns")


def assert_increases_with_k(student, function_name, score_names):
    assert_nontrivial(student, function_name)
    sets = draw_sets(0)  # fixed, because on other sets a score may already be 1 at the smaller k

    small, large = (compute_scores(student, function_name, *sets, k) for k in (1, 12))

    for name, before, after in zip(SCORE_NAMES[function_name], small, large, strict=True):
        if name in score_names:
            check(before < after, f"{name} is {before!r} at k = 1, and {after!r} at k = 12")


def assert_scale_invariant(student, function_name, rng, dtype):
    assert_nontrivial(student, function_name)
    sets = [rows.to(dtype) for rows in draw_sets(rng.initial_seed(), k=1)]
    before = compute_scores(student, function_name, *sets, k=1)
    exponent = 60 if dtype == torch.float64 else 40
    largest = max(rows.abs().max().item() for rows in sets)
    small_scale = 0.25 / 2 ** math.frexp(largest)[1]  # every feature is then below 1/4
    for c in (2.0**-exponent, small_scale, 2.0**exponent):
        actual = compute_scores(student, function_name, *(c * rows for rows in sets), k=1)
        assert_scores_near(function_name, actual, before, f"at c = {c}")


@requirement(
    KID,
    "K2",
    "Check that both within-set sums leave out the pair of a row with itself.",
    weight=4,
    id="kid_ignores_self_pairs",
)
def test_kid_ignores_self_pairs(student):
    """KID does not depend on the kernel value of a row with itself."""
    assert_nontrivial(student, KID)
    # The last 6 columns are orthogonal, so their scale changes only the value of a self-pair.
    shared_column = float64([2, 3, 4, 0, -1, 1])[:, None]
    rows = torch.cat([shared_column, torch.eye(6)], dim=1)
    expected = compute_scores(student, KID, *rows.chunk(2))

    for scales in ([3, 2, 4, 1, 1, 1], [1, 1, 1, 3, 2, 4]):
        scaled_rows = rows * float64([1, *scales])
        actual = compute_scores(student, KID, *scaled_rows.chunk(2))
        assert_scores_near(KID, actual, expected, f"with orthogonal columns scaled by {scales}")


@requirement(
    KID,
    "K2",
    "Check that each sum is divided by the number of pairs that it contains.",
    weight=7,
    id="kid_is_a_mean_over_pairs",
)
def test_kid_is_a_mean_over_pairs(student):
    """KID equals its mean over the subsets that leave out one row of a set."""
    assert_nontrivial(student, KID)
    # The subsets give estimates of both signs.
    sets = float64([[-2, 1], [3, 0], [4, 1]]), float64([[-3, 1], [1, -1], [2, 1]])
    expected = compute_scores(student, KID, *sets)

    for index, name in enumerate(["generated", "reference"]):
        scores = []
        for row_indices in ([0, 1], [0, 2], [1, 2]):
            subsets = list(sets)
            subsets[index] = sets[index][row_indices]
            scores += compute_scores(student, KID, *subsets)
        assert_scores_near(KID, [sum(scores) / 3], expected, f"the mean over subsets of {name}")


@requirement(
    KID,
    "K1",
    "Check that the dot product, and nothing else, is divided by the number of columns.",
    weight=2,
    id="kid_ignores_repeated_columns",
)
def test_kid_ignores_repeated_columns(student, rng):
    """Repeating every column does not change KID, because the kernel divides by d."""
    assert_nontrivial(student, KID)
    sets = draw_sets(rng.initial_seed(), M, M)

    actual = compute_scores(student, KID, *(rows.repeat(1, 2) for rows in sets))

    assert_scores_near(KID, actual, compute_scores(student, KID, *sets), "with repeated columns")


@requirement(
    KID,
    "K2",
    "Check that the sums and the divisors exclude self-pairs, and no other pairs.",
    weight=4,
    id="kid_is_unbiased",
)
def test_kid_is_unbiased(student):
    """Averaged over every possible sample, KID is the squared MMD of the two distributions."""
    p, q = [[1, 2], [-1, 0]], [[2, -1], [0, 1]]
    for description, other, n in [("different distributions", q, 3), ("equal distributions", p, 2)]:
        samples = itertools.product(
            itertools.product(p, repeat=2), itertools.product(other, repeat=n)
        )

        actual = [number(student.kernel_distance(float64(x), float64(y))) for x, y in samples]

        mean = float64(actual).mean()
        assert_near(
            mean,
            float(oracle.compute_population_mmd(p, other)),
            TOLERANCE,
            f"the mean for {description}",
        )


@requirement(
    KID,
    "K1",
    "Check that each term uses the size of its own set when M and N differ.",
    weight=1,
    id="kid_is_symmetric",
)
def test_kid_is_symmetric(student, rng):
    """Swapping the two sets does not change KID."""
    assert_nontrivial(student, KID)
    generated, reference = draw_sets(rng.initial_seed())

    swapped = compute_scores(student, KID, reference, generated)

    assert_scores_near(KID, swapped, compute_scores(student, KID, generated, reference), "swapped")


@requirement(
    KID,
    "G4",
    "Check for code that treats row i of generated and row i of reference specially.",
    weight=8,
    id="kid_ignores_row_order",
)
def test_kid_ignores_row_order(student, rng):
    """Shuffling the rows of either set does not change KID."""
    assert_permutation_invariant(student, KID, rng)


@requirement(
    KID,
    "K1",
    "Check that the result depends on the features only through dot products.",
    weight=4,
    id="kid_under_rotations",
)
def test_kid_under_rotations(student, rng):
    """Rotating or reflecting both sets about the origin does not change KID."""
    assert_rigid_motion_invariant(student, KID, rng, offset=0)


@requirement(
    KID,
    "G5",
    "Check for centring, normalization, clamping or an epsilon: each changes KID.",
    weight=2,
    id="kid_at_any_scale_and_offset",
)
def test_kid_at_any_scale_and_offset(student, rng):
    """KID follows its definition on very small, very large and shifted features."""
    for description, (*sets, interval) in draw_scaled_kid_cases(rng.initial_seed()).items():
        actual = compute_scores(student, KID, *sets)

        assert_scores_within(KID, actual, [interval], description)


@requirement(
    KID,
    "G4",
    "Check for subsampling, and for an unweighted mean over blocks of unequal size.",
    weight=3,
    id="kid_of_large_sets",
)
def test_kid_of_large_sets(student, rng):
    """KID follows its definition on sets of over a thousand rows."""
    assert_matches_oracle_on_large_sets(student, KID, rng)


@requirement(
    PRECISION_RECALL,
    "P2",
    "Check that recall exchanges both the centres and the radii of precision.",
    weight=1,
    id="swapping_the_sets_swaps_precision_and_recall",
)
def test_swapping_the_sets_swaps_precision_and_recall(student, rng):
    """The precision of one set against another is the recall of the other against it."""
    assert_nontrivial(student, PRECISION_RECALL)
    generated, reference = draw_sets(rng.initial_seed())
    precision, recall = compute_scores(student, PRECISION_RECALL, generated, reference)
    check(precision != recall, f"expected two different scores, got {precision!r} twice")

    assert_scores_near(
        PRECISION_RECALL,
        compute_scores(student, PRECISION_RECALL, reference, generated),
        [recall, precision],
        "swapped",
    )


@requirement(
    PRECISION_RECALL,
    "G4",
    "Check that the radii are broadcast along the axis of the ball centres.",
    weight=7,
    id="precision_and_recall_ignore_row_order",
)
def test_precision_and_recall_ignore_row_order(student, rng):
    """Shuffling the rows of either set does not change precision or recall."""
    assert_permutation_invariant(student, PRECISION_RECALL, rng)


@requirement(
    PRECISION_RECALL,
    "B1",
    "Check that the result depends on the features only through Euclidean distances.",
    weight=7,
    id="precision_and_recall_under_rigid_motions",
)
def test_precision_and_recall_under_rigid_motions(student, rng):
    """Rotating, reflecting and translating both sets does not change precision or recall."""
    assert_rigid_motion_invariant(student, PRECISION_RECALL, rng, offset=OFFSET)


@requirement(
    PRECISION_RECALL,
    "G5",
    "Check for code that rescales the features, by column or by row.",
    weight=6,
    id="precision_and_recall_ignore_constant_columns",
)
def test_precision_and_recall_ignore_constant_columns(student, rng):
    """A column with one value in all rows of both sets does not change the scores."""
    assert_constant_columns_ignored(student, PRECISION_RECALL, rng)


@requirement(
    PRECISION_RECALL,
    "B1",
    "Check that the given k sets each radius, counting from the nearest row.",
    weight=1,
    id="precision_and_recall_increase_with_k",
)
def test_precision_and_recall_increase_with_k(student):
    """Precision and recall increase with k, because the balls grow."""
    assert_increases_with_k(student, PRECISION_RECALL, ["precision", "recall"])


@requirement(
    PRECISION_RECALL,
    "G5",
    "Check for an epsilon, a positive lower bound, or a large number used as infinity.",
    weight=1,
    id="precision_and_recall_at_any_scale",
)
@both_dtypes
def test_precision_and_recall_at_any_scale(student, rng, dtype):
    """Scaling both sets by any positive factor does not change precision or recall."""
    assert_scale_invariant(student, PRECISION_RECALL, rng, dtype)


@requirement(
    PRECISION_RECALL,
    "G4",
    "Check for subsampling, and for neighbours that are searched within one block only.",
    weight=12,
    id="precision_and_recall_of_large_sets",
)
def test_precision_and_recall_of_large_sets(student, rng):
    """Precision and recall follow their definitions on sets of over a thousand rows."""
    assert_matches_oracle_on_large_sets(student, PRECISION_RECALL, rng, k=3)


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Check the neighbour index of the radius, and the divisors of both scores.",
    weight=8,
    id="density_and_coverage_of_equal_distributions",
)
@pytest.mark.parametrize("k", [1, 2])
def test_density_and_coverage_of_equal_distributions(student, k):
    """Averaged over every split of one pool of points, both scores take their expected values."""
    pool = float64([0, 1, 3, 7, 15, 31, 63])[:, None]  # no point is midway between two others
    actual = []
    for generated_indices in itertools.combinations(range(7), 3):
        reference_indices = [i for i in range(7) if i not in generated_indices]
        actual.append(
            compute_scores(
                student, DENSITY_COVERAGE, pool[list(generated_indices)], pool[reference_indices], k
            )
        )

    means = float64(actual).mean(dim=0).tolist()

    assert_scores_near(
        DENSITY_COVERAGE, means, [1, oracle.compute_expected_coverage(3, 4, k)], "on average"
    )


@requirement(
    DENSITY_COVERAGE,
    "D1",
    "Check that a generated row's contribution does not depend on other generated rows.",
    weight=6,
    id="density_is_a_mean_over_generated_rows",
)
def test_density_is_a_mean_over_generated_rows(student, rng):
    """The density of a set is the mean of the densities of its equal parts."""
    assert_nontrivial(student, DENSITY_COVERAGE)
    generated, reference = draw_sets(rng.initial_seed(), 30)
    total_density, _ = compute_scores(student, DENSITY_COVERAGE, generated, reference)

    part_densities = [
        compute_scores(student, DENSITY_COVERAGE, part, reference)[0] for part in generated.chunk(3)
    ]

    assert_near(
        float64(part_densities).mean(), total_density, TOLERANCE, "the mean density of three parts"
    )

    # The density of the first part is above one, and that of the second is zero.
    generated, reference = float64([[1], [3], [40], [50]]), float64([[0], [2], [6]])
    total_density, first_density, second_density = (
        compute_scores(student, DENSITY_COVERAGE, rows, reference)[0]
        for rows in (generated, *generated.chunk(2))
    )
    mean = float64((first_density + second_density) / 2)
    assert_near(mean, total_density, TOLERANCE, "the mean density of a dense and a distant part")


@requirement(
    DENSITY_COVERAGE,
    "G4",
    "Check that the radii are broadcast along the axis of the ball centres.",
    weight=4,
    id="density_and_coverage_ignore_row_order",
)
def test_density_and_coverage_ignore_row_order(student, rng):
    """Shuffling the rows of either set does not change density or coverage."""
    assert_permutation_invariant(student, DENSITY_COVERAGE, rng)


@requirement(
    DENSITY_COVERAGE,
    "B1",
    "Check that the result depends on the features only through Euclidean distances.",
    weight=5,
    id="density_and_coverage_under_rigid_motions",
)
def test_density_and_coverage_under_rigid_motions(student, rng):
    """Rotating, reflecting and translating both sets does not change density or coverage."""
    assert_rigid_motion_invariant(student, DENSITY_COVERAGE, rng, offset=OFFSET)


@requirement(
    DENSITY_COVERAGE,
    "G5",
    "Check for code that rescales the features, by column or by row.",
    weight=5,
    id="density_and_coverage_ignore_constant_columns",
)
def test_density_and_coverage_ignore_constant_columns(student, rng):
    """A column with one value in all rows of both sets does not change the scores."""
    assert_constant_columns_ignored(student, DENSITY_COVERAGE, rng)


@requirement(
    DENSITY_COVERAGE,
    "B1",
    "Check that the given k sets each radius, counting from the nearest row.",
    weight=1,
    id="coverage_increases_with_k",
)
def test_coverage_increases_with_k(student):
    """Coverage increases with k, because the balls grow."""
    assert_increases_with_k(student, DENSITY_COVERAGE, ["coverage"])


@requirement(
    DENSITY_COVERAGE,
    "G5",
    "Check for an epsilon, a positive lower bound, or a large number used as infinity.",
    weight=1,
    id="density_and_coverage_at_any_scale",
)
@both_dtypes
def test_density_and_coverage_at_any_scale(student, rng, dtype):
    """Scaling both sets by any positive factor does not change density or coverage."""
    assert_scale_invariant(student, DENSITY_COVERAGE, rng, dtype)


@requirement(
    DENSITY_COVERAGE,
    "G4",
    "Check for subsampling, and for neighbours that are searched within one block only.",
    weight=5,
    id="density_and_coverage_of_large_sets",
)
def test_density_and_coverage_of_large_sets(student, rng):
    """Density and coverage follow their definitions on sets of over a thousand rows."""
    assert_matches_oracle_on_large_sets(student, DENSITY_COVERAGE, rng, k=5)
