"""Apply a candidate's edits, run an example on the result, and account for the work."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..harness.protocol import Fault
from .edits import Edit, EditGenerator
from .evaluation import SolvedExample, Value, run_example
from .functions import EditableFunction, FunctionBody
from .line_counter import LineCounter
from .messages import SearchScope
from .profiling import profile_expressions

Candidate = tuple[Edit, ...]

MAX_RUN_COUNT = 4000  # of examples, in one search
LINES_PER_RUN = 100  # executing this many lines counts as one more run
MAX_LINE_COUNT = 5000  # in one run

_FAULT = Fault("error")  # the search needs no details


class WorkLimitError(Exception):
    """The search has used MAX_RUN_COUNT runs."""


def get_cost(candidate: Candidate) -> float:
    return sum(edit.cost for edit in candidate)


@contextmanager
def apply_edits(candidate: Candidate) -> Iterator[None]:
    """Change the syntax trees within the block."""
    previous_contents = []
    try:
        for edit in candidate:
            content = edit.create_content()
            previous_contents.append((edit.slot, edit.slot.get_content()))
            edit.slot.set_content(content)
        yield
    finally:
        for slot, content in reversed(previous_contents):
            slot.set_content(content)


def compile_candidate(candidate: Candidate) -> dict[EditableFunction, FunctionBody]:
    """Return the new body of each function that `candidate` edits."""
    with apply_edits(candidate):
        functions = dict.fromkeys(edit.function for edit in candidate)
        return {function: function.compile_body() for function in functions}


class CandidateRunner:
    """Runs examples that call `callables`, with edits of `functions`."""

    def __init__(
        self,
        functions: Sequence[EditableFunction],
        callables: dict[str, Any],
        counter: LineCounter,
        scope: SearchScope,
    ) -> None:
        self._functions = functions
        self._callables = callables
        self._counter = counter
        self._scope = scope
        # The globals and the name of each provided function that runs can omit.
        self._skipped_bindings: list[tuple[dict[str, Any], str]] = []
        self._run_count = 0.0
        self._is_limited = True
        self._compile_candidate = functools.cache(compile_candidate)
        # The values and the line count of each run, by candidate and id() of the example.
        self._runs: dict[tuple[Candidate, int], tuple[list[Value], int]] = {}

    def run_candidate(self, candidate: Candidate, solved: SolvedExample) -> list[Value]:
        """Return the values of the example. Raise WorkLimitError if no run is left."""
        if self._is_limited and self._run_count >= MAX_RUN_COUNT:
            raise WorkLimitError
        key = candidate, id(solved)
        if key not in self._runs:
            self._runs[key] = self._run_edited_example(candidate, solved)
        values, line_count = self._runs[key]
        self._run_count += 1 + line_count / LINES_PER_RUN
        return values

    def skip_validators(self, examples: Sequence[SolvedExample]) -> None:
        """Omit the provided validators on valid inputs from now on, if that changes no value.

        They can take as long as the rest of a function. A repair is confirmed with them.
        """
        expected = [repr(self.run_candidate((), solved)) for solved in examples]
        namespaces = {
            id(item.function.__globals__): item.function.__globals__ for item in self._functions
        }
        self._skipped_bindings = [
            (namespace, name)
            for namespace in namespaces.values()
            for name in self._scope.validators
            if name in namespace
        ]
        self._runs.clear()
        if expected != [repr(self.run_candidate((), solved)) for solved in examples]:
            self._skipped_bindings = []
            self._runs.clear()

    @contextmanager
    def suspend_work_limit(self) -> Iterator[None]:
        """Let the block, whose own run count must be bounded, finish examining a repair."""
        self._is_limited = False
        try:
            yield
        finally:
            self._is_limited = True

    def generate_edits(self, candidate: Candidate, solved: SolvedExample) -> list[Edit]:
        """Return the edits that can follow `candidate`, in ascending order of cost."""
        with apply_edits(candidate):
            with profile_expressions(self._functions) as profiles:
                self._run_example(solved)
            self._run_count += self._counter.line_count / LINES_PER_RUN
            lines = self._counter.executed_lines
            generators = [
                EditGenerator(function, profiles, lines, self._scope.default_values)
                for function in self._functions
            ]
            edits = [edit for generator in generators for edit in generator.generate_edits()]
        return sorted(edits, key=lambda edit: edit.cost)

    def _run_edited_example(
        self, candidate: Candidate, solved: SolvedExample
    ) -> tuple[list[Value], int]:
        """Return the example's values, and the number of executed lines."""
        bodies = {}
        try:
            bodies = self._compile_candidate(candidate)
            for function, body in bodies.items():
                body.install(function.function)
            return self._run_example(solved), self._counter.line_count
        except (SyntaxError, ValueError, TypeError, RecursionError):  # the edited tree is invalid
            return [Value(fault=_FAULT)], 0
        finally:
            for function in bodies:
                function.original.install(function.function)

    def _run_example(self, solved: SolvedExample) -> list[Value]:
        is_valid_input = not any(check.raises for check in solved.example.checks)
        bindings = self._skipped_bindings if is_valid_input else []
        validators = [namespace[name] for namespace, name in bindings]
        try:
            for namespace, name in bindings:
                namespace[name] = lambda *args, **kwargs: None
            with self._counter.limit_lines(MAX_LINE_COUNT):
                return run_example(solved.example, self._callables, lambda error: _FAULT)
        finally:
            for (namespace, name), validator in zip(bindings, validators, strict=True):
                namespace[name] = validator
