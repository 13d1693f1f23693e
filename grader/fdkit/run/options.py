"""How to run a batch of submissions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..confine.launch import ForkServer


def ignore_progress(finished_count: int, total_count: int) -> None:
    pass


@dataclass(frozen=True)
class RunOptions:
    jobs: int | None = None  # by default, one for each core
    confined: bool = True
    use_container: bool = False
    cache_directory: Path | None = None
    fresh: bool = False  # write the cache, but do not read it
    private_paths: Sequence[Path] = ()  # besides the kit: what student code must be unable to read
    requirement_ids: Sequence[str] = ()  # the requirements to run; by default, all
    on_progress: Callable[[int, int], None] = ignore_progress
    fork_server: ForkServer | None = None  # one that was started early; by default, a new one
