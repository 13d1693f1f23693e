"""Build the notebook that nbgrader's formgrader and feedback display. No cell is executed."""

from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, v4

from ..models import GradingResult, Submission, SubmissionScore
from ..release.notebook import TOOLS_CELL_ID
from ..report.causes import list_failed_requirements
from ..report.feedback import render_feedback_text
from ..report.records import format_points
from ..source.cells import read_cells


def build_feedback_notebook(
    score: SubmissionScore,
    result: GradingResult,
    submitted_directory: Path,
    source_notebook: NotebookNode,
) -> NotebookNode:
    """Return the student's cells without their outputs, then the feedback and each tier's cell.

    All nbgrader metadata comes from `source_notebook`, because the student controls the metadata
    in `submitted_directory`.
    """
    metadata_by_grade_id = {
        _get_grade_id(cell): {"nbgrader": cell.metadata.nbgrader}
        for cell in source_notebook.cells
        if _get_grade_id(cell)
    }
    excluded_grade_ids = {*score.tiers, TOOLS_CELL_ID}
    cells = []
    for cell in _read_submitted_cells(score.submission, submitted_directory):
        grade_id = _get_grade_id(cell)
        if grade_id in excluded_grade_ids:
            continue
        # nbgrader rejects a duplicate grade ID, so only the first cell with an ID keeps it.
        metadata = metadata_by_grade_id.pop(grade_id, {})
        create_cell = v4.new_markdown_cell if cell.cell_type == "markdown" else v4.new_code_cell
        cells.append(create_cell(cell.source, metadata=metadata))

    cells.append(_build_output_cell("Feedback", render_feedback_text(score, result), {}))
    for tier in score.tiers:
        text = _format_tier_result(score, tier)
        cells.append(_build_output_cell(tier, text, metadata_by_grade_id[tier]))
    return v4.new_notebook(cells=cells, metadata=source_notebook.metadata)


def _build_output_cell(title: str, text: str, metadata: dict[str, Any]) -> NotebookNode:
    """Return a cell with `text` as stream output, which is never rendered as Markdown or HTML."""
    output = v4.new_output("stream", text=text)
    return v4.new_code_cell(f"# {title}", metadata=metadata, outputs=[output])


def _format_tier_result(score: SubmissionScore, tier: str) -> str:
    lines = [f"{tier}: {format_points(score.tiers[tier])} points\n"]
    for requirement in list_failed_requirements(score):
        if requirement.tier == tier:
            lines.append(f"Failed: {requirement.statement}\n")
    return "".join(lines)


def _read_submitted_cells(submission: Submission, submitted_directory: Path) -> list[NotebookNode]:
    """Return all cells of the submitted notebook, including written answers.

    If the graded file is not a valid notebook in `submitted_directory`, return only its code.
    """
    filename = submission.main_filename
    path = submitted_directory / filename
    is_top_level_file = submission.source.endswith(f"{submitted_directory.name}/{filename}")
    if is_top_level_file and path.suffix == ".ipynb":
        cells = _read_notebook_cells(path)
        if cells is not None:
            return cells
    sources = read_cells(filename, submission.files[filename]).values()
    return [v4.new_code_cell(source) for source in sources]


def _read_notebook_cells(path: Path) -> list[NotebookNode] | None:
    """Return the cells of the notebook at `path`, or None if it is unreadable or malformed."""
    try:
        cells = nbformat.reads(path.read_text("utf-8-sig"), as_version=4).cells
        is_well_formed = all(isinstance(cell.source, str) and cell.cell_type for cell in cells)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError):
        return None
    return cells if is_well_formed else None


def _get_grade_id(cell: NotebookNode) -> str:
    """Return the nbgrader grade ID of `cell`, or an empty string if it has none."""
    match cell:
        case {"metadata": {"nbgrader": {"grade_id": str(grade_id)}}}:
            return grade_id
    return ""
