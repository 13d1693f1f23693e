"""The review page's HTTP routes."""

import threading
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

import flask
from flask.typing import ResponseReturnValue

from ..errors import KitError
from ..gradebook.adjustments import EVERYONE, match_rows, split_requirement_ids
from ..gradebook.adjustments_file import AdjustmentTable, EditConflictError
from ..gradebook.decisions import read_decision, save_decision
from ..gradebook.publishing import create_replay_command_builder
from ..models import GradingResult
from ..report.pages import create_template_environment, render_student_page
from ..report.records import get_feedback_filename
from ..report.staff_summary import summarize_class
from .access import restrict_access
from .decision_form import DecisionForm, build_form, parse_form, rebase_form
from .publisher import ReportPublisher
from .snapshots import Snapshot, SnapshotCache

MAX_REQUEST_BYTES = 4 << 20  # far above a cell's limit, so that a refused text is shown again

_TEMPLATES = create_template_environment(__package__ or "")


def create_app(snapshots: SnapshotCache, publisher: ReportPublisher, token: str) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    restrict_access(app, token)
    views = _Views(snapshots, publisher)
    app.get("/")(views.show_students)
    app.get("/class")(views.show_class)
    app.post("/waivers")(views.save_waiver)
    app.get("/student")(views.show_student)
    app.post("/student")(views.save_student_decision)
    app.get("/feedback/<filename>")(views.show_feedback)
    return app


class _Views:
    def __init__(self, snapshots: SnapshotCache, publisher: ReportPublisher) -> None:
        self._snapshots = snapshots
        self._publisher = publisher
        self._directory = snapshots.directory
        self._waiver_lock = threading.Lock()

    def show_students(self) -> str:
        return self._render_page("students.html", self._snapshots.read_snapshot())

    def show_class(self, error: str = "") -> str:
        snapshot = self._snapshots.read_snapshot()
        waived_cell = self._read_cells(snapshot, EVERYONE).get("waived", "")
        return self._render_page(
            "class.html",
            snapshot,
            error,
            summary=summarize_class(snapshot.result),
            waived_ids=split_requirement_ids(waived_cell),
        )

    def save_waiver(self) -> ResponseReturnValue:
        """Add one requirement to those that are waived for everyone, or remove one."""
        snapshot = self._snapshots.read_snapshot()
        is_waiving = "waive" in flask.request.form
        requirement_id = flask.request.form["waive" if is_waiving else "restore"]
        try:
            with self._waiver_lock:
                stored = read_decision(self._directory, snapshot.gradebook, EVERYONE)
                cell = stored.get("waived", "")
                ids = [name for name in split_requirement_ids(cell) if name != requirement_id]
                if is_waiving:
                    ids.append(requirement_id)
                self._save_cells(snapshot, EVERYONE, {"waived": " ".join(ids)}, {"waived": cell})
        except KitError as error:
            return self.show_class(str(error)), _get_error_status(error)
        url = flask.url_for("show_class", _anchor=requirement_id)
        return flask.redirect(url, HTTPStatus.SEE_OTHER)

    def show_student(self) -> ResponseReturnValue:
        snapshot = self._snapshots.read_snapshot()
        student = _resolve_requested_student(snapshot)
        form = build_form(self._read_cells(snapshot, student), snapshot.result.exercise.settings)
        return self._render_student(snapshot, student, form)

    def save_student_decision(self) -> ResponseReturnValue:
        snapshot = self._snapshots.read_snapshot()
        student = _resolve_requested_student(snapshot)
        settings = snapshot.result.exercise.settings
        form = parse_form(flask.request.form, settings)
        try:
            self._save_cells(snapshot, student, form.edited_cells, form.expected)
        except KitError as error:
            with suppress(KitError):  # if the file is unreadable, show the form as it was posted
                stored = read_decision(self._directory, snapshot.gradebook, student)
                form = rebase_form(form, stored, settings)
            page = self._render_student(snapshot, student, form, str(error))
            return page, _get_error_status(error)
        return flask.redirect(f"{_get_student_url(student)}&saved", HTTPStatus.SEE_OTHER)

    def show_feedback(self, filename: str) -> str:
        result = self._snapshots.read_snapshot().result
        scores = {get_feedback_filename(score.student): score for score in result.scores}
        if filename not in scores:
            flask.abort(HTTPStatus.NOT_FOUND)
        return render_student_page(scores[filename], result)

    def _read_cells(self, snapshot: Snapshot, student: str) -> dict[str, str]:
        try:
            return read_decision(self._directory, snapshot.gradebook, student)
        except KitError:  # the page shows it as `snapshot.error`
            return {}

    def _save_cells(
        self, snapshot: Snapshot, student: str, cells: dict[str, str], expected: dict[str, str]
    ) -> None:
        settings = snapshot.result.exercise.settings
        save_decision(self._directory, snapshot.gradebook, settings, student, cells, expected)

    def _render_student(
        self, snapshot: Snapshot, student: str, form: DecisionForm, error: str = ""
    ) -> str:
        result = snapshot.result
        return self._render_page(
            "decision.html",
            snapshot,
            error,
            student=student,
            score=next((score for score in result.scores if score.student == student), None),
            form=form,
            is_saved="saved" in flask.request.args and not error,
            neighbors=_find_neighbors(result, student),
        )

    def _render_page(
        self, template_name: str, snapshot: Snapshot, error: str = "", **context: object
    ) -> str:
        result = snapshot.result
        warning = self._publisher.error
        if snapshot.error:
            warning = f"These are the last valid scores. {snapshot.error}"
        return _TEMPLATES.get_template(template_name).render(
            result=result,
            error=error,
            warning=warning,
            review_queue=[score for score in result.scores if score.requires_review],
            get_student_url=_get_student_url,
            build_replay_command=create_replay_command_builder(self._directory, result.confined),
            **context,
        )


def _resolve_requested_student(snapshot: Snapshot) -> str:
    """Return the label for the `id` parameter, which may also be an LMS ID, a name, or new."""
    text = flask.request.args["id"]
    submissions = [score.submission for score in snapshot.result.scores]
    if any(submission.student == text for submission in submissions):
        return text
    if text.strip() in ("", EVERYONE):
        flask.abort(HTTPStatus.BAD_REQUEST, f"{text!r} is not a student's name or ID.")
    try:
        (student,) = match_rows(AdjustmentTable([], {text.strip(): {}}), submissions)
    except KitError as error:
        flask.abort(HTTPStatus.BAD_REQUEST, str(error))
    return student


def _find_neighbors(result: GradingResult, student: str) -> dict[str, str | None]:
    """Return the adjacent students in the class and in the queue. `student` may be in neither."""
    before = [score for score in reversed(result.scores) if score.student < student]
    after = [score for score in result.scores if score.student > student]
    return {
        "previous": next((score.student for score in before), None),
        "next": next((score.student for score in after), None),
        "previous_review": next((s.student for s in before if s.requires_review), None),
        "next_review": next((s.student for s in after if s.requires_review), None),
    }


def _get_student_url(student: str) -> str:
    return f"/student?{urlencode({'id': student})}"


def _get_error_status(error: KitError) -> HTTPStatus:
    is_conflict = isinstance(error, EditConflictError)
    return HTTPStatus.CONFLICT if is_conflict else HTTPStatus.UNPROCESSABLE_ENTITY
