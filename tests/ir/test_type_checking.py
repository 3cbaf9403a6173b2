"""A misspelt operation, field or function is an error for mypy, rather than a silent change of meaning."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from adjoint import ir

RIGHT = [
    "builder.append(ops.Load([x], checked=True), x.type).in_bounds",
    "builder.map('add', x, x, no_wrap=True)",
    "loop.carried = [x]",
    "ops.is_map(x.op, 'sin') and x.op.traits",
]
WRONG = [
    "ops.Lode([x])",
    "ops.Load([x], chekced=True)",
    "ops.Dim([x])",
    "ops.Dim([x], axis='0')",
    "builder.append(ops.Load([x])).item",
    "builder.map('ad', x, x)",
    "builder.map('add', x, x, nowrap=True)",
    "ops.is_map(x.op, 'sine')",
    "loop.shrot = True",
    "loop.stop = 3",
    "loop.carried.append(x)",
]
HEAD = """from adjoint.ir import operations as ops
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Value
def f(builder: Builder, loop: ops.Loop, x: Value) -> None:
"""


def test_mypy_rejects_just_the_wrong_lines(tmp_path):
    pytest.importorskip("mypy")
    # With only this folder to read, mypy takes seconds.
    shutil.copytree(Path(ir.__file__).parent, tmp_path / "adjoint" / "ir", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "adjoint" / "__init__.py").touch()
    text = HEAD + "".join(f"    {line}\n" for line in WRONG + RIGHT)
    (tmp_path / "sample.py").write_text(text, encoding="utf-8")
    options = "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--no-color-output"
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "sample.py"], cwd=tmp_path, capture_output=True, text=True
    )
    numbers = sorted({int(number) for number in re.findall(r"^sample.py:(\d+): error", done.stdout, re.MULTILINE)})
    assert [text.splitlines()[number - 1].strip() for number in numbers] == WRONG, done.stdout + done.stderr
