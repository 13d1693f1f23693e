"""Call the `FeedbackService` in a submission's sandbox, and validate its replies."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from ...feedback.evaluation import SolvedExample, Value
from ...feedback.examples import Check, Example
from ...feedback.messages import (
    SERVICE_PREFIX,
    EditOption,
    SearchScope,
    ServiceReply,
    ServiceRequest,
    decode_message,
    encode_message,
)
from ...harness.connection import Transport
from ...harness.faults import StudentError, fault_to_exception
from ...harness.protocol import Fault
from ...harness.student import Student

MAX_SEARCH_STEP_COUNT = 200
_MALFORMED_REPLY_FAULT = Fault("crashed", "the process sent a malformed reply")


def find_graded_names(examples: Sequence[Example], graded_names: Sequence[str]) -> tuple[str, ...]:
    """Return the items of `graded_names` that `examples` are for, or that they mention."""
    sources = [example.function for example in examples]
    for example in examples:
        sources += [step.expression if isinstance(step, Check) else step for step in example.steps]
    source = "\n".join(sources)
    return tuple(name for name in graded_names if re.search(rf"\b{name}\b", source))


class FeedbackClient:
    """Each method raises StudentError if the process exceeds a limit, exits or replies wrongly."""

    def __init__(self, transport: Transport, function: str, graded_names: Sequence[str]) -> None:
        self._transport = transport
        self._function = function
        self._graded_names = graded_names

    def run_examples(self, examples: Sequence[SolvedExample]) -> list[list[Value]]:
        """Load the submission again, and return the values of each example that it reached."""
        request = ServiceRequest("run examples", self._find_names(examples), tuple(examples))
        return self._send_request(request).values if examples else []

    def find_repairs(
        self, examples: Sequence[SolvedExample], scope: SearchScope
    ) -> Iterator[list[list[EditOption]]]:
        """Yield each repair that the sandbox claims to pass `examples`."""
        names = self._find_names(examples)
        self._send_request(ServiceRequest("start search", names, tuple(examples), scope))
        for _ in range(MAX_SEARCH_STEP_COUNT):
            reply = self._send_request(ServiceRequest("continue search"))
            if reply.is_finished:
                return
            if reply.repair:
                yield reply.repair

    def apply_repair(self, edits: Sequence[EditOption]) -> None:
        """Make later loads use these `edits` of the latest repair, and no others."""
        indices = tuple(edit.index for edit in edits)
        self._send_request(ServiceRequest("apply repair", edit_indices=indices))

    def _find_names(self, examples: Sequence[SolvedExample]) -> tuple[str, ...]:
        return find_graded_names([solved.example for solved in examples], self._graded_names)

    def _send_request(self, request: ServiceRequest) -> ServiceReply:
        name = SERVICE_PREFIX + self._function
        try:
            text = getattr(Student(self._transport, (name,)), name)(encode_message(request))
        except StudentError as error:
            message = error.fault.message.replace(SERVICE_PREFIX, "")
            raise fault_to_exception(replace(error.fault, message=message)) from None
        try:
            return decode_message(text, ServiceReply)
        except (TypeError, ValueError, OverflowError, RecursionError, msgspec.ValidationError):
            raise fault_to_exception(_MALFORMED_REPLY_FAULT) from None
