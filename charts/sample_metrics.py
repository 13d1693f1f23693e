"""Plot the lab's strips for five presses at each dimension of the bench."""

from pathlib import Path

from assignment import bench
from lab.chart import write_chart
from lab.press import run_presses
from lab.submission import Submission

SEED = 0


def draw(submission: Path, output_directory: Path) -> list[Path]:
    """Write strips_d<d>.png for each dimension d, and return the paths.

    Args:
        submission: The .py file or notebook that defines the sample metrics. It runs unconfined.
        output_directory: The directory of the charts. It is created if necessary.
    """
    loaded_submission = Submission(submission)
    chart_paths = []
    for d in bench.SETTINGS:
        presses = run_presses(loaded_submission, d, SEED)
        chart_paths.append(write_chart(output_directory, d, SEED, presses))
    return chart_paths
