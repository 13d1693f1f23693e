"""Interrupt code that runs in this process for too long.

Like the sandbox, the timer counts CPU time and sleep, and not the time spent waiting for a core.
"""

import ctypes
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

TICK_SECONDS = 0.05
_IDLE_CPU_SECONDS = 0.001  # a process that computes less than this during a tick is asleep


class Interrupt(BaseException):
    """Raised in the timed code. As with KeyboardInterrupt, `except Exception` does not catch it."""


class StatementTimer:
    """Runs actions, each with its own timeout. `accounted_seconds` is the total of them all."""

    def __init__(self) -> None:
        self.accounted_seconds = 0.0
        self._deadline = float("inf")
        self._cpu_seconds = 0.0

    def run(self, action: Callable[[], object], timeout_seconds: float) -> None:
        """Call `action`, and raise Interrupt in it on every tick after `timeout_seconds`."""
        self._deadline = self.accounted_seconds + timeout_seconds
        self._cpu_seconds = time.process_time()
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            self._run_with_signal(action)
        else:
            self._run_with_watchdog(action)

    def _record_tick(self) -> bool:
        """Account for the last tick, and return True if the deadline has passed."""
        previous_cpu_seconds, self._cpu_seconds = self._cpu_seconds, time.process_time()
        cpu_seconds = self._cpu_seconds - previous_cpu_seconds
        self.accounted_seconds += TICK_SECONDS if cpu_seconds < _IDLE_CPU_SECONDS else cpu_seconds
        return self.accounted_seconds >= self._deadline

    def _run_with_signal(self, action: Callable[[], object]) -> None:
        def handle_tick(signal_number: int, frame: FrameType | None) -> None:
            # An Interrupt in this module would skip the `finally` block below.
            if self._record_tick() and frame and frame.f_globals is not globals():
                raise Interrupt

        previous_handler = signal.signal(signal.SIGALRM, handle_tick)
        previous_timer = signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        try:
            action()
        finally:
            self._deadline = float("inf")
            signal.setitimer(signal.ITIMER_REAL, *previous_timer)
            signal.signal(signal.SIGALRM, previous_handler)

    def _run_with_watchdog(self, action: Callable[[], object]) -> None:
        """For Windows, and outside the main thread. A blocking call is interrupted on return."""
        thread_id = ctypes.c_ulong(threading.get_ident())
        finished = threading.Event()

        def interrupt_on_timeout() -> None:
            while not finished.wait(TICK_SECONDS):
                if self._record_tick():
                    exception = ctypes.py_object(Interrupt)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, exception)

        watchdog = threading.Thread(target=interrupt_on_timeout, daemon=True)
        watchdog.start()
        try:
            action()
        finally:
            self._deadline = float("inf")
            finished.set()
            watchdog.join()
