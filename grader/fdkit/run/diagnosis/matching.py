"""Name a function's mistakes from its behaviour alone.

Where a probe observes a difference between the submission and the solution, the catalogue's wrong
answers are run on the same probe. If all that match the submission have one mistake, it is named.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...course.catalogue import CatalogueAnswer, Mistake
from ...feedback.evaluation import SolvedExample, Value, is_match
from ...harness.connection import Transport
from ...harness.faults import StudentError
from ...harness.protocol import Fault
from ..probes import TOLERANCE, Observation, Probe, alike
from .known_answers import AnswerPair, KnownAnswers, observe_probe

ROUND_OFF = 1e-9  # the relative difference between two implementations of one wrong formula
# After any other fault the process has exceeded a limit or has ended, and is not called again.
RECOVERABLE_FAULT_KINDS = ("error", "recursion")

ExampleResult = tuple[SolvedExample, list[Value]]


@dataclass
class ProbeResults:
    """What the probes of one function observed in one submission."""

    differences: dict[Probe, Observation] = field(default_factory=dict)  # from the solution
    # For each probe that names a mistake: the matching answers, which all have that mistake.
    matches: dict[Probe, list[CatalogueAnswer]] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    @property
    def mistakes(self) -> list[Mistake]:
        return [answers[0].mistake for answers in self.matches.values() if answers[0].mistake]

    @property
    def has_fatal_fault(self) -> bool:
        return any(fault.kind not in RECOVERABLE_FAULT_KINDS for fault in self.faults)


def run_probes(known: KnownAnswers, transport: Transport, function: str) -> ProbeResults:
    """Run each probe of `function` whose prerequisites agree with the solution."""
    results = ProbeResults()
    passed_probes: set[Probe] = set()
    for probe in known.probes:
        if probe.function != function or not passed_probes.issuperset(probe.after):
            continue
        try:
            actual = observe_probe(transport, probe)
        except StudentError as error:
            actual = [math.nan]
            results.faults.append(error.fault)
        if alike(actual, known.observe_answer(known.solution, probe)):
            passed_probes.add(probe)
            continue
        results.differences[probe] = actual
        if results.has_fatal_fault:
            break
        answers = [
            answer
            for answer in known.list_wrong_answers(probe)
            if alike(actual, known.observe_answer(answer, probe))
        ]
        if len({answer.mistake.message for answer in answers if answer.mistake}) == 1:
            results.matches[probe] = answers
    return results


def is_explained(known: KnownAnswers, probes: ProbeResults, failures: list[ExampleResult]) -> bool:
    """Return True if the named mistakes account for every failed check in `failures`."""
    explanations = [
        (answer, _is_numeric(probes.differences[probe]))
        for probe, answers in probes.matches.items()
        for answer in answers
    ]

    def is_check_explained(solved: SolvedExample, values: list[Value], index: int) -> bool:
        for answer, is_exact in explanations:
            known_values = known.evaluate_answer(answer, solved.example)
            # A probe that observes only text, such as a sign, matches mistakes of any magnitude.
            if index in solved.find_failed_checks(known_values) and (
                not is_exact or _is_same_value(solved, values, known_values, index)
            ):
                return True
        return False

    return all(
        is_check_explained(solved, values, index)
        for solved, values in failures
        for index in solved.find_failed_checks(values)
    )


def match_mistake_pairs(
    known: KnownAnswers, probes: ProbeResults, failures: list[ExampleResult]
) -> Iterator[Mistake]:
    """Yield two mistakes for each probe that only their combination matches."""
    solved, values = max(failures, key=lambda failure: failure[0].input_size)
    if not values or values[0].fault:
        return
    for probe, actual in probes.differences.items():
        # Two mistakes can cancel to a constant, but so can code that ignores its input.
        is_constant = len({f"{item:.6g}" for item in actual if not isinstance(item, str)}) == 1
        if probe in probes.matches or is_constant or not _is_numeric(actual):
            continue
        matching_pairs = {}
        for answer, pair in known.combine_wrong_answers(probe):
            # One example is a faster filter than the probe.
            is_similar = _is_same_value(
                solved, values, known.evaluate_answer(answer, solved.example), 0
            )
            if is_similar and alike(actual, known.observe_answer(answer, probe)):
                if _are_effects_proportional(known, probe, pair):
                    return
                mistakes = [item.mistake for item in pair if item.mistake]
                matching_pairs[frozenset(mistake.message for mistake in mistakes)] = mistakes
        if len(matching_pairs) == 1:
            yield from matching_pairs.popitem()[1]


def _are_effects_proportional(known: KnownAnswers, probe: Probe, pair: AnswerPair) -> bool:
    """Return True if both mistakes scale one term, so that one wrong constant has their effect."""
    correct, first, second = (
        np.array(
            [item for item in known.observe_answer(answer, probe) if not isinstance(item, str)]
        )
        for answer in (known.solution, *pair)
    )
    if not correct.shape == first.shape == second.shape:
        return False
    products = np.outer(first - correct, second - correct)
    return bool(np.abs(products - products.T).max() <= TOLERANCE * np.abs(products).max())


def _is_numeric(observation: Observation) -> bool:
    numbers = [item for item in observation if not isinstance(item, str)]
    return bool(numbers) and not any(map(math.isnan, numbers))


def _is_same_value(
    solved: SolvedExample, values: list[Value], other_values: list[Value], index: int
) -> bool:
    """Return True if two answers agree on a check. All faults and non-finite values are equal."""
    first, second = (_get_finite_value(item, index) for item in (values, other_values))
    if first is None or second is None:
        return first is second
    magnitude = max(map(abs, second.numbers), default=0)
    return is_match(first, second, max(solved.tolerances[index], ROUND_OFF * magnitude))


def _get_finite_value(values: list[Value], index: int) -> Value | None:
    if index >= len(values) or values[index].fault:
        return None
    return values[index] if all(map(math.isfinite, values[index].numbers)) else None
