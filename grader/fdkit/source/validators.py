"""Make the provided validators independent of the names that the rest of a file rebinds.

A validator is an undecorated top-level function that can raise and returns no value. It is
recognized by its form, because a student's own test run has no unmodified stub to compare with.
"""

import ast
import builtins
import copy
import dataclasses

from .cells import Statement, is_untouched_stub
from .name_usage import analyze_name_usage

BUILTINS_NAME = "_fdkit_builtins"  # the loader binds the module `builtins` to this name


def isolate_validators(statements: list[Statement]) -> list[Statement]:
    """Return `statements`, with each validator binding the built-ins and modules that it reads.

    A function that reads a name which only a star import can define is the student's own, and is
    left unchanged.
    """
    nodes = [statement.node for statement in statements]
    imports = _index_imports(nodes)
    definitions = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    targets = (target for node in nodes if isinstance(node, ast.Assign) for target in node.targets)
    variables = analyze_name_usage(targets).binds

    def isolate(statement: Statement) -> Statement:
        node = statement.node
        if not (isinstance(node, ast.FunctionDef) and _is_validator(node)):
            return statement
        isolated = copy.copy(node)
        isolated.args = copy.copy(node.args)
        prologue: list[ast.stmt] = []
        for name in sorted(analyze_name_usage([node]).reads_later):
            if hasattr(builtins, name):
                _add_builtin_parameter(isolated, name)
            elif name in imports and name not in definitions:
                prologue.append(imports[name])
            elif name not in definitions and name not in variables:
                return statement
        isolated.body = [*prologue, *node.body]
        return dataclasses.replace(statement, node=isolated)

    return list(map(isolate, statements))


def _add_builtin_parameter(function: ast.FunctionDef, name: str) -> None:
    """Bind the built-in `name` as a keyword's default. An import in each call would be slow."""
    module = ast.copy_location(ast.Name(BUILTINS_NAME, ast.Load()), function)
    default = ast.copy_location(ast.Attribute(module, name, ast.Load()), function)
    parameters = function.args
    parameters.kwonlyargs = [*parameters.kwonlyargs, ast.copy_location(ast.arg(name), function)]
    parameters.kw_defaults = [*parameters.kw_defaults, default]


def _index_imports(nodes: list[ast.stmt]) -> dict[str, ast.stmt]:
    """Return the first import of each name, preferring one without `as`."""
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    imports_by_name: dict[str, ast.stmt] = {}
    for node in sorted(imports, key=lambda node: bool(node.names[0].asname)):
        imports_by_name.setdefault(node.names[0].asname or node.names[0].name, node)
    return imports_by_name


def _is_validator(node: ast.FunctionDef) -> bool:
    if node.decorator_list or is_untouched_stub(node):
        return False
    inner_nodes = list(ast.walk(node))
    return any(isinstance(inner, ast.Raise) for inner in inner_nodes) and not any(
        isinstance(inner, ast.Global | ast.Yield | ast.YieldFrom)
        or (isinstance(inner, ast.Return) and inner.value)
        for inner in inner_nodes
    )
