"""Collect the feedback for each function that failed a requirement.

The inputs are public, and the process has received no hidden one. Of the hidden tests, only the
set of failed requirements is used.
"""

import ast
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from ...confine.session import SandboxSession
from ...course.catalogue import Mistake, Severity
from ...course.exercise import Exercise
from ...course.stub import generate_stub
from ...feedback.evaluation import SolvedExample, Value, discard_output
from ...feedback.messages import EditOption
from ...harness.connection import Transport
from ...harness.faults import StudentError
from ...harness.plan import Requirement
from ...harness.protocol import Fault, Request
from ...models import Counterexample, Diagnosis, Location, Outcome, Submission
from .client import FeedbackClient
from .counterexamples import create_counterexample, isolate_check
from .known_answers import KnownAnswers
from .matching import (
    RECOVERABLE_FAULT_KINDS,
    ExampleResult,
    ProbeResults,
    is_explained,
    match_mistake_pairs,
    run_probes,
)
from .ranking import EditRanker
from .search_scope import create_search_scope, is_repair_valid

MAX_CONFIRMATION_COUNT = 3  # repairs that are run on the probes, for one function
MAX_EDIT_LENGTH = 500  # characters


@dataclass
class FunctionFeedback:
    mistakes: list[Mistake] = field(default_factory=list)
    counterexample: Counterexample | None = None
    edits: list[EditOption] = field(default_factory=list)  # of a confirmed repair
    locations: list[Location] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


class Diagnoser:
    def __init__(self, exercise: Exercise) -> None:
        self._graded_names = exercise.plan.functions
        self._known = KnownAnswers(exercise)
        self._stub = ast.parse(generate_stub(exercise))

    def add_feedback(
        self,
        outcome: Outcome,
        submission: Submission,
        requirements: list[Requirement],
        open_session: Callable[[Submission], SandboxSession],
    ) -> None:
        """Add to `outcome` the feedback for each function that failed a requirement."""
        failed = [requirement for requirement in requirements if requirement.id in outcome.failures]
        for requirement in failed:
            fault = outcome.failures[requirement.id].fault
            if requirement.public and fault and fault.kind not in RECOVERABLE_FAULT_KINDS:
                outcome.public_faults.setdefault(requirement.function, fault)
        # A function that hangs, crashes or does not load in a public test is not called again.
        functions = {requirement.function for requirement in failed} - outcome.public_faults.keys()

        mistakes: list[Mistake] = []
        # The catalogue's answers run in this process, and some of them print.
        with contextlib.closing(open_session(submission)) as session, discard_output():
            for function in filter(functions.__contains__, self._graded_names):
                feedback = self.diagnose_function(session, submission, function)
                mistakes += feedback.mistakes
                outcome.diagnoses = _create_diagnoses(mistakes)
                if feedback.counterexample:
                    outcome.counterexamples.append(feedback.counterexample)
                if feedback.faults:
                    outcome.public_faults[function] = feedback.faults[0]
                outcome.locations += feedback.locations

    @functools.cached_property
    def _ranker(self) -> EditRanker:
        answers = [self._known.solution, *self._known.catalogue]
        return EditRanker(answer.parts[-1] for answer in answers if not answer.mistake)

    def diagnose_function(
        self, transport: Transport, submission: Submission, function: str
    ) -> FunctionFeedback:
        """Return the feedback on `function` in `submission`, which `transport` connects to."""
        feedback = FunctionFeedback()
        if fault := transport.send(Request("load", function)).fault:
            feedback.faults.append(fault)
            return feedback
        client = FeedbackClient(transport, function, self._graded_names)
        try:
            examples, failures = self._find_failed_examples(client, function)
            feedback.faults += _list_faults(failures)
            feedback.counterexample = self._select_counterexample(client, failures)
        except StudentError as error:
            feedback.faults.append(error.fault)
            return feedback
        # An example that exceeds the line limit would make each probe wait for its timeout.
        has_hung = any(fault.kind == "timeout" for fault in feedback.faults)
        probes = ProbeResults() if has_hung else run_probes(self._known, transport, function)
        feedback.faults += probes.faults
        feedback.mistakes += probes.mistakes
        failures = [failure for failure in failures if not failure[0].example.is_slow]
        if probes.has_fatal_fault or is_explained(self._known, probes, failures):
            return feedback

        with contextlib.suppress(StudentError):  # a candidate's fault is not the student's
            self._add_repair(feedback, client, transport, submission, examples)
        if len(feedback.edits) != 1:
            feedback.mistakes += match_mistake_pairs(self._known, probes, failures)
        return feedback

    def _iterate_example_groups(self, function: str) -> Iterator[list[SolvedExample]]:
        declared = self._known.solve_examples(function)
        yield [solved for solved in declared if not solved.example.is_slow]
        yield [solved for solved in declared if solved.example.is_slow]
        yield self._known.record_examples(function)

    def _find_failed_examples(
        self, client: FeedbackClient, function: str
    ) -> tuple[list[SolvedExample], list[ExampleResult]]:
        """Return the fast examples that were run, and the failures of the first group with any."""
        fast_examples = []
        for group in self._iterate_example_groups(function):
            fast_examples += [solved for solved in group if not solved.example.is_slow]
            results = zip(group, client.run_examples(group), strict=False)
            failures = [
                (solved, values)
                for solved, values in results
                if solved.find_failed_checks(values)
                and not (solved.example.is_slow and _has_timed_out(values))
            ]
            if failures:
                return fast_examples, failures
        return fast_examples, []

    def _select_counterexample(
        self, client: FeedbackClient, failures: list[ExampleResult]
    ) -> Counterexample | None:
        """Return the first failed check that also fails alone, and that correct answers pass."""
        for solved, values in failures:
            isolated = isolate_check(solved, solved.find_failed_checks(values)[0])
            if _has_timed_out(values) or any(self._known.find_failing_correct_answers(isolated)):
                continue
            for actual in client.run_examples([isolated]):
                if actual and isolated.find_failed_checks(actual):
                    return create_counterexample(isolated, actual[0])
        return None

    def _add_repair(
        self,
        feedback: FunctionFeedback,
        client: FeedbackClient,
        transport: Transport,
        submission: Submission,
        examples: list[SolvedExample],
    ) -> None:
        """Add the lines of the first repair that agrees with the solution on every probe."""
        function = examples[0].example.function
        repairs = client.find_repairs(examples, create_search_scope(self._stub, submission))
        for repair in itertools.islice(repairs, MAX_CONFIRMATION_COUNT):
            if not is_repair_valid(repair, submission):
                break
            selections = [self._ranker.select_option(options) for options in repair]
            edits = [edit for edit, _ in selections]
            client.apply_repair(edits)
            results = list(zip(examples, client.run_examples(examples), strict=False))
            pass_count = sum(not solved.find_failed_checks(values) for solved, values in results)
            probes = run_probes(self._known, transport, function)
            if probes.has_fatal_fault:
                break
            if pass_count < len(examples) or probes.differences:
                continue
            feedback.edits = edits
            # Of several edits in one line, the last has the text with all of them.
            texts = {
                (edit.filename, edit.line): edit.new_text[:MAX_EDIT_LENGTH]
                for edit, is_ambiguous in selections
                if not is_ambiguous
            }
            feedback.locations = [Location(function, *key, texts[key]) for key in sorted(texts)]
            # With every other line repaired, the catalogue can match one line's mistake alone.
            lines = sorted({(edit.filename, edit.line) for edit in edits})
            for line in lines if len(lines) > 1 else ():
                client.apply_repair([edit for edit in edits if (edit.filename, edit.line) != line])
                feedback.mistakes += run_probes(self._known, transport, function).mistakes
            break
        client.apply_repair(())


def _has_timed_out(values: list[Value]) -> bool:
    return any(value.fault and value.fault.kind == "timeout" for value in values)


def _list_faults(failures: list[ExampleResult]) -> list[Fault]:
    """Return the faults in the submission's own lines, on valid inputs."""
    return [
        value.fault
        for solved, values in failures
        for check, value in zip(solved.example.checks, values, strict=False)
        if value.fault and value.fault.line and not check.raises
    ]


def _create_diagnoses(mistakes: list[Mistake]) -> list[Diagnosis]:
    """Return each distinct mistake, the most severe first."""
    severities = get_args(Severity)  # in ascending order
    ordered = sorted(mistakes, key=lambda item: -severities.index(item.severity or "slip"))
    return list(
        dict.fromkeys(Diagnosis(item.function, item.message, item.rule) for item in ordered)
    )
