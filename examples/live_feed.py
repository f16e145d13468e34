"""Turns a feed of trades into minute bars with a ranked factor, as Parquet files in a folder.

Kill it at any point and start it again: each result is written exactly once.

    live_feed.py results --broker localhost:9092 --topic trades
    live_feed.py results --replay trades.parquet

A message is JSON, such as {"ts": 1381152600000, "symbol": "IBM", "price_e4": 1815200, "size": 100},
with milliseconds since 1970 and the price times 10,000. Kafka needs `pip install confluent-kafka`.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import polars as pl
from tqdm import tqdm

from polars_topn import Engine, topn

SCHEMA = pl.Schema(
    {"ts": pl.Datetime("ms", "UTC"), "symbol": pl.String, "price_e4": pl.Int64, "size": pl.Int64}
)
LATENESS = timedelta(seconds=2)
BATCH = 2000

# Some trades, the offsets after them, and whether the feed has no more for now.
Batch = tuple[pl.DataFrame, dict[str, int], bool]
log = logging.getLogger("live_feed")


def query(trades: pl.LazyFrame) -> pl.LazyFrame:
    """The mean return of the five busiest of the last 30 minutes, ranked across symbols."""
    price, size = pl.col("price_e4") / 10_000, pl.col("size")
    busy = topn(pl.col("close").pct_change()).mavg("volume", 30, 5, ascending=False)
    return (
        trades.filter(size > 0)
        .group_by_dynamic("ts", every="1m", group_by="symbol")
        .agg(open=price.first(), close=price.last(), volume=size.sum())
        .with_columns(busy=busy.over("symbol"))
        .with_columns(rank=pl.col("busy").rank().over("ts"))
    )


def from_file(path: Path, offsets: dict[str, int]) -> Iterator[Batch]:
    trades, done = pl.read_parquet(path, columns=SCHEMA.names()).cast(SCHEMA), offsets.get("", 0)
    with tqdm(total=trades.height, initial=done, unit=" trades", unit_scale=True) as progress:
        for rows in trades.slice(done).iter_slices(BATCH):
            done += rows.height
            yield rows, {"": done}, False
            progress.update(rows.height)
    yield trades.clear(), {"": done}, True


def from_kafka(broker: str, topic: str, offsets: dict[str, int]) -> Iterator[Batch]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException
    from confluent_kafka import TopicPartition as Partition

    settings = {"bootstrap.servers": broker, "group.id": "live_feed", "enable.partition.eof": True}
    # The snapshot has the offsets. If Kafka no longer has their rows, that must be an error.
    consumer = Consumer(settings | {"enable.auto.commit": False, "auto.offset.reset": "error"})
    queues = {n: deque() for n in consumer.list_topics(topic, timeout=30).topics[topic].partitions}
    if not queues:
        raise SystemExit(f"{broker} has no topic {topic!r}")
    consumer.assign([Partition(topic, n, offsets.get(str(n), OFFSET_BEGINNING)) for n in queues])
    behind = set(queues)
    while True:
        messages = consumer.consume(BATCH, timeout=0.2)
        for message in messages:
            if not message.error():
                behind.add(message.partition())
                queues[message.partition()].append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                behind.discard(message.partition())
            else:
                raise KafkaException(message.error())
        # A backlog comes one partition at a time, so merge them in the order of sending.
        trades = []
        while any(queues.values()) and all(queues[n] for n in behind):
            message = min(filter(None, queues.values()), key=lambda q: q[0].timestamp()).popleft()
            offsets = offsets | {str(message.partition()): message.offset() + 1}
            trades += parse(message.value())
        frame = pl.DataFrame(trades, SCHEMA | {"ts": pl.Int64}, orient="row")
        yield frame.cast(SCHEMA), offsets, not (messages or behind)


def parse(text: bytes | None) -> list[list[object]]:
    try:
        trade = json.loads(text)
        ts, symbol, price, size = row = [trade[name] for name in SCHEMA]
        if type(symbol) is str and all(
            type(n) is int and abs(n) < 2**47 for n in (ts, price, size)
        ):
            return [row]
    except (ValueError, KeyError, TypeError):
        pass
    log.warning("skipped a message that is no trade: %r", text)
    return []


class Output:
    """A file gets its name only after the snapshot that follows its rows has been saved."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.snapshot = folder, folder / "engine.snapshot"

    def restore(self) -> Engine:
        def on_late(rows: pl.DataFrame) -> None:
            for row in rows.iter_rows(named=True):
                log.warning("left out a late trade: %s", row)

        options = {"time": "ts", "lateness": LATENESS, "max_jump": "5d", "on_late": on_late}
        if not self.snapshot.exists():
            Engine(query, SCHEMA, **options).save(self.snapshot, {"files": 0, "offsets": {}})
        engine = Engine.load(self.snapshot, query, **options)
        self.publish(engine.position["files"])
        return engine

    def write(self, engine: Engine, results: pl.DataFrame, offsets: dict[str, int]) -> None:
        files = engine.position["files"] + (results.height > 0)
        if results.height:
            with (self.folder / f"{files:09}.pending").open("wb") as file:
                results.write_parquet(file)
                file.flush()
                os.fsync(file.fileno())
        engine.save(self.snapshot, {"files": files, "offsets": offsets})
        self.publish(files)

    def publish(self, number: int) -> None:
        if (pending := self.folder / f"{number:09}.pending").exists():
            pending.replace(pending.with_suffix(".parquet"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--broker")
    source.add_argument("--replay", type=Path, help="a Parquet file of trades")
    parser.add_argument("--topic", default="trades")
    parser.add_argument("--save-every", type=float, default=1.0, metavar="SECONDS")
    parser.add_argument("--stop-when-quiet", action="store_true")
    given = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")

    output = Output(given.folder)
    engine, results, saved_at = output.restore(), [], time.monotonic()
    offsets = engine.position["offsets"]
    batches = (
        from_file(given.replay, offsets)
        if given.replay
        else from_kafka(given.broker, given.topic, offsets)
    )
    for trades, offsets, is_quiet in batches:
        results.append(engine.push(trades))
        if is_quiet:
            results.append(engine.advance(datetime.now(timezone.utc) - LATENESS))
        stops = is_quiet and (given.replay or given.stop_when_quiet)
        if stops or time.monotonic() - saved_at >= given.save_every:
            output.write(engine, pl.concat(results), offsets)
            results, saved_at = [], time.monotonic()
        if stops:
            return


if __name__ == "__main__":
    main()
