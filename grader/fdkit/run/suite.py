"""Run an exercise's collected tiers against one submission at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

import pytest

from ..confine.process import ExternalKillError
from ..confine.session import SandboxSession
from ..course.exercise import Exercise
from ..errors import GraderError
from ..harness.connection import Transport
from ..harness.failure import CaseFailure
from ..harness.plan import Curve, Requirement
from ..harness.tier_plugin import FAILURE_KEY, TEST_ERROR_KEY, TierPlugin
from ..models import Outcome
from .pytest_session import collect_items, run_item
from .transcripts import TranscriptCache, TranscriptPlayer

Group = tuple[Requirement, ...]


@contextmanager
def open_suite(exercise: Exercise) -> Iterator["Suite"]:
    """Collect the tiers of `exercise`. The suite is usable until the context exits."""
    suite = Suite(exercise)
    paths = [exercise.get_tier_path(tier) for tier in exercise.plan.points]
    with collect_items(exercise.root, paths, suite) as items:
        suite.cases = suite.group_cases_by_requirement(items)
        yield suite


class Suite(TierPlugin):
    """The collected tiers of one exercise."""

    def __init__(self, exercise: Exercise) -> None:
        super().__init__({exercise.name: exercise.plan})
        self.exercise = exercise
        self.cases: dict[Requirement, list[pytest.Item]] = {}
        self._transcripts = TranscriptCache()
        self._transport: SandboxSession | TranscriptPlayer

    def get_transport(self, exercise: str) -> Transport:
        return self._transport

    def run(self, session: SandboxSession, requirement_ids: Collection[str] = ()) -> Outcome:
        """Run the requirements in `requirement_ids`, by default all, against one submission."""
        outcome = Outcome()
        for group in self._group_requirements(requirement_ids):
            if self._is_deterministic(group):
                run_group = partial(self._run_requirements, group)
                part = self._transcripts.run_test(group, session, run_group)
            else:
                part = self._run_requirements(group, session)
            outcome.passed += part.passed
            outcome.failures |= part.failures
            outcome.curves += part.curves
        return outcome

    def _group_requirements(self, requirement_ids: Collection[str]) -> list[Group]:
        """Return the requirements in the order of their runs, in groups that share no state."""
        requirements = sorted(
            (item for item in self.cases if not requirement_ids or item.id in requirement_ids),
            key=self._rank_by_secrecy,
        )
        groups = [(item,) for item in requirements]
        if indices := [index for index, item in enumerate(requirements) if self._uses_record(item)]:
            span = slice(indices[0], indices[-1] + 1)
            return [*groups[: span.start], tuple(requirements[span]), *groups[span.stop :]]
        return [*groups]

    def _rank_by_secrecy(self, requirement: Requirement) -> int:
        """Order the tests so that all that a student sees precedes the first hidden input."""
        if requirement.public:
            return 0
        return 1 if self._uses_record(requirement) else 2

    def _uses_record(self, requirement: Requirement) -> bool:
        return "record" in getattr(self.cases[requirement][0], "fixturenames", ())

    def _is_deterministic(self, group: Group) -> bool:
        return all(self.cases[item][0].get_closest_marker("deterministic") for item in group)

    def _run_requirements(
        self, group: Group, transport: SandboxSession | TranscriptPlayer
    ) -> Outcome:
        self._transport = transport
        self.recorded_values = {}
        outcome = Outcome()
        for requirement in group:
            if failure := self._run_requirement(requirement):
                outcome.failures[requirement.id] = failure
            else:
                outcome.passed.append(requirement.id)
        outcome.curves = [item for item in self.recorded_values.values() if isinstance(item, Curve)]
        return outcome

    def _run_requirement(self, requirement: Requirement) -> CaseFailure | None:
        """Run the cases of `requirement` up to the first failure, and return that failure."""
        self._transport.captured_output.clear()
        for item in self.cases[requirement]:
            if failure := self._run_case(item):
                failure.printed = self._transport.captured_output.decode(errors="replace")
                return failure
        return None

    def _run_case(self, item: pytest.Item) -> CaseFailure | None:
        failure, test_error = self._run_case_once(item)
        if isinstance(test_error, ExternalKillError):
            failure, test_error = self._run_case_once(item)
        if failure and test_error:
            raise GraderError(f"{item.nodeid} could not be run:\n{failure.text}")
        return failure

    def _run_case_once(self, item: pytest.Item) -> tuple[CaseFailure | None, BaseException | None]:
        """Return the failure of `item`, and the exception if the test itself raised one."""
        if any(report.skipped for report in run_item(item)):
            raise GraderError(f"{item.nodeid} was skipped. A graded test must pass or fail.")
        failure = item.stash.get(FAILURE_KEY, None)
        test_error = item.stash.get(TEST_ERROR_KEY, None)
        # The item is run again for the next submission.
        if failure:
            del item.stash[FAILURE_KEY]
        if test_error:
            del item.stash[TEST_ERROR_KEY]
        return failure, test_error
