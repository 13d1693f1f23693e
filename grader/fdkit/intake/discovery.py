"""Read a file, directory or zip, and return a Submission for each student in it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import KitError
from ..models import Submission
from .archive import is_zip, open_zip
from .exercise_detection import validate_exercise
from .filenames import AnswerSpec
from .labels import make_unique_label
from .layout import Layout, find_uploads, split_class_entries
from .lms_filenames import has_lms_filename
from .selection import format_list
from .submission import build_submission
from .tree import UnreadableError, create_directory_entry, create_file_entry, describe_error
from .upload import StudentIdentity, Upload


def discover_submissions(
    path: Path,
    exercise_name: str,
    function_names: Sequence[str],
    *,
    layout: Layout = "auto",
    chosen_files: Mapping[str, str] = {},
    remembered_files: Mapping[str, str] = {},
    excluded_directory: Path | None = None,
    attachment_names: Sequence[str] = (),
    stub: str = "",
    provided_filenames: Collection[str] = (),
    other_exercises: Mapping[str, Sequence[str]] = {},
) -> list[Submission]:
    """Return the submissions at `path`, sorted by student. Nothing is run, extracted or modified.

    Args:
        path: A file, a directory or a zip.
        exercise_name: The stem of the official filename.
        function_names: The names of the graded functions.
        layout: Whether `path` belongs to one "student" or to a "class". "auto" detects it.
        chosen_files: The file to grade, by student. It overrides the selection rules.
        remembered_files: The same from earlier decisions. A student whose file is absent is
            "ambiguous", where `chosen_files` would raise KitError.
        attachment_names: The files to collect for manual items.
        excluded_directory: A directory inside `path` to ignore, such as the output directory.
        stub: The source of the released stub.
        provided_filenames: The names of the release's other files, which are no student's work.
        other_exercises: The graded names of the kit's other exercises. KitError is raised if more
            students answer one of those than this exercise.
    """
    spec = AnswerSpec(exercise_name, function_names, stub, attachment_names, provided_filenames)
    other_specs = [AnswerSpec(name, functions) for name, functions in other_exercises.items()]
    try:
        uploads = _read_uploads(path, spec, layout, excluded_directory)
    except OSError as error:
        raise KitError(f"Cannot read {path}: {describe_error(error)}.") from error
    except UnreadableError as error:
        raise KitError(f"{path} {error}. Download it again, or extract it first.") from error
    if not uploads:
        raise KitError(f"{path} contains no submissions.")

    uploads_by_identity: dict[StudentIdentity, list[Upload]] = defaultdict(list)
    for upload in uploads:
        uploads_by_identity[upload.identity].append(upload)
    identities = _assign_unique_labels(uploads_by_identity)
    students = sorted(identities)
    if unknown_students := sorted(set(chosen_files) - set(students)):
        raise KitError(
            f"--choose: there is no student {format_list(unknown_students)}. "
            f"The students are: {format_list(students, max_count=20)}."
        )

    submissions = []
    detected_names = []
    for student in students:
        student_uploads = uploads_by_identity[identities[student]]
        chosen_file = chosen_files.get(student) or remembered_files.get(student)
        try:
            submission, detected_name = build_submission(
                student, student_uploads, spec, chosen_file, other_specs
            )
        except KitError as error:
            if student in chosen_files:
                raise
            submission, detected_name = build_submission(student, student_uploads, spec, None)
            submission = replace(submission, files={}, problem="ambiguous", notes=(str(error),))
        submissions.append(submission)
        detected_names.append(detected_name)
    validate_exercise(detected_names, exercise_name)
    return submissions


def _read_uploads(
    path: Path, spec: AnswerSpec, layout: Layout, excluded_directory: Path | None
) -> list[Upload]:
    if path.is_dir():
        return find_uploads(create_directory_entry(path, excluded_directory), layout, spec)
    file = create_file_entry(path)
    if not path.is_file():
        raise KitError(f"{path} is not a regular file or a directory.")
    if is_zip(file) and not has_lms_filename([file], spec):
        return find_uploads(open_zip(replace(file, path="")), layout, spec)
    (upload,) = split_class_entries([file], spec)
    return [replace(upload, helper_directory=create_directory_entry(path.parent))]


def _assign_unique_labels(identities: Iterable[StudentIdentity]) -> dict[str, StudentIdentity]:
    """Return `identities` by label. A duplicate label gets the LMS ID or a counter appended."""

    def get_sort_key(identity: StudentIdentity) -> tuple[bool, str, str, str]:
        return bool(identity.name), identity.label, identity.lms_id, identity.disambiguator

    sorted_identities = sorted(identities, key=get_sort_key)
    label_counts = Counter(identity.label for identity in sorted_identities)
    identities_by_label: dict[str, StudentIdentity] = {}
    for identity in sorted_identities:
        base_label = identity.label or "unnamed"
        qualifier = identity.lms_id or identity.disambiguator
        if label_counts[identity.label] > 1 and identity.name and qualifier:
            base_label = f"{base_label} ({qualifier})"
        identities_by_label[make_unique_label(base_label, identities_by_label)] = identity
    return identities_by_label
