import pytest

from adjoint.cache import store
from adjoint.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_cache_that_does_not_exist_is_empty(folder, capsys):
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    out = capsys.readouterr().out
    assert f"directory  {folder}\nentries    0\n" in out
    assert "Removed 0 entries" in out
    assert not folder.exists()


def test_clear_removes_the_entries_and_none_of_the_users_files(folder, capsys):
    store.write("0" * 64, bytes(2016))
    (folder / "notes.code").write_text("mine")
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    out = capsys.readouterr().out
    assert "entries    1\nsize       2.0 KiB\nlimit      256.0 MiB\nRemoved 1 entry (2.0 KiB)" in out
    assert [path.name for path in folder.iterdir()] == ["notes.code"]


def test_a_file_in_the_directorys_place_is_reported(folder, capsys):
    folder.write_text("mine")
    assert main(["cache", "clear"]) == 1
    assert "Not a directory" in capsys.readouterr().err


def test_a_bad_limit_is_wrong_usage(monkeypatch, capsys):
    monkeypatch.setenv("ADJOINT_CACHE_LIMIT", "much")
    assert main(["cache", "info"]) == 2
    assert "ADJOINT_CACHE_LIMIT" in capsys.readouterr().err
