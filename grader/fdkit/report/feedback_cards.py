"""Select and word what a student may see. Every student-facing output is built from `Feedback`.

Of a hidden test it holds only the requirement that failed: no exception, line or status. It holds
no review reason, no edit of the line search, no command-line option and no path of the grader.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..course.settings import Limits
from ..escaping import escape_control_characters
from ..harness.plan import Requirement
from ..harness.points import sum_total_points
from ..harness.protocol import Fault, FaultKind
from ..models import FAULT_DESCRIPTIONS, Counterexample, GradingResult, SubmissionScore
from .causes import UNWRITTEN_FAULT_KINDS, Cause, list_causes
from .deductions import compute_max_tier_points, round_deductions
from .listings import Listing, cut_excerpts, read_sources
from .records import format_points, format_signed_points

GRADER_ERROR_NOTICE = (
    "The grader failed on this submission. The submission did not cause the failure."
)
FAULT_ADVICE: dict[FaultKind, str] = {
    "timeout": "Look for a loop that never ends, or for slow work that runs on every call.",
    "out of memory": "Look for a very large tensor, or for a list that grows without end.",
    "output flood": "Remove the statements that print or write files, above all inside loops.",
    "crashed": "Run the public tests to find the call that crashes, and replace it.",
    "exited": "Remove the call of `exit`. Return the result, or raise an exception.",
    "asked for input": "Remove the calls of `input` and `breakpoint`. Use only the arguments.",
    "recursion": "Look for a function that calls itself without a base case.",
    "syntax error": "Correct this line or the one before it, then run the public tests again.",
    "missing function": "Define it at the top level, with exactly the name in the handout.",
    "not implemented": "Replace `raise NotImplementedError` with your code, and save the file.",
    "error": "Find out why this exception is raised, then run the public tests again.",
}
LOCATION_TITLE = "Look at the marked code."
LOCATION_ADVICE = "With a small edit here, the function gives the expected results on our examples."

_OPTION_PATTERN = re.compile(r"(?<!\S)--[a-z]")
_SETTING_PATTERN = re.compile(rf" \((?:{'|'.join(Limits.__struct_fields__)})\)")
_DIRECTORY_PATTERN = re.compile(r"""(?<![^\s'"(\[=])/(?:[^\s/'"(),]+/)+""")


@dataclass(frozen=True)
class Finding:
    """One statement about the student's code."""

    title: str  # Markdown
    message: str = ""  # plain text, which the student's code may control
    excerpts: list[Listing] = field(default_factory=list)
    advice: str = ""  # Markdown


@dataclass(frozen=True)
class FeedbackNote:
    """One failed requirement."""

    requirement: Requirement
    deduction: float
    message: str = ""  # empty for a hidden test
    captured_output: str = ""  # empty for a hidden test
    is_fault: bool = False  # whether a public test's call gave no result


@dataclass(frozen=True)
class Card:
    """One cause, with the failed requirements that follow from it."""

    functions: list[str]
    findings: list[Finding]  # the most important first
    counterexamples: list[Counterexample]
    notes: list[FeedbackNote]
    is_blocking: bool  # whether the first finding is a fault that stops `functions`

    def is_hint_relevant(self, note: FeedbackNote) -> bool:
        """A hint is about a wrong result, so it would mislead for a function that gave none."""
        return not (self.is_blocking and note.requirement.function in self.functions)

    @property
    def is_explained(self) -> bool:
        return bool(self.findings or self.counterexamples)

    @property
    def deduction(self) -> float:
        return round(sum(note.deduction for note in self.notes), 2)


@dataclass(frozen=True)
class Feedback:
    total: str  # a number, "Excused" or "No score yet"
    notices: list[str]  # why nothing was graded, and what to do
    intake_notes: list[str]  # how the graded file was selected
    cards: list[Card]
    waived: list[Requirement]
    score_rows: list[tuple[str, str]]  # labels and points that add up to the total
    max_tier_points: dict[str, float]


def build_feedback(score: SubmissionScore, result: GradingResult) -> Feedback:
    """Return everything that the student of `score` is told."""
    builder = _CardBuilder(score, result)
    cards = [builder.build_card(cause) for cause in list_causes(score)]
    notes = [note for note in score.submission.notes if not _OPTION_PATTERN.search(note)]
    notes = [builder.redact_text(note) for note in notes]
    max_tier_points = compute_max_tier_points(score)
    return Feedback(
        total=_describe_total(score),
        notices=_list_notices(score, result, notes),
        intake_notes=[] if score.submission.problem else notes,
        cards=cards,
        waived=[item for item in score.requirements if item.id in score.adjustment.waived],
        score_rows=list(_list_score_rows(score, cards, sum_total_points(max_tier_points))),
        max_tier_points=max_tier_points,
    )


def _describe_total(score: SubmissionScore) -> str:
    if score.adjustment.is_excused:
        return "Excused"
    return format_points(score.total) or "No score yet"


def _list_notices(score: SubmissionScore, result: GradingResult, notes: list[str]) -> list[str]:
    if not score.submission.problem:
        return [GRADER_ERROR_NOTICE] if score.automatic_total is None else []
    summary = " ".join([f"Nothing could be graded ({score.status}).", *notes])
    if score.adjustment.overrides_total:
        return [summary]
    name, functions = result.exercise.name, ", ".join(result.exercise.settings.functions)
    return [summary, f"Hand in one file, {name}.py or {name}.ipynb, that defines {functions}."]


def _list_score_rows(
    score: SubmissionScore, cards: list[Card], max_points: float
) -> Iterator[tuple[str, str]]:
    if score.adjustment.is_excused or not (cards or score.lines):
        return
    if score.automatic_total is not None:
        yield "All tests", format_points(max_points)
    for card in cards:
        yield ", ".join(card.functions), format_signed_points(-card.deduction)
    for line in score.lines:
        yield line.label, format_signed_points(line.points)


class _CardBuilder:
    def __init__(self, score: SubmissionScore, result: GradingResult) -> None:
        self._score = score
        self._rules = result.rules
        self._deductions = round_deductions(score)
        self._quoted_labels: set[str] = set()

    @cached_property
    def _sources(self) -> dict[str, str]:
        return read_sources(self._score.submission)

    def build_card(self, cause: Cause) -> Card:
        findings = [
            Finding(diagnosis.mistake, advice=self._quote_rule(diagnosis.rule))
            for diagnosis in cause.diagnoses
        ]
        if cause.fault:
            index = 0 if cause.is_blocking else len(findings)
            findings.insert(index, self._describe_fault(cause.fault))
        positions = [(location.filename, location.line) for location in cause.locations]
        if positions and (excerpts := cut_excerpts(self._sources, positions)):
            findings.append(Finding(LOCATION_TITLE, excerpts=excerpts, advice=LOCATION_ADVICE))
        counterexamples = [self._redact_counterexample(item) for item in cause.counterexamples]
        notes = [self._build_note(requirement) for requirement in cause.requirements]
        return Card(cause.functions, findings, counterexamples, notes, cause.is_blocking)

    def redact_text(self, text: str) -> str:
        """Escape control characters, and remove kit.toml's keys and others' directories."""

        def redact_directory(match: re.Match[str]) -> str:
            is_own = any(match[0] in source for source in self._sources.values())
            return match[0] if is_own else ".../"

        text = _SETTING_PATTERN.sub("", text)
        return escape_control_characters(_DIRECTORY_PATTERN.sub(redact_directory, text))

    def _quote_rule(self, label: str) -> str:
        """Return the rule's text the first time, and only a reference after that."""
        if label in self._rules and label not in self._quoted_labels:
            self._quoted_labels.add(label)
            return f"Handout, rule {label}: {self._rules[label]}"
        return f"See the handout, rule {label}." if label else ""

    def _describe_fault(self, fault: Fault) -> Finding:
        title, advice = FAULT_DESCRIPTIONS[fault.kind], FAULT_ADVICE[fault.kind]
        if fault.kind in UNWRITTEN_FAULT_KINDS:
            return Finding(title, advice=advice)
        excerpts = cut_excerpts(self._sources, [(fault.filename, fault.line)])
        message = ": ".join(filter(None, [fault.error, fault.message]))
        if fault.line and not excerpts:
            message += f" ({fault.filename}, line {fault.line})"
        return Finding(title, self.redact_text(message), excerpts, advice)

    def _redact_counterexample(self, item: Counterexample) -> Counterexample:
        summary, actual = self.redact_text(item.summary), self.redact_text(item.actual)
        return Counterexample(item.function, item.code, summary, item.expected, actual)

    def _build_note(self, requirement: Requirement) -> FeedbackNote:
        deduction = self._deductions[requirement.id]
        failure = self._score.outcome.failures.get(requirement.id)
        if not (requirement.public and failure):
            return FeedbackNote(requirement, deduction)
        message, printed = self.redact_text(failure.text), self.redact_text(failure.printed)
        return FeedbackNote(requirement, deduction, message, printed, bool(failure.fault))
