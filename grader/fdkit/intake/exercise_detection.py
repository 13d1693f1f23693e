"""Detect work that answers another exercise of the kit."""

from collections import Counter
from collections.abc import Sequence

from ..errors import KitError
from .definitions import find_graded_definitions, has_definition
from .filenames import AnswerSpec
from .reader import CodeFile


def detect_exercise(code_files: Sequence[CodeFile], specs: Sequence[AnswerSpec]) -> str:
    """Return the first of `specs` that is implemented, else the first with a stub, else ""."""
    if _defines_only_first_spec(code_files, specs):
        return specs[0].exercise_name
    stub_exercise = ""
    for spec in specs:
        for code in code_files:
            definitions = find_graded_definitions(code, spec)
            if any(definitions.values()):
                return spec.exercise_name
            if definitions:
                stub_exercise = stub_exercise or spec.exercise_name
    return stub_exercise


def validate_exercise(detected_names: Sequence[str], exercise_name: str) -> None:
    """Raise KitError if more students answer one other exercise than `exercise_name`."""
    counts = Counter(filter(None, detected_names))
    for name, count in counts.most_common(1):
        if count > counts[exercise_name]:
            raise KitError(
                f"{count} of {len(detected_names)} submissions answer {name}, and "
                f"{counts[exercise_name]} answer {exercise_name}. Pass --exercise {name}. To grade "
                f"a file as {exercise_name} regardless, name it with --choose."
            )


def _defines_only_first_spec(code_files: Sequence[CodeFile], specs: Sequence[AnswerSpec]) -> bool:
    """Decide the usual case by text search, which is much faster than parsing."""
    other_names = [name for spec in specs[1:] for name in spec.function_names]
    if any(code.contains_text(name) for code in code_files for name in other_names):
        return False
    sources = [source for code in code_files for source in code.cells.values()]
    names = specs[0].function_names
    return any(has_definition(source, name) for source in sources for name in names)
