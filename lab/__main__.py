"""The lab's entry point. Select the command, and convert its outcome to an exit status."""

import sys
from collections.abc import Sequence
from pathlib import Path

from fdkit.errors import KitError
from fdkit.harness.console import format_missing_library, make_output_unicode_safe

DEFAULT_COMMAND = "serve"
EXIT_ERROR = 1
EXIT_INTERRUPTED = 130


def main(
    arguments: Sequence[str] | None = None, answer_directory: Path = Path("assignment")
) -> int:
    """Run one command and return its exit status.

    Args:
        arguments: The command line, `sys.argv[1:]` by default. Without a command, `serve` runs.
        answer_directory: The directory that contains the default sample_metrics.py and fd_loss.py.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    make_output_unicode_safe()
    try:
        return _run_command(arguments, answer_directory)
    except ModuleNotFoundError as error:
        print(f"lab: {format_missing_library(error)}", file=sys.stderr)
        return EXIT_ERROR


def _run_command(arguments: list[str], answer_directory: Path) -> int:
    # Imported here, so that `main` can report a missing library.
    import click

    from .commands import HELP_OPTIONS, command_group

    if not arguments or (arguments[0].startswith("-") and arguments[0] not in HELP_OPTIONS):
        arguments.insert(0, DEFAULT_COMMAND)
    default_paths = {"submission_path": answer_directory / "sample_metrics.py"}
    if (answer_directory / "fd_loss.py").is_file():  # The students' release has none.
        default_paths["fd_path"] = answer_directory / "fd_loss.py"
    try:
        command_group.main(
            arguments,
            prog_name="python -m lab",
            standalone_mode=False,
            default_map=dict.fromkeys(command_group.commands, default_paths),
        )
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except KitError as error:
        click.echo(f"lab: {error}", err=True)
        return EXIT_ERROR
    except click.Abort:
        return EXIT_INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
