"""The test's side of the protocol: encode calls, run callbacks, and validate the replies.

No object of the submission's reaches the test. Replies are untrusted: each is validated, and an
invalid one is raised as the submission's fault.
"""

import functools
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from .faults import StudentError, exception_to_fault, fault_to_exception
from .mirrors import apply_states
from .protocol import (
    BACKWARD_CALLBACK_ID,
    CallbackHandler,
    Fault,
    Node,
    RemoteStep,
    Reply,
    Request,
    SerializedTensor,
    SharedState,
)
from .proxy import METHOD_DESCRIPTION, Handle, NotATensor, StudentObject, get_handle
from .remote_autograd import attach_gradient_function, differentiate
from .serialization import (
    MAX_AXIS_COUNT,
    deserialize_tensor,
    is_serializable,
    is_within_result_limit,
    serialize_tensor,
)
from .shared_values import SharedValues
from .values import (
    UnsupportedValueError,
    decode_arguments,
    decode_value,
    encode_arguments,
    encode_value,
)

MALFORMED_REPLY_FAULT = Fault("crashed", "the process sent a malformed reply")
MAX_CALLBACK_COUNT = 10_000  # in one call
MAX_CALLBACK_BYTES = 256 << 20  # of the tensors that one call passes to callbacks
MAX_DESCRIPTION_LENGTH = 200

_OPERATION_RESULT_TYPES = {"len": int, "bool": bool, "next": list, "iter": StudentObject}
create_test_id = itertools.count(1).__next__


class Transport(Protocol):
    """Delivers a request to a `RequestExecutor`, in this process or in a sandbox."""

    def send(self, request: Request, on_callback: CallbackHandler | None = None) -> Reply: ...


@dataclass
class _CallbackUsage:
    """What the callbacks of one request have consumed."""

    count: int = 0
    byte_count: int = 0
    error: BaseException | None = None  # raised after the request, whatever the submission does


@dataclass
class _Decoding:
    """The context in which one reply's value is decoded."""

    function: str
    # For a callback's arguments: collects the differentiable ones, by graph ID.
    callback_inputs: dict[int, Tensor] | None = None
    byte_count: int = 0


class Connection:
    """One test's connection to a submission."""

    def __init__(self, transport: Transport, test_id: int) -> None:
        self.simulate_device = False
        self.has_sent_request = False
        self.last_non_tensor = ""  # describes the last result that was not a tensor
        self.transport_error: BaseException | None = None  # the last one; never a fault
        self._transport = transport
        self._test_id = test_id
        self._ids = itertools.count(1)  # of requests, shared values and callbacks
        self._is_stateful = False
        self._shared = SharedValues()
        self._proxies: dict[int, StudentObject] = {}
        self._callbacks: dict[int, Callable[..., Any]] = {}
        # The differentiable arguments of the callback that returned each tensor, by its ID.
        self._callback_inputs: dict[int, dict[int, Tensor]] = {}

    def call(self, function: str, args: tuple, kwargs: dict, operation: str = "") -> Any:
        """Call the graded `function`, or else `operation` on the object `args[0]`."""
        is_class = function.lstrip("_")[:1].isupper()
        if is_class or operation:
            self._is_stateful = True
        reply = self._send_call(Request("call", function, operation=operation), args, kwargs)
        result = self._decode_result(reply, function)
        _validate_reply(isinstance(result, _OPERATION_RESULT_TYPES.get(operation, object)))
        if is_class and operation in ("", "deepcopy") and isinstance(result, StudentObject):
            is_constructed = not operation or get_handle(args[0]).is_constructed
            get_handle(result).is_constructed = is_constructed
        return result

    def call_step(self, name: str, step: RemoteStep, args: tuple, kwargs: dict) -> Any:
        """Run `step` in the submission's process, and return its result."""
        request = Request("call", name, remote_step=step)
        reply = self._send_call(request, args, kwargs)
        result = self._decode_result(reply, name)
        if not step.is_training_step:
            return result
        input_ids = [key for key, state in request.states.items() if state.requires_grad]
        return _attach_step_results(result, reply, self._get_tensors(input_ids))

    def _send_call(self, request: Request, args: tuple, kwargs: dict) -> Reply:
        shared_ids: list[int] = []
        encode_other = functools.partial(self._encode_reference, shared_ids)
        request.value = encode_arguments(args, kwargs, encode_other)
        request.grad_enabled = torch.is_grad_enabled()
        request.simulate_device = self.simulate_device
        return self._send_request(request, shared_ids)

    def _encode_reference(self, shared_ids: list[int], value: Any) -> Node:
        """Encode a value that is not plain data. Append its ID to `shared_ids` if it is shared."""
        if isinstance(value, Tensor | torch.Generator):
            shared_ids.append(self._share_value(value))
            return Node("shared", identifier=shared_ids[-1])
        if isinstance(value, NotATensor):
            raise AssertionError(f"expected a tensor, got {value!r}")
        self._is_stateful = True
        if isinstance(value, StudentObject):
            if get_handle(value).caller is not self:
                raise UnsupportedValueError(f"Cannot pass {value!r} that another test created.")
            return get_handle(value).node
        if not callable(value):
            raise UnsupportedValueError(
                f"Cannot pass a value of type {type(value).__name__} to a submission. Pass None, "
                "numbers, strings, bytes, dtypes, devices, tensors, generators, callables or the "
                "submission's objects, alone or in lists, tuples and dicts."
            )
        known_ids = [key for key, callback in self._callbacks.items() if callback is value]
        callback_id = known_ids[0] if known_ids else next(self._ids)
        self._callbacks[callback_id] = value
        kind = "module callback" if isinstance(value, nn.Module) else "callback"
        return Node(kind, identifier=callback_id)

    def _share_value(self, value: Tensor | torch.Generator) -> int:
        if isinstance(value, Tensor) and not is_serializable(value):
            raise UnsupportedValueError(
                f"Cannot pass a {value.dtype} tensor with layout {value.layout} and {value.ndim} "
                f"axes to a submission. Pass a dense tensor with at most {MAX_AXIS_COUNT} axes and "
                "an ordinary dtype."
            )
        if type(value) is nn.Parameter:
            self._is_stateful = True
        shared_id = self._shared.find_id(value)
        if shared_id is None:
            shared_id = next(self._ids)
            self._shared.add(shared_id, value)
        return shared_id

    def _export_states(self, shared_ids: Collection[int]) -> dict[int, SharedState]:
        """Return the states of `shared_ids`, and in a stateful test of every changed value."""
        self._shared.mark_unsent(shared_ids)
        return self._shared.export_changes(shared_ids, self._is_stateful)

    def _send_request(self, request: Request, shared_ids: Collection[int] = ()) -> Reply:
        request.test_id = self._test_id
        request.serial_number = next(self._ids)
        request.is_stateful = self._is_stateful
        request.states = self._export_states(shared_ids)
        self.has_sent_request = True
        usage = _CallbackUsage()
        on_callback = functools.partial(self._answer_callback, request.function, usage)
        try:
            reply = self._transport.send(request, on_callback)
        except BaseException as error:
            self.transport_error = error
            raise
        if reply.fault:  # the request may not have arrived, and the process may have been replaced
            self._shared.mark_unsent(self._shared.entries)
        if usage.error:
            raise usage.error
        self._apply_states(reply, self._shared.entries if request.is_stateful else request.states)
        if reply.fault:
            original_error = getattr(self._transport, "last_error", None)  # in process only
            traceback = original_error.__traceback__ if original_error else None
            raise fault_to_exception(reply.fault).with_traceback(traceback)
        return reply

    def _apply_states(self, reply: Reply, writable_ids: Collection[int]) -> None:
        if reply.states:
            _decode_or_fail(
                apply_states, self._shared, reply.states, writable_ids, self._is_stateful
            )

    def _answer_callback(self, function: str, usage: _CallbackUsage, reply: Reply) -> Request:
        """Run the callback that `reply` asks for. Its exception is raised in the submission."""
        response = Request("return", function)
        shared_ids: list[int] = []
        try:
            callback, args, kwargs, inputs = self._decode_callback(function, usage, reply)
        except Exception as error:
            usage.error = usage.error or error
            response.fault = Fault("error", "the test has refused the callback", "RuntimeError")
            return response
        try:
            with torch.set_grad_enabled(reply.grad_enabled):
                result = callback(*args, **kwargs)
            encode_other = functools.partial(self._encode_reference, shared_ids)
            response.value = encode_value(result, encode_other)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            is_verdict = isinstance(error, AssertionError) or not isinstance(error, Exception)
            is_test_error = isinstance(error, UnsupportedValueError)
            if is_verdict or is_test_error or error is self.transport_error:
                usage.error = error
            response.fault = _describe_callback_error(error)
        self._callback_inputs.update(dict.fromkeys(shared_ids, inputs))
        response.states = self._export_states(shared_ids)
        return response

    def _decode_callback(
        self, function: str, usage: _CallbackUsage, reply: Reply
    ) -> tuple[Callable[..., Any], tuple, dict, dict[int, Tensor]]:
        """Return the callable, its args and kwargs, and its differentiable inputs by graph ID."""
        if usage.error:
            raise usage.error
        is_backward = reply.callback_id == BACKWARD_CALLBACK_ID
        callback = self._callbacks.get(reply.callback_id or 0)
        _validate_reply(self._is_stateful and (is_backward or callback is not None))
        self._apply_states(reply, self._shared.entries)
        inputs: dict[int, Tensor] = {}
        decoding = _Decoding(function, inputs)
        decode_other = functools.partial(self._decode_reference, decoding)
        with torch.enable_grad():
            args, kwargs = _decode_or_fail(decode_arguments, reply.value or Node(""), decode_other)
        usage.count += 1
        usage.byte_count += decoding.byte_count
        usage.byte_count += sum(len(state.values.data) for state in reply.states.values())
        if usage.count > MAX_CALLBACK_COUNT or usage.byte_count > MAX_CALLBACK_BYTES:
            message = (
                f"{function} exceeded the limit of {MAX_CALLBACK_COUNT} callbacks, or of "
                f"{MAX_CALLBACK_BYTES >> 20} MB of their arguments, in one call"
            )
            raise fault_to_exception(Fault("error", message))
        return self._differentiate_callback if callback is None else callback, args, kwargs, inputs

    def _differentiate_callback(self, shared_id: int, upstream: Tensor) -> dict[int, Tensor]:
        inputs = self._callback_inputs[shared_id]
        return differentiate(self._shared.entries[shared_id].value, upstream, inputs)

    def _decode_result(self, reply: Reply, function: str) -> Any:
        root = reply.value or Node("")
        decode_other = functools.partial(self._decode_reference, _Decoding(function))
        with torch.set_grad_enabled(self._is_stateful or torch.is_grad_enabled()):
            result = _decode_or_fail(decode_value, root, decode_other)
        if not isinstance(result, Tensor):
            is_described = isinstance(result, NotATensor | StudentObject)
            description = repr(result) if is_described else f"a {type(result).__name__}"
            if description != METHOD_DESCRIPTION:
                self.last_non_tensor = description
        return result

    def _decode_reference(self, decoding: _Decoding, node: Node) -> Any:
        """Decode a value that is not plain data. Raise ValueError if `node` is invalid."""
        if node.kind == "tensor" and node.tensor:
            decoding.byte_count += len(node.tensor.data)
            return self._decode_tensor(decoding, node, node.tensor)
        if node.kind == "shared" and node.identifier in self._shared.entries:
            value = self._shared.entries[node.identifier].value
            if node.identifier < 0 and isinstance(value, Tensor):
                _validate_reply(is_within_result_limit(value.shape))
            self._is_stateful = self._is_stateful or isinstance(value, nn.Parameter)
            return value
        if node.kind == "callback" and node.identifier in self._callbacks:
            return self._callbacks[node.identifier]
        description = node.data[:MAX_DESCRIPTION_LENGTH].decode(errors="replace")
        if node.kind == "opaque":
            return NotATensor(description, float(node.items[0].data) if node.items else None)
        if node.kind == "object":
            if node.identifier not in self._proxies:
                reference = Node("object", identifier=node.identifier)
                handle = Handle(self, reference, decoding.function, description)
                self._proxies[node.identifier] = StudentObject(handle)
            return self._proxies[node.identifier]
        raise ValueError(f"Invalid node of kind {node.kind!r}.")

    def _decode_tensor(self, decoding: _Decoding, node: Node, values: SerializedTensor) -> Tensor:
        tensor = deserialize_tensor(values)
        _validate_reply(is_within_result_limit(values.shape))
        if not node.identifier:
            return tensor
        _validate_reply(tensor.is_floating_point() or tensor.is_complex())
        inputs = self._get_tensors([item.identifier for item in node.items])
        layouts = _get_layouts(inputs)

        def request_gradients(upstream: Tensor) -> list[Tensor | None]:
            request = Request("backward", decoding.function, graph_id=node.identifier)
            request.gradient = serialize_tensor(upstream)
            return _decode_gradients(self._send_request(request), layouts)

        if inputs:
            tensor = attach_gradient_function(tensor, inputs.values(), request_gradients)
        else:
            tensor.requires_grad_()
        if decoding.callback_inputs is None:
            return tensor
        decoding.callback_inputs[node.identifier] = tensor
        return tensor.clone()  # the callback may change it in place

    def _get_tensors(self, shared_ids: Collection[int]) -> dict[int, Tensor]:
        """Return those of the shared tensors `shared_ids` that require grad, by ID."""
        tensors = {}
        for shared_id in shared_ids:
            entry = self._shared.entries.get(shared_id)
            if entry is None or not isinstance(entry.value, Tensor):
                raise fault_to_exception(MALFORMED_REPLY_FAULT)
            if entry.value.requires_grad:
                tensors[shared_id] = entry.value
        return tensors


def _describe_callback_error(error: BaseException) -> Fault:
    """Describe `error` without the frames of the test."""
    if isinstance(error, StudentError):
        return error.fault
    return exception_to_fault(error, "<callback>", Path("<callback>"))


def _attach_step_results(result: Any, reply: Reply, inputs: dict[int, Tensor]) -> tuple:
    """Return the results of a training step, with the loss attached to the test's graph."""
    _validate_reply(isinstance(result, list) and len(result) == 3)
    outputs, output_gradients, loss = result
    _validate_reply(isinstance(outputs, list) and isinstance(output_gradients, list))
    _validate_reply(len(outputs) == len(output_gradients))
    for tensor in [*outputs, loss]:
        _validate_reply(isinstance(tensor, Tensor) and tensor.is_floating_point())
        _validate_reply(not tensor.requires_grad)
    _validate_reply(loss.ndim == 0)
    for output, gradient in zip(outputs, output_gradients, strict=True):
        if gradient is not None:
            _validate_reply(isinstance(gradient, Tensor) and gradient is not output)
            _validate_reply((gradient.shape, gradient.dtype) == (output.shape, output.dtype))
        output.grad = gradient
    input_gradients = _decode_gradients(reply, _get_layouts(inputs))

    def scale_gradients(upstream: Tensor) -> list[Tensor | None]:
        return [None if gradient is None else upstream * gradient for gradient in input_gradients]

    return *outputs, attach_gradient_function(loss, inputs.values(), scale_gradients)


def _get_layouts(tensors: dict[int, Tensor]) -> dict[int, tuple]:
    return {key: (tensor.shape, tensor.dtype) for key, tensor in tensors.items()}


def _decode_gradients(reply: Reply, layouts: dict[int, tuple]) -> list[Tensor | None]:
    """Return a gradient with each shape and dtype in `layouts`, or None where `reply` has none."""
    gradients: list[Tensor | None] = []
    for key, layout in layouts.items():
        gradient = None
        if key in reply.gradients:
            gradient = _decode_or_fail(deserialize_tensor, reply.gradients[key])
            _validate_reply((gradient.shape, gradient.dtype) == layout)
        gradients.append(gradient)
    return gradients


def _decode_or_fail(decode: Callable[..., Any], *args: Any) -> Any:
    try:
        return decode(*args)
    except ValueError:
        raise fault_to_exception(MALFORMED_REPLY_FAULT) from None


def _validate_reply(condition: bool) -> None:
    if not condition:
        raise fault_to_exception(MALFORMED_REPLY_FAULT)
