"""Feeds and queries for the tests of the cluster."""

import os

import factors
import numpy as np
import polars as pl
from polars import col

from polars_topn import staged, topn
from polars_topn.distributed import ShardedEngine

TICKS = factors.ticks(symbols=12, rounds=150).with_columns(sector=pl.col("symbol").str.len_chars())
close, volume = pl.col("close"), pl.col("volume")


def several_stages(frame):
    return (
        frame.filter(volume > 10)
        .rename({"ts": "at"})
        .with_columns(lot=7, gain=close.pct_change().over("symbol", pl.col("at") // 40))
        .with_columns(z=(pl.col("gain") - pl.col("gain").mean()).over("at"))
        .filter(pl.col("z").fill_null(0) < 5)
        .with_columns(
            best=pl.col("z").topn.mindex(9, 2).over("symbol"), per_lot=close / pl.col("lot")
        )
        .with_columns(total=close.cum_sum().over("sector"), place=close.rank().over("at", "sector"))
        .select("symbol", "z", "best", "per_lot", "total", "place")
    )


QUERIES = [factors.twenty_factors, factors.busiest_minutes, factors.alpha_001, several_stages]


TOTAL = volume.cum_sum().over("symbol").alias("total")


def dying_once(marker):
    """Alpha 1, with a step that kills the first worker that gets halfway."""
    parent = os.getpid()

    def die(times):
        if os.getpid() != parent and len(times) and times.max() > 70 and not marker.exists():
            marker.touch()
            os._exit(1)
        return times

    def query(frame):
        counted = pl.col("ts").cum_max().over("symbol")
        fatal = counted.map_batches(die, return_dtype=pl.Int64, is_elementwise=True)
        return factors.alpha_001(frame.with_columns(close=close + 0 * fatal))

    return query


def sharded(query, client, folder, shards=3):
    return ShardedEngine(
        query, TICKS.schema, client=client, shards=shards, checkpoints=folder, time="ts"
    )


def trades(rows, seed=0, disorder=0):
    """Uneven times over some days, with rare keys. Rows are up to `disorder` minutes late."""
    rng = np.random.default_rng(seed)
    minutes = rng.choice([0, 0, 1, 2, 7, 300], rows, p=[0.3, 0.2, 0.3, 0.1, 0.08, 0.02]).cumsum()
    minutes -= rng.integers(0, disorder + 1, rows) * (rng.random(rows) < 0.3)
    start = pl.datetime(2024, 3, 9, time_zone="America/New_York")
    symbols = [*"aaaabbbcccddeefg", "a rather long name of a symbol", None]
    return pl.DataFrame(
        {
            "ts": minutes,
            "symbol": pl.Series(rng.choice(symbols, rows).tolist()),
            "venue": pl.Series(rng.choice([*"xyz"], rows), dtype=pl.Enum([*"zyx"])),
            "price": rng.integers(1, 40, rows) / 4,
            "size": rng.integers(0, 9, rows),
        }
    ).with_columns(ts=start + pl.duration(minutes="ts"))


price, size = col("price"), col("size")
SECTORS = pl.LazyFrame({"symbol": [*"abcdef"], "sector": ["oil", "oil", "gas", "tin", "gas", None]})
RATES = trades(300, seed=9).select("ts", rate="price").gather_every(7).lazy()


def windows(frame):
    return frame.filter(size > 0).with_columns(
        busy=topn(price).mavg(size, 6, 2).over("symbol"),
        recent=topn(price).tmsum("ts", size, "30m", 2).over("symbol"),
        best=topn(price).cumindex(2).over("symbol"),
        today=size.cum_sum().over(col("ts").dt.date(), "venue", "symbol"),
        fresh=size.is_first_distinct().over("symbol"),
    )


def ranks(frame):
    rank = price.diff().over("symbol").rank("ordinal").over("ts")
    return frame.pipe(staged(rank=rank, smooth=rank.ewm_mean(span=3).over("venue")))


def waiting_windows(frame):
    return frame.with_columns(
        total=size.rolling_sum_by("ts", "20m").over("symbol"), last=price.shift().over("symbol")
    )


def bars_to_ranks(frame):
    return (
        frame.filter(size > 0)
        .with_columns(gain=price.diff().over("symbol"))
        .group_by_dynamic("ts", every="10m", group_by="symbol")
        .agg(col("gain").last(), size.sum(), price.median())
        .filter(size > 1)
        .with_columns(total=size.cum_sum().over("symbol"))
        .join(SECTORS, on="symbol", how="left")
        .with_columns(rank=col("gain").rank("ordinal").over("ts", "sector"))
    )


def longer_bars(frame):
    return (
        frame.group_by_dynamic("ts", every="5m", period="15m", closed="right", group_by="symbol")
        .agg(size.sum(), price.first())
        .join(SECTORS, on="symbol")
        .group_by_dynamic("ts", every="1h", label="right", group_by="sector")
        .agg(size.sum(), price.last())
        .with_columns(total=size.cum_sum().over("sector"))
    )


def daily_bars(frame):
    return (
        frame.with_columns(day=col("ts").dt.date())
        .with_columns(share=(size / size.sum()).over("ts"))
        .group_by("symbol", "day")
        .agg(col("share").max(), busy=topn(price).avg(size, 3))
        .with_columns(before=col("busy").shift().over("symbol"))
    )


def bars_of_all(frame):
    return (
        frame.join_asof(RATES, on="ts")
        .with_columns(value=(price * col("rate")).cum_sum().over("venue"))
        .group_by_dynamic("ts", every="30m", label="datapoint", include_boundaries=True)
        .agg(col("value").last(), pl.len())
        .with_row_index()
    )


def bars_of_a_period(frame):
    return frame.group_by(hour=col("ts").dt.truncate("1h")).agg(price.last(), size.sum())


OF_TRADES = [
    windows,
    ranks,
    waiting_windows,
    bars_to_ranks,
    longer_bars,
    daily_bars,
    bars_of_all,
    bars_of_a_period,
]
