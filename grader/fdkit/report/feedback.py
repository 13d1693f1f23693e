"""Render a student's feedback as plain text, for an LMS comment, Gradescope and nbgrader."""

import textwrap
from collections.abc import Iterator

from ..escaping import escape_control_characters
from ..models import Counterexample, GradingResult, SubmissionScore
from .feedback_cards import Card, FeedbackNote, Finding, build_feedback
from .listings import Listing, shorten_line
from .records import format_signed_points


def render_feedback_text(score: SubmissionScore, result: GradingResult) -> str:
    """Return the whole feedback for `score`. It contains no value from a hidden test."""
    feedback = build_feedback(score, result)
    scale = "" if score.total is None else " of 100"
    paragraphs = [f"{result.exercise.settings.title}: {feedback.total}{scale}"]
    if score.adjustment.comment:
        paragraphs.append(f"Comment from staff: {score.adjustment.comment}")
    paragraphs += [*feedback.notices, *feedback.intake_notes]
    for index, card in enumerate(feedback.cards):
        paragraphs.append(
            f"{format_card_title(card, index)} ({format_signed_points(-card.deduction)})"
        )
        paragraphs += [format_card_explanation(card), _format_card_requirements(card)]
    if score.automatic_total is not None and not feedback.cards:
        paragraphs.append("You lost no points on the tests.")
    if feedback.waived:
        statements = [f"- {_join_lines(item.statement)}" for item in feedback.waived]
        paragraphs.append("\n".join(["Waived, so you get their points:", *statements]))
    if feedback.score_rows:
        rows = [*feedback.score_rows, ("Total", feedback.total)]
        paragraphs.append("\n".join(f"{label}: {points}" for label, points in rows))
    return escape_control_characters("\n\n".join(filter(None, paragraphs))) + "\n"


def format_card_title(card: Card, index: int) -> str:
    return f"{'Then fix' if index else 'Fix first'}: {', '.join(card.functions)}"


def format_card_explanation(card: Card) -> str:
    """Return the findings and counterexamples of `card`, without its requirements."""
    paragraphs = [*map(_format_finding, card.findings)]
    paragraphs += map(_format_counterexample, card.counterexamples)
    return "\n\n".join(paragraphs)


def format_note_details(note: FeedbackNote, include_hint: bool = True) -> str:
    lines = [note.message] if note.message else []
    if note.captured_output:
        lines.append(f"Your code printed:\n{note.captured_output.rstrip()}")
    if include_hint:
        lines.append(f"Hint (rule {note.requirement.rule}): {note.requirement.hint}")
    return "\n".join(lines)


def _format_finding(finding: Finding) -> str:
    lines = [finding.title, finding.message]
    for excerpt in finding.excerpts:
        lines += _list_excerpt_lines(excerpt)
    return "\n".join(filter(None, [*lines, finding.advice]))


def _list_excerpt_lines(excerpt: Listing) -> Iterator[str]:
    yield f"{excerpt.filename}, line {', '.join(map(str, excerpt.marked_lines))}:"
    for number, line in excerpt.list_lines():
        marker = ">" if number in excerpt.marked_lines else " "
        yield f"{marker} {number:>4} | {escape_control_characters(shorten_line(line))}"


def _format_counterexample(counterexample: Counterexample) -> str:
    return (
        f"{counterexample.summary}\n"
        f"Expected: {counterexample.expected}\n"
        f"Actual: {counterexample.actual}\n"
        "Paste this after your code. It raises until this case is correct.\n\n"
        f"{counterexample.code.rstrip()}"
    )


def _format_card_requirements(card: Card) -> str:
    """Plain text cannot fold, so an explained card omits the details of its requirements."""
    if card.is_blocking:
        return f"Failed requirements: {len(card.notes)}. Fix this before you look at them."
    lines = ["Failed requirements:"]
    for note in card.notes:
        statement = _join_lines(note.requirement.statement)
        lines.append(f"- {statement} ({format_signed_points(-note.deduction)})")
        if not card.is_explained:
            lines.append(textwrap.indent(format_note_details(note), "  "))
    return "\n".join(lines)


def _join_lines(text: str) -> str:
    return " ".join(text.split())
