"""T3, hidden: score the bench with the submitted functions, and compare the strips.

A press is one draw of all sets; a strip is one score's values over the presses. The seeds are
fixed, so the findings do not depend on the course seed. The sets are smaller than the lab's, so
that an (M, N, d) tensor of differences is cheap. A weight is a percentage of its function's points.

The findings use public draws, which the feedback plots. The tests that expect values use other
draws, and must not take the `record` fixture.
"""

import functools
import math

import torch

from assignment import bench
from fdkit.harness.expect import assert_near, check, deterministic, requirement
from fdkit.harness.plan import Curve
from oracles import sample_metrics as oracle
from oracles.sample_metrics_checks import (
    DENSITY_COVERAGE,
    KID,
    PRECISION_RECALL,
    SCORE_NAMES,
    assert_nontrivial,
    assert_scores_within,
    unpack_scores,
)

pytestmark = deterministic

K_ARGUMENTS = {KID: (), PRECISION_RECALL: (3,), DENSITY_COVERAGE: (5,)}
HIGH_DIMENSION = 2048
HIGH_DIMENSION_ROW_COUNTS = {KID: 96, PRECISION_RECALL: 40, DENSITY_COVERAGE: 40}
LOW_DIMENSION_ROW_COUNT = 500  # at d = 2 and at d = 16
PRESS_COUNT = 4
PUBLIC_SEED = 2  # every finding holds by a margin larger than round-off
HIDDEN_SEED = 7_041_971  # R-again falls on both sides of each population value, by a wide margin
HIDDEN_ROW_COUNT = 40


@functools.cache
def draw_presses(seed, d, n):
    """Return the sets of each press. They are cached, so pass only clones to a submission."""
    rng = torch.Generator().manual_seed(seed)
    return [bench.draw(d, n, rng) for _ in range(PRESS_COUNT)]


@functools.cache
def draw_hidden_cases(function_name):
    """Return each hidden press: its sets, and the oracle's intervals by candidate.

    In every second press the candidates have fewer rows than R.
    """
    k = K_ARGUMENTS[function_name]
    cases = []
    for index, full_sets in enumerate(draw_presses(HIDDEN_SEED, HIGH_DIMENSION, HIDDEN_ROW_COUNT)):
        row_count = HIDDEN_ROW_COUNT - 7 * (index % 2)
        candidates = {name: full_sets[name][:row_count] for name in bench.CANDIDATES}
        intervals = {
            name: oracle.compute_scores(function_name, rows, full_sets["R"], *k)
            for name, rows in candidates.items()
        }
        cases.append((full_sets | candidates, intervals))
    return cases


def score_press(student, function_name, sets, candidates):
    """Return the submission's scores by candidate. R is sent again only if it was modified."""
    function = getattr(student, function_name)
    reference = sets["R"].clone()
    scores = {}
    for candidate in candidates:
        if not torch.equal(reference, sets["R"]):
            reference = sets["R"].clone()
        result = function(sets[candidate].clone(), reference, *K_ARGUMENTS[function_name])
        scores[candidate] = unpack_scores(function_name, result)
    return scores


def assert_findings(
    student, record, function_name, score_name, expected_positions, d=HIGH_DIMENSION
):
    """Assert each strip's position relative to R-again's. Plot the first candidate's strip."""
    candidates = (*expected_positions, "R-again")
    key = f"{function_name}, {candidates}, d = {d}"
    if key not in record:
        is_high = d == HIGH_DIMENSION
        row_count = HIGH_DIMENSION_ROW_COUNTS[function_name] if is_high else LOW_DIMENSION_ROW_COUNT
        presses = draw_presses(PUBLIC_SEED, d, row_count)
        record[key] = [score_press(student, function_name, sets, candidates) for sets in presses]
    score_index = SCORE_NAMES[function_name].index(score_name)
    strips = {name: [press[name][score_index] for press in record[key]] for name in candidates}

    title = f"Bench at d = {d}: {score_name} of {candidates[0]}"
    points = [value if math.isfinite(value) else None for value in strips[candidates[0]]]
    record[title] = Curve(title, "press", points)

    assert_nontrivial(student, function_name)  # its inputs are not secret
    baseline = strips["R-again"]
    for candidate, expected in expected_positions.items():
        values = strips[candidate]
        description = (
            f"{score_name} of {candidate} at d = {d} is {values}, and of R-again {baseline}"
        )
        check(all(map(math.isfinite, values + baseline)), description)
        side = "above" if values[0] > baseline[0] else "below"
        actual = side if bench.separated(values, baseline) else "overlapping"
        check(actual == expected, f"{description}: expected {expected}, got {actual}")


def assert_baseline_straddles(student, function_name, population_value):
    """Assert that the first score of R-again falls on both sides of `population_value`."""
    assert_nontrivial(student, function_name)
    presses = draw_presses(HIDDEN_SEED, HIGH_DIMENSION, HIDDEN_ROW_COUNT)
    values = [
        score_press(student, function_name, sets, ["R-again"])["R-again"][0] for sets in presses
    ]
    message = f"expected values of R-again on both sides of {population_value}, got {values}"
    check(min(values) < population_value < max(values), message)


def assert_matches_oracle_at_every_press(student, function_name):
    for index, (sets, expected) in enumerate(draw_hidden_cases(function_name)):
        actual = score_press(student, function_name, sets, bench.CANDIDATES)
        for name, intervals in expected.items():
            assert_scores_within(function_name, actual[name], intervals, f"{name} at press {index}")


@requirement(
    KID,
    "Y1",
    "Run the lab at d = 2048: KID should be higher for A than for R-again.",
    weight=5,
    id="kid_sees_the_shift",
)
def test_kid_detects_shift(student, record):
    """At d = 2048, KID separates A from R-again, but neither B nor C."""
    expected = {"A": "above", "B": "overlapping", "C": "overlapping"}
    assert_findings(student, record, KID, "KID", expected)


@requirement(
    KID,
    "Y1",
    "In the lab, check that the KID values of R-again fall on both sides of zero.",
    weight=7,
    id="kid_of_r_again_takes_both_signs",
)
def test_kid_of_r_again_takes_both_signs(student):
    """At d = 2048, KID of R-again is negative at some presses and positive at others."""
    # The noise of a wrong kernel can hide a bias, so first check on sets without noise.
    result = student.kernel_distance(torch.zeros(3, 2), torch.zeros(3, 2))
    assert_near(result, 0, 1e-4, "KID of two sets of zeros")

    assert_baseline_straddles(student, KID, 0)


@requirement(
    KID,
    "Y1",
    "At d = 2048 the three terms nearly cancel, so check each divisor for small errors.",
    weight=8,
    id="kid_is_right_at_every_press",
)
def test_kid_matches_oracle_at_every_press(student):
    """At d = 2048, KID has the correct value for every candidate at every press."""
    assert_matches_oracle_at_every_press(student, KID)


@requirement(
    PRECISION_RECALL,
    "Y1",
    "B is wider than R. Check which set gives the balls for each of the two scores.",
    weight=3,
    id="precision_and_recall_see_the_stretch",
)
def test_precision_detects_stretch(student, record):
    """At d = 2048, B has lower precision than R-again; C overlaps it."""
    expected = {"B": "below", "C": "overlapping"}
    assert_findings(student, record, PRECISION_RECALL, "precision", expected)


@requirement(
    PRECISION_RECALL,
    "Y1",
    "B is wider than R, so its larger balls should contain more rows of R.",
    weight=3,
    id="recall_detects_stretch",
)
def test_recall_detects_stretch(student, record):
    """At d = 2048, B has higher recall than R-again; C overlaps it."""
    expected = {"B": "above", "C": "overlapping"}
    assert_findings(student, record, PRECISION_RECALL, "recall", expected)


@requirement(
    PRECISION_RECALL,
    "Y1",
    "At d = 2048 distances are nearly equal, so check the radii for small errors.",
    weight=14,
    id="precision_and_recall_are_right_at_every_press",
)
def test_precision_and_recall_match_oracle_at_every_press(student):
    """At d = 2048, both scores have the correct values for every candidate at every press."""
    assert_matches_oracle_at_every_press(student, PRECISION_RECALL)


@requirement(
    DENSITY_COVERAGE,
    "Y1",
    "B is wider than R, so fewer of its rows should lie inside the balls of R.",
    weight=2,
    id="density_and_coverage_see_the_stretch",
)
def test_density_detects_stretch(student, record):
    """At d = 2048, density separates B from R-again, but neither A nor C."""
    expected = {"B": "below", "A": "overlapping", "C": "overlapping"}
    assert_findings(student, record, DENSITY_COVERAGE, "density", expected)


@requirement(
    DENSITY_COVERAGE,
    "Y1",
    "B is wider than R, so more of the balls of R should be empty.",
    weight=2,
    id="coverage_detects_stretch",
)
def test_coverage_detects_stretch(student, record):
    """At d = 2048, coverage separates B from R-again, but neither A nor C."""
    expected = {"B": "below", "A": "overlapping", "C": "overlapping"}
    assert_findings(student, record, DENSITY_COVERAGE, "coverage", expected)


@requirement(
    DENSITY_COVERAGE,
    "Y1",
    "In the lab at d = 2, compare your coverage with the plot of the balls.",
    weight=2,
    id="coverage_sees_the_humps_in_two_dimensions",
)
def test_coverage_detects_bimodality_in_two_dimensions(student, record):
    """Coverage separates C from R-again at d = 2, but not at d = 16."""
    assert_findings(student, record, DENSITY_COVERAGE, "coverage", {"C": "below"}, d=2)
    assert_findings(student, record, DENSITY_COVERAGE, "coverage", {"C": "overlapping"}, d=16)


@requirement(
    DENSITY_COVERAGE,
    "Y1",
    "In the lab, check that the densities of R-again fall on both sides of one.",
    weight=4,
    id="density_of_r_again_varies_around_one",
)
def test_density_of_r_again_varies_around_one(student):
    """At d = 2048, the density of R-again is below one at some presses and above it at others."""
    assert_baseline_straddles(student, DENSITY_COVERAGE, 1)


@requirement(
    DENSITY_COVERAGE,
    "Y1",
    "At d = 2048 distances are nearly equal, so check the radii for small errors.",
    weight=10,
    id="density_and_coverage_are_right_at_every_press",
)
def test_density_and_coverage_match_oracle_at_every_press(student):
    """At d = 2048, both scores have the correct values for every candidate at every press."""
    assert_matches_oracle_at_every_press(student, DENSITY_COVERAGE)
