"""Print to the terminal: the progress bar, the score table, and the result of a replayed test."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from ..escaping import escape_line, escape_lines
from ..models import CAUSE_NEW_STUDENT, GradingResult, ScoreChange, SubmissionScore
from .records import format_point_cells, format_total

MAX_TABLE_ROWS = 200  # for a larger class, the table lists only the scores that require review
REDIRECTED_OUTPUT_WIDTH = 200  # columns


def create_console(stderr: bool = False) -> Console:
    """Return a console that prints text literally, without interpreting markup or emoji codes."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = REDIRECTED_OUTPUT_WIDTH
    return console


@contextlib.contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar on stderr. Yield a callback that takes the completed and total counts."""
    console = create_console(stderr=True)
    progress = Progress(
        "Grading",
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        refresh_per_second=4,
        transient=True,
        disable=not console.is_terminal,
    )
    with progress:
        task_id = progress.add_task("", total=None)

        def update_progress(completed_count: int, total_count: int) -> None:
            progress.update(task_id, completed=completed_count, total=total_count)

        yield update_progress


def print_scores(result: GradingResult) -> None:
    """Print the score table and the number of students with each status."""
    create_console().print(_build_score_table(result))
    status_counts = Counter(score.status for score in result.scores)
    status_summaries = [f"{count} {status}" for status, count in status_counts.most_common()]
    print(", ".join(status_summaries) + ".")
    unscored_count = sum(not format_total(score) for score in result.scores)
    if unscored_count:
        print(f"{unscored_count} without a score: the staff page gives the cause.")
    if review_count := sum(score.requires_review for score in result.scores):
        print(f"{review_count} listed for review on the staff page.")
    if absent_count := sum(score.is_absent for score in result.scores):
        print(f"{absent_count} absent from the latest download; their scores are kept.")


def print_changes(changes: Sequence[ScoreChange]) -> None:
    """Print whose total changed, and why. New students are only counted."""
    updates = [change for change in changes if change.cause != CAUSE_NEW_STUDENT]
    for change in updates[:MAX_TABLE_ROWS]:
        totals = f"{change.previous_total or 'blank'} -> {change.total or 'blank'}"
        print(escape_line(f"Changed: {change.student}, {totals} ({change.cause})"))
    if changes:
        print(f"changes.csv lists {len(updates)} changed and {len(changes) - len(updates)} new.")


def print_replay(score: SubmissionScore, requirement_id: str) -> None:
    """Print the result of `requirement_id` in `score`, including values from hidden tests."""
    if score.automatic_total is None:
        message_parts = [f"{score.status}:", *score.submission.notes, score.outcome.grader_error]
        print(escape_lines(" ".join(message_parts)))
        return
    failure = score.outcome.failures.get(requirement_id)
    if failure is None:
        print(f"{requirement_id} passes.")
        return
    traceback = failure.fault.traceback if failure.fault else ""
    print(f"{requirement_id} fails, in {failure.case}:")
    print(escape_lines(traceback + failure.text))
    if failure.printed:
        print(f"Printed:\n{escape_lines(failure.printed)}")


def _build_score_table(result: GradingResult) -> Table:
    max_points_by_tier = result.exercise.plan.points
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Student", overflow="fold")
    table.add_column("Status")
    for tier, max_points in max_points_by_tier.items():
        table.add_column(f"{tier}/{max_points:g}", justify="right")
    table.add_column("Total", justify="right")

    listed_scores = result.scores
    if len(listed_scores) > MAX_TABLE_ROWS:
        listed_scores = [score for score in result.scores if score.requires_review]
    for score in listed_scores:
        point_cells = [cell or "-" for cell in format_point_cells(score, max_points_by_tier)]
        style = "yellow" if score.requires_review else None
        table.add_row(escape_line(score.student), score.status, *point_cells, style=style)
    return table
