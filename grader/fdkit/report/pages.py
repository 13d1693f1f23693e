"""Render the HTML reports: a feedback page for each student, and the overview page for staff."""

from collections.abc import Callable

import jinja2

from ..models import GradingResult, SubmissionScore
from .curves import PLOT_AREA, build_plot
from .feedback import format_card_title
from .feedback_cards import build_feedback
from .markup import render_code_spans, render_inline_markdown, render_listing, render_markdown
from .records import format_points, format_signed_points, format_total, get_feedback_filename
from .staff_details import build_staff_details
from .staff_summary import summarize_class

# Takes a student and a requirement ID, and returns the shell command that replays that test.
ReplayCommandBuilder = Callable[[str, str], str]


def create_template_environment(*packages: str) -> jinja2.Environment:
    """Return an environment with the templates of this package and those of `packages`."""
    loaders = [jinja2.PackageLoader(name) for name in (__package__ or "", *packages)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        build_staff_details=build_staff_details,
        format_card_title=format_card_title,
        format_points=format_points,
        format_signed_points=format_signed_points,
        format_total=format_total,
        get_feedback_filename=get_feedback_filename,
        render_code_spans=render_code_spans,
        render_inline_markdown=render_inline_markdown,
        render_listing=render_listing,
        render_markdown=render_markdown,
    )
    return environment


_TEMPLATES = create_template_environment()


def compile_templates() -> None:
    """Compile every template now, instead of on its first use."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def render_student_page(score: SubmissionScore, result: GradingResult) -> str:
    """Return the feedback page for `score`. It contains no value from a hidden test."""
    reference_curves = {curve.title: curve for curve in result.reference_curves}
    plots = [
        build_plot(curve, reference_curves.get(curve.title, curve))
        for curve in score.outcome.curves
    ]
    return _TEMPLATES.get_template("student.html").render(
        result=result,
        score=score,
        feedback=build_feedback(score, result),
        plots=plots,
        plot_area=PLOT_AREA,
    )


def render_staff_page(result: GradingResult, build_replay_command: ReplayCommandBuilder) -> str:
    """Return the overview page. It contains values from hidden tests."""
    anchors = {score.student: f"student-{index}" for index, score in enumerate(result.scores)}
    return _TEMPLATES.get_template("staff.html").render(
        result=result,
        summary=summarize_class(result),
        get_student_url=lambda student: f"#{anchors[student]}",
        anchors=anchors,
        build_replay_command=build_replay_command,
    )
