"""Replays trades through a live engine, is killed on the way, restores, and goes on.

The file is Parquet in order of time, with the columns ts, symbol, size and price_e4 (the price
times 10,000).
"""

from __future__ import annotations

import argparse
import multiprocessing
import tempfile
import threading
import time
from pathlib import Path

import polars as pl
from tqdm import tqdm

from polars_topn import Engine, replay, stream, topn

SAVES = 20

# tqdm's own lock is a system semaphore, which a killed process would leave behind.
tqdm.set_lock(threading.RLock())


def query(trades: pl.LazyFrame) -> pl.LazyFrame:
    """The VWAP of the ten largest trades of the last five minutes, and the day's high."""
    price = pl.col("price_e4") / 10_000
    large_vwap = topn(price).tmwavg("ts", "size", "size", "5m", 10, ascending=False)
    return trades.filter(pl.col("size") > 0).select(
        "ts",
        "symbol",
        large_vwap=large_vwap.over("symbol"),
        high=price.cum_max().over("symbol", pl.col("ts").dt.date()),
    )


def consume(source: Path, folder: Path) -> None:
    trades, snapshot = pl.read_parquet(source), folder / "engine.snapshot"
    engine = (
        Engine.load(snapshot, query)
        if snapshot.exists()
        else Engine(query, trades.schema, time="ts")
    )
    saved_at, results = engine.rows_seen, []
    with tqdm(total=trades.height, initial=saved_at, unit=" trades", unit_scale=True) as progress:
        for rows in replay(trades.slice(saved_at), "ts"):
            results.append(engine.push(rows))
            progress.update(rows.height)
            if (
                engine.rows_seen - saved_at >= trades.height / SAVES
                or engine.rows_seen == trades.height
            ):
                # Results first: after a kill between the two, the same file is written again.
                pl.concat(results).write_parquet(folder / f"{saved_at:012}.parquet")
                engine.save(snapshot)
                saved_at, results = engine.rows_seen, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trades", type=Path)
    source = parser.parse_args().trades
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        consumer = multiprocessing.get_context("spawn").Process(
            target=consume, args=(source, folder)
        )
        consumer.start()
        while consumer.is_alive() and len(list(folder.glob("*.parquet"))) < SAVES // 3:
            time.sleep(0.01)
        consumer.kill()
        consumer.join()
        print("\nKilled. Restoring from the last snapshot.")
        consume(source, folder)
        live = pl.read_parquet(folder / "*.parquet")
    print(live.tail())
    is_same = live.equals(stream(pl.scan_parquet(source), query, time="ts").collect())
    print(f"{live.height:,} results. Equal to one unbroken pass, bit for bit: {is_same}")


if __name__ == "__main__":
    main()
