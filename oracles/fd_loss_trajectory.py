"""Record a run of the toy as one table, and verify that the table is a run of the toy.

The table may come from the submission's process, so it is untrusted.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from assignment import toy

# The shape of each field of a Trajectory at one step.
FIELD_SHAPES = [(5,), (2,), (2, 2), (), (), (2,), (2, 2), ()]
FIELD_SIZES = [torch.Size(shape).numel() for shape in FIELD_SHAPES]
STATE_SIZE = sum(FIELD_SIZES[:3])  # the columns that the earlier steps determine
TABLE_SHAPE = (toy.STEP_COUNT, sum(FIELD_SIZES))

Row = list[float]


class Trajectory(NamedTuple):
    """The values of a run. The first axis of each field is the step."""

    parameters: Tensor
    mean: Tensor  # the generated arguments of the distance function
    covariance: Tensor
    distance: Tensor
    loss: Tensor
    mean_gradient: Tensor  # the gradients of the loss
    covariance_gradient: Tensor
    distance_gradient: Tensor


def simulate_toy(
    constants: Any, differentiate: Callable[[Row, list[Row]], Row], rows: list[Row]
) -> None:
    """Take the steps of `toy.train`, and append the fields of a Trajectory to `rows` for each.

    The generator, the EMA and Adam use Python floats, on which they are many times as fast as on
    tensors. This function also runs in the submission's process, so it uses no global but `math`.

    Args:
        constants: An object with the constants of toy.py.
        differentiate: Maps the EMA mean and covariance to the last five fields of a step.
        rows: The list to append to. It keeps the completed steps if `differentiate` raises.
    """
    parameters = constants.INITIAL_PARAMETERS
    beta, beta2 = constants.EMA_BETA, constants.ADAM_BETA2
    ema: Row = []
    mean_squares = [0.0] * len(parameters)
    for step in range(1, constants.STEP_COUNT + 1):
        x, y, a, b, c = parameters
        moments = [x, y, a * a + x * x, a * b + x * y, b * b + c * c + y * y]
        ema = [new + beta * (old - new) for old, new in zip(ema or moments, moments, strict=True)]
        u, v, uu, uv, vv = ema
        covariance = [[uu - u * u, uv - u * v], [uv - u * v, vv - v * v]]
        results = differentiate([u, v], covariance)
        rows.append([*parameters, u, v, *covariance[0], *covariance[1], *results])

        # The chain rule through this step's share of the EMA. With G the covariance gradient,
        # S = G + G^T multiplies the factor, and the offset of the mean from its average.
        _, _, gu, gv, g00, g01, g10, g11, _ = results
        s00, s01, s11 = 2 * g00, g01 + g10, 2 * g11
        mean_terms = [gu + s00 * (x - u) + s01 * (y - v), gv + s01 * (x - u) + s11 * (y - v)]
        factor_terms = [s00 * a + s01 * b, s01 * a + s11 * b, s11 * c]
        parameters = list(parameters)
        for index, term in enumerate(mean_terms + factor_terms):
            gradient = (1 - beta) * term
            mean_squares[index] += (1 - beta2) * (gradient * gradient - mean_squares[index])
            root = math.sqrt(mean_squares[index] / (1 - beta2**step))
            direction = gradient / (root + constants.ADAM_EPSILON)
            parameters[index] -= constants.LEARNING_RATE * direction


# What `record_training` needs in the submission's process. It is as public as toy.py.
SIMULATION = {
    "source": inspect.getsource(simulate_toy),
    "constants": {name: value for name, value in vars(toy).items() if name.isupper()},
}


def record_training(
    frechet_distance: Callable[..., Any],
    normalized_fd_loss: Callable[..., Any],
    simulation: dict[str, Any],
    function_names: list[str],
    rows: list[Row] | None = None,
) -> Tensor:
    """Train the toy, and return a table with the fields of a Trajectory in each row.

    This function also runs in the submission's process, so it uses no global. Its two formulas, for
    D = 2 and R = 1, are public: they are in toy.py and in the handout's worked example.

    Args:
        frechet_distance: The submitted distance. Its generated arguments are leaf tensors.
        normalized_fd_loss: The submitted loss.
        simulation: SIMULATION.
        function_names: The submitted functions to use. A formula replaces any other.
        rows: A list that keeps the completed steps if a function raises.
    """
    import math
    import types

    import torch

    def to_tensor(values: list, requires_grad: bool = False) -> Any:
        return torch.tensor(values, dtype=torch.float64, requires_grad=requires_grad)

    constants = types.SimpleNamespace(**simulation["constants"])
    reference = to_tensor(constants.REFERENCE_MEAN), to_tensor(constants.REFERENCE_COVARIANCE)
    weights = to_tensor([1.0])

    def compute_distance(mean: Any, covariance: Any) -> Any:
        if "frechet_distance" in function_names:
            return frechet_distance(mean, covariance, *reference).double()
        product = covariance @ reference[1]
        root_trace = (product.trace() + 2 * product.det().sqrt()).sqrt()
        traces = covariance.trace() + reference[1].trace()
        return (mean - reference[0]).pow(2).sum() + traces - 2 * root_trace

    def compute_loss(distance: Any) -> Any:
        if "normalized_fd_loss" in function_names:
            distances = distance.reshape(1).clone()
            return normalized_fd_loss(distances, weights.clone(), eps=constants.EPSILON)
        return distance / (distance.item() + constants.EPSILON)

    def differentiate(mean: list[float], covariance: list[list[float]]) -> list[float]:
        inputs = [to_tensor(mean, True), to_tensor(covariance, True)]
        distance = compute_distance(*inputs)
        loss = compute_loss(distance)
        inputs.append(distance)
        gradients = torch.autograd.grad(loss, inputs, allow_unused=True)
        mean_gradient, covariance_gradient, distance_gradient = (
            torch.zeros_like(tensor) if gradient is None else gradient
            for tensor, gradient in zip(inputs, gradients, strict=True)
        )
        first_row, second_row = covariance_gradient.tolist()
        values = [distance.item(), loss.item(), *mean_gradient.tolist()]
        return [*values, *first_row, *second_row, distance_gradient.item()]

    namespace: dict[str, Any] = {"math": math}
    exec(f"from __future__ import annotations\n{simulation['source']}", namespace)
    rows = [] if rows is None else rows
    namespace["simulate_toy"](constants, differentiate, rows)
    return to_tensor(rows)


def parse_trajectory(table: Tensor) -> Trajectory:
    """Split a table into its fields."""
    columns = zip(table.split(FIELD_SIZES, dim=1), FIELD_SHAPES, strict=True)
    return Trajectory(*(column.reshape(len(table), *shape) for column, shape in columns))


def is_toy_trajectory(table: Tensor) -> bool:
    """Return True if the toy takes the steps in `table`, given the gradients in `table`."""
    reported_results = iter(table[:, STATE_SIZE:].tolist())
    rows: list[Row] = []
    simulate_toy(toy, lambda *_: next(reported_results), rows)
    return table.equal(torch.tensor(rows, dtype=torch.float64))
