"""Read the answers that were written from the handouts alone.

Each file is named `EXERCISE.toml` or `EXERCISE-anything.toml`, and has `[[answer]]` tables:

- `name`
- `code`, which is appended to the stub; or `cells`, which follow the stub in a notebook
- `helpers` (optional): the source of each helper module, by module name
- `mistakes`: tables of `function`, `what` and `lines`, the text of each faulty line. The optional
  `like` names a catalogue answer with the same mistake; without it, a named mistake is checked
  only for its function, and `pytest -rP` prints it beside `what` for review.
"""

from pathlib import Path

import msgspec

from fdkit.course.exercise import read_exercise
from fdkit.course.stub import generate_stub
from tests.feedback.helpers import create_submission

ANSWER_FILES = sorted(Path(__file__).parent.glob("*.toml"))


def read_answers(path):
    """Return the exercise of the file at `path`, its answers, and a submission for each."""
    exercise = read_exercise(path.stem.partition("-")[0])
    answers = msgspec.toml.decode(path.read_bytes())["answer"]
    stub = generate_stub(exercise)
    submissions = []
    for answer in answers:
        cells = [stub, *answer.get("cells", [answer.get("code")])]
        answer["source"] = "\n".join(cells)
        content, suffix = (cells, "ipynb") if "cells" in answer else (answer["source"], "py")
        helpers = answer.get("helpers", {})
        submissions.append(
            create_submission(content, f"{exercise.name}.{suffix}", answer["name"], **helpers)
        )
    return exercise, answers, submissions
