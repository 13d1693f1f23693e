"""The data that passes between the stages: Submission, then Outcome, then SubmissionScore.

`report/results_json.py` defines results.json. The gradebook stores Submission and Outcome as they
are, so give a new field a default; a test pins the existing names.
"""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from .course.exercise import Exercise
from .course.handout import read_rules
from .harness.failure import CaseFailure
from .harness.plan import Curve, Requirement
from .harness.protocol import Fault, FaultKind

Problem = Literal["no answer", "ambiguous", "unreadable"]

STATUS_OK = "ok"
STATUS_GRADER_ERROR = "grader error"
EXCUSED = "EX"  # the total of an excused student, in adjustments.csv and in the reports
CAUSE_NEW_STUDENT = "new student"  # a value of `ScoreChange.cause`
NO_WORK_NOTE = "Nothing was handed in."

# In descending order of severity, each with its description for students.
FAULT_DESCRIPTIONS: dict[FaultKind, str] = {
    "timeout": "Your code did not finish in the time allowed.",
    "out of memory": "Your code used more memory than is allowed.",
    "output flood": "Your code printed or wrote more than is allowed.",
    "crashed": "Your code crashed the Python process.",
    "exited": "Your code ended the Python process.",
    "asked for input": "Your code asked for keyboard input, and there is none.",
    "recursion": "Your code exceeded Python's recursion limit.",
    "syntax error": "Your file has a syntax error.",
    "missing function": "Your file does not define this function.",
    "not implemented": "This function is not implemented yet.",
    "error": "Your code raised an exception.",
}


@dataclass(frozen=True)
class Submission:
    """One student's work. If `problem` is set there is nothing to run, and `notes` says why."""

    student: str  # unique within the class; arbitrary text, so not safe as a filename
    name: str = ""  # as the LMS spells it
    lms_id: str = ""  # the key that joins a grade sheet
    late: bool = False
    submitted: str = ""  # ISO 8601, if the download has the time
    source: str = ""  # the graded file's path inside the download
    main_filename: str = ""  # the graded file's key in `files`
    files: dict[str, bytes] = field(default_factory=dict)  # with its helpers, by relative path
    problem: Problem | None = None
    notes: tuple[str, ...] = ()  # for staff and the student: the selection rule, or the cause
    platform: str = ""  # "canvas", "moodle" and so on; empty for plain files and directories
    upload_name: str = ""  # the name in the download that feedback for the LMS must reuse
    extended_due: str = ""  # ISO 8601, if the LMS records an extension
    attachments: dict[str, bytes] = field(default_factory=dict)  # for manual items, by filename
    review_reasons: tuple[str, ...] = ()  # for staff
    # For staff: doubts about the choice of file. They are listed only if points were lost.
    selection_warnings: tuple[str, ...] = ()
    is_outside_lms: bool = False  # a plain file that has replaced the student's upload to an LMS

    def is_graded_file(self, chosen_file: str) -> bool:
        """Return True if `chosen_file`, a path, a path suffix or a filename, names `source`."""
        # An LMS adds a prefix to the name, so only `main_filename` shows where the name starts.
        has_whole_stem = PurePosixPath(self.main_filename).stem in PurePosixPath(chosen_file).name
        return has_whole_stem and f"/{self.source}".endswith(chosen_file)


@dataclass(frozen=True)
class Diagnosis:
    """A catalogued mistake that matches a function's behaviour."""

    function: str
    mistake: str
    rule: str


@dataclass(frozen=True)
class Counterexample:
    """A small public input on which a function differs from the solution."""

    function: str
    code: str  # Python to paste after the student's code; it raises unless the function is correct
    summary: str  # one sentence that says what differs
    expected: str
    actual: str


@dataclass(frozen=True)
class Location:
    """A line of the student's code whose edit makes `function` agree with the solution."""

    function: str
    filename: str  # a submitted file or notebook cell, as `source.cells.read_cells` names it
    line: int
    edit: str  # for staff only: the edited line


@dataclass
class Outcome:
    """The result of running one submission. It holds no points."""

    passed: list[str] = field(default_factory=list)  # requirement IDs
    # The first failed case of each failed requirement, by requirement ID.
    failures: dict[str, CaseFailure] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    counterexamples: list[Counterexample] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    # By function: a fault on a public input, in a process that had received no hidden input.
    public_faults: dict[str, Fault] = field(default_factory=dict)
    is_whole_file: bool = False  # whether all statements were run, not only the needed ones
    review_reasons: list[str] = field(default_factory=list)  # for staff
    grader_error: str = ""  # if set, there is no score


@dataclass
class Baseline:
    """The requirements that the solution has passed, and the curves that it recorded."""

    requirements: list[Requirement]
    curves: list[Curve]


@dataclass(frozen=True)
class Adjustment:
    """The staff's decisions for one student, from adjustments.csv."""

    total: float | None = None
    is_excused: bool = False
    extension_days: float = 0
    file: str = ""
    comment: str = ""  # shown to the student
    note: str = ""  # for staff; the student stays listed for review until it is cleared
    submitted: str = ""  # ISO 8601; replaces the download's time
    waived: tuple[str, ...] = ()  # requirement IDs
    manual_points: dict[str, float] = field(default_factory=dict)  # by manual item

    @property
    def overrides_total(self) -> bool:
        return self.is_excused or self.total is not None


@dataclass(frozen=True)
class Attachment:
    """A file for a manual item, as its inspector read it."""

    filename: str
    text: str  # plain text
    problems: list[str]
    seeds: list[str]  # values that no two students should share


@dataclass(frozen=True)
class ScoreLine:
    """One step from the automatic total to the final one."""

    label: str
    points: float


@dataclass(frozen=True)
class SubmissionScore:
    submission: Submission
    outcome: Outcome
    status: str
    tiers: dict[str, float]  # by tier, waived requirements included; empty if there is no score
    total: float | None  # final, out of 100; None, never zero, if excused or undecided
    automatic_total: float | None = None  # the sum of `tiers`
    earned_points: float = 0  # the same without waived requirements
    requirements: list[Requirement] = field(default_factory=list)  # those that `outcome` refers to
    adjustment: Adjustment = field(default_factory=Adjustment)
    lines: tuple[ScoreLine, ...] = ()  # `automatic_total` plus these is `total`
    late_penalty: float | None = 0  # None if a policy applies but the time is unknown
    attachments: list[Attachment] = field(default_factory=list)
    review_reasons: tuple[str, ...] = ()  # for staff
    is_absent: bool = False  # missing from the latest download

    @property
    def student(self) -> str:
        return self.submission.student

    @property
    def requires_review(self) -> bool:
        return bool(self.review_reasons)

    def is_below(self, threshold: float) -> bool:
        """Return True if the total is below `threshold`, or is undecided."""
        if self.total is None:
            return not self.adjustment.is_excused
        return self.total < threshold


@dataclass(frozen=True)
class ScoreChange:
    """A row of changes.csv. The totals are as grades.csv writes them."""

    student: str
    previous_total: str
    total: str
    cause: str


@dataclass(frozen=True)
class Provenance:
    """What the scores were graded with."""

    kit: str = ""  # the directory of kit.toml
    kit_version: str = ""
    seed_fingerprint: str = ""


@dataclass(frozen=True)
class GradingResult:
    """Everything that the reports are rendered from."""

    exercise: Exercise
    confined: bool
    rules: dict[str, str]  # the handout's rules, by label
    requirements: list[Requirement]
    reference_curves: list[Curve]
    scores: list[SubmissionScore]
    provenance: Provenance = Provenance()

    @classmethod
    def from_scores(
        cls,
        exercise: Exercise,
        baseline: Baseline,
        scores: list[SubmissionScore],
        confined: bool,
        provenance: Provenance | None = None,
    ) -> "GradingResult":
        """Return the result for `scores`, with the rules of the exercise's current handout."""
        return cls(
            exercise=exercise,
            confined=confined,
            rules=read_rules(exercise),
            requirements=baseline.requirements,
            reference_curves=baseline.curves,
            scores=scores,
            provenance=provenance or Provenance(),
        )
