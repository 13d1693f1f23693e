"""The lab's commands and their options. `__main__.main` supplies the default submission paths."""

from collections.abc import Sequence
from pathlib import Path

import click

from assignment import bench

from . import intercept
from .errors import LabError
from .expected import compute_expected_results
from .files import LOG_DIRECTORY, write_json
from .log import MAX_PRESSES
from .multi_value import MultiValueCommand
from .press import NEIGHBOUR_COUNT, PROTOCOL_PRESS_COUNT, Press, run_presses
from .scorer import CALL_TIMEOUT_SECONDS
from .strips import OVERLAP_CAVEAT, build_strips
from .submission import Submission

HELP_OPTIONS = ["-h", "--help"]

_DIMENSION = click.Choice(list(bench.SETTINGS))
_PATH = click.Path(path_type=Path)

_add_submission_option = click.option(
    "--submission",
    "submission_path",
    type=_PATH,
    metavar="FILE",
    help="The .py file or notebook that defines the sample metrics.",
)

command_group = click.Group(
    help="Draw the bench, and score it with your own functions.",
    context_settings={"help_option_names": HELP_OPTIONS, "show_default": True},
)


@command_group.command("serve")
@_add_submission_option
@click.option(
    "--host", default="127.0.0.1", help="The IPv4 address to listen on; 0.0.0.0 for all interfaces."
)
@click.option("--port", default=8765, type=click.IntRange(0, 65535), help="0 selects a free port.")
@click.option(
    "--timeout",
    "timeout_seconds",
    default=CALL_TIMEOUT_SECONDS,
    type=click.IntRange(1, 3600),
    help="The seconds after which one call of your function is stopped.",
)
def serve_page(submission_path: Path, host: str, port: int, timeout_seconds: int) -> None:
    """Serve the page (the default command)."""
    from .server import run_server  # Only this command requires Flask and waitress.

    Submission(submission_path).read_source()  # Report an unreadable file before listening.
    run_server(submission_path, LOG_DIRECTORY, host, port, timeout_seconds)


@command_group.command("presses", cls=MultiValueCommand)
@_add_submission_option
@click.option(
    "--d",
    "dimensions",
    default=list(bench.SETTINGS),
    type=_DIMENSION,
    multiple=True,
    help="One or more dimensions.",
)
@click.option(
    "--presses",
    "press_count",
    default=PROTOCOL_PRESS_COUNT,
    type=click.IntRange(1, MAX_PRESSES),
    help="The number of presses at each dimension.",
)
@click.option("--seed", default=0, help="The seed of a log entry reproduces its presses.")
@click.option(
    "--out",
    "output_directory",
    default=LOG_DIRECTORY,
    type=_PATH,
    metavar="DIR",
    help="The output directory.",
)
def plot_presses(
    submission_path: Path,
    dimensions: Sequence[int],
    press_count: int,
    seed: int,
    output_directory: Path,
) -> None:
    """Run presses without a browser, and plot the strips."""
    from .chart import write_chart  # matplotlib is slow to import, and only this command uses it.

    submission = Submission(submission_path)
    for d in dimensions:
        n = bench.SETTINGS[d]
        presses = run_presses(submission, d, seed, press_count)
        click.echo(f"d = {d}, N = {n}, seed {seed}, presses: {len(presses)}")
        _print_score_ranges(presses)

        chart_path = write_chart(output_directory, d, seed, presses)
        json_path = chart_path.with_suffix(".json")
        write_json(
            json_path,
            {"version": 1, "d": d, "n": n, "k": NEIGHBOUR_COUNT, "seed": seed, "presses": presses},
        )
        click.echo(f"Wrote {chart_path} and {json_path}\n")
    click.echo(OVERLAP_CAVEAT)


@command_group.command("intercept", cls=MultiValueCommand)
@click.option(
    "--fd",
    "fd_path",
    type=_PATH,
    metavar="FILE",
    help="Your own .py file or notebook that defines frechet_distance.",
)
@click.option("--d", default=16, type=_DIMENSION, help="The dimension.")
@click.option(
    "--ladder",
    type=int,
    multiple=True,
    metavar="N...",
    help="Two or more sample sizes. The default depends on --d.",
)
@click.option(
    "--reference",
    "reference_protocol",
    default="population",
    type=click.Choice(list(intercept.REFERENCE_PROTOCOLS)),
    help="Compare with the exact moments of R, or with a sample of R.",
)
@click.option(
    "--repeats",
    "fit_count",
    default=5,
    type=click.IntRange(2, 1000),
    help="The number of independent fits.",
)
@click.option("--seed", default=0, help="The seed of the draws.")
def report_intercepts(
    fd_path: Path | None,
    d: int,
    ladder: Sequence[int],
    reference_protocol: str,
    fit_count: int,
    seed: int,
) -> None:
    """Fit FID∞, the Fréchet Inception Distance extrapolated to infinite N."""
    ladder = ladder or intercept.DEFAULT_LADDERS[d]
    intercept.validate_ladder(d, ladder)
    if fd_path is None:
        raise LabError(
            "intercept requires your own frechet_distance, from the Fréchet loss exercise. Pass "
            "its .py file or notebook with --fd, as in "
            f"`python -m lab intercept --fd path/to/fd_loss.py --d {d}`."
        )
    submission = Submission(fd_path)
    fits = []
    for fit_index in range(fit_count):
        fit = intercept.fit_intercepts(submission, d, ladder, reference_protocol, seed, fit_index)
        fits.append(fit)
        click.echo(f"Fit {fit_index + 1} of {fit_count} done", err=True)
    click.echo(intercept.format_report(d, ladder, reference_protocol, fits))


@command_group.command("expected")
@_add_submission_option
@click.option(
    "--runs",
    "run_count",
    default=40,
    type=click.IntRange(1, 1000),
    help=f"The number of runs of {PROTOCOL_PRESS_COUNT} presses at each dimension.",
)
@click.option(
    "--out",
    "output_path",
    default=LOG_DIRECTORY / "expected.json",
    type=_PATH,
    metavar="FILE",
    help="The output file.",
)
def write_expected_results(submission_path: Path, run_count: int, output_path: Path) -> None:
    """Record the expected results."""
    results = compute_expected_results(Submission(submission_path), run_count)
    write_json(output_path, results)
    click.echo(f"Wrote {output_path}")


def _print_score_ranges(presses: Sequence[Press]) -> None:
    for strip in build_strips(presses):
        for candidate, values in strip.values.items():
            value_range = f"{min(values):9.5f} to {max(values):8.5f}"
            verdict = strip.format_verdict(candidate)
            line = f"  {strip.title:<9}{candidate:<8}{value_range}  {verdict}"
            click.echo(line.rstrip())
