"""Read a .py file or a notebook as a list of top-level statements, without running it.

IPython syntax is translated. A block that does not parse becomes an `UnparsableBlock`, so a syntax
error affects only the names defined in that block. Line numbers stay those of the original file.
"""

import __future__

import ast
import contextlib
import copy
import dataclasses
import functools
import json
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from types import CodeType

from .magics import translate_cell, translate_line, translate_magic

REPAIR_BUDGET = 10_000_000  # characters that may be parsed again after syntax errors, in one file

_WRITING_CELL_MAGICS = ("writefile", "file")
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", *_WRITING_CELL_MAGICS)
_CELL_MAGIC_PATTERN = re.compile(r"\s*%%(\w+)(.*)\n?")
_BLOCK_START_PATTERN = re.compile(r"(?!(?:else|elif|except|finally)\b)[^\s#)\]}]")
_COLAB_CELL_PATTERN = re.compile(
    rf"(?<=Python compatibility\.\n)# %%(?:{'|'.join(_PYTHON_CELL_MAGICS)})\b.*\n(?:#.*\n?)*"
)
_NOTEBOOK_CELL_PATTERN = re.compile(r", cell \d+$")


@dataclass(frozen=True)
class UnparsableBlock:
    """A block that is not valid Python."""

    error: SyntaxError
    defines: frozenset[str]


@dataclass(frozen=True)
class Statement:
    """A top-level statement, and the name of the file or cell that contains it."""

    filename: str
    node: ast.stmt
    written_path: str = ""  # set in a `%%writefile` cell, which Jupyter does not execute

    @functools.cached_property
    def code(self) -> CodeType:
        tree = ast.Module([self.node], type_ignores=[])
        return compile(tree, self.filename, "exec", __future__.annotations.compiler_flag)


def read_cells(name: str, content: bytes) -> dict[str, str]:
    """Return a file's code by filename: `a.py`, or `a.ipynb, cell 3` for each code cell.

    A notebook is recognized under any `name`.
    """
    if name.lower().endswith(".ipynb"):
        return _read_notebook_cells(name, content)
    code = decode_source(content)
    if code.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return _read_notebook_cells(name, content)
    return {name: code}


def is_notebook_cell(filename: str) -> bool:
    """Return True if `filename`, a key of `read_cells`, names a cell and not a script."""
    return bool(_NOTEBOOK_CELL_PATTERN.search(filename))


def parse_statements(
    cells: dict[str, str], is_main: bool = False
) -> list[Statement | UnparsableBlock]:
    """Parse every cell, in order. A notebook runs as the main module; a script, if `is_main`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as "invalid escape sequence" in a docstring
        parser = _CellParser(is_main)
        return [
            item for filename, code in cells.items() for item in parser.parse_cell(filename, code)
        ]


def read_written_files(cells: dict[str, str]) -> dict[str, str]:
    """Return the final text of each file that a `%%writefile` cell writes, by relative path."""
    files: dict[str, str] = {}
    for code in cells.values():
        magic = _CELL_MAGIC_PATTERN.match(code)
        if magic and magic[1] in _WRITING_CELL_MAGICS:
            path = _parse_written_path(magic[2])
            is_appended = not {"-a", "--append"}.isdisjoint(magic[2].split())
            previous_text = files.get(path, "") if is_appended else ""
            files[path] = previous_text + code[magic.end() :].removesuffix("\n") + "\n"
    return files


def is_untouched_stub(node: ast.stmt) -> bool:
    """Return True if `node` is a function or a class that only raises NotImplementedError.

    A function must end in that `raise` and never return. In a class, `__init__` and every public
    method must be such a function.
    """
    if isinstance(node, ast.ClassDef):
        methods = [
            item
            for item in node.body
            if isinstance(item, ast.FunctionDef)
            and (item.name == "__init__" or not item.name.startswith("_"))
        ]
        return bool(methods) and all(map(is_untouched_stub, methods))
    return (
        isinstance(node, ast.FunctionDef)
        and isinstance(last_statement := node.body[-1], ast.Raise)
        and any(
            getattr(inner, "id", "") == "NotImplementedError" for inner in ast.walk(last_statement)
        )
        and not any(isinstance(inner, ast.Return) for inner in ast.walk(node))
    )


def _read_notebook_cells(name: str, content: bytes) -> dict[str, str]:
    notebook = json.loads(content)
    if "worksheets" in notebook:  # format 3. A student's own test run has no nbformat to convert it
        cells = [cell for sheet in notebook["worksheets"] for cell in sheet["cells"]]
        source_key = "input"
    else:
        cells, source_key = notebook["cells"], "source"
    return {
        f"{name}, cell {number}": re.sub(r"\r\n?", "\n", "".join(cell[source_key]))
        for number, cell in enumerate(cells, start=1)
        if cell["cell_type"] == "code"
    }


def _parse_written_path(arguments: str) -> str:
    words = [word for word in arguments.split() if not word.startswith("-")]
    return " ".join(words).strip("'\"").removeprefix("./") or "unnamed"


class _CellParser:
    """Parses the cells of one file, removing invalid blocks until REPAIR_BUDGET is used up."""

    def __init__(self, is_main: bool) -> None:
        self._is_main = is_main
        self._remaining_budget = REPAIR_BUDGET

    def parse_cell(self, filename: str, code: str) -> Iterator[Statement | UnparsableBlock]:
        written_path = ""
        if not filename.endswith(".py"):
            magic = _CELL_MAGIC_PATTERN.match(code)
            if magic and magic[1] not in _PYTHON_CELL_MAGICS:
                return
            if magic and magic[1] in _WRITING_CELL_MAGICS:
                written_path = _parse_written_path(magic[2])
            code = textwrap.dedent(code)  # Jupyter runs a cell that is indented as a whole
        # Colab's export comments out a whole %%time cell, definitions included.
        code = _COLAB_CELL_PATTERN.sub(lambda cell: re.sub(r"(?m)^# ?", "", cell[0]), code)
        is_main = (self._is_main or is_notebook_cell(filename)) and not written_path
        for item in self._parse_blocks(filename, code):
            if isinstance(item, UnparsableBlock):
                yield item
                continue
            if is_main and "__name__" in code:
                _substitute_main_name(item)
            for block in self._normalize_statement(filename, item):
                if written_path and isinstance(block, Statement):
                    block = dataclasses.replace(block, written_path=written_path)
                yield block

    def _parse_blocks(self, filename: str, code: str) -> Iterator[ast.stmt | UnparsableBlock]:
        lines = code.split("\n")
        if isinstance(tree := self._try_parse(filename, lines), SyntaxError):
            lines = translate_cell(code).split("\n")
            tree = self._try_parse(filename, lines)
        while isinstance(tree, SyntaxError):
            if self._remaining_budget < 0:
                yield UnparsableBlock(tree, _find_defined_names(lines))
                return
            error_index = min(tree.lineno or 1, len(lines)) - 1
            # An unclosed bracket hides the IPython lines below it from `translate_cell`.
            if (translated := translate_line(lines[error_index])) != lines[error_index]:
                lines[error_index] = translated
            else:
                yield from self._remove_block(filename, lines, error_index, tree)
            tree = self._try_parse(filename, lines)
        yield from tree.body

    def _try_parse(self, filename: str, lines: list[str]) -> ast.Module | SyntaxError:
        code = "\n".join(lines)
        try:
            tree = ast.parse(code, filename)
        except SyntaxError as error:
            error.filename = filename
            # The parser stops at the error. The text after it is only tokenized, which is faster.
            self._remaining_budget -= sum(map(len, lines[: error.lineno])) + len(code) // 10
            return error
        except (ValueError, RecursionError, MemoryError):
            self._remaining_budget -= len(code)
            return SyntaxError(
                "the code contains a null byte or is nested too deeply", (filename, 1, 1, "")
            )
        return tree

    def _remove_block(
        self, filename: str, lines: list[str], error_index: int, error: SyntaxError
    ) -> Iterator[ast.stmt | UnparsableBlock]:
        """Yield and blank the block around `lines[error_index]`, and the statements above it."""
        # An unindented line may be inside a string or a bracket. The block starts at
        # the last one before which everything parses.
        block_start = 0
        for index in range(error_index, 0, -1):
            is_candidate = self._remaining_budget >= 0 and _BLOCK_START_PATTERN.match(lines[index])
            tree = self._try_parse(filename, lines[:index]) if is_candidate else None
            if isinstance(tree, ast.Module):
                yield from tree.body
                block_start = index
                break
        lines[:block_start] = [""] * block_start
        # An error at the start of a later block means that this one is unfinished.
        first_index = next((index for index, line in enumerate(lines) if line), 0)
        later_indices = range(max(error_index, first_index + 1), len(lines))
        later_starts = (i for i in later_indices if _BLOCK_START_PATTERN.match(lines[i]))
        block_end = next(later_starts, len(lines))
        yield UnparsableBlock(error, _find_defined_names(lines[:block_end]))
        lines[:block_end] = [""] * block_end

    def _normalize_statement(
        self, filename: str, node: ast.stmt
    ) -> Iterator[Statement | UnparsableBlock]:
        match node:
            # Jupyter's export turns a magic's code into one string argument.
            case ast.Expr(
                ast.Call(
                    ast.Attribute(attr="run_cell_magic"),
                    [ast.Constant(magic), _, ast.Constant(str(code))],
                )
            ) if magic in _PYTHON_CELL_MAGICS:
                yield from self.parse_cell(f"{filename}, cell at line {node.lineno}", code)
            case ast.Expr(
                ast.Call(
                    ast.Attribute(attr="run_line_magic"),
                    [ast.Constant(str(magic)), ast.Constant(str(arguments))],
                )
            ):
                code = translate_magic(magic, arguments)
                yield from self.parse_cell(f"{filename}, cell at line {node.lineno}", code)
            # In the main module, `_substitute_main_name` has made `left` a constant.
            case ast.If(
                ast.Compare(
                    ast.Name("__name__") | ast.Constant("__main__") as left,
                    [ast.Eq()],
                    [ast.Constant("__main__")],
                )
            ):
                for inner in node.body if isinstance(left, ast.Constant) else node.orelse:
                    yield from self._normalize_statement(filename, inner)
            # One name at a time, so that `import seaborn, torch` needs no seaborn.
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    single_import = copy.copy(node)
                    single_import.names = [alias]
                    yield Statement(filename, single_import)
            case _:
                yield Statement(filename, node)


def _substitute_main_name(node: ast.stmt) -> None:
    """Replace `__name__` with "__main__" in each comparison within `node`."""

    def substitute_operand(operand: ast.expr) -> ast.expr:
        if isinstance(operand, ast.Name) and operand.id == "__name__":
            return ast.copy_location(ast.Constant("__main__"), operand)
        return operand

    for inner in ast.walk(node):
        if isinstance(inner, ast.Compare):
            inner.left = substitute_operand(inner.left)
            inner.comparators = list(map(substitute_operand, inner.comparators))


def _find_defined_names(lines: list[str]) -> frozenset[str]:
    matches = re.findall(r"(?m)^[ \t]*(?:def|class) +(\w+)|^(\w+) *=", "\n".join(lines))
    return frozenset(function or variable for function, variable in matches)
