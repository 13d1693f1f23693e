"""Run one submission through the tiers and, if it fails any, through the diagnosis."""

import socket
import traceback
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from ..confine.launch import ForkServer
from ..confine.session import SandboxSession, verify_confinement
from ..course.exercise import Exercise
from ..errors import KitError
from ..harness.loader import LoadOptions, Program
from ..harness.points import sum_tier_points, sum_total_points
from ..harness.protocol import Fault
from ..models import Baseline, Outcome, Submission
from .diagnosis.diagnoser import Diagnoser
from .options import RunOptions
from .suite import Suite, open_suite
from .supplied_modules import read_supplied_modules

ATTEMPT_COUNT = 2  # after a grader error, a submission is run once more
MAX_LISTED_FAILURES = 5


@contextmanager
def open_worker(
    exercise: Exercise, fork_server: ForkServer, options: RunOptions
) -> Iterator["Worker"]:
    """Collect the tiers, verify the sandbox, and yield a worker for `exercise`."""
    with open_suite(exercise) as suite:
        if options.confined:
            secret_paths = [*exercise.secret_paths, *options.private_paths]
            verify_confinement(fork_server, secret_paths, exercise.settings.limits)
        with closing(Worker(suite, fork_server, options.requirement_ids)) as worker:
            yield worker


class Worker:
    """Created once, then copied into each process of the pool by fork."""

    def __init__(
        self, suite: Suite, fork_server: ForkServer, requirement_ids: Collection[str] = ()
    ) -> None:
        path = suite.exercise.solution_path
        self.solution = Submission(
            "", main_filename=path.name, files={path.name: path.read_bytes()}
        )
        self._suite = suite
        self._fork_server = fork_server
        self._requirement_ids = requirement_ids
        self._diagnoser = Diagnoser(suite.exercise)
        self._supplied_modules = read_supplied_modules(suite.exercise)
        self._supervisor: socket.socket | None = None

    def create_baseline(self, outcome: Outcome) -> Baseline:
        """Raise KitError unless the solution's `outcome` passes every requirement."""
        path = self._suite.exercise.solution_path
        if outcome.grader_error or outcome.failures:
            failures = [f"{name}: {failure.text}" for name, failure in outcome.failures.items()]
            raise KitError(
                f"The solution {path} does not earn 100 points, so nobody was graded. "
                "Check the solution, the tests and the limits in kit.toml.\n"
                + (outcome.grader_error or "\n".join(failures[:MAX_LISTED_FAILURES]))
            )
        return Baseline(list(self._suite.cases), outcome.curves)

    def run(self, submission: Submission) -> Outcome:
        for _ in range(ATTEMPT_COUNT):
            try:
                return self._run_once(submission)
            except Exception:
                # Every fault of student code arrives as a reply, so this one is the grader's.
                error = traceback.format_exc()
                self.close()
        return Outcome(grader_error=error)

    def close(self) -> None:
        """Release the supervisor process. The next submission starts a new one."""
        if self._supervisor:
            self._supervisor.close()
        self._supervisor = None

    def _run_once(self, submission: Submission) -> Outcome:
        outcome = self._run_tiers(submission)
        if outcome.failures and not self._requirement_ids:
            with suppress(Exception):  # a failing probe loses the feedback, never the score
                requirements = list(self._suite.cases)
                open_session = partial(self._open_session, is_whole_file=outcome.is_whole_file)
                self._diagnoser.add_feedback(outcome, submission, requirements, open_session)
        return outcome

    def _run_tiers(self, submission: Submission) -> Outcome:
        """Grade the slices, then the whole file if it may do better. Return the better outcome."""
        with closing(self._open_session(submission)) as session:
            outcome = self._suite.run(session, self._requirement_ids)
        if not (session.has_slow_slice or self._may_differ_as_whole_file(submission, outcome)):
            return outcome
        with closing(self._open_session(submission, is_whole_file=True)) as second_session:
            # A function that hangs in both modes uses up `call_seconds` only once.
            second_session.timed_out_functions |= session.timed_out_functions
            whole_file_outcome = self._suite.run(second_session, self._requirement_ids)
        whole_file_outcome.is_whole_file = True
        return max(outcome, whole_file_outcome, key=self._sum_points)

    def _may_differ_as_whole_file(self, submission: Submission, outcome: Outcome) -> bool:
        faults_by_function: dict[str, list[Fault]] = {}
        for requirement in self._suite.cases:
            if failure := outcome.failures.get(requirement.id):
                faults = faults_by_function.setdefault(requirement.function, [])
                faults += filter(None, [failure.fault])
        if not faults_by_function:
            return False
        options = LoadOptions(graded_names=self._suite.exercise.plan.functions)
        filename = submission.main_filename
        try:
            program = Program(
                filename, submission.files[filename], options
            )  # parsed, never executed
            return any(
                program.may_differ_as_whole_file(function, faults)
                for function, faults in faults_by_function.items()
            )
        except (RecursionError, SyntaxError, ValueError):  # then no child can load it either
            return False

    def _sum_points(self, outcome: Outcome) -> float:
        return sum_total_points(sum_tier_points(self._suite.cases, set(outcome.passed)))

    def _open_session(self, submission: Submission, is_whole_file: bool = False) -> SandboxSession:
        """Return a session in a new process, which has received no input. One is open at a time."""
        self._supervisor = self._supervisor or self._fork_server.start_supervisor()
        return SandboxSession(
            self._supervisor,
            self._fork_server.confined,
            submission,
            self._suite.exercise.settings.limits,
            self._supplied_modules,
            is_whole_file,
        )
