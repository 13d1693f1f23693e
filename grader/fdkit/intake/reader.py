"""Read one student's code files, caching each file and enforcing the per-student limits."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from ..source.cells import Statement, UnparsableBlock, parse_statements, read_cells
from . import limits
from .filenames import CodeFilename, parse_code_filename, strip_extension
from .notebooks import has_notebook_header, strip_notebook
from .tree import Directory, File, UnreadableError, describe_error

OVERFLOW_MESSAGE = "The code is too large or nested too deeply."

# Strings and comments count too, because a notebook export keeps code in them.
_TOKEN_PATTERN = re.compile(r"\w+|[^\w\s#]")
_CODE_LINE_PATTERN = re.compile(r"^[ \t]*[^\s#]", re.M)


class LimitExceededError(Exception):
    """The combined files of one student exceed a limit."""


@dataclass
class ParseBudget:
    """Bounds the syntax trees of one student, which need up to 1 KB for each token."""

    token_count: int = 0
    has_overflow: bool = False  # whether the parser ran out of stack or memory

    @property
    def is_exceeded(self) -> bool:
        return self.token_count > limits.MAX_STUDENT_TOKEN_COUNT


@dataclass(frozen=True, eq=False)
class CodeFile:
    """A script or notebook that has been read."""

    file: File
    parsed_name: CodeFilename  # its suffix is that of the content's format
    ancestors: tuple[Directory, ...]  # the containing directories, innermost first
    safe_filename: str  # can be written to disk
    content: bytes
    cells: dict[str, str]  # source code, by cell label
    execution_counts: dict[str, int | None]  # by cell label; empty for a script
    parse_budget: ParseBudget
    # The cached results of `definitions.find_graded_definitions`.
    definitions_by_exercise: dict[str, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def blocks(self) -> list[Statement | UnparsableBlock]:
        """The parsed code. Empty if a limit is exceeded: see `validate_parse_budget`."""
        self.parse_budget.token_count += _count_tokens(self.cells)
        try:
            return [] if self.parse_budget.is_exceeded else parse_statements(self.cells)
        except (RecursionError, MemoryError):
            self.parse_budget.has_overflow = True
            return []

    @property
    def statements(self) -> list[Statement]:
        return [block for block in self.blocks if isinstance(block, Statement)]

    def contains_text(self, text: str) -> bool:
        return any(text in source for source in self.cells.values())


class CodeReader:
    def __init__(self) -> None:
        self.link_targets: dict[File, File] = {}  # the symbolic links that may be followed
        self._cache: dict[File, CodeFile] = {}
        self._usage_by_unit: Counter[str] = Counter()
        self._parse_budget = ParseBudget()

    def read_code(self, file: File, ancestors: tuple[Directory, ...]) -> CodeFile:
        """Read a script or notebook, or raise UnreadableError or LimitExceededError.

        Notebook JSON is a notebook under any name. Any other file is a script unless its name
        ends in `.ipynb`.
        """
        if file not in self._cache:
            self._cache[file] = self._read_uncached(file, ancestors)
        return self._cache[file]

    def read_bytes(self, file: File, max_bytes: int) -> bytes:
        """Return the content of `file`, and count it towards the student's total."""
        target = self.link_targets.get(file, file)
        self.record_file_size(target, max_bytes)
        return target.read(max_bytes)

    def record_file_size(self, file: File, max_bytes: int) -> None:
        """Count `file` towards the student's total, unless it is too large to be read at all."""
        if file.size <= max_bytes:
            self.record_usage("bytes", file.size, limits.MAX_STUDENT_BYTES)

    def record_usage(self, unit: str, amount: int, limit: int) -> None:
        """Add `amount` to the total of `unit`. Raise LimitExceededError above `limit`."""
        self._usage_by_unit[unit] += amount
        if self._usage_by_unit[unit] > limit:
            raise LimitExceededError(_describe_limit(limit, unit))

    def validate_parse_budget(self) -> None:
        """Raise LimitExceededError if a file was left unparsed."""
        if self._parse_budget.is_exceeded:
            raise LimitExceededError(_describe_limit(limits.MAX_STUDENT_TOKEN_COUNT, "tokens"))
        if self._parse_budget.has_overflow:
            raise LimitExceededError(OVERFLOW_MESSAGE)

    def _read_uncached(self, file: File, ancestors: tuple[Directory, ...]) -> CodeFile:
        name = parse_code_filename(file.name) or parse_code_filename(
            f"{strip_extension(file.name)}.py"
        )
        assert name
        is_notebook = name.suffix == ".ipynb"
        if file.size > limits.MAX_CODE_BYTES:
            is_notebook |= has_notebook_header(file.read_head())
        max_bytes = limits.MAX_FILE_BYTES if is_notebook else limits.MAX_CODE_BYTES
        content = self.read_bytes(file, max_bytes)
        counts: list[int | None] = []
        if is_notebook or has_notebook_header(content):
            notebook = strip_notebook(content)
            content, counts = notebook.content, notebook.execution_counts
            name = replace(name, suffix=".ipynb")
        if len(content) > limits.MAX_CODE_BYTES:
            limit_mb = limits.MAX_CODE_BYTES // limits.MB
            raise UnreadableError(f"has more code than the limit of {limit_mb} MB")
        self.record_usage("bytes of code", len(content), limits.MAX_STUDENT_CODE_BYTES)

        truncated_stem = name.stem.encode()[: limits.MAX_PATH_BYTES]
        safe_filename = truncated_stem.decode(errors="ignore") + name.suffix
        cells = _decode_cells(safe_filename, content)
        counts_by_cell = dict(zip(cells, counts, strict=False))
        return CodeFile(
            file, name, ancestors, safe_filename, content, cells, counts_by_cell, self._parse_budget
        )


def _decode_cells(filename: str, content: bytes) -> dict[str, str]:
    try:
        cells = read_cells(filename, content)
    except (ValueError, SyntaxError, LookupError) as error:
        cause = f"{type(error).__name__}: {describe_error(error)}"
        raise UnreadableError(f"is not Python source in UTF-8 ({cause})") from error
    if len(content) > limits.MAX_TOKEN_COUNT and _count_tokens(cells) > limits.MAX_TOKEN_COUNT:
        raise UnreadableError(f"has more code than the limit of {limits.MAX_TOKEN_COUNT:,} tokens")
    code_lines = _CODE_LINE_PATTERN.finditer("\n".join(cells.values()))
    if next(islice(code_lines, limits.MAX_LINE_COUNT, None), None):
        raise UnreadableError(f"has more code than the limit of {limits.MAX_LINE_COUNT:,} lines")
    return cells


def _count_tokens(cells: dict[str, str]) -> int:
    """Count words and punctuation marks, stopping after MAX_TOKEN_COUNT + 1."""
    code = "\n".join(cells.values())
    _, token_count = _TOKEN_PATTERN.subn("", code, count=limits.MAX_TOKEN_COUNT + 1)
    return token_count


def _describe_limit(limit: int, unit: str) -> str:
    return f"The submission exceeds the limit of {limit:,} {unit} for one student."
