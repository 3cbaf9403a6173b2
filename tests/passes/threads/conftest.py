import pytest

from adjoint.runtime import threads
from adjoint.support.settings import settings


@pytest.fixture(autouse=True)
def no_threads_asked_for(monkeypatch):
    monkeypatch.setattr(settings, "splits_arrays", False)
    monkeypatch.setattr(threads.thread_count, "value", 0)
