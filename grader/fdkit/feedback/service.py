"""Serve the diagnosis inside the sandbox: run examples in bulk, and search for a repair.

The service receives public examples and their expected values, never the solution's code.
"""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..harness.executor import FunctionLoader
from ..harness.faults import MAX_TEXT_LENGTH, exception_to_fault
from ..harness.protocol import Fault
from .candidates import CandidateRunner, apply_edits, compile_candidate
from .edits import Edit
from .evaluation import Value, discard_output, run_example
from .functions import FunctionBody, FunctionKey, find_functions, get_function_key, parse_function
from .line_counter import LineCounter, LineLimitError
from .messages import (
    SERVICE_PREFIX,
    EditOption,
    ServiceReply,
    ServiceRequest,
    decode_message,
    encode_message,
)
from .search import Repair, RepairSearch

MAX_LINE_COUNT = 100_000  # in one run of an example on the unedited submission


class FeedbackService:
    """A `FunctionLoader` that adds the service's entry points to the functions of `program`."""

    def __init__(self, program: FunctionLoader, helper_directory: Path) -> None:
        self.name = program.name
        self._program = program
        self._helper_directory = helper_directory
        self._filename_prefixes = (program.name, f"{helper_directory}/")
        self._repairs: Iterator[Repair] = iter(())
        self._edits: list[Edit] = []  # of the latest repair, by `EditOption.index`
        self._applied_bodies: dict[FunctionKey, FunctionBody] = {}
        self._restore_bodies = contextlib.ExitStack()

    def load(self, function: str) -> Callable[..., Any]:
        if function.startswith(SERVICE_PREFIX):
            return functools.partial(self._handle_request, function.removeprefix(SERVICE_PREFIX))
        loaded = self._program.load(function)
        for item in find_functions(loaded, self._is_submitted) if self._applied_bodies else ():
            if body := self._applied_bodies.get(get_function_key(item)):
                self._restore_bodies.callback(FunctionBody.from_function(item).install, item)
                body.install(item)
        return loaded

    def _handle_request(self, function: str, text: str) -> str:
        request = decode_message(text, ServiceRequest)
        reply = ServiceReply()
        with discard_output():
            if request.action == "run examples":
                reply = ServiceReply(values=list(self._run_examples(request)))
            elif request.action == "apply repair":
                self._apply_repair(request.edit_indices)
            elif request.action == "start search":
                self._start_search(function, request)
            else:
                reply = self._continue_search()
        return encode_message(reply)

    def _is_submitted(self, filename: str) -> bool:
        return filename.startswith(self._filename_prefixes)

    def _get_submitted_name(self, filename: str) -> str:
        return filename.removeprefix(f"{self._helper_directory}/")

    def _run_examples(self, request: ServiceRequest) -> Iterator[list[Value]]:
        """Yield the values of each example, up to the first that exceeds MAX_LINE_COUNT."""
        callables = {name: self.load(name) for name in request.graded_names}
        counter = LineCounter(lambda code: self._is_submitted(code.co_filename))
        for solved in request.examples:
            with counter.limit_lines(MAX_LINE_COUNT):
                values = run_example(solved.example, callables, self._describe_error)
            yield values
            if counter.line_count > MAX_LINE_COUNT:
                return

    def _describe_error(self, error: BaseException) -> Fault:
        fault = exception_to_fault(error, self.name, self._helper_directory)
        if isinstance(error, LineLimitError):
            fault.kind = "timeout"
        return fault

    def _start_search(self, function: str, request: ServiceRequest) -> None:
        self._apply_repair(())
        scope = request.scope
        callables = {name: self.load(name) for name in request.graded_names}
        editable_functions, provided_code_ids = [], set()
        for item in find_functions(callables[function], self._is_submitted):
            if item.__qualname__ in scope.provided_functions:
                provided_code_ids.add(id(item.__code__))
            elif self._get_submitted_name(item.__code__.co_filename) in scope.filenames:
                editable_functions.append(parse_function(item))
        counter = LineCounter(
            lambda code: self._is_submitted(code.co_filename) and id(code) not in provided_code_ids
        )
        functions = sorted(filter(None, editable_functions), key=lambda item: item.key)
        runner = CandidateRunner(functions, callables, counter, scope)
        self._repairs = RepairSearch(runner, request.examples).find_repairs()

    def _continue_search(self) -> ServiceReply:
        self._apply_repair(())
        repair = next(self._repairs, None)
        if repair is None:
            return ServiceReply(is_finished=True)
        found_edits = [options[0] for options in repair]
        self._edits = found_edits + [edit for options in repair for edit in options[1:]]
        return ServiceReply(
            repair=[
                [self._describe_edit(edit, found_edits[:position]) for edit in options]
                for position, options in enumerate(repair)
            ]
        )

    def _describe_edit(self, edit: Edit, earlier_edits: list[Edit]) -> EditOption:
        with apply_edits(tuple(earlier_edits)):
            old_text = _format_statement(edit)[:MAX_TEXT_LENGTH]
            with apply_edits((edit,)):
                new_text = _format_statement(edit)[:MAX_TEXT_LENGTH]
        filename = self._get_submitted_name(edit.function.filename)
        index = self._edits.index(edit)
        return EditOption(index, filename, edit.line, old_text, new_text, edit.cost)

    def _apply_repair(self, edit_indices: tuple[int, ...]) -> None:
        self._restore_bodies.close()
        bodies = compile_candidate(tuple(self._edits[index] for index in edit_indices))
        self._applied_bodies = {function.key: body for function, body in bodies.items()}


def _format_statement(edit: Edit) -> str:
    """Return the current source of the statement that `edit` changes."""
    content = edit.slot.get_content()
    nodes = content if isinstance(content, list) else [content]
    if nodes and isinstance(nodes[0], ast.stmt):
        return "\n".join(map(ast.unparse, nodes))
    return ast.unparse(edit.statement).partition("\n")[0]
