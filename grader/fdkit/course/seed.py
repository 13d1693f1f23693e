"""Find or draw the course seed, from which the hidden tests draw their inputs."""

import hashlib
import os
import secrets
import sys
from pathlib import Path

from ..errors import KitError
from ..filesystem import write_atomically

SEED_FILENAME = "course-seed.txt"
SEED_VARIABLE = "FDKIT_SEED"


def read_or_draw_seed(path: Path) -> int:
    """Return the seed in the environment, else the one in `path`, drawing it on first use."""
    if text := os.environ.get(SEED_VARIABLE):
        return _parse_seed(text, SEED_VARIABLE)
    try:
        if not path.exists():
            _draw_seed(path)
        return _parse_seed(path.read_text("utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise KitError(
            f"Cannot read or create the course seed in {path}: {error.strerror}. "
            f"Set `seed` in kit.toml, or {SEED_VARIABLE}."
        ) from error


def fingerprint_seed(seed: int) -> str:
    """Return a short digest that tells two seeds apart without revealing either."""
    return hashlib.sha256(f"course seed {seed}".encode()).hexdigest()[:8]


def _draw_seed(path: Path) -> None:
    from filelock import FileLock  # slow to import, and only the first use needs it

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):  # two first uses must agree
        if not path.exists():
            write_atomically(path, f"{secrets.randbits(63)}\n", durable=True, private=True)
            print(
                f"Drew this course's seed and stored it in {path}. Keep it from students, and "
                "copy it to every machine that grades.",
                file=sys.stderr,
            )


def _parse_seed(text: str, origin: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise KitError(f"{origin} must hold the course seed as one integer.") from None
