"""Open an output directory that has results.json and no store, as release 0.1.0 wrote it.

That release kept no sources, so these scores stay as recorded until the work is graded again.
"""

import shutil
from pathlib import Path
from typing import cast, get_args

import msgspec

from ..filesystem import create_private_directory
from ..harness.failure import CaseFailure
from ..harness.plan import Requirement
from ..harness.protocol import Fault
from ..models import Diagnosis, Outcome, Problem, Submission
from ..report.results_json import FailureRecord, ResultsDocument, StudentRecord
from ..score.scoring import score_submission
from .history import History, write_history
from .store import STORE_DIRECTORY_NAME, Entry, Gradebook, write_gradebook


def import_results_json(directory: Path) -> Gradebook | None:
    """Return the gradebook that results.json describes, or None if it is absent or invalid."""
    try:
        content = (directory / "results.json").read_bytes()
        document = msgspec.json.decode(content, type=ResultsDocument)
    except (OSError, msgspec.DecodeError):
        return None
    gradebook = Gradebook(document.exercise, confined=document.confined)
    gradebook.set_requirements(
        [Requirement(**msgspec.structs.asdict(record)) for record in document.requirements]
    )
    for record in document.students:
        gradebook.entries[record.student] = Entry(
            _build_submission(record),
            outcome=_build_outcome(record),
            requirement_set=gradebook.current_requirement_set,
        )
    return gradebook


def store_migrated_gradebook(directory: Path, gradebook: Gradebook) -> None:
    """Write the store, and keep a copy of the old pages, whose curves results.json lacks."""
    create_private_directory(directory / STORE_DIRECTORY_NAME)
    if (directory / "feedback").is_dir():
        shutil.copytree(directory / "feedback", directory / "feedback-previous", dirs_exist_ok=True)
    history = History()
    scores = [
        score_submission(entry.submission, entry.outcome or Outcome(), gradebook.requirements)
        for entry in gradebook.entries.values()
    ]
    history.record_scores(scores)
    write_history(directory, history)
    write_gradebook(directory, gradebook)


def _build_submission(record: StudentRecord) -> Submission:
    return Submission(
        student=record.student,
        name=record.name,
        lms_id=record.lms_id,
        late=record.late,
        submitted=record.submitted,
        source=record.file,
        problem=cast(Problem, record.status) if record.status in get_args(Problem) else None,
        notes=tuple(record.notes),
    )


def _build_outcome(record: StudentRecord) -> Outcome:
    return Outcome(
        passed=record.passed,
        failures={name: _build_failure(failure) for name, failure in record.failures.items()},
        diagnoses=[Diagnosis(item.function, item.mistake, item.rule) for item in record.diagnoses],
        grader_error=record.grader_error,
    )


def _build_failure(record: FailureRecord) -> CaseFailure:
    fault = Fault(**msgspec.structs.asdict(record.fault)) if record.fault else None
    return CaseFailure(record.case, record.text, fault, record.printed)
