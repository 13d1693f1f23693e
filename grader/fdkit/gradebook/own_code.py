"""Fingerprint the code that a student wrote, so that identical submissions can be listed."""

import ast

from ..models import Submission
from ..source.cells import Statement, parse_statements, read_cells
from .store import compute_digest


def compute_own_code_digest(submission: Submission, functions: list[str], stub: str) -> str:
    """Return a digest of the graded definitions and their helpers, comments included.

    Lines of the stub, blank lines and trailing spaces are ignored. The digest is empty if no line
    is left. If a graded name is not defined at the top level, all the code is compared.
    """
    cells = read_cells(submission.main_filename, submission.files[submission.main_filename])
    try:
        blocks = parse_statements(cells)
    except (RecursionError, MemoryError):  # one student's file must not stop the run for the class
        return ""
    definitions = {
        statement.node.name: statement
        for statement in blocks
        if isinstance(statement, Statement)
        and isinstance(statement.node, ast.FunctionDef | ast.ClassDef)
    }
    names = [name for name in functions if name in definitions]
    for name in names:  # grows while it is iterated, by the helpers that each definition uses
        used = {node.id for node in ast.walk(definitions[name].node) if isinstance(node, ast.Name)}
        names += sorted(used.intersection(definitions).difference(names))

    cell_lines = {filename: code.split("\n") for filename, code in cells.items()}
    lines = []
    for statement in (definitions[name] for name in names):
        node = statement.node
        lines += cell_lines.get(statement.filename, [])[node.lineno - 1 : node.end_lineno]
    if not definitions.keys() >= set(functions):
        lines = [line for code_lines in cell_lines.values() for line in code_lines]
    for filename, content in sorted(submission.files.items()):
        if filename != submission.main_filename:
            lines += content.decode(errors="replace").split("\n")

    provided = {"", *map(str.strip, stub.split("\n"))}
    own_lines = [
        line.rstrip()
        for line in lines
        if line.strip() not in provided and not line.lstrip().startswith("### ")
    ]
    return compute_digest("\n".join(own_lines).encode(errors="replace")) if own_lines else ""
