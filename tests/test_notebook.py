"""IPython: cells, `%autoreload`, the magic and what is displayed."""

import html
import json
import re
import subprocess
import sys

import pytest

pytest.importorskip("IPython")

# Runs cells in a shell of its own, and prints each one's text and HTML, or its exception.
SHELL = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
shell, found = InteractiveShell.instance(), {}
for name, cell in json.load(sys.stdin).items():
    with capture_output():
        outcome = shell.run_cell(cell, store_history=True)
    data = shell.display_formatter.format(outcome.result)[0]
    found[name] = {"error": str(outcome.error_in_exec or outcome.error_before_exec or ""), **data}
print(json.dumps(found))
"""

MODEL = """
import adjoint as ad
def helper(x):
    return x * x
def loss(x):
    return 2.0 * helper(x)
def untouched(x):
    return sum(x * k for k in (1, 2))
class Spring:
    def energy(self, x):
        return x * x
@ad.differentiable
def marked(x):
    return x * x
"""


def edit(old, new):
    """A cell that changes the module, with a time that no reload can miss."""
    return f"save(open('model.py').read().replace({old!r}, {new!r}))"


CELLS = {
    "start": f"""%load_ext autoreload
%autoreload 2
%load_ext adjoint
import itertools, os, sys, time
import numpy as np, adjoint as ad
sys.path.insert(0, os.getcwd())
def save(text, clock=itertools.count(int(time.time()), 10)):
    with open("model.py", "w") as file:
        file.write(text)
    os.utime("model.py", (next(clock),) * 2)
save({MODEL!r})""",
    "define": "def inner(x): return x * x\ndef outer(x): return 2.0 * inner(x)\nd = ad.grad(outer)\nd(1.0)",
    "redefine": "%pwd\ndef inner(x): return x**3\nd(1.0)",
    "timed": "%%time\ndef timed(x): return x**4\nad.grad(timed)(1.0)",
    "timed line": "%time y = ad.grad(lambda x: 3.0 * x)(1.0)\ny",
    "relax": """def relax(u, k, *, note="<script>"):
    # </div><img src=x onerror=alert(1)>
    for i in range(1, len(u)):
        u[i] = k * u[i - 1] * u[i]
    return u[-1]
u = np.ones(3)""",
    "uncalled": "d_relax = ad.grad(relax)\nd_relax",
    "magic": "%adjoint relax(u, 2.0)",
    "explain": "%adjoint --explain --argnums 0, 1 relax(u, k=2.0, note=f'{u}')",
    "forward": "%adjoint --mode forward outer",
    "not run": "u.tolist()",
    "called": "d_relax(np.ones(5), 2.0)\nd_relax",
    "wrong option": "%adjoint --mode sideways outer(1.0)",
    "wrong argnums": "%adjoint --argnums 3 outer(1.0)",
    "refused": "%adjoint outer(u)",
    "import": "import model\nfrom model import loss, marked, Spring\nd = ad.grad(loss)\nd(1.0), marked.grad(1.0)",
    "edit helper": edit(
        "helper(x):\n    return x * x", "helper(x):\n    # Cubic.\n    if x > 9: x = 9.0\n    return (x\n  ** 3)"
    ),
    "helper": "d(1.0)",
    "moved": "ad.grad(model.untouched)(1.0)",
    "edit method": edit(
        "self, x):\n        return x * x", "self, x):\n        return added(x)\ndef added(x):\n    return 5.0 * x"
    ),
    "method": "ad.grad(Spring().energy)(1.0)",
    "edit marked": edit("marked(x):\n    return x * x", "marked(x):\n    return 7.0 * x"),
    "marked": "marked.grad(1.0), marked(1.0), model.marked.grad(1.0), d(1.0)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        command = [sys.executable, "-c", SHELL]
        done = subprocess.run(command, input=json.dumps(CELLS), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def visible(output):
    return html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", output["text/html"], flags=re.DOTALL))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("define", "4.0"),
        ("redefine", "6.0"),
        ("timed", "4.0"),
        ("timed line", "3.0"),
        ("not run", "[1.0, 1.0, 1.0]"),
        ("import", "(4.0, 2.0)"),
        ("helper", "6.0"),
        ("moved", "3.0"),
        ("method", "5.0"),
        ("marked", "(7.0, 7.0, 7.0, 6.0)"),
    ],
)
def test_derivatives_follow_cells_and_files(outputs, cell, expected):
    assert (outputs[cell]["error"], outputs[cell]["text/plain"]) == ("", expected)


def test_the_magic_shows_source_beside_generated_code(outputs):
    assert "def relax_reverse(" in outputs["magic"]["text/plain"]
    for words in ("In[6]", "def relax(u, k", "def relax_reverse(", "</div><img src=x"):
        assert words in visible(outputs["magic"])
    assert not re.search("<script|<img", outputs["magic"]["text/html"])
    assert "def outer_jvp(x, d_x)" in outputs["forward"]["text/plain"]


def test_a_report_marks_activity_and_the_tape(outputs):
    assert "u: Duplicated, k: Active" in outputs["explain"]["text/plain"]
    assert '<span class="Active">k</span>' in outputs["explain"]["text/html"]
    assert '<span class="Duplicated taped">u</span>' in outputs["explain"]["text/html"]
    assert "cached: " in visible(outputs["explain"]) and "cached: " not in visible(outputs["magic"])


def test_a_derivative_shows_its_code_once_its_types_are_known(outputs):
    assert "def relax(u, k" in visible(outputs["uncalled"]) and "relax_reverse" not in visible(outputs["uncalled"])
    assert "relax_reverse" in visible(outputs["called"])


@pytest.mark.parametrize(
    ("cell", "words"), [("wrong option", "write %adjoint"), ("wrong argnums", "argument 3"), ("refused", "real scalar")]
)
def test_mistakes(outputs, cell, words):
    assert words in outputs[cell]["error"]
