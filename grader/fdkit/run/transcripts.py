"""Reuse the verdict of a deterministic test for every submission that replies in the same way.

A transcript is the sequence of requests and replies in one run. The passing transcripts of a test
form a trie. Its requests are sent to a submission without running the test, for as long as each
reply is in the trie, bit for bit. After any other reply the test runs, first on the replies that
were already received. Either way the submission receives the same requests, each of them once.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from ..confine.process import MAX_CAPTURED_OUTPUT_BYTES, ExternalKillError
from ..confine.session import SandboxSession, complete_request
from ..errors import GraderError
from ..harness.protocol import CallbackHandler, Reply, Request
from ..models import Outcome

MAX_TRANSCRIPT_COUNT = 32  # of one test
MAX_REQUEST_BYTES = 128 << 20  # of all stored requests


class _Exchange(NamedTuple):
    request: Request
    reply: Reply
    output: bytes  # what the submission printed


@dataclass(slots=True)
class _TrieNode:
    """What the test does after one sequence of replies: send `request`, or end with `outcome`."""

    request: Request | None = None
    children: dict[bytes, "_TrieNode"] = field(default_factory=dict)  # by digest of the reply
    outcome: Outcome | None = None


class TranscriptPlayer:
    """A `Transport` that answers from `prefix`, then from `session`, and extends the transcript."""

    def __init__(self, session: SandboxSession, prefix: list[_Exchange]) -> None:
        self.captured_output = bytearray()
        self.transcript = prefix
        self.request_count = 0
        self.has_diverged = False  # whether a request differed from its counterpart in `prefix`
        self.has_gap = False  # whether a request raised an exception, and so has no reply
        self._session = session

    def send(self, request: Request, on_callback: CallbackHandler | None = None) -> Reply:
        return complete_request(self._exchange, request, on_callback)

    def _exchange(self, request: Request) -> Reply:
        if self.request_count < len(self.transcript):
            self.has_diverged |= request != self.transcript[self.request_count].request
            if self.has_diverged:
                raise GraderError("The test's request differs from that of its transcript.")
        else:
            try:
                self.transcript.append(_record_exchange(self._session, request))
            except BaseException:
                self.has_gap = True
                raise
        _, reply, output = self.transcript[self.request_count]
        self.request_count += 1
        self.captured_output += output[: MAX_CAPTURED_OUTPUT_BYTES - len(self.captured_output)]
        return reply


class TranscriptCache:
    def __init__(self) -> None:
        self._roots: dict[Hashable, _TrieNode] = defaultdict(_TrieNode)
        self._transcript_counts: Counter[Hashable] = Counter()
        self._requests: dict[bytes, Request] = {}  # by encoding's digest, shared between branches
        self._request_byte_count = 0

    def run_test(
        self, key: Hashable, session: SandboxSession, test: Callable[[TranscriptPlayer], Outcome]
    ) -> Outcome:
        """Return the outcome of the deterministic `test`, which `key` identifies, on `session`."""
        node: _TrieNode | None = self._roots[key]
        prefix = []
        try:
            while node and node.request:
                prefix.append(_record_exchange(session, node.request))
                node = node.children.get(_compute_digest(msgspec.msgpack.encode(prefix[-1].reply)))
        except ExternalKillError:  # the test starts again, in a new process
            prefix.clear()
        if node and node.outcome:
            return node.outcome

        player = TranscriptPlayer(session, prefix)
        try:
            outcome = test(player)
        except GraderError:
            if not player.has_diverged:
                raise
        if player.has_diverged or player.request_count < len(player.transcript):
            # The test is not deterministic after all.
            del self._roots[key]
            self._transcript_counts[key] = MAX_TRANSCRIPT_COUNT
            session.close()
            return test(TranscriptPlayer(session, []))
        if not (outcome.failures or player.has_gap):
            self._add_transcript(key, player.transcript, outcome)
        return outcome

    def _add_transcript(self, key: Hashable, transcript: list[_Exchange], outcome: Outcome) -> None:
        if self._transcript_counts[key] >= MAX_TRANSCRIPT_COUNT:
            return
        self._transcript_counts[key] += 1
        node = self._roots[key]
        for request, reply, _ in transcript:
            node.request = node.request or self._intern_request(request)
            if node.request is None:
                return
            digest = _compute_digest(msgspec.msgpack.encode(reply))
            node = node.children.setdefault(digest, _TrieNode())
        node.outcome = outcome

    def _intern_request(self, request: Request) -> Request | None:
        """Return the stored equal of `request`, or None if there is no room to store it."""
        encoded = msgspec.msgpack.encode(request)
        digest = _compute_digest(encoded)
        if digest not in self._requests:
            if self._request_byte_count + len(encoded) > MAX_REQUEST_BYTES:
                return None
            self._request_byte_count += len(encoded)
            self._requests[digest] = request
        return self._requests[digest]


def _record_exchange(session: SandboxSession, request: Request) -> _Exchange:
    session.captured_output.clear()
    reply = session.exchange(request)
    return _Exchange(request, reply, bytes(session.captured_output))


def _compute_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
