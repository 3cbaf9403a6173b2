"""The manual's code runs, prints what the page says, and its links lead somewhere.

The `python` blocks of a page are one script, in which `np` and `ad` are imported already. A `text` block right after
one is its output. A block that follows the line `<!-- not run -->` is left out.
"""

import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import adjoint as ad
from adjoint.driver import dispatch
from adjoint.primitives.registry import USER_RULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
OPTIONAL = "torch", "jax", "numba", "dask"


def read(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    return [(found[2], found[3]) for found in BLOCK.finditer(read(page)) if not found[1]]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_code(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(dispatch.forget)
    request.addfinalizer(lambda known=dict(USER_RULES): (USER_RULES.clear(), USER_RULES.update(known)))
    script = types.ModuleType(f"page_{page.stem}")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    vars(script).update(np=np, ad=ad)
    for code, output in blocks_of(page):
        for package in OPTIONAL:
            if re.search(rf"^(import|from) {package}\b", code, re.MULTILINE):
                pytest.importorskip(package)
        # Errors quote the file, and a page calls it model.py.
        file = tmp_path / str(len(list(tmp_path.iterdir()))) / "model.py"
        file.parent.mkdir()
        file.write_text(code, encoding="utf-8")
        exec(compile(code, file, "exec"), vars(script))
        printed = capsys.readouterr().out
        assert output is None or printed.rstrip() == output.rstrip()


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", read(page))
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", read(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", read(PAGES[0]))) == {page.name for page in PAGES[1:]}


def test_every_public_name_is_documented():
    assert not set(ad.__all__) - set(re.findall(r"\w+", " ".join(map(read, PAGES))))
