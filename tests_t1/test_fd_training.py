"""T1, hidden: values. Each test isolates one term or one edge of the domain."""

from assignment.digits.unpacking import (
    assert_close,
    unpack_features,
    unpack_moments,
    unpack_objective,
)
from fdkit.harness.expect import both_dtypes, deterministic, float64, requirement
from oracles import fd_training as oracle

pytestmark = deterministic

EMA = "EMAMoments"
QUEUE = "FeatureQueue"
OBJECTIVE = "compute_objective"
ORACLES = {EMA: oracle.EMAOracle(beta=0.7), QUEUE: oracle.QueueOracle()}
# With equal weights, exchanging beta and 1 - beta makes no difference.
EVEN_EMA = oracle.EMAOracle(beta=0.5)


def compute_estimate(student, estimator_oracle, initial_features, *batches):
    """Return the submission's estimate for the last batch, after an update with each other one."""
    estimator = estimator_oracle.create_estimator(student, initial_features.clone())
    for batch in batches[:-1]:
        estimator.update(batch.clone())
    return unpack_moments(estimator.estimate(batches[-1].clone()), initial_features.shape[1])


def assert_estimate_matches(student, estimator_oracle, matrices, parts=("mean", "covariance")):
    """Compare `parts` of the estimate for `matrices`: the initial features, then the batches."""
    mean, covariance = compute_estimate(student, estimator_oracle, *matrices)
    expected = estimator_oracle.compute_moments(matrices[0], matrices[1:])
    if "mean" in parts:
        assert_close(mean, expected.mean, "the mean")
    if "covariance" in parts:
        assert_close(covariance, expected.covariance, "the covariance")


def draw_centered_batches(rng, row_counts):
    return [batch - batch.mean(dim=0) for batch in oracle.draw_batches(rng, row_counts)]


@requirement(
    EMA,
    "E2",
    "Check which term beta multiplies, and that you start from the initial features.",
    weight=2,
    id="ema_mean",
)
def test_ema_mean(student, rng):
    """The first estimate weights the stored mean by beta, and the batch's mean by 1 - beta."""
    assert_estimate_matches(student, ORACLES[EMA], oracle.draw_batches(rng, [7, 4]), ["mean"])


@requirement(
    EMA,
    "E2",
    "Average over the rows, which are axis 0.",
    weight=2,
    id="ema_mean_with_equal_weights",
)
def test_ema_mean_with_equal_weights(student, rng):
    """With beta = 0.5, the mean is halfway between the stored mean and the batch's."""
    assert_estimate_matches(student, EVEN_EMA, oracle.draw_batches(rng, [7, 4]), ["mean"])


@requirement(
    EMA,
    "E1",
    "Divide each sum of outer products by its own number of rows.",
    weight=2,
    id="ema_second_moment",
)
def test_ema_second_moment(student, rng):
    """With zero means and beta = 0.5, the covariance is the average of the two second moments."""
    assert_estimate_matches(student, EVEN_EMA, draw_centered_batches(rng, [7, 4]), ["covariance"])


@requirement(
    EMA,
    "E2",
    "Average the raw moments, not the covariances, and then subtract the outer product of "
    "the new mean.",
    weight=2,
    id="ema_covariance_of_distant_means",
)
def test_ema_covariance_of_distant_means(student, rng):
    """If each set repeats one row, the covariance comes from the difference of the two rows."""
    matrices = [row.repeat(4, 1) for row in oracle.draw_batches(rng, [1, 1])]

    assert_estimate_matches(student, EVEN_EMA, matrices, ["covariance"])


@requirement(EMA, "E2", "Compare each term with the handout's formula.", id="ema_covariance")
def test_ema_covariance(student, rng):
    """The first estimate of the covariance is right for general features."""
    assert_estimate_matches(student, ORACLES[EMA], oracle.draw_batches(rng, [7, 4]), ["covariance"])


@requirement(
    EMA,
    "E3",
    "Store the new moments in update. Weight each batch equally, whatever its size.",
    weight=6,
    id="ema_mean_after_updates",
)
def test_ema_mean_after_updates(student, rng):
    """With beta = 0.5, each update halves the weight of all the earlier rows in the mean."""
    assert_estimate_matches(student, EVEN_EMA, oracle.draw_batches(rng, [7, 4, 2, 9, 5]), ["mean"])


@requirement(
    EMA,
    "E3",
    "Store both raw moments in update, with the same beta.",
    weight=3,
    id="ema_covariance_after_updates",
)
def test_ema_covariance_after_updates(student, rng):
    """The covariance is right after updates with batches of several sizes."""
    matrices = oracle.draw_batches(rng, [7, 4, 1, 9, 2, 6, 5])

    assert_estimate_matches(student, ORACLES[EMA], matrices, ["covariance"])


@requirement(
    EMA, "E2", "Use beta as given, and treat no size as a special case.", id="ema_boundaries"
)
def test_ema_boundaries(student, rng):
    """The estimate is right for beta = 0, beta near 1, B = 1, D = 1, and B or D above N."""
    for beta, row_counts, dimension in (0, [2, 3, 4], 1), (0.9999, [3, 1, 1], 6), (0.25, [2, 5], 2):
        matrices = oracle.draw_batches(rng, row_counts, dimension)

        assert_estimate_matches(student, oracle.EMAOracle(beta), matrices)


@requirement(
    QUEUE,
    "Q2",
    "The population has N rows: the batch replaces B stored rows.",
    weight=3,
    id="queue_mean_of_constant_queue",
)
def test_queue_mean_of_constant_queue(student, rng):
    """If the stored rows are all equal, the mean counts N - B of them and the batch."""
    row, batch = oracle.draw_batches(rng, [1, 4])

    assert_estimate_matches(student, ORACLES[QUEUE], [row.repeat(7, 1), batch], ["mean"])


@requirement(
    QUEUE,
    "Q2",
    "Subtract the mean of the whole population, and divide by N - 1.",
    weight=2,
    id="queue_covariance_of_constant_queue",
)
def test_queue_covariance_of_constant_queue(student, rng):
    """If the stored rows are all equal, the covariance is that of N - B of them and the batch."""
    row, batch = oracle.draw_batches(rng, [1, 4])

    assert_estimate_matches(student, ORACLES[QUEUE], [row.repeat(7, 1), batch], ["covariance"])


@requirement(QUEUE, "Q2", "Row 0 of the initial features is the oldest.", weight=2, id="queue_mean")
def test_queue_mean(student, rng):
    """The first estimate of the mean omits the B oldest rows."""
    assert_estimate_matches(student, ORACLES[QUEUE], oracle.draw_batches(rng, [7, 4]), ["mean"])


@requirement(
    QUEUE,
    "Q2",
    "Use the same N rows for the mean and for the covariance.",
    weight=2,
    id="queue_covariance",
)
def test_queue_covariance(student, rng):
    """The first estimate of the covariance is right for general features."""
    matrices = oracle.draw_batches(rng, [7, 4])

    assert_estimate_matches(student, ORACLES[QUEUE], matrices, ["covariance"])


@requirement(
    QUEUE,
    "Q3",
    "Each update replaces the oldest rows, which are different rows each time.",
    weight=4,
    id="queue_mean_after_updates",
)
def test_queue_mean_after_updates(student, rng):
    """After updates whose size divides N, the mean is that of the N most recent rows."""
    matrices = oracle.draw_batches(rng, [8, 2, 2, 2, 2, 2, 2])

    assert_estimate_matches(student, ORACLES[QUEUE], matrices, ["mean"])


@requirement(
    QUEUE,
    "Q3",
    "If you keep a write index, a batch can cross the end of the buffer.",
    weight=2,
    id="queue_mean_after_uneven_updates",
)
def test_queue_mean_after_uneven_updates(student, rng):
    """The mean is right after batches of several sizes that do not divide N."""
    for row_counts in [7, 5, 4, 2], [7, 3, 6, 4, 5]:
        matrices = oracle.draw_batches(rng, row_counts)

        assert_estimate_matches(student, ORACLES[QUEUE], matrices, ["mean"])


@requirement(
    QUEUE,
    "Q3",
    "Keep the rows in the order of their arrival, also within a batch.",
    weight=3,
    id="queue_covariance_after_updates",
)
def test_queue_covariance_after_updates(student, rng):
    """The covariance is right after updates with batches of several sizes."""
    matrices = oracle.draw_batches(rng, [7, 4, 1, 6, 2, 3])

    assert_estimate_matches(student, ORACLES[QUEUE], matrices, ["covariance"])


@requirement(
    QUEUE,
    "Q2",
    "With B = N no stored row remains. Check slices such as rows[-0:].",
    weight=2,
    id="queue_boundaries",
)
def test_queue_boundaries(student, rng):
    """The estimate is right for B = N, B = 1, N = 2, D = 1, and D above N."""
    for row_counts, dimension in ([2, 1, 1], 1), ([4, 4], 6), ([5, 5, 2], 3):
        matrices = oracle.draw_batches(rng, row_counts, dimension)

        assert_estimate_matches(student, ORACLES[QUEUE], matrices)


def check_precision(student, name, rng, dtype):
    offset = 1024
    shifted = [(batch + offset).to(dtype) for batch in oracle.draw_batches(rng, [7, 3, 2])]
    matrices = [batch.double() - offset for batch in shifted]  # exact

    mean, covariance = compute_estimate(student, ORACLES[name], *matrices)
    shifted_mean, shifted_covariance = compute_estimate(student, ORACLES[name], *shifted)

    oracle.assert_nontrivial((mean, covariance), matrices[0], matrices[-1])
    assert_close(shifted_mean, mean + offset, "the mean", tolerance=1e-11)
    assert_close(shifted_covariance, covariance, "the covariance", tolerance=1e-7)


@requirement(
    EMA,
    "S2",
    "Convert the features to float64 before any sum or product, and store float64.",
    id="ema_precision",
)
@both_dtypes
def test_ema_precision(student, rng, dtype):
    """A large offset in the features of EMAMoments shifts the mean and not the covariance."""
    check_precision(student, EMA, rng, dtype)


@requirement(
    QUEUE,
    "S2",
    "Convert the features to float64 before any sum or product, and store float64.",
    id="queue_precision",
)
@both_dtypes
def test_queue_precision(student, rng, dtype):
    """A large offset in the features of FeatureQueue shifts the mean and not the covariance."""
    check_precision(student, QUEUE, rng, dtype)


def check_no_regularization(student, name, rng):
    scale = 2.0**-40
    matrices = oracle.draw_batches(rng, [4, 2], dimension=7)  # the covariance is singular

    mean, covariance = compute_estimate(student, ORACLES[name], *matrices)
    _, tiny_covariance = compute_estimate(student, ORACLES[name], *(scale * x for x in matrices))

    oracle.assert_nontrivial((mean, covariance), *matrices)
    assert_close(tiny_covariance, scale**2 * covariance, "the covariance of tiny features")


@requirement(
    EMA, "S8", "Add no constant to the covariance, and do not clamp it.", id="ema_no_regularization"
)
def test_ema_no_regularization(student, rng):
    """Scaling the features of EMAMoments by a tiny factor scales the covariance by its square."""
    check_no_regularization(student, EMA, rng)


@requirement(
    QUEUE,
    "S8",
    "Add no constant to the covariance, and do not clamp it.",
    id="queue_no_regularization",
)
def test_queue_no_regularization(student, rng):
    """Scaling the features of FeatureQueue by a tiny factor scales the covariance by its square."""
    check_no_regularization(student, QUEUE, rng)


def assert_objective_matches(student, arguments, part, tolerance=1e-4):
    """Compare one `part` of the result, "loss", "distances" or "features", with the oracle's."""
    expected_loss, expected_distances, expected_features = oracle.compute_objective(**arguments)
    loss, distances, features = unpack_objective(student.compute_objective(*arguments.values()))
    if part == "loss":
        assert_close(loss, expected_loss, "the loss", tolerance)
    elif part == "distances":
        assert_close(distances, expected_distances, "the distances", tolerance)
    else:
        features = unpack_features(features, len(expected_features))
        for actual, expected in zip(features, expected_features, strict=True):
            assert_close(actual, expected, "the features", tolerance)


@requirement(
    OBJECTIVE,
    "O1",
    "Pass the features to the estimator, and its two results to distance_function.",
    weight=3,
    id="objective_one_distance",
)
def test_objective_one_distance(student, rng):
    """With one representation, the distance compares the estimator's moments with the reference."""
    assert_objective_matches(student, oracle.draw_objective_arguments(rng, [3]), "distances")


@requirement(
    OBJECTIVE,
    "O1",
    "Use the same index in all three sequences, and keep their order.",
    weight=2,
    id="objective_each_distance",
)
def test_objective_each_distance(student, rng):
    """With four representations, each distance uses its own encoder, estimator and reference."""
    arguments = oracle.draw_objective_arguments(rng, [3, 3, 1, 6])

    assert_objective_matches(student, arguments, "distances")


@requirement(
    OBJECTIVE,
    "O1",
    "Compare the order of the arguments with the docstring's.",
    id="objective_argument_order",
)
def test_objective_argument_order(student, rng):
    """distance_function gets the generated moments first, and loss_function the distances first."""
    arguments = oracle.draw_objective_arguments(rng, [3]) | {
        "distance_function": lambda a, b, c, d: (a + 2 * b + 3 * c + 5 * d).square().sum(),
        "loss_function": lambda distances, weights: (distances * weights.square()).sum(),
    }

    assert_objective_matches(student, arguments, "loss")


@requirement(
    OBJECTIVE,
    "O2",
    "Call loss_function, and return its result unchanged.",
    weight=3,
    id="objective_one_loss",
)
def test_objective_one_loss(student, rng):
    """With one representation of weight 1, the loss is the result of loss_function."""
    arguments = oracle.draw_objective_arguments(rng, [3]) | {"weights": float64([1])}

    assert_objective_matches(student, arguments, "loss")


@requirement(
    OBJECTIVE,
    "O2",
    "Do not average the loss or rescale the weights.",
    weight=3,
    id="objective_weighted_loss",
)
def test_objective_weighted_loss(student, rng):
    """The loss is the result of one call of loss_function on all the distances and weights."""
    assert_objective_matches(student, oracle.draw_objective_arguments(rng), "loss")


@requirement(
    OBJECTIVE,
    "O3",
    "Keep each encoder's output for the caller, who passes it to update.",
    weight=2,
    id="objective_features",
)
def test_objective_features(student, rng):
    """The returned features are the outputs of the encoders, in order."""
    assert_objective_matches(student, oracle.draw_objective_arguments(rng), "features")


@requirement(
    OBJECTIVE,
    "O1",
    "Do not reshape the images, or encode them a second time for the returned features.",
    id="objective_encoder_calls",
)
def test_objective_encoder_calls(student, rng):
    """Each encoder is called once, on the images in their own shape."""
    arguments = oracle.draw_objective_arguments(rng, [3])
    (encoder,) = arguments["encoders"]
    input_shapes = []

    def record_input_shape(images):
        input_shapes.append(tuple(images.shape))
        return encoder(images)

    arguments |= {"images": oracle.draw_matrix(rng, 5, 1, 2, 2), "encoders": [record_input_shape]}
    _, distances, _ = unpack_objective(student.compute_objective(*arguments.values()))

    assert input_shapes == [(5, 1, 2, 2)], f"the encoder's inputs had the shapes {input_shapes}"
    assert_close(distances, oracle.compute_objective(**arguments)[1], "the distances")


@requirement(
    OBJECTIVE,
    "O2",
    "Skip no representation, clamp no distance, and convert nothing to float32.",
    id="objective_boundaries",
)
def test_objective_boundaries(student, rng):
    """Zero weights and negative distances are used unchanged, in float64."""
    arguments = oracle.draw_objective_arguments(rng) | {
        "distance_function": lambda *gaussians: -oracle.compute_squared_difference(*gaussians),
    }

    assert_objective_matches(student, arguments | {"weights": float64([0, 2])}, "loss", 1e-12)
    assert_objective_matches(student, arguments | {"weights": float64([0, 0])}, "distances", 1e-12)
