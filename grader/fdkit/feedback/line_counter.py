"""Count the lines that a submission executes, to stop an infinite loop without a clock."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any


class LineLimitError(BaseException):
    """Not an `Exception`, so that the submission's handlers do not catch it."""


class LineCounter:
    """Traces the code objects for which `is_traced` returns True."""

    def __init__(self, is_traced: Callable[[CodeType], bool]) -> None:
        self._is_traced = is_traced
        self._lines: list[tuple[CodeType, int]] = []  # in the order of execution

    @property
    def line_count(self) -> int:
        return len(self._lines)

    @property
    def executed_lines(self) -> set[tuple[str, int]]:
        """The filename and the number of each line."""
        return {(code.co_filename, number) for code, number in self._lines}

    @contextmanager
    def limit_lines(self, max_line_count: int) -> Iterator[None]:
        """Count from zero, and raise LineLimitError in the line after `max_line_count`."""
        lines = self._lines = []
        is_traced = self._is_traced

        # These run for every call and line, so they are closures, which are faster than methods.
        def trace_call(frame: FrameType, event: str, argument: Any) -> Any:
            return trace_line if is_traced(frame.f_code) else None

        def trace_line(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "line":
                lines.append((frame.f_code, frame.f_lineno))
                if len(lines) > max_line_count:
                    raise LineLimitError(f"it did not finish within {max_line_count:,} lines")
            return trace_line

        previous_tracer = sys.gettrace()
        sys.settrace(trace_call)
        try:
            yield
        finally:
            sys.settrace(previous_tracer)
