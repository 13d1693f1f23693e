"""T3, hidden: post-train the digit generator through each graded name, and check every step.

Each run uses one submitted class or function, and the oracles for everything else. The FD and the
loss are computed in the test's process, so the submission receives none of their code. The runs
are short, and have no secret input: their curves are drawn in the feedback.
"""

import copy
import functools
import math

import torch

from assignment.digits import models
from assignment.digits.experiment import fit_gaussian
from assignment.digits.unpacking import (
    assert_close,
    unpack_features,
    unpack_moments,
    unpack_objective,
)
from fdkit.harness.expect import check, deterministic, differentiable, float64, requirement
from fdkit.harness.faults import StudentError
from fdkit.harness.plan import Curve
from oracles import fd_training as oracle

pytestmark = deterministic

EMA = "EMAMoments"
QUEUE = "FeatureQueue"
OBJECTIVE = "compute_objective"
ORACLES = {EMA: oracle.EMAOracle(beta=0.6), QUEUE: oracle.QueueOracle()}
REPRESENTATIONS = ("autoencoder", "classifier")  # progress is measured in the first
STEP_COUNT = 8
STEP_SIZE = 0.005
INITIAL_WEIGHT_SCALE = 0.25
BATCH_SIZE = 40
POPULATION_SIZE = 100
REQUIRED_REDUCTION = 1.5  # the solution reaches 1.9 to 2.3, so round-off cannot affect the verdict
TOLERANCE = 1e-3


class Problem:
    """The networks, references and noise, which are the same for every submission."""

    def __init__(self):
        rng = torch.Generator().manual_seed(0)
        real_images = models.load_images("training")
        # Start with too little variety, which a few steps on the output layer can restore.
        self.base_generator = models.load_network(models.GENERATOR).requires_grad_(False)
        output_layer = self.base_generator[-2]
        output_layer.weight.mul_(INITIAL_WEIGHT_SCALE)
        output_layer.requires_grad_()
        self.encoders = [models.load_network(name) for name in REPRESENTATIONS]
        self.references = [fit_gaussian(encoder(real_images)) for encoder in self.encoders]
        self.evaluation_noise = torch.randn(400, models.NOISE_DIMENSION, generator=rng)
        self.step_noise = torch.randn(STEP_COUNT, BATCH_SIZE, models.NOISE_DIMENSION, generator=rng)
        population_noise = torch.randn(POPULATION_SIZE, models.NOISE_DIMENSION, generator=rng)
        population = self.base_generator(population_noise).detach()
        self.initial_features = [encoder(population) for encoder in self.encoders]
        self.base_distance = self.evaluate_generator(self.base_generator)

    @torch.no_grad()
    def evaluate_generator(self, generator):
        gaussian = fit_gaussian(self.encoders[0](generator(self.evaluation_noise)))
        return oracle.compute_frechet_distance(*gaussian, *self.references[0]).item()


@functools.cache
def load_problem():
    with torch.random.fork_rng(devices=[]):  # creating a network advances the global generator
        return Problem()


class TrainingRun:
    """One run: the distance at each step, and the first failure of each check."""

    def __init__(self):
        self.distances = []
        self.failures = {}
        self.generator = copy.deepcopy(load_problem().base_generator)

    def compare_values(self, check_name, actual, expected, name):
        """Store a mismatch as the failure of `check_name`, and let the run continue."""
        try:
            assert_close(actual, expected, f"step {len(self.distances)}, {name}", TOLERANCE)
        except AssertionError as error:
            self.failures.setdefault(check_name, error)

    @torch.no_grad()
    def update_generator(self):
        """Take a step of sign descent, which needs no import of torch.optim."""
        for parameter in self.generator[-2].parameters():
            check(parameter.grad is not None, "no gradient reaches the generator")
            parameter -= STEP_SIZE * parameter.grad.sign()
            parameter.grad = None


def train_through_estimator(student, name, run):
    problem = load_problem()
    initial_features = problem.initial_features[0]
    estimator = ORACLES[name].create_estimator(student, initial_features.clone())
    batches = []
    for noise in problem.step_noise:
        features = problem.encoders[0](run.generator(noise))
        features.retain_grad()
        batches.append(features.detach().clone())
        expected = ORACLES[name].compute_moments(initial_features, batches)

        moments = unpack_moments(estimator.estimate(features), features.shape[1])
        run.compare_values("mean", moments[0], expected.mean, "the mean")
        run.compare_values("covariance", moments[1], expected.covariance, "the covariance")

        leaves = [moment.detach().requires_grad_() for moment in moments]
        distance = oracle.compute_frechet_distance(*leaves, *problem.references[0])
        upstream = torch.autograd.grad(distance, leaves)
        products = [
            (moment * gradient).sum() for moment, gradient in zip(moments, upstream, strict=True)
        ]
        differentiable(sum(products)).backward()
        expected_gradient = expected.compute_gradient(batches[-1], *upstream)
        run.compare_values("gradient", features.grad, expected_gradient, "the gradient")

        run.update_generator()
        estimator.update(features)
        run.distances.append(distance.item())


def train_through_objective(student, name, run):
    problem = load_problem()
    populations = problem.initial_features

    def estimate_moments(index, features):
        return fit_gaussian(torch.cat([populations[index][BATCH_SIZE:], features]))

    arguments = (
        problem.encoders,
        [functools.partial(estimate_moments, index) for index in range(len(populations))],
        [(mean.clone(), covariance.clone()) for mean, covariance in problem.references],
        float64([2, 0.5]),
        oracle.compute_frechet_distance,
        oracle.compute_normalized_loss,
    )
    for noise in problem.step_noise:
        images = run.generator(noise)
        images.retain_grad()
        leaf = images.detach().clone().requires_grad_()
        expected_loss, expected_distances, batches = oracle.compute_objective(leaf, *arguments)
        expected_loss.backward()

        loss, distances, features = unpack_objective(student.compute_objective(images, *arguments))
        run.compare_values("loss", loss, expected_loss, "the loss")
        run.compare_values("distances", distances, expected_distances, "the distances")
        for actual, expected in zip(unpack_features(features, 2), batches, strict=True):
            run.compare_values("distances", actual, expected, "the features")

        differentiable(loss).backward()
        run.compare_values("gradient", images.grad, leaf.grad, "the gradient")

        run.update_generator()
        populations = [
            torch.cat([population[BATCH_SIZE:], batch.detach()])
            for population, batch in zip(populations, batches, strict=True)
        ]
        run.distances.append(expected_distances[0].item())


def record_run(student, record, name):
    """Train through `name`, and store the failures and the curve in `record`."""
    run = TrainingRun()
    train = train_through_objective if name == OBJECTIVE else train_through_estimator
    try:
        train(student, name, run)
        before, after = (
            load_problem().base_distance,
            load_problem().evaluate_generator(run.generator),
        )
        if not after <= before / REQUIRED_REDUCTION:
            message = f"FD began at {before:.3g} and ended at {after:.3g}"
            run.failures["progress"] = AssertionError(message)
    except (StudentError, AssertionError) as error:
        run.failures["run"] = error
    record[name] = run.failures
    if run.distances:
        values = [value if math.isfinite(value) else None for value in run.distances]
        record[f"{name} curve"] = Curve(f"Estimated FD, training through {name}", "step", values)


def assert_check_passes(student, record, name, check_name):
    if name not in record:
        record_run(student, record, name)
    if failure := record[name].get(check_name, record[name].get("run")):
        raise failure


@requirement(
    EMA,
    "Y1",
    "Check that a gradient reaches the batch, and that update stores detached values.",
    weight=3,
    id="ema_training_progress",
)
def test_ema_training_progress(student, record):
    """Training through EMAMoments makes the generator's FD fall at least 1.5-fold."""
    assert_check_passes(student, record, EMA, "progress")


@requirement(
    QUEUE,
    "Y1",
    "Check that a gradient reaches the batch, and that update stores detached values.",
    weight=3,
    id="queue_training_progress",
)
def test_queue_training_progress(student, record):
    """Training through FeatureQueue makes the generator's FD fall at least 1.5-fold."""
    assert_check_passes(student, record, QUEUE, "progress")


@requirement(
    EMA, "Y1", "If only the first step is right, check update.", weight=2, id="ema_training_mean"
)
def test_ema_training_mean(student, record):
    """At each training step, EMAMoments returns the right mean."""
    assert_check_passes(student, record, EMA, "mean")


@requirement(
    QUEUE,
    "Y1",
    "If only the first step is right, check update.",
    weight=4,
    id="queue_training_mean",
)
def test_queue_training_mean(student, record):
    """At each training step, FeatureQueue returns the right mean."""
    assert_check_passes(student, record, QUEUE, "mean")


@requirement(
    EMA,
    "Y1",
    "Compare your curve with the reference's. If they start together, check update.",
    id="ema_training_covariance",
)
def test_ema_training_covariance(student, record):
    """At each training step, EMAMoments returns the right covariance."""
    assert_check_passes(student, record, EMA, "covariance")


@requirement(
    QUEUE,
    "Y1",
    "Compare your curve with the reference's. If they start together, check update.",
    id="queue_training_covariance",
)
def test_queue_training_covariance(student, record):
    """At each training step, FeatureQueue returns the right covariance."""
    assert_check_passes(student, record, QUEUE, "covariance")


@requirement(
    EMA,
    "Y1",
    "Check the weight of one batch row in the mean and in the covariance.",
    id="ema_training_gradient",
)
def test_ema_training_gradient(student, record):
    """At each training step, the right gradient reaches the batch through EMAMoments."""
    assert_check_passes(student, record, EMA, "gradient")


@requirement(
    QUEUE,
    "Y1",
    "Check the weight of one batch row in the mean and in the covariance.",
    id="queue_training_gradient",
)
def test_queue_training_gradient(student, record):
    """At each training step, the right gradient reaches the batch through FeatureQueue."""
    assert_check_passes(student, record, QUEUE, "gradient")


@requirement(
    OBJECTIVE,
    "Y1",
    "Check that the loss is connected to the images by the autograd graph.",
    weight=2,
    id="objective_training_progress",
)
def test_objective_training_progress(student, record):
    """Training through compute_objective makes the generator's FD fall at least 1.5-fold."""
    assert_check_passes(student, record, OBJECTIVE, "progress")


@requirement(
    OBJECTIVE, "Y1", "Return the result of loss_function unchanged.", id="objective_training_loss"
)
def test_objective_training_loss(student, record):
    """At each training step, compute_objective returns the right loss."""
    assert_check_passes(student, record, OBJECTIVE, "loss")


@requirement(
    OBJECTIVE,
    "Y1",
    "Return the distances before normalization, and the encoders' outputs.",
    id="objective_training_distances",
)
def test_objective_training_distances(student, record):
    """At each training step, compute_objective returns the right distances and features."""
    assert_check_passes(student, record, OBJECTIVE, "distances")


@requirement(
    OBJECTIVE,
    "Y1",
    "Every representation contributes to the gradient, through its mean and its covariance.",
    id="objective_training_gradient",
)
def test_objective_training_gradient(student, record):
    """At each training step, the right gradient reaches the images through compute_objective."""
    assert_check_passes(student, record, OBJECTIVE, "gradient")
