import os

import dask
import pytest
from distributed import Client, LocalCluster

from polars_topn.distributed import _run, _sharded

# Workers inherit it. No S3 client may look for credentials beyond those that it is given.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def cluster():
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        # Otherwise Dask gives up on a worker that is killed twice in fifteen seconds.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"allowed_failures": 99}, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setattr(_run, "ROWS_PER_PIECE", 170)
    monkeypatch.setattr(_sharded, "BATCHES_PER_GENERATION", 7)
    cluster.wait_for_workers(2, timeout=60)
    return cluster
