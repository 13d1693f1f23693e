"""Build the student release: a directory, and a zip archive of it."""

from ..course.exercise import Exercise
from ..course.handout import render_handout
from ..course.stub import generate_stub
from ..filesystem import list_files, read_files
from .bundle import Bundle, Files, create_zip, prefix_paths, render_template
from .contents import collect_support_files, has_charts, has_lab
from .notebook import build_cells, serialize_notebook
from .requirements import MINIMUM_VERSIONS


def build_bundle(exercise: Exercise) -> Bundle:
    """Return the directory and the archive, both named after `exercise`."""
    files = prefix_paths(exercise.name, collect_student_files(exercise))
    archive_name = f"{exercise.name}.zip"
    return Bundle(
        files=files | {archive_name: create_zip(files)},
        student_visible_files=files,
        advice=f"give students {archive_name}.",
    )


def collect_student_files(exercise: Exercise) -> Files:
    """Return every file that a student gets."""
    # Regenerate the stub: the copy in assignment/ may contain an answer.
    stub = generate_stub(exercise)
    support_files = collect_support_files(exercise)
    notebook = serialize_notebook(build_cells(exercise, stub, support_files))
    return {
        **support_files,
        **read_files(exercise.root, list_files(exercise.root / "LICENSE")),
        "README.md": _render_readme(exercise, support_files),
        f"assignment/{exercise.name}.md": render_handout(exercise).encode(),
        f"assignment/{exercise.name}.py": stub.encode(),
        f"assignment/{exercise.name}.ipynb": notebook,
    }


def _render_readme(exercise: Exercise, support_files: Files) -> bytes:
    return render_template(
        "README.md",
        exercise,
        plan=exercise.plan,
        has_charts=has_charts(exercise),
        has_lab=has_lab(exercise),
        minimum_versions=MINIMUM_VERSIONS,
        guide_filenames=[filename for filename in support_files if filename.endswith(".md")],
    )
