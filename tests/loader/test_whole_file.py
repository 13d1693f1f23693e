"""When the whole file is executed, and that its experiments cost nothing when it is."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fdkit.course.exercise import read_kit
from fdkit.harness import loader
from fdkit.harness.faults import StatementTimeoutError
from fdkit.harness.loader import LoadOptions, Program

# Only the whole file gives 42.
SET_UP = "T = []\ndef fill(table): table.append(42)\nfill(table=T)\ndef f(): return sum(T)\n"
ANSWER = """
import torch
EPS = 1e-6
class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.root = x.sqrt()
        return ctx.root
def g(x): return Root.apply(x + EPS)
def f(x): return g(x).mean()
"""


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr(loader, "EXPERIMENT_SECONDS", 0.05)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))


def load_whole_file(code, **options):
    return Program("a.py", code.encode(), LoadOptions(is_whole_file=True, **options)).load("f")


@pytest.mark.parametrize(
    "experiment",
    [
        "while True: pass",
        "import time\ntime.sleep(10**6)",
        "while True:\n    try: sum(range(100))\n    except Exception: pass",
        "1 / 0",
        "raise SystemExit",
        "import torch\ntorch.set_grad_enabled(False)",
        "print('noise')",
    ],
)
def test_experiment_does_not_affect_whole_file(experiment, capsys):
    function = load_whole_file(f"{experiment}\n{SET_UP}{experiment}")

    assert function() == 42
    assert torch.is_grad_enabled()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("exercise", read_kit().values(), ids=list(read_kit()))
def test_provided_code_needs_no_second_run_as_whole_file(exercise):
    functions = exercise.plan.functions
    options = LoadOptions(graded_names=functions)

    program = Program("a.py", exercise.solution_path.read_bytes(), options)

    assert list(filter(program.may_differ_as_whole_file, functions)) == []


def test_loop_is_interrupted_outside_main_thread():
    with ThreadPoolExecutor() as executor:
        function = executor.submit(load_whole_file, f"while True: abs(1)\n{SET_UP}").result()

    assert function() == 42


def test_needed_statement_gets_more_time_than_experiment():
    code = "import time\n" + SET_UP.replace("table.append", "time.sleep(0.2), table.append")

    assert load_whole_file(code)() == 42


def test_interrupted_statement_is_reported_as_cause():
    code = "def wait():\n    while True: pass\nN = wait()\ndef f(): return N"
    function = load_whole_file(code, statement_seconds=0.1)

    with pytest.raises(StatementTimeoutError, match="timeout of 0.1 s"):
        function()


@pytest.mark.parametrize(
    "experiment",
    [
        "for step in range(100): print(f(torch.rand(3)), g(torch.rand(3)), EPS)",
        "torch.manual_seed(0)\ntorch.backends.cudnn.benchmark = True",
        "import torch\nimport matplotlib.pyplot as plt\nplt.plot([1])",
        "torch.autograd.gradcheck(Root.apply, torch.ones(1))",
        "class Net(torch.nn.Module):\n    def __init__(self): self.mean = 0\nNet().train()",
        "x = torch.ones(3)\nx.requires_grad = True\nf(x).backward()\nx.grad.zero_()",
    ],
)
def test_ordinary_experiment_causes_no_second_run(experiment):
    program = Program("a.py", (ANSWER + experiment).encode())

    assert not program.may_differ_as_whole_file("f")


@pytest.mark.parametrize(
    "expression", ["torch.compile(g)", "torch.compile(mode='max-autotune')(g)", "g"]
)
def test_compiled_function_runs_eagerly(expression):
    code = f"import torch\n@torch.compile\ndef g(): pass\ndef f(): return {expression}"

    assert Program("a.py", code.encode()).load("f")().__code__.co_name == "g"


def test_default_dtype_applies_to_methods():
    code = "import torch\ntorch.set_default_dtype(torch.float64)\n"
    code += "class f:\n    def create(self): return torch.eye(1)"

    assert Program("a.py", code.encode()).load("f")().create().dtype == torch.float64
