"""Assemble a release in memory, and write it to disk only after the leak check passes."""

import hashlib
import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jinja2
import msgspec

from ..course.exercise import Exercise
from ..errors import KitError
from ..filesystem import write_atomically
from .leaks import check_for_leaks

Files = dict[str, bytes]  # content by relative POSIX path

_EXECUTABLE_FILE_MODE = 0o100755
_REGULAR_FILE_MODE = 0o100644

# GitHub workflows use Jinja's default delimiters, `{{ }}`, for their own expressions.
_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


@dataclass(frozen=True)
class Bundle:
    """One release, in memory."""

    files: Files
    student_visible_files: Files  # the input of the leak check, neither zipped nor encoded
    advice: str  # the instructor's next step
    editable_filenames: tuple[str, ...] = ()  # the instructor edits these: written only if absent


def render_template(name: str, exercise: Exercise, **variables: object) -> bytes:
    """Render templates/`name`.j2 with `exercise` and `variables`."""
    template = _TEMPLATE_ENVIRONMENT.get_template(f"{name}.j2")
    return template.render(exercise=exercise, **variables).encode()


def prefix_paths(directory: str, files: Files) -> Files:
    """Return `files` moved into `directory`."""
    return {f"{directory}/{filename}": content for filename, content in files.items()}


def create_zip(files: Files) -> bytes:
    """Return a reproducible zip archive. A file that starts with a shebang is executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for filename, content in sorted(files.items()):
            mode = _EXECUTABLE_FILE_MODE if content.startswith(b"#!") else _REGULAR_FILE_MODE
            entry = zipfile.ZipInfo(filename)
            entry.external_attr = mode << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def publish_bundle(bundle: Bundle, exercise: Exercise, output_directory: Path) -> None:
    """Check `bundle` for leaks, then write it to `output_directory`.

    A manifest records the digest of each written file. A later release replaces or deletes only
    the files that still have their recorded digests.
    """
    check_for_leaks(bundle.student_visible_files, exercise)

    files = dict(bundle.files)
    for filename in bundle.editable_filenames:
        if (output_directory / filename).exists():
            del files[filename]
    manifest_path = output_directory / f".fdkit-{exercise.name}.json"
    previous_digests = _read_manifest(manifest_path)
    new_digests = {filename: _compute_digest(content) for filename, content in files.items()}
    disk_digests = _read_digests(output_directory, previous_digests.keys() | new_digests.keys())
    for filename in new_digests.keys() & disk_digests.keys():
        if disk_digests[filename] not in (new_digests[filename], previous_digests.get(filename)):
            raise KitError(
                f"{output_directory / filename} has local changes, so nothing was written. "
                "Move it elsewhere, or choose another --out."
            )

    for filename, content in files.items():
        write_atomically(output_directory / filename, content)
    # Delete obsolete files: a tier that was public in the previous release may be hidden now.
    for filename in disk_digests.keys() - bundle.files.keys():
        if disk_digests[filename] == previous_digests[filename]:
            (output_directory / filename).unlink()
    write_atomically(manifest_path, msgspec.json.encode(new_digests))


def _read_manifest(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        return {}


def _read_digests(directory: Path, filenames: Iterable[str]) -> dict[str, str]:
    return {
        filename: _compute_digest((directory / filename).read_bytes())
        for filename in filenames
        if (directory / filename).is_file()
    }


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
