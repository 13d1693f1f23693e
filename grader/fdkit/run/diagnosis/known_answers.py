"""Run the solution and the catalogue's answers in the trusted process, each at most once."""

import __future__

import functools
import itertools
import math
import re
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from ...course.catalogue import CatalogueAnswer, apply_edits, read_catalogue
from ...course.exercise import Exercise
from ...errors import KitError
from ...feedback.evaluation import SolvedExample, Value, run_example, solve_example
from ...feedback.examples import Example
from ...harness.connection import Transport
from ...harness.executor import RequestExecutor
from ...harness.faults import StudentError
from ...harness.protocol import Fault, Request
from ...harness.student import Student
from ..probes import Observation, Probe
from .client import find_graded_names
from .recording import CallRecorder

# The position before a top-level definition and its decorators.
_DEFINITION_PATTERN = re.compile(r"(?<=\n\n)(?=def |class |@)")

AnswerPair = tuple[CatalogueAnswer, CatalogueAnswer]


def observe_probe(transport: Transport, probe: Probe) -> Observation:
    """Reload the function, to discard earlier state, and run `probe`. May raise StudentError."""
    transport.send(Request("load", probe.function))
    student = Student(transport, (probe.function,))
    try:
        return probe.observe(student)
    except StudentError:
        raise
    except Exception as error:
        if isinstance(error, AssertionError) or student.explain_error(error):
            return [math.nan]
        raise


class KnownAnswers:
    def __init__(self, exercise: Exercise) -> None:
        self._graded_names = exercise.plan.functions
        declarations = _read_declarations(exercise.probes_path)
        self.probes = list(dict.fromkeys(item for item in declarations if isinstance(item, Probe)))
        self.examples = [item for item in declarations if isinstance(item, Example)]
        solution_source = exercise.solution_path.read_text("utf-8-sig")
        self.solution = CatalogueAnswer("solution", (solution_source,))
        self.catalogue = read_catalogue(exercise)
        self._observations: dict[tuple[str, Probe], Observation] = {}
        self._values: dict[tuple[str, Example], list[Value]] = {}
        self._programs: dict[str, _TrustedProgram] = {}
        self.solve_examples = functools.cache(self._solve_examples)
        self.record_examples = functools.cache(self._record_examples)
        self.combine_wrong_answers = functools.cache(self._combine_wrong_answers)

    def list_wrong_answers(self, probe: Probe) -> list[CatalogueAnswer]:
        """Return the answers whose mistake `probe` detects."""
        return [
            answer
            for answer in self.catalogue
            if answer.mistake
            and (answer.mistake.function, answer.mistake.probe) == (probe.function, probe.name)
        ]

    def observe_answer(self, answer: CatalogueAnswer, probe: Probe) -> Observation:
        if (answer.name, probe) not in self._observations:
            executor = RequestExecutor(self._get_program(answer), Path())
            try:
                self._observations[answer.name, probe] = observe_probe(executor, probe)
            except StudentError:
                self._observations[answer.name, probe] = [math.nan]
        return self._observations[answer.name, probe]

    def evaluate_answer(self, answer: CatalogueAnswer, example: Example) -> list[Value]:
        if (answer.name, example) not in self._values:
            self._values[answer.name, example] = run_example(
                example, self._load_callables(answer, example), lambda error: Fault("error")
            )
        return self._values[answer.name, example]

    def find_failing_correct_answers(self, solved: SolvedExample) -> Iterator[str]:
        """Yield the names of the catalogue's correct answers that fail the example."""
        for answer in self.catalogue:
            if answer.mistake:
                continue
            if solved.find_failed_checks(self.evaluate_answer(answer, solved.example)):
                yield answer.name

    def _solve_examples(self, function: str) -> list[SolvedExample]:
        """Return the declared examples of `function`. Raise ValueError if one is invalid."""
        return [
            solve_example(example, self._load_callables(self.solution, example))
            for example in self.examples
            if example.function == function
        ]

    def _record_examples(self, function: str) -> list[SolvedExample]:
        """Return the calls that the probes make as examples, the smallest first."""
        recorder = CallRecorder(self._get_program(self.solution))
        for probe in self.probes:
            if probe.function == function:
                recorder.probe_name = probe.name
                try:
                    observe_probe(RequestExecutor(recorder, Path()), probe)
                except StudentError:
                    continue
        solved_examples = [
            solve_example(example, self._load_callables(self.solution, example))
            for example in recorder.create_examples()
        ]
        return sorted(solved_examples, key=lambda solved: solved.input_size)

    def _combine_wrong_answers(self, probe: Probe) -> list[tuple[CatalogueAnswer, AnswerPair]]:
        """Return an answer with both mistakes for each compatible pair of `probe`'s answers."""
        combinations = []
        for pair in itertools.combinations(self.list_wrong_answers(probe), 2):
            if pair[0].mistake is pair[1].mistake:
                continue
            if combined := _add_mistake(*pair) or _add_mistake(*reversed(pair)):
                combinations.append((combined, pair))
        return combinations

    def _get_program(self, answer: CatalogueAnswer) -> "_TrustedProgram":
        if answer.name not in self._programs:
            self._programs[answer.name] = _TrustedProgram(answer)
        return self._programs[answer.name]

    def _load_callables(self, answer: CatalogueAnswer, example: Example) -> dict[str, Any]:
        program = self._get_program(answer)
        return {
            name: program.load(name) for name in find_graded_names([example], self._graded_names)
        }


def _read_declarations(path: Path) -> list[object]:
    """Return the module's global values, with each list replaced by its items."""
    namespace = runpy.run_path(str(path)) if path.exists() else {}
    values = []
    for value in namespace.values():
        values += value if isinstance(value, list) else [value]
    return values


def _add_mistake(answer: CatalogueAnswer, other: CatalogueAnswer) -> CatalogueAnswer | None:
    """Apply the edits of `other` to `answer`. Return None if the two answers' edits conflict."""
    assert other.mistake
    try:
        code = apply_edits(answer.parts[-1], other.mistake.answers[other.name], other.name)
        _compile_definitions(code)
    except (KitError, SyntaxError):
        return None
    return CatalogueAnswer(f"{answer.name} + {other.name}", (*answer.parts[:-1], code))


@functools.cache
def _compile_block(source: str) -> CodeType:
    return compile(source, "<catalogue>", "exec", __future__.annotations.compiler_flag)


def _compile_definitions(source: str) -> list[CodeType]:
    """Compile each definition separately, so that answers share those that they do not edit."""
    try:
        return [_compile_block(block) for block in _DEFINITION_PATTERN.split(source)]
    except SyntaxError:  # the pattern matched inside a string
        return [_compile_block(source)]


class _TrustedProgram:
    """A catalogue answer, loaded without the slicer."""

    def __init__(self, answer: CatalogueAnswer) -> None:
        self.name = answer.name
        self._blocks = [block for part in answer.parts for block in _compile_definitions(part)]

    def load(self, function: str) -> Callable[..., Any]:
        namespace: dict[str, Any] = {"__name__": __name__}
        for block in self._blocks:
            exec(block, namespace)
        return namespace[function]
