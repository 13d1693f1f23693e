"""The command that `--container` runs inside the container."""

import sys

import click

from .process_setup import configure_grading_process


@click.command("run-job", hidden=True)
def run_job() -> None:
    """Run the job on standard input, and write its outcomes to standard output."""
    configure_grading_process()
    from ..run.container.job import serve_job

    serve_job(sys.stdin.buffer, sys.stdout.buffer)
