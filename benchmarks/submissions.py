"""Generate classes of constructed submissions, grade them with the kit, and compare scores."""

import csv
import itertools
import json
import random
from pathlib import Path

from nbformat import v4

from fdkit.course.catalogue import read_catalogue
from fdkit.course.exercise import Exercise, read_exercise
from tests.packing import pack_download

from .timing import FDKIT_COMMAND, time_command

EXERCISE = read_exercise("fd_loss")
SCORE_TOLERANCE = 0.021  # points; the kit rounds each of four tiers to two decimals

# The mistakes that these probes detect return no tensor, modify an input tensor or keep state.
# Their scores depend on whether the tests run in the submission's process, as the baselines' do.
_EXCLUDED_PROBES = ("result", "inputs", "memory")

_EXPERIMENT_TEMPLATE = """import matplotlib.pyplot as plt
values_{index} = []
for step in range(200):
    sample = torch.randn(64, 8)
    distance = frechet_distance(sample.mean(0), sample.T.cov(), torch.zeros(8), torch.eye(8))
    values_{index}.append(float(distance))
print(min(values_{index}))"""

Scores = dict[str, float]  # totals, by student


def generate_sources(
    count: int, incorrect_fraction: float = 0.4, exercise: Exercise = EXERCISE
) -> dict[str, str]:
    """Return `count` distinct source files by student, sampled from the catalogue.

    Every five consecutive students have that `incorrect_fraction`, and the correct answers take
    turns, because their costs differ several-fold. So a prefix is a fair sample.
    """
    catalogue = read_catalogue(exercise)
    correct_answers = itertools.cycle(answer for answer in catalogue if not answer.mistake)
    incorrect_answers = [
        answer
        for answer in catalogue
        if answer.mistake and answer.mistake.probe not in _EXCLUDED_PROBES
    ]
    rng = random.Random(0)
    sources = {}
    for index in range(count):
        is_incorrect = index % 5 < 5 * incorrect_fraction
        answer = rng.choice(incorrect_answers) if is_incorrect else next(correct_answers)
        # The assignment makes each file unique, so that no result comes from the cache.
        sources[f"student-{index:04}"] = f"{answer.source}\nSTUDENT = {index}\n"
    return sources


def build_long_notebook(source: str) -> bytes:
    """Return a notebook with `source`, 60 cells of experiments and prose, and 600 kB of outputs."""
    image = v4.new_output("display_data", {"image/png": "iVBORw0KGgo=" * 2500})
    cells = [
        v4.new_code_cell("!pip install matplotlib\n%matplotlib inline"),
        v4.new_code_cell(source),
    ]
    for index in range(20):
        experiment = _EXPERIMENT_TEMPLATE.format(index=index)
        cells.append(v4.new_markdown_cell(f"## Experiment {index}\n\n{'Some prose. ' * 40}"))
        cells.append(v4.new_code_cell(experiment))
        cells.append(v4.new_code_cell(f"plt.plot(values_{index})\nplt.show()", outputs=[image]))
    return json.dumps(v4.new_notebook(cells=cells)).encode()


def write_moodle_zip(directory: Path, notebooks: dict[str, bytes]) -> Path:
    """Write a Moodle download with a notebook for each student, and return its path."""
    files = {student: {"Untitled3.ipynb": content} for student, content in notebooks.items()}
    return pack_download("moodle", files, directory)


def grade_with_kit(path: Path, output_directory: Path, *options: str) -> tuple[float, Scores]:
    """Run `fdkit grade` on `path`, and return its duration in seconds and the scores."""
    seconds = time_command([*FDKIT_COMMAND, "grade", path, "--out", output_directory, *options])
    return seconds, read_kit_scores(output_directory)


def read_kit_scores(output_directory: Path) -> Scores:
    return read_scores(output_directory / "grades.csv", "student", "total")


def read_requirement_points(output_directory: Path) -> dict[str, float]:
    """Return the points of each requirement in the results.json of `output_directory`, by ID."""
    document = json.loads((output_directory / "results.json").read_bytes())
    return {requirement["id"]: requirement["points"] for requirement in document["requirements"]}


def read_scores(csv_path: Path, student_column: str, score_column: str) -> Scores:
    with csv_path.open(encoding="utf-8-sig") as file:
        return {row[student_column]: float(row[score_column]) for row in csv.DictReader(file)}


def assert_scores_match(label: str, actual: Scores, expected: Scores) -> None:
    """Assert that `actual` has each score in `expected`. `label` names the source of `actual`."""
    mismatches = [
        f"{student}: expected {score}, got {actual.get(student)}"
        for student, score in expected.items()
        if student not in actual or not abs(actual[student] - score) <= SCORE_TOLERANCE
    ]
    if mismatches:
        raise AssertionError(f"The scores from {label} differ: {'; '.join(mismatches)}")
