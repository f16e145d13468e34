"""`run` on S3, as `moto` serves it on the loopback address.

To try another server on this machine, set S3_TEST_ENDPOINT. It must take the keys below.
"""

import os
import uuid

import boto3
import cluster_cases as cases
import obstore
import polars as pl
import pytest
from cluster_cases import TICKS, TOTAL, trades, volume
from moto.server import ThreadedMotoServer
from polars.exceptions import ComputeError
from table import assert_same_bits

from polars_topn import stream
from polars_topn.distributed import _run, _sink, run


@pytest.fixture(scope="module")
def endpoint():
    if given := os.environ.get("S3_TEST_ENDPOINT"):
        yield given
        return
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    def __init__(self, endpoint):
        name, keys = uuid.uuid4().hex, {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
        self.s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
        self.s3.create_bucket(Bucket=name)
        self.name, self.url = name, f"s3://{name}"
        self.options = {"aws_endpoint_url": endpoint, "aws_region": "us-east-1", **keys}
        self.arguments = {"storage_options": self.options, "credential_provider": None}

    def write(self, files):
        for name, frame in files.items():
            frame.write_parquet(f"{self.url}/{name}", **self.arguments)

    def scan(self, path):
        return pl.scan_parquet(f"{self.url}/{path}", **self.arguments)

    def names(self, prefix):
        found = self.s3.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])
        return [each["Key"].removeprefix(prefix) for each in found]

    def run(self, query, source, sink, **options):
        options = {"storage_options": self.options} | options
        run(query, f"{self.url}/{source}", f"{self.url}/{sink}", **options)


@pytest.fixture
def bucket(endpoint):
    return Bucket(endpoint)


def by_all(frame):
    return frame.lazy().sort(pl.all()).collect()


@pytest.mark.parametrize(
    "source", ["in/", "in/day=2024-01-02/", "in/**/*.parquet", "in/day=2024-01-01/v=a/0.parquet"]
)
def test_a_source_has_the_rows_and_columns_that_polars_gives(client, bucket, source):
    a, b, c = TICKS.head(48).iter_slices(16)
    folders = {"day=2024-01-01/v=a": a, "day=2024-01-02/v=a%2Fb": b, "day=2024-01-02/v=c d": c}
    bucket.write({f"in/{folder}/0.parquet": rows for folder, rows in folders.items()})
    bucket.run(TOTAL, source, "out", client=client)
    expected = bucket.scan(source).with_columns(TOTAL)
    assert_same_bits(by_all(bucket.scan("out/")), by_all(expected))


def test_scratch_goes_and_success_comes_last(client, bucket, monkeypatch):
    monkeypatch.setattr(_run, "MOST_READS", 0)
    feed, before_success = trades(400), []
    bucket.write({f"in/{n}.parquet": rows for n, rows in enumerate(feed.iter_slices(150))})
    put = obstore.store.S3Store.put

    def recording(*arguments):
        before_success.extend(bucket.names("a/out[1]/"))
        return put(*arguments)

    monkeypatch.setattr(obstore.store.S3Store, "put", recording)
    options = bucket.options | {"aws_allow_http": "true", "max_retries": 1}
    query = cases.bars_to_ranks
    bucket.run(query, "in/", "a/out[1]/", client=client, time="ts", storage_options=options)
    assert bucket.names("a/out[1]/") == ["_SUCCESS", *before_success]
    urls = [f"{bucket.url}/a/out[1]/{name}" for name in before_success]
    found = pl.scan_parquet(urls, glob=False, **bucket.arguments)
    assert_same_bits(by_all(found), by_all(stream(feed, query, time="ts")))


def test_a_local_source_or_sink_beside_one_on_the_store(client, bucket, tmp_path):
    TICKS.write_parquet(tmp_path / "in.parquet")
    options = {"client": client, "time": "ts", "storage_options": bucket.options}
    run(TOTAL, f"file://{tmp_path}/in.parquet", f"{bucket.url}/out", **options)
    run(TOTAL, f"{bucket.url}/out/", f"file://{tmp_path}/back", **options)
    assert_same_bits(by_all(pl.scan_parquet(tmp_path / "back")), by_all(TICKS.with_columns(TOTAL)))


def test_a_failed_run_removes_what_it_wrote_and_nothing_else(client, bucket):
    bucket.write({"in/0.parquet": TICKS, "out2/0.parquet": TICKS})
    late = pl.when(pl.col("ts") > 140, symbol="A5").then(2**62).otherwise(volume)

    def overflows(frame):
        ranked = frame.with_columns(rank=volume.rank().over("ts"))
        return ranked.with_columns(late.topn.msum("rank", 3, 3).over("symbol"))

    with pytest.raises(ComputeError, match="overflow"):
        bucket.run(overflows, "in/", "out", client=client, time="ts")
    with pytest.raises(FileExistsError, match="`sink`"):
        bucket.run(TOTAL, "in/", "out2", client=client)
    with pytest.raises(FileNotFoundError, match="`source`"):
        bucket.run(TOTAL, "none/", "out", client=client)
    assert bucket.names("") == ["in/0.parquet", "out2/0.parquet"]


def test_data_that_appears_during_a_run_is_kept(client, bucket, monkeypatch):
    bucket.write({"in/0.parquet": TICKS})
    monkeypatch.setattr(_sink.ObjectStore, "begin", lambda *_: bucket.write({"out/theirs": TICKS}))
    with pytest.raises(FileExistsError, match="`sink`"):
        bucket.run(TOTAL, "in/", "out", client=client)
    assert bucket.names("out/") == ["theirs"]
