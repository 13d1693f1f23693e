"""List, read and write files. A write is atomic: a kill or a full disk leaves no partial file."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .errors import KitError


def write_atomically(
    path: Path, content: str | bytes, durable: bool = False, private: bool = False
) -> None:
    """Replace `path` with `content`, or leave it unchanged.

    If `durable`, call fsync first. If `private`, only the owner can read the file.
    """
    open_with_mode = partial(os.open, mode=0o600 if private else 0o666)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary_path, "wb", opener=open_with_mode) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise KitError(f"Cannot write {path}: {error.strerror}.") from error


def create_private_directory(path: Path) -> None:
    """Create `path` with mode 0o700. An existing directory keeps its mode."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise KitError(f"Cannot create the directory {path}: {error.strerror}.") from error


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the files below it except caches and hidden files."""
    if not path.is_dir():
        return [path] if path.exists() else []
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
    )


def read_files(root: Path, paths: Iterable[Path]) -> dict[str, bytes]:
    """Return the content of each of `paths`, by its POSIX path relative to `root`."""
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
