import errno
import os
import stat
import threading

import pytest

from adjoint.cache import store


def key(number):
    return f"{number:064x}"


def test_what_is_written_is_read_and_only_the_user_can_see_it(folder):
    assert store.read(key(1)) is None
    store.write(key(1), b"code")
    assert store.read(key(1)) == b"code"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data + b"\0", lambda data: data[:40] + b"!" * 8]
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    store.write(key(1), b"sixteen of bytes")
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert store.read(key(1)) is None
    store.write(key(1), b"again")
    assert store.read(key(1)) == b"again"


def test_an_entry_under_another_name_is_a_miss(folder):
    store.write(key(1), b"code")
    (folder / f"{key(1)}.code").rename(folder / f"{key(2)}.code")
    assert store.read(key(2)) is None


def test_an_entry_that_others_could_have_written_is_a_miss(folder, monkeypatch):
    store.write(key(1), b"code")
    store.write(key(2), b"code")
    (folder / f"{key(1)}.code").chmod(0o666)
    assert store.read(key(1)) is None
    somebody_else = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: somebody_else)
    assert store.read(key(2)) is None


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_an_entrys_place_is_a_miss(folder, make):
    folder.mkdir()
    make(folder / f"{key(1)}.code")
    assert store.read(key(1)) is None
    store.write(key(1), b"code")
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(("step", "code"), [("open", errno.EROFS), ("replace", errno.ENOSPC)])
def test_a_failed_write_leaves_the_old_entry_and_nothing_else(folder, monkeypatch, step, code):
    def fail(*args):
        raise OSError(code, os.strerror(code))

    store.write(key(1), b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, step, fail)
        store.write(key(1), b"new")
    assert store.read(key(1)) == b"old"
    assert len(list(folder.iterdir())) == 1


def test_a_file_in_the_directorys_place_is_left_alone(folder):
    folder.write_text("mine")
    store.write(key(1), b"code")
    assert store.read(key(1)) is None
    assert folder.read_text() == "mine"


def test_the_size_is_bounded_and_what_is_in_use_stays(folder, monkeypatch):
    monkeypatch.setenv("ADJOINT_CACHE_LIMIT", "20000")
    for number in range(100):
        store.write(key(number), bytes(1000))
        os.utime(folder / f"{key(number)}.code", (number, number))
        assert store.read(key(0)) is not None
        assert sum(entry.size for entry in store.entries()) <= 20000
    assert store.read(key(99)) is not None
    assert store.read(key(1)) is None


def test_a_limit_of_zero_turns_the_cache_off(folder, monkeypatch):
    store.write(key(1), b"code")
    monkeypatch.setenv("ADJOINT_CACHE_LIMIT", "0")
    store.write(key(2), b"code")
    assert store.read(key(1)) is None
    assert len(store.entries()) == 1


@pytest.mark.parametrize("text", ["much", "-1", "nan", "inf"])
def test_a_bad_limit_is_an_error(monkeypatch, text):
    monkeypatch.setenv("ADJOINT_CACHE_LIMIT", text)
    with pytest.raises(ValueError, match="ADJOINT_CACHE_LIMIT must be a number of bytes"):
        store.read(key(1))


def test_only_abandoned_partial_files_are_removed(folder):
    folder.mkdir()
    old, recent = (folder / f"{key(number)}.{'0' * 16}.part" for number in (1, 2))
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    store.write(key(3), b"code")
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_reader_never_sees_half_of_a_write():
    payloads = [bytes([number]) * 200_000 for number in range(2)]
    store.write(key(1), payloads[0])
    writers = [
        threading.Thread(target=lambda data=data: [store.write(key(1), data) for _ in range(20)]) for data in payloads
    ]
    for writer in writers:
        writer.start()
    seen = {store.read(key(1)) for _ in range(100)}
    for writer in writers:
        writer.join()
    assert seen <= set(payloads)


def test_the_default_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("ADJOINT_CACHE_DIR", "")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert store.directory() == str(tmp_path / ".cache" / "adjoint")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    assert store.directory() == str(tmp_path / "elsewhere" / "adjoint")
