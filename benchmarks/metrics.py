"""Compare the solutions' speed with prdc and torchmetrics, and check that the values agree."""

import contextlib
import io
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import torch
from prdc import compute_prdc
from torch import Tensor
from torchmetrics.image.fid import _compute_fid
from torchmetrics.image.kid import poly_mmd

from assignment import bench
from lab import press
from lab.submission import Submission
from solution import fd_loss, sample_metrics

from .rows import Comparison
from .timing import ROOT

T = TypeVar("T")

MEMORY_LIMIT_MEGABYTES = 1000

_CREATE_INPUTS_TEMPLATE = """
import torch
from solution import sample_metrics as metrics
generated, reference = torch.randn(2, {row_count}, {d})
"""
_COMPUTE_METRICS_CODE = """
for metric in metrics.kernel_distance, metrics.precision_recall, metrics.density_coverage:
    metric(generated, reference)
"""


def compare_metrics() -> Iterator[Comparison]:
    """Compare the time of each metric and of a lab press, and the memory of the sample metrics."""
    yield from _compare_frechet_distance(d=2048)
    yield from _compare_sample_metrics(d=2048, row_count=5000)
    for d in bench.SETTINGS:
        yield _compare_press(d)
    yield _compare_peak_memory(d=2048, row_count=20_000)


def _compare_frechet_distance(d: int) -> Iterator[Comparison]:
    sets = bench.draw(d, 2 * d, torch.Generator().manual_seed(0), torch.float64)
    generated = sets["B"]
    reference = sets["R"]
    moments = (generated.mean(0), generated.T.cov(), reference.mean(0), reference.T.cov())

    baseline_seconds, kit_seconds = _time_implementations(
        lambda: [_compute_fid(*moments).item()],
        lambda: [fd_loss.frechet_distance(*moments).item()],
        repeat_count=3,
        tolerance=1e-7,
    )
    workload = f"frechet_distance; D = {d}, float64"
    yield Comparison(workload, "torchmetrics", baseline_seconds, kit_seconds, target_ratio=1)

    _, validation_seconds = _time_function(lambda: fd_loss._check_pair(*moments), repeat_count=3)
    yield Comparison(
        "Its validation", "the whole call", kit_seconds, validation_seconds, target_ratio=1 / 0.15
    )


def _compare_sample_metrics(d: int, row_count: int) -> Iterator[Comparison]:
    sets = bench.draw(d, row_count, torch.Generator().manual_seed(0))
    generated = sets["A"]
    reference = sets["R"]
    size_label = f"N = {row_count}, d = {d}"

    def compute_ball_scores() -> list[float]:
        k = press.NEIGHBOUR_COUNT
        precision, recall = sample_metrics.precision_recall(generated, reference, k)
        density, coverage = sample_metrics.density_coverage(generated, reference, k)
        return [score.item() for score in (precision, recall, density, coverage)]

    baseline_seconds, kit_seconds = _time_implementations(
        lambda: _compute_prdc_scores(generated, reference),
        compute_ball_scores,
        repeat_count=2,
        tolerance=3 / row_count,  # prdc rounds distances to float32, which can change a tie
    )
    workload = f"precision, recall, density and coverage; {size_label}"
    yield Comparison(workload, "prdc", baseline_seconds, kit_seconds, target_ratio=2)

    baseline_seconds, kit_seconds = _time_implementations(
        lambda: [poly_mmd(generated, reference).item()],
        lambda: [sample_metrics.kernel_distance(generated, reference).item()],
        repeat_count=2,
        tolerance=1e-5,
    )
    workload = f"KID; {size_label}"
    yield Comparison(workload, "torchmetrics", baseline_seconds, kit_seconds, target_ratio=1)


def _compare_press(d: int) -> Comparison:
    submission = Submission(Path(sample_metrics.__file__))
    sets = press.draw_sets(d, seed=0, press_index=0)

    def compute_baseline_scores() -> list[float]:
        scores = []
        for candidate in bench.CANDIDATES:
            kid = poly_mmd(sets[candidate], sets["R"]).item()
            _, _, density, coverage = _compute_prdc_scores(sets[candidate], sets["R"])
            scores += [kid, density, coverage]
        return scores

    def compute_kit_scores() -> list[float]:
        scores = press.score_sets(submission, sets)
        return [
            scores[score_name][candidate]
            for candidate in bench.CANDIDATES
            for score_name in ("kid", "density", "coverage")
        ]

    baseline_seconds, kit_seconds = _time_implementations(
        compute_baseline_scores, compute_kit_scores, repeat_count=7, tolerance=1e-5
    )
    return Comparison(
        workload=f"a lab press; N = {bench.SETTINGS[d]}, d = {d}",
        baseline="prdc + torchmetrics",
        baseline_value=baseline_seconds,
        kit_value=kit_seconds,
        target_ratio=3,
    )


def _measure_peak_megabytes(code: str) -> float:
    """Run `code` in a new interpreter, and return its peak resident memory."""
    command = [sys.executable, "-c", code + "print(open('/proc/self/status').read())"]
    status = subprocess.check_output(command, cwd=ROOT, text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _compare_peak_memory(d: int, row_count: int) -> Comparison:
    input_code = _CREATE_INPUTS_TEMPLATE.format(row_count=row_count, d=d)
    input_megabytes = _measure_peak_megabytes(input_code)
    total_megabytes = _measure_peak_megabytes(input_code + _COMPUTE_METRICS_CODE)
    return Comparison(
        workload=f"MB beyond the inputs; N = {row_count}, d = {d}",
        baseline="the limit",
        baseline_value=MEMORY_LIMIT_MEGABYTES,
        kit_value=total_megabytes - input_megabytes,
        target_ratio=1,
    )


def _compute_prdc_scores(generated: Tensor, reference: Tensor) -> list[float]:
    """Return prdc's precision, recall, density and coverage, and suppress its output."""
    with contextlib.redirect_stdout(io.StringIO()):
        scores = compute_prdc(reference.numpy(), generated.numpy(), press.NEIGHBOUR_COUNT)
    return [float(scores[name]) for name in ("precision", "recall", "density", "coverage")]


def _time_implementations(
    compute_baseline_values: Callable[[], list[float]],
    compute_kit_values: Callable[[], list[float]],
    repeat_count: int,
    tolerance: float,
) -> tuple[float, float]:
    """Return the minimum durations of the baseline and the kit, in seconds.

    Raises:
        AssertionError: Their values differ by more than `tolerance`.
    """
    baseline_values, baseline_seconds = _time_function(compute_baseline_values, repeat_count)
    kit_values, kit_seconds = _time_function(compute_kit_values, repeat_count)
    for expected, actual in zip(baseline_values, kit_values, strict=True):
        if not abs(actual - expected) <= tolerance:  # also true for NaN
            raise AssertionError(
                f"Expected the baseline's values {baseline_values} within {tolerance}; "
                f"got {kit_values}."
            )
    return baseline_seconds, kit_seconds


def _time_function(function: Callable[[], T], repeat_count: int) -> tuple[T, float]:
    """Call `function` `repeat_count` times. Return its last result and its minimum duration."""
    min_seconds = math.inf
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return result, min_seconds
