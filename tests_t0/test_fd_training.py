"""T0, public: return types, unchanged inputs, input validation, and values on small inputs."""

import math

import pytest
import torch

from assignment.digits.unpacking import (
    assert_close,
    unpack_features,
    unpack_moments,
    unpack_objective,
)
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

pytestmark = deterministic

EMA = "EMAMoments"
QUEUE = "FeatureQueue"
OBJECTIVE = "compute_objective"
DEVICE_HINT = "Pass the inputs' device to every tensor that you create, and do not use NumPy."

BETA = 0.8
INITIAL_FEATURES = [[1, -2, 4], [3, 0, -5], [-6, 7, 2], [8, -1, 9], [5, 10, -3]]  # N = 5, D = 3
BATCH = [[11, -4, 6], [-7, 12, 13]]
UPDATES = [[[2, 9, -8], [14, 3, 1], [-9, 5, 7], [4, -6, 15]], [[6, 1, -2], [-3, 8, 5]]]
EXPECTED_FIRST_ESTIMATE = {
    EMA: (
        [2.16, 3.04, 3.02],
        [[33.9344, -19.6864, -3.5832], [-19.6864, 31.3984, -1.2608], [-3.5832, -1.2608, 32.9796]],
    ),
    QUEUE: ([2.2, 4.8, 5.4], [[67.7, -45.2, -9.85], [-45.2, 48.7, -5.65], [-9.85, -5.65, 38.3]]),
}
EXPECTED_AFTER_UPDATES = {
    EMA: (
        [2.1184, 3.3056, 3.3368],
        [
            [39.44038, -21.73538, -8.40708],
            [-21.73538, 30.87461, -2.13733],
            [-8.40708, -2.13733, 36.35777],
        ],
    ),
    QUEUE: (
        [2.2, 2.2, 7.4],
        [[51.7, -48.55, -18.35], [-48.55, 59.2, -0.35], [-18.35, -0.35, 46.3]],
    ),
}
# Of mean[1] + covariance[0, 2] + covariance[1, 1], in the first estimate.
EXPECTED_GRADIENT = {
    EMA: [[0.298, -1.308, 0.884], [0.998, 1.892, -0.916]],
    QUEUE: [[0.15, -4.2, 2.2], [1.9, 3.8, -2.3]],
}


def create_estimator(student, name, initial_features, beta=BETA):
    if name == EMA:
        return student.EMAMoments(initial_features, beta)
    return student.FeatureQueue(initial_features)


def assert_moments_close(result, expected):
    expected_mean, expected_covariance = expected
    mean, covariance = unpack_moments(result, len(expected_mean))
    assert_close(mean, float64(expected_mean), "the mean")
    assert_close(covariance, float64(expected_covariance), "the covariance")


def assert_float64_tensor(result, shape, name):
    assert_tensor(result)
    check(
        result.shape == shape and result.dtype == torch.float64,
        f"{name}: expected torch.float64 of shape {shape}, "
        f"got {result.dtype} of shape {tuple(result.shape)}",
    )


def check_worked_example(student, name):
    estimator = create_estimator(student, name, float64([[1], [3], [5], [7]]), beta=0.75)

    result = estimator.estimate(float64([[9], [11]]))

    assert_moments_close(result, ([5.5], [[10.75]]) if name == EMA else ([8], [[20 / 3]]))


@requirement(
    EMA,
    "E2",
    "Compute the handout's example by hand, and compare each step with your code's.",
    id="ema_worked_example",
)
def test_ema_worked_example(student):
    """EMAMoments reproduces the handout's worked example."""
    check_worked_example(student, EMA)


@requirement(
    QUEUE,
    "Q2",
    "Compute the handout's example by hand, and compare each step with your code's.",
    id="queue_worked_example",
)
def test_queue_worked_example(student):
    """FeatureQueue reproduces the handout's worked example."""
    check_worked_example(student, QUEUE)


def check_first_estimate(student, name):
    estimator = create_estimator(student, name, float64(INITIAL_FEATURES))

    result = estimator.estimate(float64(BATCH))

    assert_moments_close(result, EXPECTED_FIRST_ESTIMATE[name])


@requirement(
    EMA,
    "E2",
    "Check which of N, B and D each sum is divided by, and which axis it runs over.",
    id="ema_first_estimate",
)
def test_ema_first_estimate(student):
    """With N = 5, B = 2 and D = 3, EMAMoments returns the right first estimate."""
    check_first_estimate(student, EMA)


@requirement(
    QUEUE,
    "Q2",
    "Check which of N, B and D each sum is divided by, and which axis it runs over.",
    id="queue_first_estimate",
)
def test_queue_first_estimate(student):
    """With N = 5, B = 2 and D = 3, FeatureQueue returns the right first estimate."""
    check_first_estimate(student, QUEUE)


def check_estimate_after_updates(student, name):
    estimator = create_estimator(student, name, float64(INITIAL_FEATURES))
    for rows in UPDATES:
        estimator.estimate(float64(rows))
        estimator.update(float64(rows))

    result = estimator.estimate(float64(BATCH))

    assert_moments_close(result, EXPECTED_AFTER_UPDATES[name])


@requirement(
    EMA,
    "E3",
    "Print your state after each call. Only update may change it.",
    weight=3,
    id="ema_estimate_after_updates",
)
def test_ema_estimate_after_updates(student):
    """After two training steps, EMAMoments returns the right estimate."""
    check_estimate_after_updates(student, EMA)


@requirement(
    QUEUE,
    "Q3",
    "Print your state after each call. Only update may change it.",
    weight=3,
    id="queue_estimate_after_updates",
)
def test_queue_estimate_after_updates(student):
    """After two training steps, FeatureQueue returns the right estimate."""
    check_estimate_after_updates(student, QUEUE)


def check_small_gradient(student, name):
    estimator = create_estimator(student, name, float64(INITIAL_FEATURES))
    batch = float64(BATCH, requires_grad=True)

    mean, covariance = unpack_moments(estimator.estimate(batch), 3)

    (gradient,) = gradients(mean[1] + covariance[0, 2] + covariance[1, 1], batch)
    assert_close(gradient, float64(EXPECTED_GRADIENT[name]), "the gradient for batch")


@requirement(
    EMA,
    "S6",
    "In estimate, detach nothing that is computed from the batch.",
    weight=2,
    id="ema_small_gradient",
)
def test_ema_small_gradient(student):
    """The right gradient reaches the batch through EMAMoments.estimate."""
    check_small_gradient(student, EMA)


@requirement(
    QUEUE,
    "S6",
    "In estimate, detach nothing that is computed from the batch.",
    id="queue_small_gradient",
)
def test_queue_small_gradient(student):
    """The right gradient reaches the batch through FeatureQueue.estimate."""
    check_small_gradient(student, QUEUE)


def check_no_stored_graph(student, name):
    estimator = create_estimator(student, name, float64(INITIAL_FEATURES, requires_grad=True))
    estimator.update(float64(BATCH[:1], requires_grad=True))

    moments = unpack_moments(estimator.estimate(float64(BATCH)), 3)

    check(moments[1].any(), "the covariance is zero")
    check(not any(item.requires_grad for item in moments), "the stored state is not detached")


@requirement(
    EMA, "S7", "Detach what you store, both in __init__ and in update.", id="ema_no_stored_graph"
)
def test_ema_no_stored_graph(student):
    """For a detached batch, the results of EMAMoments.estimate are detached."""
    check_no_stored_graph(student, EMA)


@requirement(
    QUEUE,
    "S7",
    "Detach what you store, both in __init__ and in update.",
    id="queue_no_stored_graph",
)
def test_queue_no_stored_graph(student):
    """For a detached batch, the results of FeatureQueue.estimate are detached."""
    check_no_stored_graph(student, QUEUE)


def check_result_types(student, name, dtype):
    for row_count, batch_size, dimension in (5, 2, 3), (2, 1, 1), (2, 2, 3):
        rows = torch.tensor(INITIAL_FEATURES, dtype=dtype)[:row_count, :dimension]
        batch = torch.tensor(BATCH, dtype=dtype)[:batch_size, :dimension]
        estimator = create_estimator(student, name, rows, beta=0 if dimension == 1 else BETA)

        result = estimator.estimate(batch)

        check(isinstance(result, tuple) and len(result) == 2, "expected a tuple of two tensors")
        assert_float64_tensor(result[0], (dimension,), "the mean")
        assert_float64_tensor(result[1], (dimension, dimension), "the covariance")


@requirement(
    EMA,
    "S1",
    "Print the shapes and dtypes of your results, for float32 features and for D = 1 too.",
    id="ema_result_types",
)
@both_dtypes
def test_ema_result_types(student, dtype):
    """EMAMoments.estimate returns float64 tensors (D,) and (D, D), also at the smallest sizes."""
    check_result_types(student, EMA, dtype)


@requirement(
    QUEUE,
    "S1",
    "Print the shapes and dtypes of your results, for float32 features and for D = 1 too.",
    id="queue_result_types",
)
@both_dtypes
def test_queue_result_types(student, dtype):
    """FeatureQueue.estimate returns float64 tensors (D,) and (D, D), also at the smallest sizes."""
    check_result_types(student, QUEUE, dtype)


def check_device(student, name):
    with student.on_simulated_gpu():
        estimator = create_estimator(student, name, float64(INITIAL_FEATURES))
        estimator.update(float64(UPDATES[0]))

        unpack_moments(estimator.estimate(float64(BATCH)), 3)


@requirement(EMA, "S1", DEVICE_HINT, id="ema_device")
def test_ema_device(student):
    """With inputs on a simulated GPU, EMAMoments returns its results on that GPU."""
    check_device(student, EMA)


@requirement(QUEUE, "S1", DEVICE_HINT, id="queue_device")
def test_queue_device(student):
    """With inputs on a simulated GPU, FeatureQueue returns its results on that GPU."""
    check_device(student, QUEUE)


def check_unchanged_inputs(student, name):
    for requires_grad, batch_rows in (False, BATCH), (False, BATCH[:1]), (True, BATCH):
        initial_features = float64(INITIAL_FEATURES, requires_grad)
        batch = float64(batch_rows, requires_grad)

        with unchanged(initial_features=initial_features, batch=batch):
            estimator = create_estimator(student, name, initial_features)
            estimator.estimate(batch)
            estimator.update(batch)


@requirement(
    EMA,
    "S3",
    "Check for in-place operations on an argument, or on state that shares its memory.",
    weight=3,
    id="ema_unchanged_inputs",
)
def test_ema_unchanged_inputs(student):
    """EMAMoments changes neither the values of its arguments nor their requires_grad."""
    check_unchanged_inputs(student, EMA)


@requirement(
    QUEUE,
    "S3",
    "Check for in-place operations on an argument, or on state that shares its memory.",
    weight=2,
    id="queue_unchanged_inputs",
)
def test_queue_unchanged_inputs(student):
    """FeatureQueue changes neither the values of its arguments nor their requires_grad."""
    check_unchanged_inputs(student, QUEUE)


def check_validation(student, name):
    estimator = create_estimator(student, name, float64(INITIAL_FEATURES))
    estimator.estimate(float64(BATCH))
    invalid_batches = {
        "a batch with too few columns": float64(BATCH)[:, :1],
        "an integer batch": torch.tensor(BATCH),
        "a batch with NaN": float64([[1, math.nan, 2]]),
    }
    if name == QUEUE:
        invalid_batches["a batch larger than the queue"] = float64(BATCH * 3)
    else:
        with refused("beta = 1"):
            student.EMAMoments(float64(INITIAL_FEATURES), 1.0)

    with refused("a single initial row"):
        create_estimator(student, name, float64(INITIAL_FEATURES[:1]))
    for defect, batch in invalid_batches.items():
        with refused(f"estimate on {defect}"):
            estimator.estimate(batch)
        with refused(f"update on {defect}"):
            estimator.update(batch)


@requirement(
    EMA, "S4", "Keep the validator calls of the stub, before your own code.", id="ema_validation"
)
def test_ema_validation(student):
    """EMAMoments accepts valid arguments, and raises ValueError for invalid ones."""
    check_validation(student, EMA)


@requirement(
    QUEUE,
    "S4",
    "Keep the validator calls of the stub, before your own code.",
    id="queue_validation",
)
def test_queue_validation(student):
    """FeatureQueue accepts valid arguments, and raises ValueError for invalid ones."""
    check_validation(student, QUEUE)


def create_objective_arguments(count=2, dtype=torch.float64, requires_grad=False):
    """Return arguments for `count` representations. The functions are arbitrary and simple."""

    def compute_distance(mean, covariance, reference_mean, reference_covariance):
        return (mean - 2 * reference_mean).square().sum() + (
            covariance - reference_covariance
        ).sum()

    encoders = [lambda images: 2 * images[:, :1], lambda images: images[:, 1:] - 1]
    estimators = [
        lambda rows: (rows.double().sum(dim=0), (rows.T @ rows).double()),
        lambda rows: (rows[0].double(), torch.outer(rows[1], rows[1]).double()),
    ]
    references = [
        (float64([3]), float64([[7]])),
        (float64([1, -2, 0.5]), float64([[2, 1, 0], [1, 3, 0], [0, 0, 5]])),
    ]
    images = [[1, -2, 4, 3], [0.5, 5, -1, 2], [-3, 0, 6, 1], [2, 7, -4, 8], [1.5, 3, 2, -5]]
    return {
        "images": torch.tensor(images, dtype=dtype, requires_grad=requires_grad),
        "encoders": encoders[:count],
        "estimators": estimators[:count],
        "references": references[:count],
        "weights": float64([0.25, 3][:count]),
        "distance_function": compute_distance,
        "loss_function": lambda distances, weights: (weights * distances.square()).sum().sqrt(),
    }


@requirement(
    OBJECTIVE,
    "O1",
    "Each representation has its own encoder, estimator and reference. Check the order of "
    "the arguments.",
    weight=2,
    id="objective_small_distances",
)
def test_objective_small_distances(student):
    """For two representations, compute_objective returns the right distances and features."""
    arguments = create_objective_arguments()

    _, distances, features = unpack_objective(student.compute_objective(*arguments.values()))

    assert_close(distances, float64([63, 72]), "the distances")
    for actual, encoder in zip(unpack_features(features, 2), arguments["encoders"], strict=True):
        assert_close(actual, encoder(arguments["images"]), "the features")


@requirement(
    OBJECTIVE,
    "O2",
    "Return what loss_function gives for the distances, which must still be in the autograd graph.",
    weight=2,
    id="objective_small_loss",
)
def test_objective_small_loss(student):
    """For two representations, compute_objective returns the right loss and gradient."""
    arguments = create_objective_arguments(requires_grad=True)

    loss, _, _ = unpack_objective(student.compute_objective(*arguments.values()))

    assert_near(loss, 128.6245, 1e-3, "the loss")
    (gradient,) = gradients(loss, arguments["images"])
    assert_close(
        gradient[:2],
        float64([[0.0, -16.79307, 23.5103, 3.35861], [-0.4898, 10.07584, 10.07584, 10.07584]]),
        "the gradient for images",
    )


@requirement(
    OBJECTIVE,
    "O3",
    "Print the type, shape, dtype and requires_grad of each result, for R = 1 too.",
    id="objective_result_types",
)
def test_objective_result_types(student):
    """The results are a scalar, a detached (R,) tensor and a list of R detached matrices."""
    for count, dtype in (2, torch.float32), (1, torch.float64):
        arguments = create_objective_arguments(count, dtype, requires_grad=True)

        result = student.compute_objective(*arguments.values())

        loss, distances, features = unpack_objective(result)
        check(isinstance(result, tuple), "expected a tuple of three results")
        assert_scalar(loss, torch.float64)
        assert_float64_tensor(distances, (count,), "the distances")
        check(not distances.requires_grad, "the distances are not detached")
        check(isinstance(features, list), "expected the features in a list")
        for matrix, dimension in zip(unpack_features(features, count), (1, 3), strict=False):
            assert_tensor(matrix)
            is_as_encoded = matrix.shape == (5, dimension) and matrix.dtype == dtype
            check(is_as_encoded, "the features lack the shape or dtype of the encoder's output")
            check(not matrix.requires_grad, "the features are not detached")


@requirement(OBJECTIVE, "O3", DEVICE_HINT, id="objective_device")
def test_objective_device(student):
    """With inputs on a simulated GPU, compute_objective returns its results on that GPU."""
    with student.on_simulated_gpu():
        result = student.compute_objective(*create_objective_arguments(count=1).values())

    loss, distances, features = unpack_objective(result)
    for tensor in loss, distances, *unpack_features(features, 1):
        assert_tensor(tensor)


@requirement(
    OBJECTIVE,
    "O5",
    "Check for in-place operations: += and methods that end in an underscore.",
    id="objective_unchanged_inputs",
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_objective_unchanged_inputs(student, requires_grad):
    """compute_objective changes neither the values of its tensors nor their requires_grad."""
    arguments = create_objective_arguments(count=1, requires_grad=requires_grad)
    tensors = {name: arguments[name] for name in ("images", "weights")}
    reference_mean, reference_covariance = arguments["references"][0]

    with unchanged(**tensors, mean=reference_mean, covariance=reference_covariance):
        student.compute_objective(*arguments.values())


@requirement(
    OBJECTIVE,
    "O6",
    "Keep the validator call of the stub, before your own code.",
    id="objective_validation",
)
def test_objective_validation(student):
    """compute_objective accepts valid arguments, and raises ValueError for invalid ones."""
    valid_arguments = create_objective_arguments(count=1)
    student.compute_objective(*valid_arguments.values())

    for defect, overrides in {
        "more weights than encoders": {"weights": float64([1, 2])},
        "no estimator": {"estimators": []},
        "a scalar weight": {"weights": float64(1)},
        "no representation": create_objective_arguments(count=0),
    }.items():
        invalid_arguments = valid_arguments | overrides
        with refused(defect):
            student.compute_objective(*invalid_arguments.values())
