"""The test API: the `requirement` marker, and assertions on a submission's results.

Value assertions accept any single real number, so a wrong return type fails only the requirement
that checks the type. A failed assertion raises AssertionError.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest
import torch
from torch import Tensor

from .proxy import NotATensor, StudentObject

# Runs a test twice, with its `dtype` parameter set to float64 and to float32.
both_dtypes = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["f64", "f32"])

# Declares that a test depends only on its fixtures and on the submission's results, and that no
# other test depends on it except through `record`. The grader can then reuse its verdict.
deterministic = pytest.mark.deterministic


def requirement(
    function: str, rule: str, hint: str, weight: float = 1, *, id: str = ""
) -> pytest.MarkDecorator:
    """Mark a test as graded. Its docstring is the statement that students read.

    Args:
        function: The name of the graded function that the test calls.
        rule: The label of the handout's rule that the test enforces, such as "R1".
        hint: The advice that a student reads if the test fails.
        weight: The test's share of its tier's points, relative to the tier's other weights.
        id: The name in the requirement ID `TIER.name`, which also seeds the `rng` fixture. The
            default is the test function's name without `test_`. Before renaming a test, set it to
            that default to keep the ID and the random inputs.
    """
    return pytest.mark.requirement(function=function, rule=rule, hint=hint, weight=weight, id=id)


def float64(values: Any, requires_grad: bool = False) -> Tensor:
    """Return a new float64 tensor.

    Args:
        values: A number, nested lists of numbers or a NumPy array.
        requires_grad: Whether autograd records operations on the tensor.
    """
    return torch.tensor(values, dtype=torch.float64, requires_grad=requires_grad)


def check(condition: object, message: str) -> None:
    """Assert `condition`. Unlike the `assert` statement, this also runs under `python -O`.

    Args:
        condition: The value that must be true.
        message: The failure message.
    """
    if not condition:
        raise AssertionError(message)


def number(result: Any) -> float:
    """Assert that `result` holds one real number, and return it.

    Args:
        result: The value that the submission returned: a number or a tensor with one element.
    """
    if isinstance(result, int | float):
        return float(result)
    if isinstance(result, NotATensor) and result.value is not None:
        return result.value
    if isinstance(result, Tensor) and result.numel() == 1 and not result.is_complex():
        return float(result.item())
    raise AssertionError(f"expected one real number, got {_describe_result(result)}")


def pair(result: Any) -> tuple[Any, Any]:
    """Assert that `result` has two items, and return them.

    Args:
        result: The value that the submission returned: a tuple, a list or a tensor.
    """
    is_tensor_with_axes = isinstance(result, Tensor) and result.ndim > 0
    is_sequence = is_tensor_with_axes or isinstance(result, tuple | list)
    check(is_sequence and len(result) == 2, f"expected two results, got {_describe_result(result)}")
    return result[0], result[1]


def differentiable(result: Any) -> Tensor:
    """Assert that `result` is one real number that requires grad; return it as a float64 scalar.

    Args:
        result: The value that the submission returned.
    """
    number(result)
    requires_grad = getattr(result, "requires_grad", False)
    check(requires_grad, "the result is detached from the autograd graph: requires_grad is False")
    return result.double() if result.ndim == 0 else result.reshape(()).double()


def gradients(result: Any, *inputs: Tensor, upstream: float = 1.0) -> tuple[Tensor, ...]:
    """Return the gradient of `upstream * result` for each input, with zeros for an absent one.

    Args:
        result: The value that the submission returned. It must satisfy `differentiable`.
        *inputs: The leaf tensors to differentiate by. Their `.grad` is reset to None afterwards.
        upstream: The gradient that flows into `result`.
    """
    (upstream * differentiable(result)).backward()
    input_gradients = []
    for tensor in inputs:
        input_gradients.append(torch.zeros_like(tensor) if tensor.grad is None else tensor.grad)
    for tensor in inputs:
        tensor.grad = None
    return tuple(input_gradients)


def assert_tensor(result: Any) -> None:
    """Assert that `result` is a tensor, and on a simulated GPU that it is not on the CPU.

    Args:
        result: The value that the submission returned.
    """
    check(isinstance(result, Tensor), f"expected a tensor, got {_describe_result(result)}")


def assert_scalar(result: Any, dtype: torch.dtype) -> None:
    """Assert that `result` is a tensor of shape ().

    Args:
        result: The value that the submission returned.
        dtype: The expected dtype.
    """
    check(
        isinstance(result, Tensor) and result.shape == () and result.dtype == dtype,
        f"expected a {dtype} tensor of shape (), got {_describe_result(result)}",
    )


def assert_near(result: Any, expected: float, tolerance: float, what: str = "the result") -> None:
    """Assert that `result` holds one real number within `tolerance` of `expected`.

    Args:
        result: The value that the submission returned. NaN always fails.
        expected: The correct value.
        tolerance: The maximum absolute error.
        what: The name of the quantity in the failure message.
    """
    actual = number(result)
    check(
        abs(actual - expected) <= tolerance,
        f"{what}: expected {expected!r} within {tolerance:.1e}, got {actual!r}",
    )


def assert_all_near(actual: Tensor, expected: Tensor, tolerance: float, what: str) -> None:
    """Assert that two tensors agree in every entry. A failure names the worst entry's flat index.

    Args:
        actual: The tensor to check.
        expected: The correct tensor. The shapes must be equal; there is no broadcasting.
        tolerance: The maximum absolute error of an entry.
        what: The name of the quantity in the failure message.
    """
    check(isinstance(actual, Tensor), f"{what}: expected a tensor, got {_describe_result(actual)}")
    check(
        actual.shape == expected.shape,
        f"{what}: expected shape {tuple(expected.shape)}, got {tuple(actual.shape)}",
    )
    errors = (actual - expected).abs().nan_to_num(nan=torch.inf).flatten()
    worst_index = int(errors.argmax())
    actual_entry = actual.flatten()[worst_index]
    expected_entry = expected.flatten()[worst_index].item()
    assert_near(actual_entry, expected_entry, tolerance, f"{what}, entry {worst_index}")


@contextlib.contextmanager
def unchanged(**inputs: Tensor) -> Iterator[None]:
    """Assert that the `with` block changes neither the values nor `requires_grad` of a tensor.

    Args:
        **inputs: The tensors, each under the name to use in the failure message.
    """
    snapshots = {
        name: (tensor.detach().clone(), tensor.requires_grad) for name, tensor in inputs.items()
    }
    yield
    for name, (values, requires_grad) in snapshots.items():
        check(torch.equal(inputs[name], values), f"the values of {name} were changed")
        check(inputs[name].requires_grad == requires_grad, f"{name}.requires_grad was changed")


@contextlib.contextmanager
def refused(what: str) -> Iterator[None]:
    """Assert that the `with` block raises ValueError.

    Args:
        what: The description of the invalid input in the failure message.
    """
    try:
        yield
    except ValueError:
        return
    raise AssertionError(f"no ValueError for {what}")


def _describe_result(result: Any) -> str:
    if isinstance(result, Tensor):
        return f"a {result.dtype} tensor of shape {tuple(result.shape)}"
    if isinstance(result, tuple | list):
        return f"a {type(result).__name__} of length {len(result)}"
    if isinstance(result, NotATensor | StudentObject):
        return repr(result)
    return f"a {type(result).__name__}"
