"""Grade the nbgrader release with `fdkit grade` and with the real `nbgrader autograde`."""

import ast
import csv
import html
import re
import shutil
import textwrap

import nbformat
import pytest
from nbgrader.api import Gradebook
from nbgrader.plugins import CsvExportPlugin

from fdkit.course.solution_markers import read_marked_source
from fdkit.release import nbgrader
from tests.kit import (
    EXERCISE,
    RMS_ANSWER,
    SOLUTION,
    STUB,
    grade_with_cli,
    invoke_fdkit,
    run_command,
)
from tests.release.releases import (
    JITTER_ANSWER,
    collect_hidden_failure_messages,
    fill_notebook,
    get_expected_total,
    publish_release,
)

pytestmark = pytest.mark.slow


def run_nbgrader(course, *arguments):
    return run_command("nbgrader", *arguments, cwd=course)


def submit_notebook(course, student, code, name, timestamp="2026-03-01 12:00:00", extra_code=""):
    notebook = nbformat.read(course / f"release/{name}/{name}.ipynb", 4)
    fill_notebook(notebook, code)
    if extra_code:
        notebook.cells.append(nbformat.v4.new_code_cell(extra_code))
    directory = course / "submitted" / student / name
    directory.mkdir(parents=True)
    nbformat.write(notebook, directory / f"{name}.ipynb")
    (directory / "timestamp.txt").write_text(f"{timestamp} UTC")


def export_scores(course):
    """Return the scores that `nbgrader export` writes, without its seconds of imports."""
    with Gradebook(f"sqlite:///{course}/gradebook.db", "course") as gradebook:
        CsvExportPlugin(to=str(course / "grades.csv")).export(gradebook)
    rows = csv.DictReader((course / "grades.csv").read_text().splitlines())
    return {row["student_id"]: round(float(row["score"]), 2) for row in rows}


def read_feedback_text(course, student):
    """Return a feedback page without its HTML tags, which split highlighted code into tokens."""
    page = (course / f"feedback/{student}/fd_loss/fd_loss.html").read_text()
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def collect_hidden_test_code(known_text):
    """Return the hidden tiers' test names and long assignments that `known_text` lacks."""
    fragments = set()
    for path in EXERCISE.hidden_tier_paths:
        source = path.read_text()
        lines = source.splitlines()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
                fragments.add(node.name)
            elif isinstance(node, ast.Assign) and len(lines[node.lineno - 1].strip()) >= 30:
                fragments.add(lines[node.lineno - 1].strip())
    return {fragment for fragment in fragments if fragment not in known_text}


def find_fragments(fragments, text):
    return {fragment for fragment in fragments if fragment in text}


@pytest.fixture(scope="module")
def generated_course(tmp_path_factory):
    course = publish_release(nbgrader, tmp_path_factory.mktemp("generated"))
    run_nbgrader(course, "generate_assignment", "fd_loss")
    return course


@pytest.fixture
def rms_course(rms_exercise, tmp_path):
    return publish_release(nbgrader, tmp_path / "course", rms_exercise)


@pytest.fixture
def rms_options(rms_exercise):
    return ["--kit", rms_exercise.root, "--exercise=rms"]


def test_generated_assignment_omits_solution_and_hidden_cells(generated_course):
    regions = read_marked_source(EXERCISE.solution_path).regions
    secrets = {region.code.strip().splitlines()[-1].strip() for region in regions}
    secrets.add("_report_tier_points(")

    source_text = (generated_course / "source/fd_loss/fd_loss.ipynb").read_text()
    released_text = (generated_course / "release/fd_loss/fd_loss.ipynb").read_text()

    assert find_fragments(secrets, source_text) == secrets
    assert find_fragments(secrets, released_text) == set()


@pytest.mark.parametrize("directory, verdict", [("source", "Success!"), ("release", "FAILED")])
def test_validate_accepts_solution_and_rejects_stub(generated_course, directory, verdict):
    process = run_nbgrader(generated_course, "validate", f"{directory}/fd_loss/fd_loss.ipynb")

    assert verdict in process.stdout


def test_both_graders_give_same_scores_without_leaking_hidden_tests(generated_course, tmp_path):
    fdkit_course = shutil.copytree(generated_course, tmp_path / "fdkit")
    submit_notebook(fdkit_course, "student-a", JITTER_ANSWER.source, "fd_loss")
    # The positive control: this notebook, and so its feedback page, quotes the hidden tiers.
    hidden_source = "".join(path.read_text() for path in EXERCISE.hidden_tier_paths)
    quoted_source = textwrap.indent(hidden_source, "# ")
    submit_notebook(fdkit_course, "student-b", STUB, "fd_loss", extra_code=quoted_source)
    stock_course = shutil.copytree(fdkit_course, tmp_path / "stock")
    public_source = "".join(path.read_text() for path in EXERCISE.public_tier_paths)
    hidden_code = collect_hidden_test_code(SOLUTION + JITTER_ANSWER.source + public_source)

    results = grade_with_cli(fdkit_course, tmp_path / "out")
    run_nbgrader(stock_course, "autograde", "fd_loss")

    totals = {student: result["total"] for student, result in results.items()}
    assert totals == {"student-a": get_expected_total("jitter"), "student-b": 0}
    failure_messages = collect_hidden_failure_messages()
    assert hidden_code and failure_messages
    for course in (fdkit_course, stock_course):
        assert export_scores(course) == totals
        run_nbgrader(course, "generate_feedback", "fd_loss")
        feedback = read_feedback_text(course, "student-a")
        assert JITTER_ANSWER.mistake.message in feedback
        assert str(get_expected_total("jitter")) in feedback
        assert find_fragments(hidden_code | failure_messages, feedback) == set()
        assert find_fragments(hidden_code, read_feedback_text(course, "student-b")) == hidden_code


def test_regrade_preserves_manual_scores_extensions_and_late_policy(
    rms_exercise, rms_course, rms_options, tmp_path
):
    with (rms_course / "nbgrader_config.py").open("a") as config:
        config.write('c.LateSubmissionPlugin.penalty_method = "zero"\n')
    publish_release(nbgrader, rms_course, rms_exercise)  # must keep the edited configuration
    run_nbgrader(rms_course, "generate_assignment", "rms")
    submit_notebook(rms_course, "on-time", RMS_ANSWER.replace("mean", "sum"), "rms")
    for student in ("late", "extended"):
        submit_notebook(rms_course, student, RMS_ANSWER, "rms", timestamp="2026-03-03 12:00:00")
    (rms_course / "submitted/broken/rms").mkdir(parents=True)
    (rms_course / "submitted/broken/rms/rms.ipynb").write_text("{")
    with Gradebook(f"sqlite:///{rms_course}/gradebook.db", "course") as gradebook:
        gradebook.update_or_create_assignment("rms", duedate="2026-03-02 00:00:00")
        grade_with_cli(rms_course, tmp_path / "out", *rms_options)
        assert export_scores(rms_course) == {"on-time": 40, "late": 0, "extended": 0}
        gradebook.find_grade("T1", "rms", "rms", "on-time").manual_score = 7
        gradebook.grant_extension("rms", "extended", days=5)

    process = invoke_fdkit(
        "grade", rms_course / "submitted", "--out", tmp_path / "out", *rms_options
    )

    assert export_scores(rms_course) == {"on-time": 47, "late": 0, "extended": 100}
    assert re.search(r"\b0\b.*: broken", process.stdout)


def test_course_without_generated_assignment_is_refused(rms_course, rms_options, tmp_path):
    shutil.copytree(rms_course / "source", rms_course / "submitted/student-a")

    process = invoke_fdkit("grade", rms_course, "--out", tmp_path / "out", *rms_options, status=2)

    assert "nbgrader generate_assignment rms" in process.stderr


def test_configuration_of_course_without_solution_is_not_run(rms_course, rms_options, tmp_path):
    sentinel_path = tmp_path / "executed"
    (rms_course / "nbgrader_config.py").write_text(f"open({str(sentinel_path)!r}, 'w')")
    nbformat.write(nbformat.v4.new_notebook(), rms_course / "source/rms/rms.ipynb")
    shutil.copytree(rms_course / "source", rms_course / "submitted/student-a")

    process = invoke_fdkit("grade", rms_course, "--out", tmp_path / "out", *rms_options, status=2)

    assert "is not this kit's release" in process.stderr
    assert not sentinel_path.exists()
