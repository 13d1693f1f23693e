"""The `student` fixture, through which a test calls a submission's functions and classes."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from .connection import Connection, Transport, create_test_id
from .protocol import Node, RemoteStep
from .proxy import Handle, StudentObject
from .values import UnsupportedValueError, encode_text

# What Python raises when a test uses a result of the wrong type or structure.
_WRONG_RESULT_ERRORS = (
    TypeError,
    AttributeError,
    ValueError,
    LookupError,
    ArithmeticError,
    RuntimeError,
)
# What autograd reports when a tensor has the wrong requires_grad, or an earlier step's graph.
_WRONG_GRAPH_MESSAGES = (
    "does not require grad",
    "that requires grad",
    "backward through the graph a second time",
    "modified by an inplace operation",
    "appears to not have been used in the graph",
)


class Student:
    """The submitted functions and classes, for the duration of one test.

    `student.f(x)` behaves like the submitted `f(x)`: autograd can differentiate its result, and
    in-place changes are repeated on its inputs. `student.C(...)` returns a `StudentObject`. A call
    that gives no result raises `StudentError`.

    Args:
        transport: The connection to the submission.
        functions: The names of the functions and classes that a test may call.
        test_id: From `create_test_id`; by default, a new one. It must differ from the last test's.
    """

    def __init__(self, transport: Transport, functions: tuple[str, ...], test_id: int = 0) -> None:
        self._connection = Connection(transport, test_id or create_test_id())
        self._function_names = functions

    def __getattr__(self, name: str) -> Any:
        if name not in self._function_names:
            raise AttributeError(
                f"{name} is not among this exercise's functions in kit.toml: "
                f"{', '.join(self._function_names)}",
                name=name,
                obj=self,
            )
        node = Node("graded", encode_text(name))
        proxy = StudentObject(Handle(self._connection, node, name, name, is_constructed=True))
        vars(self)[name] = proxy
        return proxy

    @contextlib.contextmanager
    def on_simulated_gpu(self) -> Iterator[None]:
        """Within the `with` block, a call fails where it would if its inputs were on a GPU."""
        self._connection.simulate_device = True
        try:
            yield
        finally:
            self._connection.simulate_device = False

    def in_one_trip(self, function: Callable[..., tuple[Tensor, ...]]) -> Callable[..., Any]:
        """Return a callable that runs a training step, forward and backward, in one request.

        The callable takes the remaining arguments of `function` and returns its results.
        Differentiating the loss sends no further request, and each other result holds the loss's
        gradient in `.grad`. The timeout of a step is `retry_seconds`. An error cannot be attributed
        to one submitted function, so after a `StudentError` repeat the work with ordinary calls.

        Args:
            function: A module-level function whose first parameters are the submitted functions,
                in the order of kit.toml. Its source is sent to the submission's process, so it
                must hold no secret and use no global. It returns a tuple of tensors that require
                grad, the last of which is the scalar loss.
        """
        return self._create_step(function, is_training_step=True)

    def run_remotely(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a callable that runs `function` in the submission's process, in one request.

        The callable takes the remaining arguments of `function` and returns its result, with every
        tensor detached. The submission can forge that result, so check it like any other. The
        timeout is `call_seconds`, and the time is charged to no graded function.

        Args:
            function: A function whose first parameters are the submitted functions and classes,
                in the order of kit.toml. Its source is sent to the submission's process, so it
                must hold no secret and use no global: import inside it what it needs.
        """
        return self._create_step(function, is_training_step=False)

    def explain_error(self, error: BaseException) -> str:
        """Return the failure message if a result explains the test's own `error`, and else ""."""
        connection = self._connection
        if not connection.has_sent_request or error is connection.transport_error:
            return ""
        if isinstance(error, UnsupportedValueError) or getattr(error, "obj", None) is self:
            return ""
        if not isinstance(error, _WRONG_RESULT_ERRORS):
            return ""
        summary = f"{type(error).__name__}: {error}"
        if any(message in summary for message in _WRONG_GRAPH_MESSAGES):
            return f"a tensor has the wrong requires_grad, or an earlier call's graph: {summary}"
        if "NoneType" in summary:
            return f"expected a tensor, got None as a result or a gradient: {summary}"
        if connection.last_non_tensor:
            return f"the test cannot use a result, such as {connection.last_non_tensor}: {summary}"
        return ""

    def _create_step(
        self, function: Callable[..., Any], is_training_step: bool
    ) -> Callable[..., Any]:
        step = RemoteStep(inspect.getsource(function), self._function_names, is_training_step)

        def run_step(*args: Any, **kwargs: Any) -> Any:
            return self._connection.call_step(function.__name__, step, args, kwargs)

        return run_step
