"""The base pytest plugin of the tiers: fixtures, requirements, and a record of each failure.

The grader and a local run each subclass `TierPlugin`, and supply their own `Transport`.
"""

import hashlib
import inspect
import traceback
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest
import torch

from .connection import Transport, create_test_id
from .failure import CaseFailure
from .faults import StudentError, format_fault
from .plan import PUBLIC_SEED, Plan, Requirement
from .student import Student

FAILURE_KEY = pytest.StashKey[CaseFailure]()
# Set as well if the exception is neither a failed assertion nor the submission's fault.
TEST_ERROR_KEY = pytest.StashKey[BaseException]()


def get_exercise_name(path: Path) -> str:
    return path.stem.removeprefix("test_")


def get_tier_name(path: Path) -> str:
    return path.parent.name.removeprefix("tests_").upper()


def get_requirement_name(item: pytest.Item) -> str:
    """Return the marker's `id`, or else the test function's name without `test_`."""
    marker = item.get_closest_marker("requirement")
    declared_id = marker.kwargs["id"] if marker else ""
    return declared_id or item.name.partition("[")[0].removeprefix("test_")


def get_case_id(item: pytest.Item) -> str:
    """Return a name such as `test_example[f32]`, which renaming the test does not change."""
    _, bracket, parameters = item.name.partition("[")
    return f"test_{get_requirement_name(item)}{bracket}{parameters}"


def create_case_generator(plan: Plan, tier: str, case_id: str) -> torch.Generator:
    """Return a generator seeded by `case_id` and, unless `tier` is public, the course seed."""
    seed = PUBLIC_SEED if tier in plan.public else plan.seed
    digest = hashlib.sha256(f"{seed} {case_id}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:7], "big"))


class TierPlugin:
    def __init__(self, plans: dict[str, Plan]) -> None:
        self.plans = plans
        self.recorded_values: dict[str, Any] = {}
        # By node ID, so that a case sends the same requests to every submission.
        self._test_ids: dict[str, int] = defaultdict(create_test_id)

    def get_transport(self, exercise: str) -> Transport:
        """Return the transport to the submission for `exercise`."""
        raise NotImplementedError

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "requirement: a graded test")
        config.addinivalue_line("markers", "deterministic: its verdict depends only on replies")

    @pytest.fixture
    def student(self, request: pytest.FixtureRequest) -> Student:
        """The submitted functions."""
        exercise = get_exercise_name(request.path)
        torch.default_generator.manual_seed(0)  # a module's initial parameters must not vary
        test_id = self._test_ids[request.node.nodeid]
        return Student(self.get_transport(exercise), self.plans[exercise].functions, test_id)

    @pytest.fixture
    def rng(self, request: pytest.FixtureRequest) -> torch.Generator:
        """A generator seeded by the case ID and, in a hidden tier, the course seed."""
        plan = self.plans[get_exercise_name(request.path)]
        return create_case_generator(plan, get_tier_name(request.path), get_case_id(request.node))

    @pytest.fixture
    def record(self) -> dict[str, Any]:
        """A dict shared by one submission's tests. Any `Curve` in it is drawn in the feedback.

        A test that uses it must have no secret inputs: it runs before the other hidden tests.
        """
        return self.recorded_values

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        """Report a failed requirement without pytest's traceback, which is slow to format."""
        if call.excinfo is None or call.when == "collect":
            return None
        if not item.get_closest_marker("requirement"):
            return None
        error = call.excinfo.value
        student = (getattr(item, "funcargs", None) or {}).get("student")
        if isinstance(error, StudentError):
            failure = CaseFailure(item.name, format_fault(error.fault), error.fault)
        elif isinstance(error, AssertionError | pytest.fail.Exception):
            failure = CaseFailure(item.name, str(error))
        elif isinstance(student, Student) and (explanation := student.explain_error(error)):
            failure = CaseFailure(item.name, explanation)
        else:
            failure = CaseFailure(item.name, "".join(traceback.format_exception(error)))
            item.stash[TEST_ERROR_KEY] = error
        item.stash[FAILURE_KEY] = failure

        # The report of a call without an exception has the captured output but no traceback.
        empty_call = pytest.CallInfo.from_call(lambda: None, call.when)
        report = pytest.TestReport.from_item_and_call(item, empty_call)
        report.outcome = "failed"
        report.longrepr = failure.text
        return report

    def group_cases_by_requirement(
        self, items: Iterable[pytest.Item]
    ) -> dict[Requirement, list[pytest.Item]]:
        """Group the cases in `items` by requirement, and divide each tier's points by weight."""
        cases_by_test: dict[tuple[Path, Any], list[pytest.Item]] = defaultdict(list)
        declarations = {}
        for item in items:
            marker = item.get_closest_marker("requirement")
            if marker and isinstance(item, pytest.Function):
                cases_by_test[item.path, item.function].append(item)
                declarations[item.path, item.function] = marker.kwargs
        tier_weights: dict[Path, float] = defaultdict(float)
        for (path, _), declaration in declarations.items():
            tier_weights[path] += declaration["weight"]

        cases_by_requirement = {}
        for (path, test_function), declaration in declarations.items():
            cases = cases_by_test[path, test_function]
            tier = get_tier_name(path)
            plan = self.plans[get_exercise_name(path)]
            requirement = Requirement(
                id=f"{tier}.{get_requirement_name(cases[0])}",
                tier=tier,
                function=declaration["function"],
                statement=inspect.getdoc(test_function) or "",
                hint=declaration["hint"],
                rule=declaration["rule"],
                points=plan.points[tier] * declaration["weight"] / tier_weights[path],
                public=tier in plan.public,
                seeded="rng" in getattr(cases[0], "fixturenames", ()),
            )
            cases_by_requirement[requirement] = cases
        return cases_by_requirement
