import importlib.util
import linecache
import textwrap
from unittest import mock

import pytest

from adjoint.backends.llvm import jit
from adjoint.driver import dispatch, pipeline, specialization


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A cache directory that does not exist yet."""
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Session:
    """Stands in for a series of processes: each `start` forgets what was compiled, and imports a model afresh."""

    def __init__(self, path, monkeypatch):
        self.path, self.monkeypatch = path, monkeypatch
        self.differentiate, self.optimized = mock.Mock(wraps=pipeline.differentiate), mock.Mock(wraps=jit.optimized)
        self.specialize = mock.Mock(wraps=specialization.specialize)
        monkeypatch.setattr(specialization, "specialize", self.specialize)
        monkeypatch.setattr(pipeline, "differentiate", self.differentiate)
        monkeypatch.setattr(jit, "optimized", self.optimized)
        monkeypatch.setattr(pipeline.settings, "verify", False)

    def start(self, source):
        self.monkeypatch.setattr(dispatch, "_dispatchers", {})
        for stage in (self.specialize, self.differentiate, self.optimized):
            stage.reset_mock()
        self.path.write_text("import math\nimport numpy as np\n" + textwrap.dedent(source))
        linecache.cache.pop(str(self.path), None)
        model = importlib.util.module_from_spec(importlib.util.spec_from_file_location("model", self.path))
        exec(compile(self.path.read_text(), str(self.path), "exec"), vars(model))
        return model

    @property
    def work(self):
        """How many of the three stages have run. Each level of the cache saves one more."""
        return self.specialize.called + self.differentiate.called + self.optimized.called


@pytest.fixture
def session(tmp_path, monkeypatch):
    return Session(tmp_path / "model.py", monkeypatch)
