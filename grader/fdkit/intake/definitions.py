"""Measure how much of the graded functions and classes a file implements, without running it."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from ..source.cells import UnparsableBlock, is_untouched_stub
from .filenames import AnswerSpec
from .reader import CodeFile

DEFINITION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_NAMESPACE_FUNCTIONS = {"globals", "locals", "vars", "setattr", "exec"}


def measure_progress(code: CodeFile, spec: AnswerSpec) -> float:
    """Return the number of graded names that `code` implements. A class can count in part."""
    return sum(find_graded_definitions(code, spec).values())


def find_graded_definitions(code: CodeFile, spec: AnswerSpec) -> dict[str, float]:
    """Map each graded name that `code` binds to its progress: 0 for a stub, 1 if complete."""
    if spec.exercise_name not in code.definitions_by_exercise:
        names = [name for name in spec.function_names if code.contains_text(name)]
        definitions = _measure_definitions(code, names, spec) if names else {}
        code.definitions_by_exercise[spec.exercise_name] = definitions
    return code.definitions_by_exercise[spec.exercise_name]


def _measure_definitions(code: CodeFile, names: list[str], spec: AnswerSpec) -> dict[str, float]:
    is_official = spec.is_official_filename(code.safe_filename)
    progress: dict[str, float] = {}
    for block in code.blocks:
        if isinstance(block, UnparsableBlock):
            progress |= dict.fromkeys(block.defines.intersection(names), 1.0)
            continue
        for node in iter_module_scope(block.node):
            for name in _find_bound_names(node, spec, is_official).intersection(names):
                progress[name] = max(progress.get(name, 0), _measure_node(node, spec))
    for name in names:  # in code that the parser drops, such as a cell magic's body
        if name not in progress and any(has_definition(text, name) for text in code.cells.values()):
            progress[name] = 1
    return progress


def has_definition(text: str, name: str) -> bool:
    """Return True if a line of `text`, which need not parse, starts a definition of `name`."""
    return name in text and bool(re.search(rf"(?m)^[ \t]*(?:def|class)[ \t]+{name}\b", text))


def iter_module_scope(statement: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a top-level statement, without the bodies of functions and classes."""
    pending = [statement]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*DEFINITION_NODES, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def _find_bound_names(node: ast.AST, spec: AnswerSpec, is_official: bool) -> set[str]:
    """Return the names that `node` defines. Importing the answer in order to use it is excluded."""
    if isinstance(node, DEFINITION_NODES):
        return {node.name}
    match node:
        case ast.ImportFrom(module, aliases):
            if (module or "").rpartition(".")[2] == spec.exercise_name:
                return set()
            return {alias.asname or alias.name for alias in aliases if is_official or alias.asname}
        case ast.Assign(targets, value):
            return _find_assigned_names(targets, value, is_official)
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            return _find_assigned_names([target], value, is_official)
        case ast.Expr(ast.Call() as call) if _NAMESPACE_FUNCTIONS & _collect_identifiers(call.func):
            return _collect_identifiers(call, include_variables=False)
    return set()


def _find_assigned_names(targets: list[ast.expr], value: ast.expr, is_official: bool) -> set[str]:
    names: set[str] = set()
    for target in targets:
        nodes = [node for node in ast.walk(target) if isinstance(node, ast.Name)]
        names |= {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
        if any(node.id in _NAMESPACE_FUNCTIONS for node in nodes):
            names |= _collect_identifiers(target, include_variables=False)
    if isinstance(value, ast.Attribute) and isinstance(value.value, ast.Name) and not is_official:
        names.discard(value.attr)  # `f = module.f` is an import
    return names


def _collect_identifiers(root: ast.AST, include_variables: bool = True) -> set[str]:
    """Return the keyword arguments under `root`, the words in its strings, and its variables."""
    identifiers = set()
    for node in ast.walk(root):
        match node:
            case ast.Name(name) if include_variables:
                identifiers.add(name)
            case ast.keyword(str(name)):
                identifiers.add(name)
            case ast.Constant(str(text)):
                identifiers.update(re.findall(r"\w+", text))
    return identifiers


def _measure_node(node: ast.AST, spec: AnswerSpec) -> float:
    if isinstance(node, ast.FunctionDef):
        return 0 if is_untouched_stub(node) else 1
    if not isinstance(node, ast.ClassDef):
        return 1
    remaining_count = _count_stub_methods(node)
    initial_count = _count_released_stub_methods(spec.stub).get(node.name) or remaining_count
    return max(0, 1 - remaining_count / initial_count) if remaining_count else 1


def _count_stub_methods(node: ast.ClassDef) -> int:
    return sum(isinstance(item, ast.FunctionDef) and is_untouched_stub(item) for item in node.body)


@lru_cache(maxsize=8)
def _count_released_stub_methods(stub: str) -> dict[str, int]:
    classes = [node for node in ast.parse(stub).body if isinstance(node, ast.ClassDef)]
    return {node.name: _count_stub_methods(node) for node in classes}
