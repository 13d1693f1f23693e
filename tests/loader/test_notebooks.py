"""A notebook gives the grader what it gives under Run All in a Jupyter kernel."""

import sys
from textwrap import dedent

import nbclient
import nbformat
import pytest

from tests.loader.helpers import encode_notebook, list_graded_results

HELPER = "_N = 21\ndef g(): return 2 * _N\n"
HELPER_FILES = {
    "run_helper.py": HELPER,
    "run_main.py": "if __name__ == '__main__':\n    N = 42\n",
    "run_shared.py": "N = 2 * M\n",
}
# After each, `f()` is 42.
NOTEBOOKS = {
    "time": ["%time import math", "%time N = 42.5", "def f(): return math.floor(N)"],
    "timed run": ["%time %run run_helper.py", "def f(): return g()"],
    "time as a value": ["N = %time 40 + 2", "def f(): return N"],
    "time in a function": ["def f():\n    %time print(end='')\n    return 42"],
    "timeit binds nothing": ["N = 42", "%timeit -n1 -r1 N = 0", "def f(): return N"],
    "capture": ["%%capture output\nN = 42", "def f(): return N"],
    "run": ["%run run_helper.py", "_N = 0", "def f(): return g()"],
    "run without a suffix": ["def g(): return 0", "%run ./run_helper", "def f(): return g()"],
    "run as main": ["%run run_main.py", "def f(): return N"],
    "run in the namespace": ["M = 21", "%run -i run_shared.py", "def f(): return N"],
    "writefile": [f"%%writefile one.py\n{HELPER}", "import one", "def f(): return one.g()"],
    "writefile and run": [f"%%writefile two.py\n{HELPER}", "%run two.py", "def f(): return g()"],
    "writefile appends": [
        "%%writefile three.py\nN = 21\n",
        "%%writefile -a three.py\nN *= 2\n",
        "from three import N\ndef f(): return N",
    ],
    "writefile is not executed": ["def f(): return 42", "%%writefile old.py\ndef f(): return 0"],
    "main guard": ["if __name__ == '__main__':\n    N = 42\nelse:\n    N = 0", "def f(): return N"],
    "main flag": ["IS_MAIN = '__main__' == __name__", "def f(): return 42 * IS_MAIN"],
    "display": ["def f():\n    display()\n    return 42"],
    "magic in a string": ["!true\nT = '''\n%time x\n'''", "def f(): return len(T) + 33"],
}


@pytest.fixture
def directory(tmp_path):
    for name, source in HELPER_FILES.items():
        (tmp_path / name).write_text(source)
    return tmp_path


@pytest.fixture(autouse=True)
def restore_finders(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))


@pytest.mark.parametrize("case", NOTEBOOKS)
def test_notebook_gives_expected_result_and_writes_no_file(case, directory):
    content = encode_notebook(*NOTEBOOKS[case])

    results = list_graded_results("a.ipynb", content, directory=directory)

    assert 42 in results
    assert {path.name for path in directory.iterdir()} == set(HELPER_FILES)


@pytest.mark.slow
def test_jupyter_kernel_gives_same_results(directory):
    sources = [
        source
        for case, cells in NOTEBOOKS.items()
        for source in ["%reset -f", *map(dedent, cells), f"print({case!r}, f())"]
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))

    nbclient.execute(notebook, cwd=str(directory), kernel_name="python3")

    result_cells = [cell for cell in notebook.cells if cell.source.startswith("print(")]
    # The kernel may split one line between outputs.
    texts = ["".join(item.get("text", "") for item in cell.outputs) for cell in result_cells]
    last_lines = [text.splitlines()[-1] for text in texts]
    assert last_lines == [f"{case} 42" for case in NOTEBOOKS]


@pytest.mark.parametrize(
    "rebinding",
    ["all = []", "from numpy import *", "def all(): pass", "math = 1", "import cmath as math"],
)
@pytest.mark.parametrize("index", range(4))
def test_validator_ignores_rebinding_in_any_cell(rebinding, index):
    sources = [
        "import math",
        """
        def _check(values):
            if all(map(math.isnan, values)) or math.floor(0.5):
                raise ValueError
        """,
        "def f(): return _check([1.0]) or 42",
    ]
    sources.insert(index, rebinding)

    assert set(list_graded_results("a.ipynb", encode_notebook(*sources))) == {42}


def test_own_function_sees_rebound_builtin():
    sources = ["def f(): return abs(-42) * -1", "from operator import pos as abs"]

    assert list_graded_results("a.ipynb", encode_notebook(*sources)) == [42]
