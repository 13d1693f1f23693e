"""The messages between a test and a `RequestExecutor`. They hold plain data only.

The test sends a `Request` and receives a `Reply`. Before that reply, the executor may send replies
with a `callback_id`, each of which the test answers with a "return" request.

IDs that the test assigns are positive, and IDs that the executor assigns are negative.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

FaultKind = Literal[
    "error",
    "syntax error",
    "missing function",
    "not implemented",
    "recursion",
    "exited",
    "asked for input",
    "out of memory",
    "timeout",
    "crashed",
    "output flood",
]


@dataclass
class Fault:
    """Why a call gave no result. Untrusted: the submission controls every text field."""

    kind: FaultKind
    message: str = ""
    error: str = ""  # the exception's type
    filename: str = ""
    line: int = 0
    traceback: str = ""


GLOBAL_GENERATOR_ID = 0  # the shared value that is torch's default generator
BACKWARD_CALLBACK_ID = 0  # the callback that differentiates the result of another callback


@dataclass(slots=True)
class SerializedTensor:
    dtype: str
    shape: list[int]
    data: bytes


@dataclass(slots=True)
class Node:
    """An encoded value. `values.py` defines the kinds of plain data. The other kinds are:

    - "shared": the tensor or generator `identifier`, whose content is in a `SharedState`.
    - "tensor": a copy of a tensor of the submission's. If it requires grad, `identifier` is its
      graph ID and `items` are the shared tensors that it depends on.
    - "opaque": a result that cannot cross. `data` describes it, and `items` has its number, if any.
    - "object": the submission's object `identifier`. `data` describes it.
    - "graded": the graded function or class whose name is `data`.
    - "callback", "module callback": the test's callable `identifier`.
    """

    kind: str
    data: bytes = b""
    identifier: int = 0
    items: tuple["Node", ...] = ()
    tensor: SerializedTensor | None = None


@dataclass(slots=True)
class SharedState:
    """The content of a tensor or generator of which each side has a copy."""

    kind: Literal["leaf", "non-leaf", "parameter", "generator"]
    values: SerializedTensor
    requires_grad: bool = False
    gradient: SerializedTensor | None = None


@dataclass(slots=True)
class RemoteStep:
    """The source of a function whose first arguments are the student's `functions`."""

    source: str
    functions: tuple[str, ...]
    is_training_step: bool  # if True, the reply has the gradients of the last result


@dataclass(slots=True)
class Request:
    action: Literal["load", "call", "backward", "return"]
    function: str  # the graded function, graded class or remote step that is charged for the time
    value: Node | None = None  # for call: (args, kwargs); for return: the callback's result
    operation: str = ""  # for call: the key in `executor.OPERATIONS` to call instead of `function`
    remote_step: RemoteStep | None = None  # for call: the step to run, whose name is `function`
    test_id: int = 0  # when it changes, the previous test's tensors and objects are discarded
    serial_number: int = 0  # unique in a test, so a restarted executor reuses no ID
    # False while the test has exchanged only plain data and tensors. Each call then shares only
    # its own arguments.
    is_stateful: bool = False
    states: dict[int, SharedState] = field(default_factory=dict)  # by ID
    grad_enabled: bool = True
    simulate_device: bool = False
    graph_id: int = 0  # for backward: the tensor to differentiate
    gradient: SerializedTensor | None = None  # for backward: the upstream gradient
    fault: Fault | None = None  # for return: the callback's exception


@dataclass(slots=True)
class Reply:
    fault: Fault | None = None
    value: Node | None = None  # the result, or a callback's (args, kwargs)
    states: dict[int, SharedState] = field(default_factory=dict)  # the changed ones, by ID
    gradients: dict[int, SerializedTensor] = field(default_factory=dict)  # by shared tensor ID
    callback_id: int | None = None
    grad_enabled: bool = True  # for a callback


# Runs the callback that a reply asks for, and returns the "return" request.
CallbackHandler = Callable[[Reply], Request]
