import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def workers():
    """Two worker processes on loopback. Their client is the current one only inside `cluster`."""
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_port=0, dashboard_address=None)
    with LocalCluster(**options) as local, Client(local.scheduler_address, set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(workers):
    workers.wait_for_workers(2)
    with workers.as_current():
        yield workers
