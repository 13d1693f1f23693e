"""Build a Submission from one student's uploads."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..errors import KitError
from ..models import Submission
from .attachments import collect_attachments
from .attempt import Attempt
from .definitions import find_graded_definitions
from .exercise_detection import detect_exercise
from .filenames import AnswerSpec, parse_code_filename
from .imports import HelperFinder
from .reader import OVERFLOW_MESSAGE, CodeFile, CodeReader, LimitExceededError
from .selection import Selection, format_list, may_contain_answer, select_file
from .selection_warnings import list_selection_warnings
from .tree import Directory, File, UnreadableError, create_virtual_directory
from .upload import Upload

_MAX_LISTED_FILES = 8  # in the notes on unreadable files, and in the --choose suggestion


def build_submission(
    student: str,
    uploads: Sequence[Upload],
    spec: AnswerSpec,
    chosen_file: str | None,
    other_specs: Sequence[AnswerSpec] = (),
) -> tuple[Submission, str]:
    """Select the attempt and the file to grade. `chosen_file`, from --choose, overrides both.

    Returns:
        The submission, and the exercise that it answers among `spec` and `other_specs`, or "".
    """
    identity = uploads[0].identity
    timestamps = sorted({upload.timestamp for upload in uploads}, reverse=True)
    submission = Submission(
        student=student,
        name=identity.name,
        lms_id=identity.lms_id,
        late=any(upload.late for upload in uploads),
        submitted=timestamps[0],
        notes=tuple(dict.fromkeys(upload.note for upload in uploads if upload.note)),
        platform=uploads[0].platform,
        upload_name=_select_upload_name(uploads, timestamps[0], ""),
    )
    reader = CodeReader()
    try:
        attempts = [Attempt(_merge_uploads(uploads, timestamp), reader) for timestamp in timestamps]
        attachments, reasons = collect_attachments(attempts, spec.attachment_names)
        submission = replace(submission, attachments=attachments, review_reasons=tuple(reasons))
        attempts_by_time = dict(zip(timestamps, attempts, strict=True))
        selected = _add_graded_files(submission, uploads, attempts_by_time, spec, chosen_file)
        exercise_name = spec.exercise_name
        if other_specs and not chosen_file:
            code_files = [code for attempt in attempts for code in attempt.code_files]
            exercise_name = detect_exercise(code_files, [spec, *other_specs])
        reader.validate_parse_budget()
    except (LimitExceededError, RecursionError, MemoryError) as error:
        note = str(error) if isinstance(error, LimitExceededError) else OVERFLOW_MESSAGE
        return replace(submission, problem="unreadable", notes=(*submission.notes, note)), ""
    if exercise_name not in ("", spec.exercise_name):
        reason = f"The work answers {exercise_name}, not {spec.exercise_name}."
        selected = replace(selected, review_reasons=(*selected.review_reasons, reason))
    return selected, exercise_name


def _add_graded_files(
    submission: Submission,
    uploads: Sequence[Upload],
    attempts_by_time: dict[str, Attempt],
    spec: AnswerSpec,
    chosen_file: str | None,
) -> Submission:
    """Return `submission` with the selected file and its helpers, or with a problem."""
    timestamps, attempts = list(attempts_by_time), list(attempts_by_time.values())
    if chosen_file:
        attempt_index, code = _find_chosen_file(submission.student, attempts, chosen_file)
    else:
        attempt_index, code = _select_attempt_index(attempts, spec), None
    attempt, timestamp = attempts[attempt_index], timestamps[attempt_index]
    helper_finder = _create_helper_finder(attempt.reader, attempts[attempt_index + 1 :], uploads)
    if code:
        selection = Selection(code, f"Graded {code.file.path}, as set by --choose.")
    else:
        selection = select_file(attempt, spec, helper_finder)
    main = selection.code
    helpers = helper_finder.find_helpers(main) if main else {}

    notes = list(submission.notes)
    if len(attempts) > 1 and not chosen_file:
        criterion = "the latest that contains an answer" if attempt_index else "the latest"
        notes.append(f"Of {len(attempts)} attempts, {criterion} is graded: {timestamp}.")
    unreadable_files = attempt.unreadable_files | helper_finder.unreadable_files
    for file, reason in list(unreadable_files.items())[:_MAX_LISTED_FILES]:
        notes.append(f"{file.path} {reason}.")
    if selection.note:
        notes.append(selection.note)
    if selection.alternatives:
        notes.append(_format_choose_suggestion(submission.student, selection.alternatives))
    submission = replace(
        submission, submitted=timestamp, problem=selection.problem, notes=tuple(notes)
    )
    if main is None:
        return submission

    warnings: list[str] = []
    if not chosen_file:
        warnings += list_selection_warnings(main, attempt, spec, helper_finder)
        newer_code = [code for newer in attempts[:attempt_index] for code in newer.code_files]
        if paths := format_list([code.file.path for code in newer_code]):
            warnings.append(f"A newer attempt has code that was passed over: {paths}.")
    files = {main.safe_filename: main.content}
    files |= {path: helper.content for path, helper in helpers.items()}
    return replace(
        submission,
        source=main.file.path,
        main_filename=main.safe_filename,
        files=files,
        upload_name=_select_upload_name(uploads, timestamp, main.file.path),
        selection_warnings=tuple(warnings),
    )


def _select_upload_name(uploads: Sequence[Upload], timestamp: str, source: str) -> str:
    """Prefer the upload that contains the path `source`, then one of that attempt with code."""

    def rank_upload(upload: Upload) -> tuple[bool, ...]:
        return (
            bool(upload.upload_name),
            any(f"{source}/".startswith(f"{entry.path}/") for entry in upload.entries),
            upload.timestamp == timestamp,
            any(parse_code_filename(entry.name) for entry in upload.entries),
        )

    return max(uploads, key=rank_upload).upload_name


def _merge_uploads(uploads: Sequence[Upload], timestamp: str) -> Directory:
    """Return a directory with the entries that were uploaded at `timestamp`."""
    entries = [
        entry for upload in uploads if upload.timestamp == timestamp for entry in upload.entries
    ]
    if len(entries) == 1 and isinstance(entries[0], Directory):
        return entries[0]
    return create_virtual_directory(entries)


def _create_helper_finder(
    reader: CodeReader, earlier_attempts: list[Attempt], uploads: Sequence[Upload]
) -> HelperFinder:
    directories = [attempt.root for attempt in earlier_attempts]
    directories += [upload.helper_directory for upload in uploads if upload.helper_directory]
    return HelperFinder(reader, directories)


def _select_attempt_index(attempts: list[Attempt], spec: AnswerSpec) -> int:
    """Select the first attempt with more than a stub, else with a stub, else with code.

    `attempts` is newest first.
    """
    if len(attempts) == 1:
        return 0

    def rank_attempt(attempt: Attempt) -> tuple[bool, ...]:
        if not may_contain_answer(attempt, spec):
            return False, False, bool(attempt.code_files)
        definitions = [find_graded_definitions(code, spec) for code in attempt.code_files]
        progress = [value for values in definitions for value in values.values()]
        is_stub = bool(progress) and not any(progress) and not attempt.unreadable_files
        return True, not is_stub

    return attempts.index(max(attempts, key=rank_attempt))


def _find_chosen_file(
    student: str, attempts: list[Attempt], chosen_file: str
) -> tuple[int, CodeFile]:
    """Return the attempt index and the file whose path, path suffix or name is `chosen_file`.

    It may have any extension, so that an answer in a text file can be graded.
    """
    candidates = [(index, file) for index, attempt in enumerate(attempts) for file in attempt.files]

    def find_matches(predicate: Callable[[File], bool]) -> list[tuple[int, File]]:
        return [(index, file) for index, file in candidates if predicate(file)]

    # A zip can repeat a path; the last entry replaces the others.
    path_matches = find_matches(lambda file: file.path == chosen_file)[-1:]
    suffix_matches = find_matches(lambda file: file.path.endswith(f"/{chosen_file}"))
    name_matches = find_matches(lambda file: file.name == chosen_file)
    for matches in (path_matches, suffix_matches, name_matches):
        if len(matches) == 1:
            index, file = matches[0]
            with suppress(UnreadableError):
                return index, attempts[index].read_code(file)
    paths = [code.file.path for attempt in attempts for code in attempt.code_files]
    raise KitError(
        f"--choose: {chosen_file} is not the name of exactly one readable file of {student}. "
        f"Their files are: {format_list(paths, max_count=20) or 'none'}."
    )


def _format_choose_suggestion(student: str, alternatives: Sequence[CodeFile]) -> str:
    values = [f"{student}={code.file.path}" for code in alternatives[:_MAX_LISTED_FILES]]
    options = [f"--choose {shlex.quote(value)}" for value in values]
    return f"To grade one, add {' or '.join(options)}"
