"""Score presses in a worker process, which is killed if a submitted function does not return.

The worker is spawned, not forked, and is reused, so that a press does not wait for torch to import.
"""

import contextlib
import multiprocessing
import threading
from pathlib import Path

from .errors import SubmissionError
from .log import Run
from .worker import PressJob, ScoredPress, run_worker

CALL_TIMEOUT_SECONDS = 15
STARTUP_TIMEOUT_SECONDS = 120
LOCATION_TIMEOUT_SECONDS = 1


class Scorer:
    """Executes one press at a time, so that submitted code need not be thread-safe."""

    def __init__(
        self, submission_path: Path, timeout_seconds: float = CALL_TIMEOUT_SECONDS
    ) -> None:
        self._submission_path = submission_path
        self._timeout_seconds = timeout_seconds
        self._lock = threading.RLock()
        self._worker: _WorkerProcess | None = None

    def start_worker(self) -> "_WorkerProcess":
        """Return the worker, and start one if none is alive. This does not wait for its imports."""
        with self._lock:
            if self._worker is None or not self._worker.is_alive():
                self._worker = _WorkerProcess(self._submission_path)
            return self._worker

    def stop_worker(self) -> None:
        if self._worker:
            self._worker.kill()

    def score_next_press(self, run: Run) -> ScoredPress:
        job = PressJob(run.d, run.seed, press_index=len(run.presses))
        with self._lock:
            try:
                return self.start_worker().execute_job(job, self._timeout_seconds)
            except SubmissionError:
                self.start_worker()  # A replacement imports torch while the student edits.
                raise


class _WorkerProcess:
    def __init__(self, submission_path: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._job_connection, child_job_connection = context.Pipe()
        self._location_connection, child_location_connection = context.Pipe()
        self._process = context.Process(
            target=run_worker,
            args=(submission_path, child_job_connection, child_location_connection),
            daemon=True,
        )
        self._process.start()
        child_job_connection.close()
        child_location_connection.close()
        self._is_ready = False

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def execute_job(self, job: PressJob, timeout_seconds: float) -> ScoredPress:
        """Return the result of `job`. `timeout_seconds` applies to each submitted call."""
        function_name = "The submitted code"
        try:
            self._wait_until_ready()
            self._job_connection.send(job)
            while self._job_connection.poll(timeout_seconds):
                message = self._job_connection.recv()
                if isinstance(message, ScoredPress):
                    return message
                if isinstance(message, SubmissionError):
                    raise message
                function_name = message
        except (EOFError, OSError) as error:
            self._process.join(LOCATION_TIMEOUT_SECONDS)
            self.kill()
            raise SubmissionError(
                f"{function_name} terminated its process, with exit code {self._process.exitcode}. "
                "Check its memory use, save the file and press again."
            ) from error
        location = self._request_location()
        self.kill()
        raise SubmissionError(
            f"{function_name} did not return within {timeout_seconds:g} s, and was stopped"
            f"{location}. Check for an endless loop, save the file and press again. For code that "
            "is only slow, start the lab with a larger --timeout."
        )

    def _wait_until_ready(self) -> None:
        if self._is_ready:
            return
        if not self._job_connection.poll(STARTUP_TIMEOUT_SECONDS):
            raise SubmissionError(
                f"The scoring process did not start in {STARTUP_TIMEOUT_SECONDS} s. Press again."
            )
        self._job_connection.recv()
        self._is_ready = True

    def _request_location(self) -> str:
        """Return the running line, or "" if the call holds the interpreter lock."""
        with contextlib.suppress(EOFError, OSError):
            self._location_connection.send(None)
            if self._location_connection.poll(LOCATION_TIMEOUT_SECONDS):
                return self._location_connection.recv()
        return ""
