import gc
from fnmatch import fnmatch

import pytest

from adjoint.driver import pipeline

pipeline.settings.verify = True

# `make test` leaves these to `make test-slow`. They start other programs, or repeat in machine code what a quicker
# test has checked on the Python back end.
SLOW = [
    "*/distributed/test_cluster.py*",
    "*/test_docs.py*",
    "*/test_examples.py::test_notebooks*",
    "*/diffeq/*backsolve*",
    "*/backends/test_ranges.py*native*",
    "*/specialize/test_programs.py*native*",
    "*::test_second_order*native*",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(fnmatch(item.nodeid, pattern) for pattern in SLOW):
            item.add_marker(pytest.mark.slow)
    # All that collecting has imported stays, so the collector need not scan it again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """No test, nor any process that one starts, touches the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADJOINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ADJOINT_CACHE_LIMIT", raising=False)
        yield


@pytest.fixture(params=["python", "native"])
def backend(request):
    return request.param
