"""The record of a run of the toy, its verification, and the toy's own Adam update."""

import pytest
import torch

from assignment import toy
from oracles.fd_loss_trajectory import (
    SIMULATION,
    is_toy_trajectory,
    parse_trajectory,
    record_training,
)
from solution import fd_loss as solution

FUNCTIONS = solution.frechet_distance, solution.normalized_fd_loss
FUNCTION_NAMES = [function.__name__ for function in FUNCTIONS]


def record_table(function_names):
    return record_training(*FUNCTIONS, SIMULATION, function_names)


@pytest.fixture(scope="module")
def table():
    return record_table(FUNCTION_NAMES)


def test_recorded_run_is_verified(table):
    assert is_toy_trajectory(table)


@pytest.mark.parametrize("step", [0, 77, toy.STEP_COUNT - 2])
@pytest.mark.parametrize(
    "field", ["parameters", "mean", "covariance", "mean_gradient", "covariance_gradient"]
)
@pytest.mark.parametrize("offset", [1e-3, torch.nan])
def test_run_with_one_changed_step_is_rejected(table, field, step, offset):
    changed_table = table.clone()
    getattr(parse_trajectory(changed_table), field)[step] += offset  # each field is a view

    assert not is_toy_trajectory(changed_table)


@pytest.mark.parametrize("function_name", FUNCTION_NAMES)
def test_replacement_formula_gives_same_run_as_solution(table, function_name):
    torch.testing.assert_close(record_table([function_name]), table, rtol=0, atol=1e-9)


@pytest.mark.slow
def test_toy_update_equals_torch_adam():
    rng = torch.Generator().manual_seed(0)
    actual, expected, mean_square_gradient = torch.zeros(3, 5, dtype=torch.float64)
    optimizer = torch.optim.Adam([expected], lr=toy.LEARNING_RATE, betas=(0.0, toy.ADAM_BETA2))

    for step in range(1, 30):
        expected.grad = torch.randn(5, generator=rng, dtype=torch.float64) * 10.0 ** -torch.arange(
            5
        )
        optimizer.step()
        toy._apply_adam_update(actual, expected.grad, mean_square_gradient, step)

    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-12)
