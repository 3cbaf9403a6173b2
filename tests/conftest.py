import pytest

from adjoint.driver import pipeline

pipeline.settings.verify = True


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
