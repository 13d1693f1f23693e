"""Run the selected benchmarks, and print their results as Markdown table rows."""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import click

from . import features, forgery, grading, line_search, metrics, mutants, stress
from .rows import TABLE_HEADER, Row, format_row

# Each benchmark takes an empty temporary directory.
BENCHMARKS: dict[str, Callable[[Path], Iterable[Row]]] = {
    "fd_loss": grading.compare_fd_loss_class,
    "sample_metrics": partial(grading.compare_class, "sample_metrics"),
    "fd_training": partial(grading.compare_class, "fd_training"),
    "large": grading.compare_class_sizes,
    "one": grading.compare_single_submission,
    "metrics": lambda directory: metrics.compare_metrics(),
    "search": lambda directory: line_search.time_line_searches(),
    "forgery": forgery.grade_forgeries,
    "features": features.time_features,
    "container": features.time_container,
    "stress": stress.run_stress_test,
    "mutants": lambda directory: mutants.find_surviving_mutants("fd_loss"),
    "metric-mutants": lambda directory: mutants.find_surviving_mutants("sample_metrics"),
}
DEFAULT_PARTS = list(BENCHMARKS)[: list(BENCHMARKS).index("container")]


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(parts: tuple[str, ...]) -> None:
    """Run the benchmarks named in PARTS: by default, those before container.

    The run stops if the kit and a baseline disagree on a score or a value.
    """
    print(TABLE_HEADER)
    for part in parts or DEFAULT_PARTS:
        run_benchmark = BENCHMARKS[part]
        with tempfile.TemporaryDirectory() as directory:
            for row in run_benchmark(Path(directory)):
                print(format_row(row), flush=True)


if __name__ == "__main__":
    main()
