"""T3, hidden: train the toy generator through the submitted functions, and check every step.

The first run uses both functions. If one is wrong or raises, the other trains again with a formula
in its place, so that neither loses points for the other's error.

For speed, a run takes one request. A submission can replace anything in its own process, so the
reply counts only if its steps follow from its gradients, and ordinary calls of the graded functions
reproduce it. Otherwise the run is repeated in this process, with an ordinary call for each step.
"""

import contextlib
import math

import torch
from torch import Tensor

from assignment import toy
from fdkit.harness.expect import (
    check,
    deterministic,
    differentiable,
    float64,
    gradients,
    number,
    requirement,
)
from fdkit.harness.faults import StudentError
from fdkit.harness.plan import Curve
from oracles import fd_loss as oracle
from oracles.fd_loss_trajectory import (
    SIMULATION,
    TABLE_SHAPE,
    is_toy_trajectory,
    parse_trajectory,
    record_training,
)

pytestmark = deterministic

FD = "frechet_distance"
LOSS = "normalized_fd_loss"
CONVERGENCE = "convergence"
# The solution's reduction is over a million times larger, so round-off cannot affect the verdict.
REQUIRED_REDUCTION = 1000
FINAL_STEP_COUNT = 20
DISTANCE_TOLERANCE = 1e-3
LOSS_TOLERANCE = 1e-5  # the loss stays within 1e-3 of a constant if training stalls
CONFIRMED_STEPS = (0, 53, 118, 196)


def create_reference():
    return float64(toy.REFERENCE_MEAN), float64(toy.REFERENCE_COVARIANCE)


def call_distance(student, mean, covariance, upstream=1.0):
    """Return the value and the two gradients of one ordinary call."""
    inputs = mean.clone().requires_grad_(), covariance.clone().requires_grad_()
    result = student.frechet_distance(*inputs, *create_reference())
    return float64(number(result)), *gradients(result, *inputs, upstream=upstream)


def call_loss(student, distance):
    """Return the value and the gradient of one ordinary call."""
    distances = distance.reshape(1).clone().requires_grad_()
    result = student.normalized_fd_loss(distances, float64([1]), eps=toy.EPSILON)
    return float64(number(result)), gradients(result, distances)[0][0]


def is_reproduced_by_calls(student, function_names, trajectory):
    """Return True if ordinary calls return the values and gradients that `trajectory` reports."""
    pairs = []
    for step in CONFIRMED_STEPS:
        _, mean, covariance, distance, loss, *input_gradients, upstream = (
            values[step] for values in trajectory
        )
        if FD in function_names:
            actual = call_distance(student, mean, covariance, upstream.item())
            pairs += zip(actual, (distance, *input_gradients), strict=True)
        if LOSS in function_names:
            pairs += zip(call_loss(student, distance), (loss, upstream), strict=True)
    return all(torch.allclose(actual, reported, rtol=1e-6, atol=1e-9) for actual, reported in pairs)


def train_remotely(student, function_names):
    """Return the trajectory of a run in one request, or None unless it is verified."""
    with contextlib.suppress(StudentError, AssertionError):
        table = student.run_remotely(record_training)(SIMULATION, function_names)
        if isinstance(table, Tensor) and (table.shape, table.dtype) == (TABLE_SHAPE, torch.float64):
            trajectory = parse_trajectory(table)
            is_valid = is_toy_trajectory(table)
            if is_valid and is_reproduced_by_calls(student, function_names, trajectory):
                return trajectory
    return None


def train_with_calls(student, function_names, rows):
    """Return the trajectory of a run in this process. Any one-element result is accepted."""

    def compute_distance(mean, covariance, *reference):
        # As in toy.train, the inputs are not leaves, so modifying them raises no error.
        result = student.frechet_distance(mean.clone(), covariance.clone(), *reference)
        return differentiable(result)

    def compute_loss(*args, **options):
        return differentiable(student.normalized_fd_loss(*args, **options))

    table = record_training(compute_distance, compute_loss, SIMULATION, function_names, rows)
    return parse_trajectory(table)


def create_history(trajectory):
    gaussians = (toy.compute_gaussian(*row) for row in trajectory.parameters.tolist())
    oracle_fd = [toy.compute_oracle_fd(*gaussian) for gaussian in gaussians]
    return toy.History(trajectory.distance.tolist(), oracle_fd, trajectory.loss.tolist())


def describe_first_mismatch(actual, expected, tolerance=DISTANCE_TOLERANCE):
    is_near = torch.isclose(actual, expected, rtol=tolerance, atol=tolerance)
    if is_near.all():
        return ""
    step = int((~is_near).nonzero()[0, 0])
    return f"step {step}: expected {expected[step].tolist()}, got {actual[step].tolist()}"


def describe_nonconvergence(oracle_fd):
    threshold = oracle_fd[0] / REQUIRED_REDUCTION
    for distance in reversed(oracle_fd[-FINAL_STEP_COUNT:]):
        if not distance <= threshold:
            return f"the oracle FD began at {oracle_fd[0]:.3g} and ended at {distance:.3g}"
    return ""


def find_distance_mismatches(trajectory):
    """Return a message for each check of the distance, by name. It is empty if the check passes."""
    inputs = [
        tensor.clone().requires_grad_() for tensor in (trajectory.mean, trajectory.covariance)
    ]
    expected = oracle.compute_distance_2d(*inputs, *create_reference())
    expected_mean_gradient, expected_covariance_gradient = gradients(expected.sum(), *inputs)
    # Dividing by the loss's own gradient leaves the gradients of the distance.
    upstream = trajectory.distance_gradient[:, None]
    mean_gradient = trajectory.mean_gradient / upstream
    covariance_gradient = trajectory.covariance_gradient / upstream[:, None]
    return {
        "value": describe_first_mismatch(trajectory.distance, expected.detach()),
        "mean gradient": describe_first_mismatch(mean_gradient, expected_mean_gradient),
        "covariance gradient": describe_first_mismatch(
            oracle.symmetrize(covariance_gradient), oracle.symmetrize(expected_covariance_gradient)
        ),
    }


def find_loss_mismatches(trajectory):
    """Return a message for each check of the loss, by name. It is empty if the check passes."""
    distances = trajectory.distance
    expected = oracle.compute_loss_gradient(distances, torch.ones_like(distances), toy.EPSILON)
    return {
        "value": describe_first_mismatch(trajectory.loss, expected * distances, LOSS_TOLERANCE),
        "gradient": describe_first_mismatch(trajectory.distance_gradient, expected, LOSS_TOLERANCE),
    }


def run_training(student, function_names):
    """Return a run's history, and for each function its messages by check or else the exception."""
    rows = []
    try:
        trajectory = train_remotely(student, function_names)
        trajectory = trajectory or train_with_calls(student, function_names, rows)
    except (StudentError, AssertionError) as error:
        completed_steps = parse_trajectory(float64(rows).reshape(len(rows), TABLE_SHAPE[1]))
        return create_history(completed_steps), {FD: error, LOSS: error}

    return create_history(trajectory), {
        FD: find_distance_mismatches(trajectory),
        LOSS: find_loss_mismatches(trajectory),
    }


def find_call_errors(student):
    """Call each function once, and return the exceptions by function name.

    A function that hangs then costs one call's timeout, instead of a whole run's.
    """
    mean, covariance = map(float64, toy.compute_gaussian(*toy.INITIAL_PARAMETERS))
    errors = {}
    for name, call, arguments in [
        (FD, call_distance, (mean, covariance)),
        (LOSS, call_loss, (float64(1),)),
    ]:
        try:
            _, *input_gradients = call(student, *arguments)
            is_connected = any(gradient.any() for gradient in input_gradients)
            check(is_connected, "no gradient reaches the inputs, so nothing can be trained")
        except (StudentError, AssertionError) as error:
            errors[name] = error
    return errors


def record_curves(record, history):
    for name, (title, log_scale) in toy.CHARTS.items():
        values = [value if math.isfinite(value) else None for value in getattr(history, name)]
        record[name] = Curve(title, "step", values, log_scale)


def record_verdicts(student, record):
    """Store under each function's name its messages by check, or the exception that it raised."""
    record.update(find_call_errors(student))
    runs = {}
    if FD not in record and LOSS not in record:
        history, verdicts = run_training(student, [FD, LOSS])
        if history.ema_fd:
            record_curves(record, history)
        for name, other_name in [(FD, LOSS), (LOSS, FD)]:
            other_verdict = verdicts[other_name]
            if isinstance(other_verdict, dict) and not any(other_verdict.values()):
                runs[name] = history, verdicts

    for name in (FD, LOSS):
        if name not in record:
            history, verdicts = runs.get(name) or run_training(student, [name])
            record[name] = verdicts[name]
            if isinstance(record[name], dict):
                record[name][CONVERGENCE] = describe_nonconvergence(history.oracle_fd)


def assert_check_passes(student, record, function_name, check_name):
    if FD not in record or LOSS not in record:
        record_verdicts(student, record)
    verdict = record[function_name]
    if isinstance(verdict, Exception):
        raise verdict
    check(not verdict[check_name], verdict[check_name])


@requirement(
    FD,
    "Y1",
    "Draw your charts. If the oracle FD stalls or rises, check the distance's gradients.",
    weight=1.5,
    id="the_distance_trains_the_generator",
)
def test_training_through_distance_converges(student, record):
    """Trained through frechet_distance, the oracle FD falls 1000-fold and stays there."""
    assert_check_passes(student, record, FD, CONVERGENCE)


@requirement(
    FD,
    "Y1",
    "Your EMA FD should follow the oracle FD with a lag. Find the step where they diverge.",
    weight=3,
    id="the_distance_is_right_at_every_step",
)
def test_distance_matches_oracle_at_every_step(student, record):
    """At each training step, frechet_distance returns the distance of the EMA moments."""
    assert_check_passes(student, record, FD, "value")


@requirement(
    FD,
    "Y1",
    "Adam hides a wrong gradient magnitude. Differentiate the first term by hand and compare.",
    weight=2.75,
    id="mean_gradient_at_every_step",
)
def test_mean_gradient_matches_oracle_at_every_step(student, record):
    """At each training step, the distance's gradient with respect to the mean is correct."""
    assert_check_passes(student, record, FD, "mean gradient")


@requirement(
    FD,
    "Y1",
    "Adam hides a wrong gradient magnitude. Check the trace and the square-root term in 1D.",
    weight=4,
    id="covariance_gradient_at_every_step",
)
def test_covariance_gradient_matches_oracle_at_every_step(student, record):
    """At each training step, the distance's gradient with respect to the covariance is correct."""
    assert_check_passes(student, record, FD, "covariance gradient")


@requirement(
    LOSS,
    "Y1",
    "Measure progress by the oracle FD. If it does not fall, check the loss's gradient.",
    weight=2,
    id="the_loss_trains_the_generator",
)
def test_training_through_loss_converges(student, record):
    """Trained through normalized_fd_loss, the oracle FD falls 1000-fold and stays there."""
    assert_check_passes(student, record, LOSS, CONVERGENCE)


@requirement(
    LOSS,
    "Y1",
    "Compute d / (d + eps) from your EMA FD chart, and compare it with your loss chart.",
    weight=2,
    id="the_loss_is_right_at_every_step",
)
def test_loss_matches_oracle_at_every_step(student, record):
    """At each training step, the loss is the normalized distance."""
    assert_check_passes(student, record, LOSS, "value")


@requirement(
    LOSS,
    "Y1",
    "Adam hides a wrong gradient magnitude. Compare your gradient with the worked example's.",
    weight=4.75,
    id="loss_gradient_at_every_step",
)
def test_loss_gradient_matches_oracle_at_every_step(student, record):
    """At each training step, the loss's gradient passes through the numerator only."""
    assert_check_passes(student, record, LOSS, "gradient")
