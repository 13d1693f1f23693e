"""List exact matches between submissions, for a person's judgement, with no similarity score."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from ..models import Attachment

MAX_NAMED_STUDENTS = 5


def list_class_review_reasons(
    code_digests: Mapping[str, str],
    solution_digest: str,
    attachments: Mapping[str, Sequence[Attachment]],
) -> dict[str, list[str]]:
    """Return review reasons by student.

    Args:
        code_digests: The digest of each student's own code; empty if there is none.
        solution_digest: The same digest of the solution.
        attachments: Each student's inspected attachments.
    """
    reasons: dict[str, list[str]] = {student: [] for student in code_digests}
    for digest, students in _group_students(code_digests.items()).items():
        for student in students:
            if digest == solution_digest:
                reasons[student].append("The code is identical to the solution's.")
            elif len(students) > 1:
                others = _format_other_students(students, student)
                reasons[student].append(
                    f"The code, comments included, is identical to that of {others}. "
                    "Short answers can match by chance."
                )
    seeds = (
        (student, f"{attachment.filename}\n{seed}")
        for student, items in attachments.items()
        for attachment in items
        for seed in set(attachment.seeds)
    )
    for key, students in _group_students(seeds).items():
        filename = key.partition("\n")[0]
        for student in students if len(students) > 1 else []:
            others = _format_other_students(students, student)
            reason = f"{filename} has a seed in common with {others}."
            if reason not in reasons[student]:
                reasons[student].append(reason)
    return reasons


def _group_students(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for student, key in sorted(pairs):
        if key:
            groups[key].append(student)
    return groups


def _format_other_students(students: list[str], excluded: str) -> str:
    named = list(islice((name for name in students if name != excluded), MAX_NAMED_STUDENTS))
    unnamed_count = len(students) - 1 - len(named)
    return ", ".join(named) + (f" and {unnamed_count} more" if unnamed_count else "")
