import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A cache directory that does not exist yet."""
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
