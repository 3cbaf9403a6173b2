import pytest

from adjoint import pipeline

pipeline.settings.verify = True


@pytest.fixture(params=["python", "native"])
def backend(request):
    return request.param
