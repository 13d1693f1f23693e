"""T2, hidden: gradients, detached state, and which calls may change the state."""

import torch

from assignment.digits.unpacking import (
    assert_close,
    unpack_features,
    unpack_moments,
    unpack_objective,
    unpack_tensor,
)
from fdkit.harness.expect import (
    assert_tensor,
    both_dtypes,
    check,
    deterministic,
    float64,
    gradients,
    number,
    requirement,
)
from oracles import fd_training as oracle

pytestmark = deterministic

EMA = "EMAMoments"
QUEUE = "FeatureQueue"
OBJECTIVE = "compute_objective"
# With beta = 0.5, exchanging beta and 1 - beta makes no difference. Only one test detects it.
ORACLES = {EMA: oracle.EMAOracle(beta=0.5), QUEUE: oracle.QueueOracle()}
DIMENSION = 3


def compute_estimate(estimator, batch):
    return unpack_moments(estimator.estimate(batch), DIMENSION)


def draw_coefficients(rng):
    """Return the gradients of a random linear function of a mean and a symmetric covariance."""
    matrix = oracle.draw_matrix(rng, DIMENSION, DIMENSION)
    return oracle.draw_matrix(rng, DIMENSION), matrix + matrix.T


def project_moments(moments, coefficients):
    return moments[0] @ coefficients[0] + (moments[1] * coefficients[1]).sum()


def assert_gradient_matches(student, estimator_oracle, matrices, coefficients):
    """Compare the gradient for the last of `matrices`: the initial features, then the batches."""
    initial_features, *batches = matrices
    expected = estimator_oracle.compute_moments(initial_features, batches)
    estimator = estimator_oracle.create_estimator(student, initial_features)
    for earlier_batch in batches[:-1]:
        estimator.update(earlier_batch)
    batch = batches[-1].clone().requires_grad_()

    (gradient,) = gradients(
        project_moments(compute_estimate(estimator, batch), coefficients), batch
    )

    assert_close(gradient, expected.compute_gradient(batch, *coefficients), "the gradient")


def assert_same_moments(actual, expected, situation):
    assert_close(actual[0], expected[0], f"the mean {situation}")
    assert_close(actual[1], expected[1], f"the covariance {situation}")


def compute_initial_influence(student, name, rng):
    """Return the change in the mean from other initial features, before and after two updates."""
    *initial_choices, first_batch, second_batch, batch = oracle.draw_batches(rng, [7, 7, 4, 3, 2])
    before, after = [], []
    for initial_features in initial_choices:
        unused = ORACLES[name].create_estimator(student, initial_features.clone())
        before.append(compute_estimate(unused, batch)[0].clone())
        estimator = ORACLES[name].create_estimator(student, initial_features.clone())
        estimator.update(first_batch)
        estimator.update(second_batch)
        after.append(compute_estimate(estimator, batch)[0].clone())
    influence = before[0] - before[1]
    check(influence.abs().max() > 1e-4, "the initial features do not affect the mean")
    return influence, after[0] - after[1]


def check_mean_gradient(student, name, rng):
    mean_coefficients, covariance_coefficients = draw_coefficients(rng)
    coefficients = mean_coefficients, 0 * covariance_coefficients

    assert_gradient_matches(student, ORACLES[name], oracle.draw_batches(rng, [7, 4]), coefficients)


@requirement(
    EMA,
    "S6",
    "Each row's gradient is its weight in the mean. Do not detach or rescale it.",
    weight=2,
    id="ema_mean_gradient",
)
def test_ema_mean_gradient(student, rng):
    """The exact gradient reaches the batch through the mean of EMAMoments."""
    check_mean_gradient(student, EMA, rng)


@requirement(
    QUEUE,
    "S6",
    "Each row's gradient is its weight in the mean. Do not detach or rescale it.",
    weight=2,
    id="queue_mean_gradient",
)
def test_queue_mean_gradient(student, rng):
    """The exact gradient reaches the batch through the mean of FeatureQueue."""
    check_mean_gradient(student, QUEUE, rng)


def check_covariance_gradient(student, name, rng):
    mean_coefficients, covariance_coefficients = draw_coefficients(rng)
    coefficients = 0 * mean_coefficients, covariance_coefficients

    assert_gradient_matches(student, ORACLES[name], oracle.draw_batches(rng, [7, 4]), coefficients)


@requirement(
    EMA,
    "S6",
    "Every use of the batch in the covariance carries a gradient.",
    id="ema_covariance_gradient",
)
def test_ema_covariance_gradient(student, rng):
    """The exact gradient reaches the batch through the covariance of EMAMoments."""
    check_covariance_gradient(student, EMA, rng)


@requirement(
    QUEUE,
    "S6",
    "Every use of the batch in the covariance carries a gradient.",
    weight=2,
    id="queue_covariance_gradient",
)
def test_queue_covariance_gradient(student, rng):
    """The exact gradient reaches the batch through the covariance of FeatureQueue."""
    check_covariance_gradient(student, QUEUE, rng)


def check_gradient_after_updates(student, name, rng, dtype):
    estimator_oracle = oracle.EMAOracle(beta=0.7) if name == EMA else ORACLES[name]
    batch_size = 1 if dtype == torch.float64 else 5
    matrices = [batch.to(dtype) for batch in oracle.draw_batches(rng, [7, 4, 2, batch_size])]

    assert_gradient_matches(student, estimator_oracle, matrices, draw_coefficients(rng))


@requirement(
    EMA,
    "S6",
    "Convert with .double(), which autograd records, and not with torch.tensor.",
    weight=3,
    id="ema_gradient_after_updates",
)
@both_dtypes
def test_ema_gradient_after_updates(student, rng, dtype):
    """After updates, the gradient through EMAMoments is exact, for either dtype and for B = 1."""
    check_gradient_after_updates(student, EMA, rng, dtype)


@requirement(
    QUEUE,
    "S6",
    "Convert with .double(), which autograd records, and not with torch.tensor.",
    id="queue_gradient_after_updates",
)
@both_dtypes
def test_queue_gradient_after_updates(student, rng, dtype):
    """After updates, the gradient through FeatureQueue is exact, for either dtype and for B = 1."""
    check_gradient_after_updates(student, QUEUE, rng, dtype)


def check_gradient_of_own_values(student, name, rng):
    initial_features, batch = oracle.draw_batches(rng, [7, 4])
    coefficients = draw_coefficients(rng)

    def compute_value(rows):
        estimator = ORACLES[name].create_estimator(student, initial_features.clone())
        moments = compute_estimate(estimator, rows)
        oracle.assert_nontrivial(moments, initial_features, rows)
        return project_moments(moments, coefficients)

    leaf = batch.clone().requires_grad_()
    (gradient,) = gradients(compute_value(leaf), leaf)

    check(gradient.abs().max() > 0, "the gradient is zero")
    # Moments are quadratic in the batch, so a central difference is exact for any step.
    direction = gradient / gradient.norm()
    slope = (compute_value(batch + direction) - compute_value(batch - direction)) / 2
    assert_close(gradient.norm(), slope, "the gradient's norm, against a finite difference")


@requirement(
    EMA,
    "S6",
    "Autograd must record every operation on the batch: no detach, no_grad or NumPy in estimate.",
    weight=4,
    id="ema_gradient_of_own_values",
)
def test_ema_gradient_of_own_values(student, rng):
    """The gradient of EMAMoments.estimate agrees with finite differences of its own values."""
    check_gradient_of_own_values(student, EMA, rng)


@requirement(
    QUEUE,
    "S6",
    "Autograd must record every operation on the batch: no detach, no_grad or NumPy in estimate.",
    weight=4,
    id="queue_gradient_of_own_values",
)
def test_queue_gradient_of_own_values(student, rng):
    """The gradient of FeatureQueue.estimate agrees with finite differences of its own values."""
    check_gradient_of_own_values(student, QUEUE, rng)


def check_detached_state(student, name, rng):
    matrices = [batch.requires_grad_() for batch in oracle.draw_batches(rng, [7, 2, 3])]
    initial_features, earlier_batch, batch = matrices
    estimator = ORACLES[name].create_estimator(student, initial_features)
    estimator.estimate(earlier_batch)
    estimator.update(earlier_batch)

    moments = compute_estimate(estimator, batch)
    constant_moments = compute_estimate(estimator, batch.detach())

    oracle.assert_nontrivial(moments, initial_features, batch)
    *state_gradients, gradient = gradients(
        project_moments(moments, draw_coefficients(rng)), *matrices
    )
    check(gradient.any(), "no gradient reaches the current batch")
    check(not any(item.any() for item in state_gradients), "a gradient reaches earlier features")
    is_attached = any(tensor.requires_grad for tensor in constant_moments)
    check(not is_attached, "the stored state is attached to the autograd graph")


@requirement(
    EMA,
    "S7",
    "Detach what you store, both in __init__ and in update.",
    weight=4,
    id="ema_detached_state",
)
def test_ema_detached_state(student, rng):
    """Through EMAMoments, a gradient reaches the current batch and no earlier features."""
    check_detached_state(student, EMA, rng)


@requirement(
    QUEUE,
    "S7",
    "Detach what you store, both in __init__ and in update.",
    weight=2,
    id="queue_detached_state",
)
def test_queue_detached_state(student, rng):
    """Through FeatureQueue, a gradient reaches the current batch and no earlier features."""
    check_detached_state(student, QUEUE, rng)


def check_read_only_estimate(student, name, rng):
    initial_features, other_batch, batch = oracle.draw_batches(rng, [7, 2, 3])
    estimator = ORACLES[name].create_estimator(student, initial_features.clone())

    before = compute_estimate(estimator, batch.clone())
    estimator.estimate(other_batch)
    after = compute_estimate(estimator, batch.clone())

    oracle.assert_nontrivial(before, initial_features, batch)
    assert_same_moments(after, before, "after other calls of estimate")


@requirement(
    EMA,
    "S5",
    "Assign to no attribute in estimate, and change none in place.",
    id="ema_read_only_estimate",
)
def test_ema_read_only_estimate(student, rng):
    """Calls of EMAMoments.estimate do not affect later estimates."""
    check_read_only_estimate(student, EMA, rng)


@requirement(
    QUEUE,
    "S5",
    "Assign to no attribute in estimate, and change none in place.",
    id="queue_read_only_estimate",
)
def test_queue_read_only_estimate(student, rng):
    """Calls of FeatureQueue.estimate do not affect later estimates."""
    check_read_only_estimate(student, QUEUE, rng)


def check_update_from_argument(student, name, rng):
    initial_features, stored_batch, other_batch, batch = oracle.draw_batches(rng, [7, 2, 4, 3])
    first = ORACLES[name].create_estimator(student, initial_features.clone())
    before = compute_estimate(first, batch)
    first.estimate(other_batch)

    first.update(stored_batch.clone())
    after = compute_estimate(first, batch)
    second = ORACLES[name].create_estimator(student, initial_features.clone())
    second.update(stored_batch.clone())

    oracle.assert_nontrivial(after, initial_features, batch)
    check(not torch.allclose(before[0], after[0]), "update does not change the next estimate")
    assert_same_moments(compute_estimate(second, batch), after, "without an earlier estimate")


@requirement(
    EMA,
    "S5",
    "Compute the new state from the argument of update, not from a value that estimate saved.",
    weight=4,
    id="ema_update_from_argument",
)
def test_ema_update_from_argument(student, rng):
    """EMAMoments.update stores its own argument, whichever estimates preceded it."""
    check_update_from_argument(student, EMA, rng)


@requirement(
    QUEUE,
    "S5",
    "Compute the new state from the argument of update, not from a value that estimate saved.",
    weight=2,
    id="queue_update_from_argument",
)
def test_queue_update_from_argument(student, rng):
    """FeatureQueue.update stores its own argument, whichever estimates preceded it."""
    check_update_from_argument(student, QUEUE, rng)


@requirement(
    EMA,
    "E3",
    "Start from the initial features, and multiply the stored moments by beta in each update.",
    weight=3,
    id="ema_forgetting",
)
def test_ema_forgetting(student, rng):
    """With beta = 0.5, each update halves the influence of the initial features on the mean."""
    before, after = compute_initial_influence(student, EMA, rng)

    assert_close(after, before / 4, "the influence of the initial features after two updates")


@requirement(
    QUEUE,
    "Q3",
    "Start from the initial features, and remove as many rows as each update adds.",
    weight=4,
    id="queue_forgetting",
)
def test_queue_forgetting(student, rng):
    """The initial features affect the estimate until updates have replaced all of them."""
    before, after = compute_initial_influence(student, QUEUE, rng)

    is_forgotten = after.abs().max() <= 1e-4 * before.abs().max()
    check(is_forgotten, "the initial features still affect the mean after N newer rows")


def check_private_state(student, name, rng):
    initial_features, stored_batch, other_features, batch = oracle.draw_batches(rng, [7, 7, 7, 3])
    new_estimator = ORACLES[name].create_estimator(student, initial_features)
    before = [tensor.clone() for tensor in compute_estimate(new_estimator, batch)]
    oracle.assert_nontrivial(before, initial_features, batch)

    initial_features.add_(5)
    other_estimator = ORACLES[name].create_estimator(student, other_features)
    other_estimator.update(stored_batch)
    other_before = [tensor.clone() for tensor in compute_estimate(other_estimator, batch)]
    stored_batch.add_(5)

    situation = "after the caller overwrote a tensor and used another instance"
    assert_same_moments(compute_estimate(new_estimator, batch), before, situation)
    assert_same_moments(compute_estimate(other_estimator, batch), other_before, situation)


@requirement(
    EMA,
    "S3",
    "detach() and double() can return a tensor that shares memory with the argument. Store "
    "a copy, on self.",
    weight=2,
    id="ema_private_state",
)
def test_ema_private_state(student, rng):
    """The state of EMAMoments is shared with neither its arguments nor another instance."""
    check_private_state(student, EMA, rng)


@requirement(
    QUEUE,
    "S3",
    "detach() and double() can return a tensor that shares memory with the argument. Store "
    "a copy, on self.",
    id="queue_private_state",
)
def test_queue_private_state(student, rng):
    """The state of FeatureQueue is shared with neither its arguments nor another instance."""
    check_private_state(student, QUEUE, rng)


def compute_image_gradient(objective, arguments):
    images = arguments["images"].clone().requires_grad_()
    loss, _, _ = unpack_objective(objective(*(arguments | {"images": images}).values()))
    return gradients(loss, images)[0]


def assert_image_gradient_matches(student, arguments):
    actual = compute_image_gradient(student.compute_objective, arguments)
    expected = compute_image_gradient(oracle.compute_objective, arguments)
    assert_close(actual, expected, "the gradient for images")


@requirement(
    OBJECTIVE,
    "O4",
    "A frozen encoder must still pass gradients to its input: do not use no_grad or detach "
    "before the loss.",
    weight=4,
    id="objective_one_gradient",
)
def test_objective_one_gradient(student, rng):
    """With one representation of weight 1, the exact gradient reaches the images."""
    arguments = oracle.draw_objective_arguments(rng, [3]) | {"weights": float64([1])}

    assert_image_gradient_matches(student, arguments)


@requirement(
    OBJECTIVE,
    "O4",
    "Collect the distances with torch.stack. torch.tensor and item() leave the autograd graph.",
    weight=3,
    id="objective_weighted_gradient",
)
def test_objective_weighted_gradient(student, rng):
    """The exact gradient reaches the images through every representation."""
    assert_image_gradient_matches(student, oracle.draw_objective_arguments(rng))


@requirement(
    OBJECTIVE,
    "O4",
    "Leave the normalization to loss_function.",
    id="objective_normalized_gradient",
)
def test_objective_normalized_gradient(student, rng):
    """The gradient is right if loss_function contains a stop-gradient."""
    arguments = oracle.draw_objective_arguments(rng)

    assert_image_gradient_matches(
        student, arguments | {"loss_function": oracle.compute_normalized_loss}
    )


@requirement(
    OBJECTIVE,
    "O4",
    "Detach only what you return as distances and features, and neither of the estimator's "
    "results.",
    weight=3,
    id="objective_gradient_of_own_values",
)
def test_objective_gradient_of_own_values(student, rng):
    """The gradient for the images agrees with finite differences of the returned loss."""
    arguments = oracle.draw_objective_arguments(rng, [3])
    step_size = 1e-2  # large enough for an answer that rounds to float32

    def compute_loss(images):
        result = student.compute_objective(*(arguments | {"images": images}).values())
        return number(unpack_objective(result)[0])

    gradient = compute_image_gradient(student.compute_objective, arguments)

    check(gradient.abs().max() > 0, "the gradient is zero")
    step = step_size * gradient / gradient.norm()
    difference = compute_loss(arguments["images"] + step) - compute_loss(arguments["images"] - step)
    slope = float64(difference / (2 * step_size))
    assert_close(gradient.norm(), slope, "the gradient's norm, against a finite difference", 1e-2)


@requirement(
    OBJECTIVE,
    "O3",
    "Detach the distances and the features after the loss is computed from them.",
    id="objective_detached_results",
)
def test_objective_detached_results(student, rng):
    """The loss is in the autograd graph, and the distances and features are not."""
    arguments = oracle.draw_objective_arguments(rng, [3])
    arguments["images"].requires_grad_()

    loss, distances, features = unpack_objective(student.compute_objective(*arguments.values()))

    (matrix,) = unpack_features(features, 1)
    assert_tensor(matrix)
    check(not matrix.requires_grad, "the features are not detached")
    check(
        not unpack_tensor(distances, (1,), "distances").requires_grad, "distances is not detached"
    )
    check(gradients(loss, arguments["images"])[0].any(), "no gradient reaches the images")


@requirement(OBJECTIVE, "O4", "Do not call backward.", id="objective_no_backward_pass")
def test_objective_no_backward_pass(student, rng):
    """compute_objective leaves the backward pass to its caller."""
    arguments = oracle.draw_objective_arguments(rng, [3])
    arguments["images"].requires_grad_()
    (encoder,) = arguments["encoders"]
    feature_gradients = []

    def encode_with_hook(images):
        features = encoder(images)
        if features.requires_grad:
            features.register_hook(feature_gradients.append)
        return features

    result = student.compute_objective(*(arguments | {"encoders": [encode_with_hook]}).values())

    check(not feature_gradients, "a backward pass ran during the call")
    gradients(unpack_objective(result)[0], arguments["images"])
    check(feature_gradients, "no gradient reaches the encoder")


@requirement(
    OBJECTIVE,
    "O5",
    "Check for a global variable or default argument that keeps a value between calls.",
    id="objective_independent_calls",
)
def test_objective_independent_calls(student, rng):
    """The result of compute_objective depends only on the arguments of that call."""
    arguments = oracle.draw_objective_arguments(rng, [3])
    other_arguments = oracle.draw_objective_arguments(rng, [3])

    first, other, repeated = (
        unpack_objective(student.compute_objective(*values.values()))[1]
        for values in (arguments, other_arguments, arguments)
    )

    first = unpack_tensor(first, (1,), "the distances")
    check(first != unpack_tensor(other, (1,), "the distances"), "the distances are constant")
    assert_close(repeated, first, "the distances of a repeated call")
