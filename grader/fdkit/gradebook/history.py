"""Record the last reported scores, so that the next run can list each change and its cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..models import CAUSE_NEW_STUDENT, EXCUSED, ScoreChange, SubmissionScore
from ..report.records import format_total
from .store import STATE_VERSION, compute_source_digest, read_record, write_record

_HISTORY_NAME = "history.json"


@dataclass
class ReportedScore:
    """A student's total, and each input that it depends on."""

    total: str
    source_digest: str | None  # None if the work was graded but its source is not stored
    earned_points: float  # from passed requirements, before any decision
    waived: list[str]
    manual_points: dict[str, float]
    late_penalty: float | None
    is_overridden: bool = False  # or excused
    decision: str = ""  # the result of `_describe_decision`
    decided_digest: str | None = None  # of the source that `decision` was made on


@dataclass
class History:
    version: int = STATE_VERSION
    scores: dict[str, ReportedScore] = field(default_factory=dict)  # by student
    # Every value that fdkit has written into a grade sheet: by column, then by row.
    sheet_cells: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    grades_csv_digest: str = ""

    def get_decided_digest(self, score: SubmissionScore) -> str | None:
        """Return the digest of the source on which staff entered an override or a time, if any."""
        if not (decision := _describe_decision(score)):
            return None
        previous = self.scores.get(score.student)
        if previous is None:
            # An override for a student whom the reports did not list precedes their work.
            is_before_work = self.scores and score.adjustment.overrides_total
            return "" if is_before_work else _get_stored_digest(score)
        is_unchanged = previous.decision == decision
        digest = previous.decided_digest if is_unchanged else previous.source_digest
        if not digest and not score.adjustment.overrides_total:
            digest = None  # a time that was entered in advance is that of the first work
        return _get_stored_digest(score) if digest is None else digest

    def record_scores(self, scores: Sequence[SubmissionScore]) -> list[ScoreChange]:
        """Replace the recorded scores, and return the totals that differ from them."""
        reported = {score.student: self._build_reported_score(score) for score in scores}
        changes = []
        for student, new in reported.items():
            old = self.scores.get(student)
            if old is None and self.scores:
                changes.append(ScoreChange(student, "", new.total, CAUSE_NEW_STUDENT))
            elif old and old.total != new.total:
                cause = "; ".join(_list_causes(old, new)) or "settings changed"
                changes.append(ScoreChange(student, old.total, new.total, cause))
        for student in sorted(self.scores.keys() - reported.keys()):
            changes.append(ScoreChange(student, self.scores[student].total, "", "row removed"))
        self.scores = reported
        return changes

    def _build_reported_score(self, score: SubmissionScore) -> ReportedScore:
        return ReportedScore(
            total=format_total(score),
            source_digest=_get_stored_digest(score),
            earned_points=score.earned_points,
            waived=sorted(score.adjustment.waived),
            manual_points=score.adjustment.manual_points,
            late_penalty=score.late_penalty,
            is_overridden=score.adjustment.overrides_total,
            decision=_describe_decision(score),
            decided_digest=self.get_decided_digest(score),
        )


def read_history(directory: Path) -> History:
    return read_record(directory, _HISTORY_NAME, History) or History()


def write_history(directory: Path, history: History) -> None:
    write_record(directory, _HISTORY_NAME, history)


def _get_stored_digest(score: SubmissionScore) -> str | None:
    if score.submission.files or score.submission.problem:
        return compute_source_digest(score.submission)
    return None


def _describe_decision(score: SubmissionScore) -> str:
    """Return the cells that hold for one version of the work only, or an empty string."""
    adjustment = score.adjustment
    value = format_total(score) if adjustment.overrides_total else adjustment.submitted
    return value and f"{value} {adjustment.comment}"


def _list_causes(old: ReportedScore, new: ReportedScore) -> Iterator[str]:
    if new.is_overridden:
        yield "excused" if new.total == EXCUSED else "override"
        return
    if old.is_overridden:
        yield "override removed"
    if old.source_digest is not None and old.source_digest != new.source_digest:
        yield "different file graded"
    elif old.earned_points != new.earned_points:
        yield "regraded with the current tests"
    if added := sorted(set(new.waived) - set(old.waived)):
        yield f"waived {' '.join(added)}"
    if removed := sorted(set(old.waived) - set(new.waived)):
        yield f"no longer waived {' '.join(removed)}"
    if old.manual_points != new.manual_points:
        yield "manual points"
    if (old.late_penalty or 0) != (new.late_penalty or 0):
        yield f"late penalty {old.late_penalty or 0:g} to {new.late_penalty or 0:g}"
