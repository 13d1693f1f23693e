"""Explain why the graded code may not be the student's intended answer. For staff only."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from ..source.cells import Statement, is_untouched_stub
from . import limits
from .attempt import Attempt
from .definitions import (
    DEFINITION_NODES,
    find_graded_definitions,
    has_definition,
    iter_module_scope,
    measure_progress,
)
from .equivalence import are_equivalent
from .filenames import AnswerSpec, split_filename
from .imports import HelperFinder
from .reader import CodeFile
from .selection import format_list
from .tree import File, UnreadableError

_DOCUMENT_PATTERN = re.compile(r".+\.(?:txt|md|rtf|docx?|odt|pages|pdf|html?|png|jpe?g)", re.I)
_BOILERPLATE_PATTERN = re.compile(
    r"(?:readme|license|requirements|constraints|timestamp|conftest|__init__|students)\.\w+"
    r"|test_.*|.*_attempt_[\d-]+\.txt",
    re.I,
)
_OLD_VERSION_PATTERN = re.compile(r"(?<![a-z])(?:old|bak|backup|draft|archive)(?![a-z])", re.I)
_TIME_TOLERANCE_SECONDS = 30  # copying or extracting files gives them slightly different times
_MAX_COMPARED_FILES = 8


def list_selection_warnings(
    main: CodeFile, attempt: Attempt, spec: AnswerSpec, helper_finder: HelperFinder
) -> Iterator[str]:
    helpers = helper_finder.find_helpers(main).values()
    others = [code for code in attempt.code_files if code is not main and code not in helpers]
    if others or attempt.other_files:  # otherwise `main` need not be parsed
        yield from _explain_other_work(main, others, attempt, spec)
    yield from _explain_newer_files(main, others, spec, helper_finder)
    yield from _explain_execution_order(main, spec)
    unreadable_files = attempt.unreadable_files | helper_finder.unreadable_files
    if paths := [file.path for file in unreadable_files]:
        yield f"{main.file.path} was graded, but {format_list(paths)} could not be read."


def _explain_other_work(
    main: CodeFile, others: list[CodeFile], attempt: Attempt, spec: AnswerSpec
) -> Iterator[str]:
    progress = find_graded_definitions(main, spec)
    unimplemented = [name for name in spec.function_names if not progress.get(name)]
    if not unimplemented:
        return
    files = [file for file in attempt.other_files if _may_be_own_work(file, spec)]
    defining_paths = [
        code.file.path
        for code in others
        if any(map(find_graded_definitions(code, spec).get, unimplemented))
    ]
    defining_paths += [
        file.path
        for file in files[: limits.MAX_INSPECTED_FILES]
        if _defines_any(file, unimplemented, attempt)
    ]
    subject = f"{main.file.path} was graded and has only a stub, or nothing, for"
    subject += f" {format_list(unimplemented)}"
    if defining_paths:
        yield f"{subject}, but there is a definition in {format_list(defining_paths)}."
    elif not any(progress.values()):
        files = [file for file in files if _DOCUMENT_PATTERN.fullmatch(file.name)]
        files += [
            code.file
            for code in others
            if _may_be_own_work(code.file, spec) and not find_graded_definitions(code, spec)
        ]
        if files:
            yield f"{subject}. The answer may be in {format_list([file.path for file in files])}."


def _may_be_own_work(file: File, spec: AnswerSpec) -> bool:
    is_known = file.name in spec.provided_filenames or spec.is_attachment_filename(file.name)
    return not is_known and not _BOILERPLATE_PATTERN.fullmatch(file.name)


def _defines_any(file: File, names: list[str], attempt: Attempt) -> bool:
    try:
        text = attempt.reader.read_bytes(file, limits.MB).decode(errors="replace")
    except UnreadableError:
        return False
    return any(has_definition(text, name) for name in names)


def _explain_newer_files(
    main: CodeFile, others: list[CodeFile], spec: AnswerSpec, helper_finder: HelperFinder
) -> Iterator[str]:
    answers = [code for code in others if measure_progress(code, spec)]
    newer = [code for code in answers if _may_be_newer(code, main, spec)]
    paths = [
        code.file.path
        for code in newer[:_MAX_COMPARED_FILES]
        if not are_equivalent([main, code], spec, helper_finder)
    ]
    if paths:
        yield (
            f"{main.file.path} was graded, but a different answer that may be newer was passed "
            f"over: {format_list(paths)}."
        )


def _may_be_newer(code: CodeFile, main: CodeFile, spec: AnswerSpec) -> bool:
    """Compare modification times if they differ, else copy numbers, else names and progress."""
    time, main_time = code.file.modified_time, main.file.modified_time
    if time and main_time and abs(time - main_time) > _TIME_TOLERANCE_SECONDS:
        return time > main_time
    stem, copy_numbers, extension = split_filename(code.file.name)
    main_stem, main_copy_numbers, main_extension = split_filename(main.file.name)
    if (stem, extension) == (main_stem, main_extension) and copy_numbers != main_copy_numbers:
        return copy_numbers > main_copy_numbers
    is_as_complete = measure_progress(code, spec) >= measure_progress(main, spec)
    return is_as_complete and not _OLD_VERSION_PATTERN.search(code.file.name)


def _explain_execution_order(main: CodeFile, spec: AnswerSpec) -> Iterator[str]:
    """Report each needed name whose last definition is not the one that the student last ran.

    Cells that ran out of order are common, and harmless unless they set the same name.
    """
    counts = main.execution_counts
    ordered_counts = [count or 0 for cell, count in counts.items() if main.cells[cell].strip()]
    if ordered_counts == sorted(ordered_counts):
        return
    statements_by_name = defaultdict(list)
    for statement in main.statements:
        if statement.filename in counts and not is_untouched_stub(statement.node):
            for name in _find_assigned_names(statement):
                statements_by_name[name].append(statement)

    def get_count(statement: Statement) -> int:
        return counts[statement.filename] or 0

    messages = []
    names = [name for name in spec.function_names if name in statements_by_name]
    pending_names = statements_by_name.keys() - set(names)
    for name in names:  # grows while it is iterated, by the names that each definition reads
        statements = statements_by_name[name]
        graded, last_run = statements[-1], max(reversed(statements), key=get_count)
        if graded is not last_run and ast.dump(graded.node) != ast.dump(last_run.node):
            state = f"execution count {get_count(graded)}" if get_count(graded) else "never run"
            messages.append(
                f"The execution counts contradict the cell order: {name} was graded as set in "
                f"{graded.filename} ({state}), but the student last ran {last_run.filename} "
                f"(execution count {get_count(last_run)})."
            )
        nodes = (node for statement in statements for node in ast.walk(statement.node))
        used_names = {node.id for node in nodes if isinstance(node, ast.Name)} & pending_names
        pending_names -= used_names
        names += sorted(used_names)
    yield from messages[:3]


def _find_assigned_names(statement: Statement) -> set[str]:
    """Return the globals that `statement` binds, or whose items or attributes it sets."""
    names = set()
    for node in iter_module_scope(statement.node):
        if isinstance(node, DEFINITION_NODES):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return names
