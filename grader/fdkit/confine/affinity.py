"""Choose the cores that a process runs on. This affects only its speed."""

import contextlib
import os


def list_cores() -> list[int]:
    """Return the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def set_cores(pid: int, cores: list[int]) -> None:
    """Restrict the process `pid` to `cores`, where the system allows it."""
    if hasattr(os, "sched_setaffinity"):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(pid, cores)
