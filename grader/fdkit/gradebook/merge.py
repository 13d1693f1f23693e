"""Merge a download, and then its outcomes, into the gradebook. No student is ever removed."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from ..errors import KitError
from ..intake.labels import make_unique_label
from ..models import Submission
from .adjustments import EVERYONE
from .store import Entry, Gradebook, compute_digest, compute_source_digest

# Names of a file or directory that identify no student. So does the exercise's own name.
_ANONYMOUS_LABELS = {"assignment", "submission", "unnamed", "untitled"}


def match_students(gradebook: Gradebook, submissions: Sequence[Submission]) -> dict[str, str]:
    """Map each label of the download to a label in `gradebook`: a stored student's, or a new one.

    An LMS ID decides if both sides have one. Otherwise the labels must be equal.
    """
    stored_by_id: dict[str, list[Submission]] = defaultdict(list)
    for stored in gradebook.submissions:
        stored_by_id[stored.lms_id].append(stored)

    labels: dict[str, str] = {}
    used_labels: set[str] = set()
    for submission in submissions:
        candidates = stored_by_id[submission.lms_id] if submission.lms_id else []
        candidates = [stored for stored in candidates if _is_same_person(stored, submission)]
        candidates.sort(key=lambda stored: stored.student != submission.student)
        unused_labels = (item.student for item in candidates if item.student not in used_labels)
        if label := next(unused_labels, None):
            labels[submission.student] = label
            used_labels.add(label)
    for submission in submissions:
        if submission.student not in labels:
            labels[submission.student] = _choose_label(gradebook, submission, used_labels)
            used_labels.add(labels[submission.student])
    _reject_inexact_labels(gradebook, submissions, labels)
    return labels


def merge_download(
    gradebook: Gradebook,
    submissions: Sequence[Submission],
    origin: str,
    chosen_files: Mapping[str, str],
) -> None:
    """Add or update an entry for each submission, and label all other entries absent.

    Args:
        gradebook: The gradebook to change.
        submissions: The download's students, labelled by `match_students`.
        origin: The download's path.
        chosen_files: The `file` cells of adjustments.csv, by student.
    """
    students_by_alias = _index_aliases(gradebook.submissions)
    for entry in gradebook.entries.values():
        entry.is_absent = True
    for submission in submissions:
        student = submission.student
        entry = Entry(submission, origin)
        if stored := gradebook.entries.get(student):
            entry = _merge_entry(stored, entry, gradebook.exercise, chosen_files.get(student, ""))
            other_students = students_by_alias[_fold_alias(student)] - {student}
            if other_students and stored.submission.lms_id and not submission.lms_id:
                warning = f"The file has no LMS ID, and could be the work of {min(other_students)}."
                entry.merge_warning = f"{entry.merge_warning} {warning}".strip()
        gradebook.entries[student] = entry


def _reject_inexact_labels(
    gradebook: Gradebook, submissions: Sequence[Submission], labels: Mapping[str, str]
) -> None:
    """Raise KitError if work without an LMS ID would give a stored student a second row."""
    present = set(labels.values())
    absent = [stored for stored in gradebook.submissions if stored.student not in present]
    students_by_alias = _index_aliases(absent)
    for submission in submissions:
        label = labels[submission.student]
        if submission.lms_id or submission.platform or label in gradebook.entries:
            continue
        if similar := sorted(students_by_alias[_fold_alias(label)]):
            raise KitError(
                f"{label} is not in the gradebook, but could be {' or '.join(similar)}. Name the "
                "file or directory exactly as grades.csv spells its student or, for a new "
                "student, add a word to the name."
            )


def _index_aliases(submissions: Sequence[Submission]) -> dict[str, set[str]]:
    """Return the students by each folded label, name and LMS ID."""
    students_by_alias = defaultdict(set)
    for submission in submissions:
        aliases = map(_fold_alias, (submission.student, submission.name, submission.lms_id))
        for alias in filter(None, aliases):
            students_by_alias[alias].add(submission.student)
    return students_by_alias


def _fold_alias(text: str) -> str:
    """Ignore case, diacritics, white space and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _is_same_person(stored: Submission, new: Submission) -> bool:
    """For equal ids: two platforms number their users independently, and so do Moodle's groups."""
    if stored.platform and new.platform and stored.platform != new.platform:
        return False
    names = {stored.name.casefold(), new.name.casefold()} - {""}
    return len(names) <= 1 or new.platform != "moodle"


def _choose_label(gradebook: Gradebook, submission: Submission, used_labels: set[str]) -> str:
    label = submission.student
    if label == EVERYONE or label != label.strip():  # adjustments.csv could not address it
        label = f"[{label}]"
    stored = gradebook.entries.get(label)
    has_other_id = stored and stored.submission.lms_id and submission.lms_id
    if label not in used_labels and not has_other_id:
        return label
    if submission.lms_id:
        label = f"{label} ({submission.lms_id})"
    return make_unique_label(label, used_labels | gradebook.entries.keys())


def _merge_entry(stored: Entry, new: Entry, exercise_name: str, chosen_file: str) -> Entry:
    stored_digest = compute_source_digest(stored.submission)
    new_digest = compute_source_digest(new.submission)
    attachments, replaced_digests = _merge_attachments(stored, new.submission)
    superseded = [*stored.superseded_digests, *replaced_digests]
    submission = _inherit_stored_fields(stored.submission, new.submission)
    submission = replace(submission, attachments=attachments)
    if new_digest and new_digest == stored_digest:
        submission = _inherit_stored_time(stored.submission, submission)
        stored = replace(stored, submission=submission, superseded_digests=superseded)
        return replace(stored, origin=new.origin, is_absent=False, merge_warning="")

    if stored.origin not in ("", new.origin):
        _require_named_student(stored, new, exercise_name)
    is_newly_chosen = chosen_file and not stored.submission.is_graded_file(chosen_file)
    warning = _explain_keeping_stored_work(stored, new, new_digest)
    if warning and not (is_newly_chosen and submission.files):
        if submission.problem:  # such as an attachment that was handed in without the code
            kept = replace(stored.submission, attachments=attachments)
            stored = replace(stored, submission=kept, superseded_digests=superseded)
        return replace(stored, is_absent=False, merge_warning=warning)
    superseded = list(filter(None, [*superseded, stored_digest]))
    return replace(new, submission=submission, superseded_digests=superseded)


def _merge_attachments(stored: Entry, new: Submission) -> tuple[dict[str, bytes], list[str]]:
    """Return the latest version of each attachment, and the digests of those that it replaces."""
    attachments = dict(stored.submission.attachments)
    replaced_digests = []
    for filename, content in new.attachments.items():
        previous = attachments.setdefault(filename, content)
        if content != previous and compute_digest(content) not in stored.superseded_digests:
            attachments[filename] = content
            replaced_digests.append(compute_digest(previous))
    return attachments, replaced_digests


def _inherit_stored_fields(stored: Submission, new: Submission) -> Submission:
    """Return `new` with the identity and the extension of `stored`, if it lacks them."""
    if not new.lms_id and not new.platform:
        new = replace(_copy_identity(stored, new), is_outside_lms=bool(stored.platform))
    return replace(new, extended_due=new.extended_due or stored.extended_due)


def _inherit_stored_time(stored: Submission, new: Submission) -> Submission:
    """Return `new`, whose code equals that of `stored`, with what is known about its lateness."""
    if new.is_outside_lms:
        new = replace(new, late=stored.late, is_outside_lms=stored.is_outside_lms)
    if new.platform == "moodle" and not new.submitted:
        # Without a worksheet, the values from the previous one still apply.
        reasons = dict.fromkeys([*stored.review_reasons, *new.review_reasons])
        new = replace(new, late=stored.late, review_reasons=tuple(reasons))
    if new.platform == "moodle" and stored.submitted and new.attachments == stored.attachments:
        # A later time in the worksheet may be that of an upload that this download lacks.
        return replace(new, submitted=stored.submitted)
    return replace(new, submitted=new.submitted or stored.submitted)


def _require_named_student(stored: Entry, new: Entry, exercise_name: str) -> None:
    if not new.submission.lms_id and new.student.lower() in {*_ANONYMOUS_LABELS, exercise_name}:
        raise KitError(
            f"The name of {new.origin} identifies no student, and its score would replace that of "
            f"{stored.origin}. Name the file or directory after its student, as grades.csv "
            "spells them, or choose another --out."
        )


def _explain_keeping_stored_work(stored: Entry, new: Entry, new_digest: str) -> str:
    """Return why `new` must not replace `stored`, or an empty string if it may."""
    if stored.submission.problem:
        return ""
    if new.submission.problem:
        cause = " ".join([f"{new.submission.problem}.", *new.submission.notes])
        return f"The earlier score is kept, because the latest download gives: {cause}"
    is_superseded = new_digest in stored.superseded_digests and new.origin != stored.origin
    stored_time, new_time = stored.submission.submitted, new.submission.submitted
    # Moodle's time comes from the worksheet, which can be newer than the download.
    is_known_older = is_superseded and new.submission.platform == "moodle"
    if stored_time and new_time and stored_time != new_time and not is_known_older:
        is_superseded = _parse_time(new_time) < _parse_time(stored_time)
    if is_superseded:
        return (
            f"The latest download has an older version ({new.submission.source}), so the score "
            f"of {stored.submission.source} is kept."
        )
    return ""


def _parse_time(text: str) -> float:
    """Times of one platform all have a zone or all lack one, so their order is well defined."""
    return datetime.fromisoformat(text).timestamp()


def _copy_identity(source: Submission, target: Submission) -> Submission:
    return replace(
        target,
        name=source.name,
        lms_id=source.lms_id,
        platform=source.platform,
        upload_name=source.upload_name,
    )
