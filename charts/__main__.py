"""Draw the charts from your own code: python -m charts."""

import argparse  # Not click: students install only torch, pytest and matplotlib for the charts.
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from fdkit.errors import KitError
from fdkit.harness.console import format_missing_library, make_output_unicode_safe
from fdkit.harness.garbage_collection import reduce_garbage_collection


def main(arguments: Sequence[str] | None = None) -> int:
    """Draw one exercise's charts, print their paths, and return the exit status."""
    make_output_unicode_safe()
    reduce_garbage_collection()
    parser = _build_parser()
    options = parser.parse_args(arguments)
    submission_path = options.submission or Path("assignment", f"{options.exercise}.py")
    if not submission_path.is_file():
        parser.error(f"the submission {submission_path} is not a file")

    try:
        exercise_module = importlib.import_module(f"charts.{options.exercise}")
        from fdkit.harness.faults import is_stub_error
    except ModuleNotFoundError as error:
        print(format_missing_library(error), file=sys.stderr)
        return 1
    try:
        chart_paths = exercise_module.draw(submission_path, options.out)
    except NotImplementedError as error:
        if not is_stub_error(error, submission_path.name, submission_path.resolve().parent):
            raise  # The traceback shows the line, as for any other error in the submission.
        function_name = str(error) or "a function"
        print(f"{submission_path.name}: {function_name} is not implemented.", file=sys.stderr)
        return 1
    except KitError as error:
        print(error, file=sys.stderr)
        return 1
    for path in chart_paths:
        print(path)
    return 0


def _build_parser() -> argparse.ArgumentParser:
    module_paths = Path(__file__).parent.glob("[!_]*.py")
    exercise_names = sorted(path.stem for path in module_paths)
    parser = argparse.ArgumentParser(prog="python -m charts", description=__doc__)
    parser.add_argument("--exercise", choices=exercise_names, default=exercise_names[0])
    parser.add_argument("--submission", type=Path, help="default: assignment/EXERCISE.py")
    parser.add_argument("--out", type=Path, default=Path("my-charts"), help="default: my-charts")
    return parser


if __name__ == "__main__":
    sys.exit(main())
