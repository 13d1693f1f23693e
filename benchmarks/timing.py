"""Measure the wall-clock time of a command."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
FDKIT_COMMAND = [sys.executable, "-m", "fdkit"]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'grader'}",
    # Without cached bytecode, the other graders would recompile the tests for each student.
    "PYTHONDONTWRITEBYTECODE": "",
}
MAX_ERROR_OUTPUT_LENGTH = 3000  # characters


def time_command(
    command: Sequence[object], cwd: Path = ROOT, allowed_statuses: Sequence[int] = (0,)
) -> float:
    """Run `command` in `cwd`, and return its duration in seconds.

    Raises:
        RuntimeError: The exit status is not in `allowed_statuses`.
    """
    arguments = [str(argument) for argument in command]
    start_time = time.perf_counter()
    process = subprocess.run(arguments, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    seconds = time.perf_counter() - start_time
    if process.returncode not in allowed_statuses:
        output = process.stdout + process.stderr
        raise RuntimeError(
            f"{arguments} exited with status {process.returncode}; expected one of "
            f"{allowed_statuses}:\n{output[-MAX_ERROR_OUTPUT_LENGTH:]}"
        )
    return seconds
