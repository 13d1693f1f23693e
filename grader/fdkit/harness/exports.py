"""The executor's side of one test: the values that it has received and those that it has sent."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .device import is_on_host
from .protocol import Node, Request, SharedState
from .serialization import (
    deserialize_tensor,
    is_serializable,
    is_within_result_limit,
    serialize_tensor,
)
from .shared_values import (
    SharedValues,
    create_value,
    read_state,
    write_autograd_state,
    write_generator,
)
from .values import UnsupportedValueError, encode_text, encode_value

MAX_RESULT_BYTES = 48 << 20  # of the tensors in one result
MAX_DESCRIPTION_LENGTH = 80
_IDS_PER_REQUEST = 1 << 24


class LostStateError(Exception):
    """The test refers to an object or a graph of a process that no longer exists."""

    def __init__(self) -> None:
        super().__init__("the object was lost when the submission's process crashed or timed out")


@dataclass
class Graph:
    """A differentiable tensor that the test has a copy of."""

    output: Tensor
    leaves: dict[int, Tensor]  # the shared tensors that it depends on, by ID


@dataclass
class Exports:
    """What the test can refer to by ID."""

    shared: SharedValues = field(default_factory=SharedValues)
    objects: dict[int, Any] = field(default_factory=dict)
    object_ids: dict[int, int] = field(default_factory=dict)  # by id()
    modules: list[nn.Module] = field(default_factory=list)  # those among the objects
    graphs: dict[int, Graph] = field(default_factory=dict)
    callbacks: dict[int, Any] = field(default_factory=dict)

    def apply_states(
        self, states: dict[int, SharedState], derive: Callable[[int, Tensor], Tensor] | None = None
    ) -> None:
        """Create or update the replicas of the test's values.

        Args:
            states: The states that the test sent.
            derive: Builds the replica of a non-leaf tensor from its ID and a leaf with its values.
                The default is a clone.
        """
        for shared_id, state in states.items():
            entry = self.shared.entries.get(shared_id)
            if not (entry and _update_replica(entry.value, state)):
                leaf = value = create_value(state)
                if state.kind == "non-leaf":
                    with torch.enable_grad():
                        value = derive(shared_id, leaf) if derive else leaf.clone()
                self.shared.add(shared_id, value, leaf)
            self.shared.mark_received(shared_id, state)


class ReplyEncoder:
    """Encodes the values in the replies to one request, and adds them to `exports`."""

    def __init__(self, exports: Exports, request: Request) -> None:
        self._exports = exports
        self._request = request
        self._new_ids = itertools.count(-request.serial_number * _IDS_PER_REQUEST - 1, -1)
        self._shared_ids = list(request.states)  # the values whose content is compared
        self._byte_count = 0

    def encode_result(self, result: Any) -> Node:
        self._byte_count = 0
        return encode_value(result, self._encode_result_part)

    def create_argument_encoder(self, sent_tensors: dict[int, Tensor]) -> Callable[[Any], Node]:
        """Return the encoder for a callback's arguments, whose tensors are never shared.

        It adds each differentiable tensor to `sent_tensors`, by graph ID.
        """
        self._byte_count = 0

        def encode_argument(value: Any) -> Node:
            if not isinstance(value, Tensor):
                return self._encode_result_part(value)
            node = self._encode_opaque_tensor(value) or self._encode_copy(value)
            if node.identifier:
                sent_tensors[node.identifier] = value
            return node

        return encode_argument

    def export_changes(self) -> dict[int, SharedState]:
        """Return the shared values that the submission has created or changed."""
        shared = self._exports.shared
        if not self._request.is_stateful:
            return shared.export_changes(self._shared_ids, is_stateful=False)
        # Batch normalization writes to its buffers without advancing their version counters.
        buffers = [buffer for module in self._exports.modules for buffer in module.buffers()]
        buffer_ids = filter(None, map(shared.find_id, buffers))
        return shared.export_changes([*self._shared_ids, *buffer_ids], is_stateful=True)

    def get_argument_leaves(self) -> dict[int, Tensor]:
        """Return the leaves of the request's tensors that require grad, by ID."""
        entries = self._exports.shared.entries
        return {
            shared_id: entries[shared_id].leaf
            for shared_id, state in self._request.states.items()
            if state.requires_grad and entries[shared_id].leaf.requires_grad
        }

    def _encode_result_part(self, value: Any) -> Node:
        if isinstance(value, Tensor):
            return self._encode_opaque_tensor(value) or self._encode_tensor(value)
        if type(value) is torch.Generator:
            return Node("shared", identifier=self._share_value(value))
        if isinstance(value, np.ndarray):
            return Node("opaque", _describe_type(value))
        return self._encode_object(value)

    def _encode_object(self, value: Any) -> Node:
        exports = self._exports
        for callback_id, callback in exports.callbacks.items():
            if value is callback:
                return Node("callback", identifier=callback_id)
        if id(value) not in exports.object_ids:
            object_id = next(self._new_ids)
            exports.object_ids[id(value)] = object_id
            exports.objects[object_id] = value
            if isinstance(value, nn.Module):
                exports.modules.append(value)
        return Node("object", _describe_type(value), exports.object_ids[id(value)])

    def _encode_opaque_tensor(self, tensor: Tensor) -> Node | None:
        """Return the description of a tensor that cannot cross, or None if it can."""
        if type(tensor) not in (Tensor, nn.Parameter):  # a subclass could override comparison
            return Node("opaque", _describe_type(tensor))
        if not _can_cross(tensor):
            shape = "nested" if tensor.is_nested else tuple(tensor.shape)
            layout = "" if tensor.layout == torch.strided else f" and layout {tensor.layout}"
            return Node("opaque", encode_text(f"a {tensor.dtype} tensor of shape {shape}{layout}"))
        if self._request.simulate_device and is_on_host(tensor):
            node = Node("opaque", b"a tensor that would be on the CPU, not on the GPU")
            if tensor.numel() == 1 and not tensor.is_complex():
                node.items = (Node("float", encode_text(repr(float(tensor.item())))),)
            return node
        return None

    def _encode_tensor(self, tensor: Tensor) -> Node:
        if self._request.remote_step:
            return self._encode_copy(tensor.detach())
        if tensor.is_leaf and (self._request.is_stateful or type(tensor) is nn.Parameter):
            self._count_bytes(tensor)
            return Node("shared", identifier=self._share_value(tensor))
        return self._encode_copy(tensor)

    def _encode_copy(self, tensor: Tensor) -> Node:
        self._count_bytes(tensor)
        node = Node("tensor", tensor=serialize_tensor(tensor))
        if tensor.requires_grad:
            if self._request.is_stateful:
                leaves = {self._share_value(leaf): leaf for leaf in _find_leaves(tensor)}
            else:
                leaves = self.get_argument_leaves()
            node.identifier = next(self._new_ids)
            node.items = tuple([Node("shared", identifier=shared_id) for shared_id in leaves])
            self._exports.graphs[node.identifier] = Graph(tensor, leaves)
        return node

    def _share_value(self, value: Tensor | torch.Generator) -> int:
        shared = self._exports.shared
        shared_id = shared.find_id(value)
        if shared_id is None:
            shared_id = next(self._new_ids)
            shared.add(shared_id, value)
        self._shared_ids.append(shared_id)
        return shared_id

    def _count_bytes(self, tensor: Tensor) -> None:
        self._byte_count += tensor.nbytes
        if self._byte_count > MAX_RESULT_BYTES:
            raise UnsupportedValueError(
                f"The tensors of a result exceed the limit of {MAX_RESULT_BYTES >> 20} MB."
            )


def _update_replica(replica: Any, state: SharedState) -> bool:
    """Write `state` to `replica` in place. Return False if it must be replaced instead."""
    if state.kind == "generator":
        write_generator(replica, state)
        return True
    current = read_state(replica)
    if current == state:
        return True
    values = deserialize_tensor(state.values)
    has_same_layout = (values.shape, values.dtype) == (replica.shape, replica.dtype)
    if current.kind != state.kind or not has_same_layout:
        return False
    if current.values != state.values:
        with torch.inference_mode(replica.is_inference()):
            replica.detach().copy_(values)
    if replica.is_leaf:
        write_autograd_state(replica, state)
    return True


def _find_leaves(tensor: Tensor) -> list[Tensor]:
    """Return the leaves that a gradient of `tensor` would reach and that can be shared."""
    if tensor.is_leaf:
        return [tensor]
    leaves = []
    pending: list[Any] = [tensor.grad_fn]
    visited = {None, tensor.grad_fn}
    while pending:
        node = pending.pop()
        if hasattr(node, "variable") and is_serializable(node.variable):
            leaves.append(node.variable)
        for parent, _ in node.next_functions:
            if parent not in visited:
                visited.add(parent)
                pending.append(parent)
    return leaves


def _can_cross(tensor: Tensor) -> bool:
    return is_serializable(tensor) and is_within_result_limit(tensor.shape)


def _describe_type(value: Any) -> bytes:
    return f"a {type(value).__name__[:MAX_DESCRIPTION_LENGTH]}".encode(errors="replace")
