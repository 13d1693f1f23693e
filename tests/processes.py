"""Identify, kill and measure the processes of a running grader."""

import os
import subprocess
import time
from contextlib import suppress

import psutil

POLL_INTERVAL_SECONDS = 0.2


def list_processes(grader, role):
    """Return the descendants of `grader` that have `role`, as in docs/architecture.md."""
    with suppress(psutil.NoSuchProcess, ProcessLookupError):  # one has exited during the scan
        forks = [process for server in grader.children() for process in server.children()]
        runners = [process for process in forks if os.getpgid(process.pid) == process.pid]
        supervisors = [process for process in forks if process not in runners]
        return {
            "fork server": grader.children(),
            "runner": runners,
            "worker": [worker for runner in runners for worker in runner.children()],
            "supervisor": supervisors,
            "child": [child for supervisor in supervisors for child in supervisor.children()],
        }[role]
    return []


def kill_process(grader, role):
    """Wait until `grader` has a descendant with `role`, and kill it."""
    while not (candidates := list_processes(grader, role)):
        assert grader.poll() is None, f"The grader exited before it had a {role}."
    candidates[0].kill()


def measure_peak_memory(command):
    """Run `command`, and return the peak bytes of its process tree, shared libraries included."""
    peak_bytes = 0
    with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as parent:
        while parent.poll() is None:
            with suppress(psutil.Error):  # a process can exit during sampling
                processes = [parent, *parent.children(recursive=True)]
                usages = [process.memory_full_info() for process in processes]
                proportional_bytes = sum(usage.pss for usage in usages)
                shared_bytes = max(usage.shared for usage in usages)
                peak_bytes = max(peak_bytes, proportional_bytes + shared_bytes)
            time.sleep(POLL_INTERVAL_SECONDS)
    assert parent.returncode == 0
    return peak_bytes
