"""Find the kit's own modules that a set of files imports, directly or not."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path


def find_imported_files(root: Path, paths: Iterable[Path]) -> list[Path]:
    """Return the modules under `root` that `paths` import, without `paths` themselves."""
    pending = [path for path in paths if path.suffix == ".py"]
    seen = set(pending)
    imported = []
    while pending:
        candidates = set(_resolve_imports(root, pending.pop())) - seen
        seen |= candidates
        modules = [path for path in candidates if path.is_file()]
        pending += modules
        imported += modules
    return sorted(imported)


def _resolve_imports(root: Path, path: Path) -> Iterator[Path]:
    """Yield every file that an import statement in `path` could load."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # reported when the file is imported
    for node in _iterate_imports(tree):
        level = getattr(node, "level", 0)
        package = getattr(node, "module", None) or ""
        for alias in node.names:
            directory = path.parents[level - 1] if level else root
            for part in filter(None, f"{package}.{alias.name}".split(".")):
                directory = directory / part
                yield from (directory.with_suffix(".py"), directory / "__init__.py")


def _iterate_imports(parent: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """Yield the import statements below `parent`. An expression cannot contain one."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif not isinstance(node, ast.expr):
            yield from _iterate_imports(node)
