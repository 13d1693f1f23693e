"""Run the autograder zip's own scripts in Gradescope's directory layout."""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from fdkit.release import gradescope
from tests.kit import prepend_to_function, run_command
from tests.processes import measure_peak_memory
from tests.release.environments import SITE_PACKAGES, create_environment
from tests.release.releases import (
    JITTER_ANSWER,
    collect_hidden_failure_messages,
    get_expected_total,
    publish_release,
)

pytestmark = pytest.mark.slow

MEBIBYTE = 1 << 20

# Executes its arguments as a command, with the Landlock system call reported as unimplemented.
WITHOUT_LANDLOCK_SCRIPT = """
import errno, os, sys, pyseccomp as seccomp
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def root():
    """The equivalent of /autograder. Other users can enter it, unlike pytest's directories."""
    with tempfile.TemporaryDirectory() as directory_name:
        root = Path(directory_name)
        root.chmod(0o755)
        publish_release(gradescope, root)
        with zipfile.ZipFile(root / "autograder.zip") as archive:
            assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
            archive.extractall(root / "source")
        (root / "autograder.zip").unlink()
        shutil.copy(root / "source/run_autograder", root)
        create_environment(root / "venv")  # so that setup.sh has nothing to download
        run_command("bash", root / "source/setup.sh")
        yield root


def submit_files(root, files):
    shutil.rmtree(root / "submission", ignore_errors=True)
    (root / "submission").mkdir()
    for filename, code in files.items():
        (root / "submission" / filename).write_text(code)


def read_gradescope_results(root):
    return json.loads((root / "results/results.json").read_text())


def install_world_readable_python(directory):
    """Copy this interpreter, which may be private to its owner, unlike Gradescope's."""
    shutil.rmtree(directory)
    (directory / "bin").mkdir(parents=True)
    shutil.copy(sys.executable, directory / "bin/python")
    link_or_copy_tree(Path(sys.base_prefix, "lib"), directory / "lib")
    standard_library = directory / f"lib/python3.{sys.version_info.minor}"
    site_packages = standard_library / "site-packages"
    shutil.rmtree(site_packages, ignore_errors=True)
    link_or_copy_tree(SITE_PACKAGES, site_packages)
    for path in site_packages.glob("*fd_loss_kit*.pth"):
        path.unlink()
    (standard_library / "dist-packages").symlink_to("site-packages")


def link_or_copy_tree(source, destination):
    if run_command("cp", "-al", source, destination, status=None).returncode != 0:
        shutil.rmtree(destination, ignore_errors=True)
        run_command("cp", "-a", source, destination)


def test_results_have_score_and_visibility_within_memory_limit(root):
    submit_files(root, {"fd_loss (1).py": JITTER_ANSWER.source})
    hidden_messages = collect_hidden_failure_messages()

    peak_bytes = measure_peak_memory(["bash", root / "run_autograder"])

    results = read_gradescope_results(root)
    tests = results["tests"]
    assert results["score"] == get_expected_total("jitter")
    assert sum(test["score"] for test in tests) == pytest.approx(
        get_expected_total("jitter"), abs=0.02
    )
    assert sum(test["max_score"] for test in tests) == pytest.approx(100, abs=0.01)
    visibilities = {(test["tags"][0] == "T0", test["visibility"]) for test in tests}
    assert visibilities == {(True, "visible"), (False, "after_published")}
    assert JITTER_ANSWER.mistake.message in tests[0]["output"]
    # The staff's failure messages contain expected values of hidden tests.
    assert hidden_messages
    for message in hidden_messages:
        assert json.dumps(message).strip('"') not in json.dumps(results)
    if "+cpu" in next(SITE_PACKAGES.glob("torch-*")).name:
        assert 200 * MEBIBYTE < peak_bytes < 768 * MEBIBYTE


@pytest.mark.parametrize("files", [{}, {"essay.pdf": "%PDF"}, {"fd_loss.ipynb": "{"}])
def test_submission_without_code_scores_zero_with_explanation(root, files):
    submit_files(root, files)

    run_command("bash", root / "run_autograder")

    results = read_gradescope_results(root)
    assert results["score"] == 0
    assert "Nothing could be graded" in results["output"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user ID")
def test_file_permissions_isolate_student_code_without_landlock(root):
    script = root / "run_autograder"
    command = [sys.executable, "-c", WITHOUT_LANDLOCK_SCRIPT, "bash", script]
    install_world_readable_python(root / "venv")
    solution_path = root / "source/kit/solution/fd_loss.py"

    for answer, expected_score in [
        (
            prepend_to_function("import numpy.fft", answer=JITTER_ANSWER.source),
            get_expected_total("jitter"),
        ),
        (prepend_to_function(f"open('{solution_path}')"), get_expected_total("denied")),
        (prepend_to_function(f"open('{root}/x', 'w')"), get_expected_total("denied")),
    ]:
        submit_files(root, {"fd_loss.py": answer})
        run_command(*command)
        assert read_gradescope_results(root)["score"] == expected_score

    # If other users can read the kit, the grader gives no score.
    (root / "source").chmod(0o755)
    script.write_text(script.read_text().replace("chmod 700 source", "chmod 700"))
    process = run_command(*command, status=2)
    assert "can read" in process.stderr
    assert "score" not in read_gradescope_results(root)
