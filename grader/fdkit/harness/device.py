"""Simulate a GPU on the CPU, to detect tensors that are created without `device=`.

The inputs are tagged "gpu", and a tensor created without a device is tagged "host". An operation
that mixes the two raises where CUDA would. What CUDA allows stays allowed: host scalars, host
indices, `copy_` and `.to(...)`. A tensor is tagged "unknown" if its device on a GPU machine cannot
be inferred: code may pass `device="cpu"` only because this machine has no GPU. An "unknown" tensor
can be combined with any other.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

DeviceTag = Literal["gpu", "host", "unknown"]

_TAG_ATTRIBUTE = "_fdkit_device_tag"
# The `.device` of a "gpu" tensor. It computes on the CPU, but is unequal to torch.device("cpu").
_SIMULATED_GPU = torch.device("cpu", 0)
# These operations return a tensor on their first argument's device and accept others on any device.
_FIRST_ARGUMENT_OPERATIONS = set(
    "__getitem__ __setitem__ copy_ index_put index_put_ new_tensor tensor_split "
    "expand_as reshape_as view_as".split()
)


def call_on_simulated_gpu(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` as if the tensors in `args` and `kwargs` were on a GPU."""
    move_to_simulated_gpu([function, args, kwargs])
    with _GpuSimulation():
        return function(*args, **kwargs)


def move_to_simulated_gpu(value: Any) -> None:
    """Tag the tensors in `value` as "gpu", with the parameters and buffers of its modules."""
    owner = value.__self__ if inspect.ismethod(value) else value
    if isinstance(owner, nn.Module):
        _set_tag([*owner.parameters(), *owner.buffers()], "gpu")
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            move_to_simulated_gpu(item)
    else:
        _set_tag(value, "gpu")


def is_on_host(tensor: Tensor) -> bool:
    """Return True if `tensor`, a result of `call_on_simulated_gpu`, would be on the CPU."""
    return _get_tag(tensor) == "host"


class _GpuSimulation(TorchFunctionMode):
    # Once the code has queried the device type, it may take a different branch on a real GPU.
    has_queried_device = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        operation = getattr(func, "__name__", "")
        if operation == "__get__":
            operation = getattr(func.__self__, "__name__", "")
        if operation in ("is_cuda", "is_cpu", "get_device"):
            self.has_queried_device = True
        result = func(*args, **kwargs)
        if self.has_queried_device:
            return _set_tag(result, "unknown")

        inputs = _list_tensors([*args, *kwargs.values()])
        is_on_gpu = inputs and _get_tag(inputs[0]) == "gpu"
        if operation == "device" and is_on_gpu:
            return _SIMULATED_GPU
        if operation in ("numpy", "__array__") and is_on_gpu and not kwargs.get("force"):
            raise TypeError("on a GPU this would fail: NumPy needs a tensor on the CPU")
        if len(inputs) == 1 and not _list_tensors([result]):  # such as `.shape` or `.item()`
            return result
        if target_tag := _find_target_tag(operation, args, kwargs, bool(inputs)):
            if inputs and result is inputs[0]:
                result = result.view_as(result)  # a real transfer returns a new tensor
            return _set_tag(result, target_tag)
        if operation in _FIRST_ARGUMENT_OPERATIONS:
            inputs = inputs[:1]
        return _set_tag(result, _infer_result_tag(operation, inputs))


def _find_target_tag(
    operation: str, args: tuple, kwargs: dict, has_inputs: bool
) -> DeviceTag | None:
    """Return the result's tag if `operation` creates or transfers a tensor, and otherwise None."""
    if operation == "cpu":
        return "host"
    targets = [kwargs.get("device")]
    if operation in ("to", "type", "type_as"):
        targets += [*args[1:], *kwargs.values()]
    for target in targets:
        if isinstance(target, Tensor):
            return _get_tag(target)
        if isinstance(target, str | torch.device | type):
            return "gpu" if str(target) == str(_SIMULATED_GPU) else "unknown"
    is_constructor = operation in ("tensor", "as_tensor")
    is_built_from_list = is_constructor and args and isinstance(args[0], list | tuple)
    if is_built_from_list or not has_inputs:
        return "gpu" if _is_gpu_default_device() else "host"
    return None


def _is_gpu_default_device() -> bool:
    # torch 2.2 and older lack the getter. There, the default device arrives as `device=`.
    return hasattr(torch, "get_default_device") and torch.get_default_device() == _SIMULATED_GPU


def _infer_result_tag(operation: str, inputs: list[Tensor]) -> DeviceTag:
    """Return the result's tag. Raise RuntimeError if CUDA would refuse to combine `inputs`."""
    tags = {_get_tag(tensor) for tensor in inputs}
    if "gpu" not in tags:
        return "host" if tags == {"host"} else "unknown"
    is_in_place_method = operation.endswith("_") and not operation.endswith("__")
    is_in_place = is_in_place_method or operation.startswith("__i")
    for tensor in inputs:
        is_written = is_in_place and tensor is inputs[0]
        if is_on_host(tensor) and (tensor.ndim > 0 or is_written):
            raise RuntimeError(
                f"on a GPU this would fail: {operation} combines a tensor on the inputs' device "
                "with a tensor created without device="
            )
    return "gpu"


def _get_tag(tensor: Tensor) -> DeviceTag:
    return vars(tensor).get(_TAG_ATTRIBUTE, "unknown")


def _set_tag(value: Any, tag: DeviceTag) -> Any:
    """Tag every tensor in `value`, and return `value`."""
    for tensor in _list_tensors([value]):
        vars(tensor)[_TAG_ATTRIBUTE] = tag
    return value


def _list_tensors(values: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, (list, tuple)):
            tensors += _list_tensors(value)
    return tensors
