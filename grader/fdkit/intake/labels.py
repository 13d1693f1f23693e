"""Make a student's label unique within a class."""

from collections.abc import Container
from itertools import count


def make_unique_label(label: str, used_labels: Container[str]) -> str:
    """Return the first of `label`, `label #2`, `label #3`, ... that is not in `used_labels`."""
    candidates = (f"{label} #{number}" if number > 1 else label for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_labels)
