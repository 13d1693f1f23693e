"""Escape untrusted text for a terminal, for Markdown and for a GitHub Actions log."""

import os
import re
from pathlib import Path

MAX_SUMMARY_BYTES = 1_000_000  # GitHub discards a step summary that exceeds 1 MiB


def escape_control_characters(text: str, allowed: str = "\n\t") -> str:
    """Return `text` with each unprintable character outside `allowed` as an escape sequence."""
    unprintable = (char for char in set(text) if not char.isprintable() and char not in allowed)
    escape_sequences = {ord(char): repr(char)[1:-1] for char in unprintable}
    return text.translate(escape_sequences) if escape_sequences else text


def escape_line(text: str) -> str:
    """Escape control characters, and disable GitHub Actions log commands by inserting a space."""
    visible = escape_control_characters(text, allowed="")
    return re.sub(r"(?<=:)(?=:)|(?<=##)(?=\[)", " ", visible)


def escape_lines(text: str) -> str:
    """Apply `escape_line` to each line of `text`, keeping the newlines."""
    return "\n".join(map(escape_line, text.split("\n")))


def escape_markdown(text: str) -> str:
    """Return `text` as one line, with Markdown and HTML syntax as character references."""
    return re.sub(r"[^\w ,-]|_", lambda match: f"&#{ord(match[0])};", escape_line(text))


def format_markdown_table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Return the lines of a table. Apply `escape_markdown` to untrusted cells first."""
    separator = ["---"] * len(header)
    return [f"| {' | '.join(cells)} |" for cells in (header, separator, *rows)]


def format_github_annotation(level: str, message: str, **properties: object) -> str:
    """Return a log command of `level` "error", "warning" or "notice", without empty properties."""
    encoded_properties = ",".join(
        f"{key}={_percent_encode(str(value), '%:,')}" for key, value in properties.items() if value
    )
    return f"::{level} {encoded_properties}::{_percent_encode(message, '%')}"


def append_job_summary(rows: list[str]) -> None:
    """Append as many Markdown `rows` as fit in MAX_SUMMARY_BYTES to the job summary, if any."""
    content = "".join(f"{row}\n" for row in rows).encode()
    byte_count = content.rfind(b"\n", 0, MAX_SUMMARY_BYTES) + 1
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("ab") as summary:
            summary.write(content[:byte_count])


def _percent_encode(text: str, reserved: str) -> str:
    return "".join(f"%{ord(char):02X}" if char in reserved else char for char in escape_line(text))
