"""Load a function from a submitted file: from its slice, or from the whole file.

In both modes each top-level statement is executed separately and with a timeout, so that one
which fails or hangs affects only the names that it would have bound.
"""

import builtins
import contextlib
import functools
import inspect
import io
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..source.cells import (
    Statement,
    UnparsableBlock,
    is_notebook_cell,
    is_untouched_stub,
    parse_statements,
    read_cells,
    read_written_files,
)
from ..source.magics import RUN_FUNCTION, parse_run_arguments
from ..source.omissions import find_relevant_omissions
from ..source.shared_classes import has_shared_type_check
from ..source.slicing import IMPORTS, ProgramSlicer
from ..source.validators import BUILTINS_NAME, isolate_validators
from .faults import MissingFunctionError, StatementTimeoutError
from .interruption import TICK_SECONDS, Interrupt, StatementTimer
from .module_finder import PACKAGE_NAME, install_finders, register_source_lines
from .protocol import Fault

MODULE_NAME = "submission"
EXPERIMENT_SECONDS = 1  # the timeout of a statement that no function seems to need
LONG_STATEMENT_COUNT = 3  # after this many full timeouts, a needed statement gets no more than that
ALL_EXPERIMENTS_SECONDS = 4  # after this much time for experiments, each gets a single tick

# An omitted statement can cause these without sharing a name with the slice, as by writing a file.
_MISSING_STATE_ERRORS = (ImportError, OSError, NameError, AttributeError, KeyError, RecursionError)
_MISSING_STATE_ERROR_NAMES = {"ModuleNotFoundError", *(e.__name__ for e in _MISSING_STATE_ERRORS)}


@dataclass(frozen=True)
class LoadOptions:
    directory: Path = Path()  # holds the submission's other files
    # None selects the whole file for each function whose slice may be incomplete.
    is_whole_file: bool | None = None
    graded_names: Collection[str] = ()  # an experiment that calls one changes no state
    supplied_modules: Mapping[str, str] = field(default_factory=dict)  # source, by relative path
    statement_seconds: float = 30  # the timeout of a statement that a function may need


@dataclass
class _Execution:
    """The state that a sequence of statements left."""

    namespace: dict[str, Any]
    errors: dict[str, BaseException] = field(default_factory=dict)  # by the names left unset
    interrupted_indices: set[int] = field(default_factory=set)  # those taken for experiments
    default_dtype: torch.dtype = torch.float32


class Program:
    """A parsed .py file or notebook."""

    def __init__(self, name: str, content: bytes, options: LoadOptions | None = None) -> None:
        self.name = name
        self.cells = read_cells(name, content)
        self.options = options or LoadOptions()
        parsed = parse_statements(self.cells)
        self._unparsable_blocks = [item for item in parsed if isinstance(item, UnparsableBlock)]
        self._statements = isolate_validators([i for i in parsed if isinstance(i, Statement)])
        self._written_files = read_written_files(self.cells)
        self._slicer = ProgramSlicer([item for item in self._statements if not item.written_path])
        self._whole_file_executions: dict[ProgramSlicer, _Execution] = {}

    @classmethod
    def from_path(
        cls, path: Path, is_whole_file: bool | None = None, graded_names: Collection[str] = ()
    ) -> "Program":
        """Read the file at `path`, and append its directory to `sys.path` for its imports."""
        directory = path.resolve().parent
        if str(directory) not in sys.path:
            sys.path.append(str(directory))  # last, so that a stray torch.py shadows nothing
        return cls(
            path.name, path.read_bytes(), LoadOptions(directory, is_whole_file, graded_names)
        )

    def load(self, function: str) -> Callable[..., Any]:
        """Return the function or class `function`, or raise the error that left it undefined."""
        slicer = self._select_slicer(function)
        if not self.options.is_whole_file:
            indices = slicer.compute_slice_indices(function)
            is_automatic = self.options.is_whole_file is None
            if not (is_automatic and self.may_differ_as_whole_file(function)):
                execution = self._execute(slicer, sorted(indices), needed_indices=indices)
                errors = execution.errors.values()
                if not (is_automatic and any(isinstance(e, ImportError | OSError) for e in errors)):
                    return self._get_function(function, slicer, execution)
        return self._get_function(function, slicer, self._execute_whole_file(slicer, function))

    def may_differ_as_whole_file(self, function: str, faults: Collection[Fault] = ()) -> bool:
        """Return True if the whole file may pass a test that the slice of `function` failed.

        Args:
            function: The name of a graded function or class.
            faults: The faults in the failed tests of `function`.
        """
        slicer = self._select_slicer(function)
        if find_relevant_omissions(slicer, function, self.options.graded_names):
            return True
        if has_shared_type_check(slicer, function, self.options.graded_names):
            return True
        if not any(fault.error in _MISSING_STATE_ERROR_NAMES for fault in faults):
            return False
        included = slicer.compute_slice_indices(function)
        return any(
            usage.has_call or usage.mutates
            for index, usage in enumerate(slicer.usages)
            if index not in included
        )

    def _select_slicer(self, function: str) -> ProgramSlicer:
        """Include the `%%writefile` cells if no other cell implements `function`."""
        if self._written_files and not _is_implemented(function, self._slicer):
            return self._slicer_with_written_cells
        return self._slicer

    @functools.cached_property
    def _slicer_with_written_cells(self) -> ProgramSlicer:
        return ProgramSlicer(self._statements)

    def _execute_whole_file(self, slicer: ProgramSlicer, function: str) -> _Execution:
        """Execute every statement, once for all functions unless one needs more time."""
        needed = slicer.compute_slice_indices(function) | find_relevant_omissions(slicer, function)
        execution = self._whole_file_executions.get(slicer)
        if execution is None or execution.interrupted_indices & needed:
            os.environ.setdefault("MPLBACKEND", "Agg")  # so that plt.show() opens no window
            with (
                contextlib.redirect_stdout(_NullWriter()),
                contextlib.redirect_stderr(_NullWriter()),
            ):
                execution = self._execute(slicer, list(range(len(slicer.statements))), needed)
            self._whole_file_executions[slicer] = execution
        return execution

    def _execute(
        self, slicer: ProgramSlicer, indices: list[int], needed_indices: set[int]
    ) -> _Execution:
        """Execute the statements at `indices` in a new module."""
        execution = _Execution(self._create_namespace())
        needed_timer, experiment_timer = StatementTimer(), StatementTimer()

        def execute_statement(index: int) -> None:
            statement = slicer.statements[index]
            # An interrupted import would leave its package unusable.
            is_needed = index in needed_indices or isinstance(statement.node, IMPORTS)
            timer = needed_timer if is_needed else experiment_timer
            seconds = self._select_timeout(is_needed, timer.accounted_seconds)
            try:
                timer.run(functools.partial(exec, statement.code, execution.namespace), seconds)
            except Interrupt as interrupt:
                if not is_needed:
                    execution.interrupted_indices.add(index)
                error = StatementTimeoutError(
                    f"a top-level statement exceeded its timeout of {seconds:g} s"
                )
                raise error.with_traceback(interrupt.__traceback__) from None

        bound_names = {index: slicer.usages[index].binds for index in indices}
        with (
            use_default_dtype(torch.get_default_dtype()),
            torch.set_grad_enabled(torch.is_grad_enabled()),
        ):
            execution.errors = _execute_in_order(execute_statement, bound_names)
            execution.default_dtype = torch.get_default_dtype()
        return execution

    def _select_timeout(self, is_needed: bool, used_seconds: float) -> float:
        """Return a statement's timeout, after `used_seconds` for statements of the same class."""
        if not is_needed:
            return EXPERIMENT_SECONDS if used_seconds < ALL_EXPERIMENTS_SECONDS else TICK_SECONDS
        seconds = self.options.statement_seconds
        is_within_budget = used_seconds < LONG_STATEMENT_COUNT * seconds
        return seconds if is_within_budget else min(seconds, EXPERIMENT_SECONDS)

    def _create_namespace(self) -> dict[str, Any]:
        """Prepare this process for the file's code, and return the globals of a new module."""
        for filename, code in self.cells.items():
            register_source_lines(filename, code)
        install_finders(self.options.directory, self._written_files, self.options.supplied_modules)
        torch.compile = _skip_compilation
        module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
        module.__file__ = self.name
        module.__package__ = PACKAGE_NAME
        namespace = vars(module)
        namespace[BUILTINS_NAME] = builtins
        namespace[RUN_FUNCTION] = functools.partial(self._run_file, namespace)
        if any(map(is_notebook_cell, self.cells)):
            namespace["display"] = print  # a built-in in Jupyter
        return namespace

    def _run_file(self, namespace: dict[str, Any], arguments: str) -> None:
        """Execute `%run arguments` in the module whose globals are `namespace`."""
        relative_path, shares_namespace = parse_run_arguments(arguments)
        path = self.options.directory / relative_path
        written_text = self._written_files.get(relative_path)
        content = path.read_bytes() if written_text is None else written_text.encode()
        cells = read_cells(str(path), content)
        for filename, code in cells.items():
            register_source_lines(filename, code)
        special_globals = {key: value for key, value in namespace.items() if key.startswith("__")}
        file_globals = namespace if shares_namespace else special_globals
        try:
            for item in parse_statements(cells, is_main=True):
                if isinstance(item, Statement) and not item.written_path:
                    with contextlib.suppress(Exception, SystemExit):
                        exec(item.code, file_globals)
        finally:  # also after a timeout
            namespace.update(file_globals)

    def _get_function(
        self, function: str, slicer: ProgramSlicer, execution: _Execution
    ) -> Callable[..., Any]:
        syntax_errors = {
            name: block.error for block in self._unparsable_blocks for name in block.defines
        }
        if function in syntax_errors and not _is_implemented(function, slicer):
            raise syntax_errors[function]
        causes = execution.errors | syntax_errors
        if function not in execution.namespace and function in causes:
            raise _find_root_cause(causes[function], causes)
        loaded = execution.namespace.get(function)
        if not callable(loaded):
            if self._unparsable_blocks:
                raise self._unparsable_blocks[0].error
            raise MissingFunctionError(f"{self.name} does not define {function}")
        if not causes and execution.default_dtype == torch.get_default_dtype():
            return loaded
        if not isinstance(loaded, type):
            return _bind_file_context(loaded, execution.default_dtype, causes)
        for owner in loaded.__mro__:
            for name, method in list(vars(owner).items()):
                if owner.__module__ == MODULE_NAME and inspect.isfunction(method):
                    setattr(
                        owner, name, _bind_file_context(method, execution.default_dtype, causes)
                    )
        return loaded


def load(path: Path, function: str) -> Callable[..., Any]:
    """Return one function of a file. Its code runs in this process, without a sandbox.

    Args:
        path: The .py file or notebook. It can import the modules in its directory.
        function: The function's name. Only the top-level statements that it depends on are run,
            unless another statement may affect it.

    Raises:
        MissingFunctionError: The file does not define `function`. If a syntax error or an
            exception prevented the definition, that error is raised instead.
    """
    return Program.from_path(path).load(function)


@contextlib.contextmanager
def use_default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Set torch's default dtype within the block, and undo any change to it on exit."""
    previous_dtype = torch.get_default_dtype()
    _set_default_dtype(dtype)
    try:
        yield
    finally:
        _set_default_dtype(previous_dtype)


def _set_default_dtype(dtype: torch.dtype) -> None:
    if dtype != torch.get_default_dtype():  # the setter costs as much as a small call
        torch.set_default_dtype(dtype)


class _NullWriter(io.TextIOBase):
    """Discards the output of a file's experiments."""

    def write(self, text: str) -> int:
        return len(text)


def _skip_compilation(model: Any = None, **options: Any) -> Any:
    """Replace `torch.compile`, whose compiler needs a subprocess. The code then runs eagerly."""
    return _skip_compilation if model is None else model


def _is_implemented(function: str, slicer: ProgramSlicer) -> bool:
    return any(
        function in usage.binds and not is_untouched_stub(statement.node)
        for statement, usage in zip(slicer.statements, slicer.usages, strict=True)
    )


def _execute_in_order(
    execute_statement: Callable[[int], None], bound_names: dict[int, set[str]]
) -> dict[str, BaseException]:
    """Execute each index in `bound_names`. Return each error under the names that it left unset."""
    errors: dict[str, BaseException] = {}
    binding_indices: dict[str, int] = {}
    pending = list(bound_names)
    while pending:
        name_error_indices = []
        for index in pending:
            try:
                execute_statement(index)
            except (Exception, SystemExit) as error:
                errors.update(dict.fromkeys(bound_names[index], error))
                if isinstance(error, NameError):
                    name_error_indices.append(index)
            else:
                binding_indices.update(dict.fromkeys(bound_names[index], index))
        if name_error_indices == pending:
            break
        # Notebook cells may be out of order. Retry each statement that raised NameError, unless a
        # later statement has bound one of its names.
        pending = [
            index
            for index in name_error_indices
            if all(binding_indices.get(name, index) <= index for name in bound_names[index])
        ]
    return errors


def _bind_file_context(
    function: Callable[..., Any], dtype: torch.dtype, causes: Mapping[str, BaseException]
) -> Callable[..., Any]:
    """Return `function` with the file's default `dtype`, raising the cause of each NameError."""

    @functools.wraps(function)
    def call_in_file_context(*args: Any, **kwargs: Any) -> Any:
        try:
            with use_default_dtype(dtype):
                return function(*args, **kwargs)
        except NameError as error:
            raise _find_root_cause(error, causes) from None

    return call_in_file_context


def _find_root_cause(error: BaseException, causes: Mapping[str, BaseException]) -> BaseException:
    """Follow a NameError through `causes` to the error that left the name undefined."""
    for _ in causes:
        if isinstance(error, NameError):
            error = causes.get(error.name or "", error)
    return error
