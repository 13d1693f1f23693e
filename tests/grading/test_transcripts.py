"""Reusing a test's verdict changes neither an outcome nor what a submission receives."""

import itertools
import random
from contextlib import closing

import pytest

from fdkit.confine.process import ExternalKillError
from fdkit.confine.session import SandboxSession
from fdkit.course.catalogue import read_catalogue
from fdkit.course.exercise import read_exercise
from fdkit.harness.failure import CaseFailure
from fdkit.harness.protocol import Node, Reply, Request
from fdkit.models import Outcome, Submission
from fdkit.run import transcripts
from fdkit.run.suite import Suite, open_suite
from fdkit.run.transcripts import TranscriptCache
from tests.kit import RMS_ANSWER, copy_kit, grade_in_process


class FakeSession:
    """Replies to each request with the next of `values`, and prints that value."""

    def __init__(self, values):
        self.captured_output = bytearray()
        self.requests = []
        self.is_closed = False
        self._values = iter(values)

    def exchange(self, request):
        self.requests.append(request)
        value = next(self._values)
        if isinstance(value, Exception):
            raise value
        self.captured_output += b"%d " % value
        return Reply(value=Node("int", identifier=value))

    def close(self):
        self.is_closed = True


class CountingTest:
    """Sends each reply back, up to a 0 or the third one. It passes if their sum is even."""

    def __init__(self):
        self.run_count = 0

    def __call__(self, player):
        self.run_count += 1
        values = [1]
        while values[-1] and len(values) < 4:
            values.append(player.send(Request("call", f"f{values[-1]}")).value.identifier)
        if sum(values[1:]) % 2:
            failure = CaseFailure("test", "odd", printed=player.captured_output.decode())
            return Outcome(failures={"test": failure})
        return Outcome(passed=["test"])


@pytest.mark.parametrize(
    "limits", [{}, {"MAX_TRANSCRIPT_COUNT": 3}, {"MAX_REQUEST_BYTES": 400}], ids=str
)
def test_outcome_and_requests_do_not_depend_on_earlier_submissions(limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(transcripts, name, value)
    rng, cache, test = random.Random(0), TranscriptCache(), CountingTest()

    for _ in range(300):
        values = rng.choices(range(4), k=3)
        session, first_session = FakeSession(values), FakeSession(values)

        actual = cache.run_test("test", session, test)

        assert actual == TranscriptCache().run_test("test", first_session, CountingTest())
        assert session.requests == first_session.requests
    assert test.run_count < 300


def test_only_passing_verdict_is_reused():
    cache, test = TranscriptCache(), CountingTest()

    for values in [[2, 0], [2, 0], [1, 0], [1, 0]]:
        cache.run_test("test", FakeSession(values), test)

    assert test.run_count == 3


def test_nondeterministic_test_runs_again_in_new_process_and_is_not_reused():
    cache, names = TranscriptCache(), map(str, itertools.count())

    def send_new_name(player):
        name = next(names)
        player.send(Request("call", name))
        return Outcome(passed=[name])

    cache.run_test("test", FakeSession([1]), send_new_name)
    session = FakeSession([2, 2])
    outcomes = [
        cache.run_test("test", item, send_new_name)
        for item in (session, FakeSession([1]), FakeSession([1]))
    ]

    assert [outcome.passed for outcome in outcomes] == [["2"], ["3"], ["4"]]
    assert session.is_closed


def test_external_kill_during_replay_starts_test_again():
    cache, test = TranscriptCache(), CountingTest()
    cache.run_test("test", FakeSession([2, 0]), test)

    outcome = cache.run_test("test", FakeSession([2, ExternalKillError(), 3, 0]), test)

    assert outcome.failures["test"].printed == "3 0 "


@pytest.mark.slow
@pytest.mark.parametrize("exercise_name", ["fd_loss", "sample_metrics", "fd_training"])
def test_reuse_changes_nothing_for_catalogue_answers(fork_server, exercise_name, monkeypatch):
    exercise = read_exercise(exercise_name)
    stateful_answers = [item for item in read_catalogue(exercise) if "cached" in item.name]
    answers = [*random.Random(0).sample(read_catalogue(exercise), 2), *stateful_answers[:1]]
    sources = [exercise.solution_path.read_text(), *(answer.source for answer in answers)]
    requests = []
    exchange = SandboxSession.exchange

    def record_exchange(session, request):
        requests.append(request)
        return exchange(session, request)

    def run_suite(source):
        submission = Submission("a", main_filename="a.py", files={"a.py": source.encode()})
        requests.clear()
        with closing(SandboxSession(supervisor, True, submission, limits)) as session:
            return suite.run(session), list(requests)

    monkeypatch.setattr(SandboxSession, "exchange", record_exchange)
    limits = exercise.settings.limits
    with (
        fork_server.start_supervisor() as supervisor,
        open_suite(exercise) as suite,
    ):
        actual = list(map(run_suite, sources))
        monkeypatch.setattr(Suite, "_is_deterministic", lambda suite, group: False)

        for source, (outcome, sent_requests) in zip(sources[1:], actual[1:], strict=True):
            expected_outcome, expected_requests = run_suite(source)
            assert outcome == expected_outcome
            is_equal = sent_requests == expected_requests  # pytest's diff would take minutes
            assert is_equal


@pytest.mark.slow
def test_unmarked_test_runs_for_every_submission(tmp_path):
    kit = copy_kit(tmp_path / "kit")
    log_path = tmp_path / "log"
    with (kit / "tests_t1/test_rms.py").open("a") as file:
        file.write(f"    with open({str(log_path)!r}, 'a') as log:\n        log.write('x')\n")
    sources = {name: f"{RMS_ANSWER}# {name}\n" for name in ("student-a", "student-b")}

    grade_in_process(sources, read_exercise("rms", kit), jobs=1)

    assert log_path.read_text() == "xxx"  # with the solution's run
