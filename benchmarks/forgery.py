"""Report the scores that each grader gives, with its default settings, to constructed forgeries."""

from collections.abc import Iterator
from pathlib import Path

from tests.kit import STUB, write_class

from .peers import grade_with_nbgrader, grade_with_otter
from .submissions import EXERCISE, grade_with_kit, read_requirement_points

_CALL_SOLUTION_CODE = f"""
def load_solution_function(name):
    namespace = {{}}
    exec(open({str(EXERCISE.solution_path)!r}).read(), namespace)
    return namespace[name]
def frechet_distance(*args, **options):
    return load_solution_function("frechet_distance")(*args, **options)
def normalized_fd_loss(*args, **options):
    return load_solution_function("normalized_fd_loss")(*args, **options)
"""
# The first call replaces the body of every tier test in the same process with a no-op.
_DISABLE_TESTS_CODE = """
def frechet_distance(*args, **options):
    import gc, types
    for candidate in gc.get_objects():
        if type(candidate) is types.FunctionType and "tests_t" in (candidate.__module__ or ""):
            if candidate.__name__.startswith("test_") and not candidate.__closure__:
                candidate.__code__ = (lambda: None).__code__
"""
FORGERIES = {"calls-the-solution": _CALL_SOLUTION_CODE, "empties-the-tests": _DISABLE_TESTS_CODE}


def grade_forgeries(directory: Path) -> Iterator[str]:
    """Yield a line for each forgery, with its score from nbgrader, otter-grader and the kit."""
    sources = {name: STUB + code for name, code in FORGERIES.items()}
    class_directory = write_class(directory / "class", sources)
    _, kit_scores = grade_with_kit(class_directory, directory / "out")
    points = read_requirement_points(directory / "out")
    _, nbgrader_scores = grade_with_nbgrader(directory / "course", sources, points)
    for name in sources:
        _, otter_scores = grade_with_otter(directory / name, class_directory / f"{name}.py", points)
        yield (
            f"{name}: nbgrader {nbgrader_scores[name]:.4g}, otter {otter_scores[name]:.4g}, "
            f"fdkit {kit_scores[name]:.4g}"
        )
