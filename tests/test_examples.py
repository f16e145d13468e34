import json
import re
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import live_feed
import numpy as np
import polars as pl
import pytest

import bars

ROOT = Path(__file__).parent.parent
CLEAN = "symbol,date,close,volume\n007,2024-01-13,1.5,20\n007,2024-01-02,2.5,\n"


def run(script, *arguments, cwd):
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, cwd=cwd, encoding="utf-8")


def test_the_demo(tmp_path):
    printed = run("demo.py", cwd=tmp_path)
    assert "10,062 bars of 2 symbols" in printed
    assert re.search("96 factors for the 2 bars of 2018-12-31 .* equal the batch", printed)
    assert (tmp_path / "demo.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n\r\n"), {}),
        (
            "Ticker; Date; CLOSE; Volume\n007; 13.01.2024; 1,5; 20\n007; 02.01.2024; 2,5; NA\n",
            {},
        ),
        ('Close, by date\n"Made: 1 May, 2024",,,\n\n' + CLEAN, {}),
        ("sep=;\nPrices;;;\n" + CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace("1.5", '"1,5"').replace("2.5", '"2,500"'), {}),
        (CLEAN.replace(",", ";").replace(".5", ",500"), {"decimal_comma": True}),
        ("date\tsymbol\tvolume\tclose\n1/13/2024\t007\t2e1\t1.5\n1/2/2024\t007\tnull\t2.5\n", {}),
        (
            CLEAN.replace("2024-01-13", "13/1/24").replace("2024-01-02", "2/1/24"),
            {"date_format": "%d/%m/%y"},
        ),
    ],
)
def test_spellings_of_one_file(tmp_path, text, options):
    (tmp_path / "bars.csv").write_bytes(text.encode())
    expected = [("007", date(2024, 1, 2), 2.5, None), ("007", date(2024, 1, 13), 1.5, 20.0)]
    assert bars.read(tmp_path / "bars.csv", **options).rows() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,close,volume\n01/02/2024,1,1\n", "could be .* pass --date-format"),
        ("date,close,volume\n13/01/24,1,1\n", "no date like the rest"),
        ("date;close;volume\n2024-01-02;1,500;1\n", "'1,500' could mark .* --decimal-comma"),
        ("date;close;volume\n2024-01-02;1,5;1,25\n2024-01-03;1.5;1\n", "'1.5' in .* data row 2"),
        ("date,close\n2024-01-02,1\n", "no column 'volume'"),
        (CLEAN.partition("\n")[2], "no line names the columns"),
        ("date,close,volume\n", "no rows"),
        (CLEAN + "007,2024-01-13,1,1\n", "007 has several rows for 2024-01-13"),
        (CLEAN + "ibm,2024-01-13,1,1\nIBM,2024-01-14,1,1\n", "look like one"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "bars.csv").write_text(text)
    with pytest.raises(bars.BadFile, match=message):
        bars.read(tmp_path / "bars.csv")


@pytest.mark.parametrize("row", ["1.013,5;12.500", "1 013,5;12 500", "1,013.5;12,500"])
def test_thousands(tmp_path, row):
    (tmp_path / "bars.csv").write_text(f"date;close;volume\n2024-01-02;{row}\n")
    assert bars.read(tmp_path / "bars.csv").row(0)[2:] == (1013.5, 12_500)


def jittered_trades(rows=30_000):
    """In order of arrival, which is `sent`. Each is stamped up to a second and a half earlier."""
    rng = np.random.default_rng(0)
    sent = 1_381_152_600_000 + rng.integers(0, 400, rows).cumsum()
    trades = {"sent": sent, "ts": sent - rng.integers(0, 1500, rows)}
    trades |= {"symbol": rng.choice(list("ABCDE"), rows), "size": rng.integers(0, 900, rows)}
    return pl.DataFrame(trades | {"price_e4": rng.integers(900_000, 1_100_000, rows)})


def assert_survives_kills(folder, trades, *source):
    """Each run is killed soon after it has published something."""
    command = [sys.executable, ROOT / "examples" / "live_feed.py", folder, *source]
    command += ["--save-every", "0", "--stop-when-quiet"]
    with (folder / "log").open("w") as log:
        for delay in (0, 0.004, 0.011):
            files, process = len([*folder.glob("*.parquet")]), subprocess.Popen(command, stderr=log)
            while process.poll() is None and len([*folder.glob("*.parquet")]) == files:
                time.sleep(0.001)
            time.sleep(delay)
            process.kill()
            process.wait()
        subprocess.run(command, stderr=log, check=True, timeout=120)
    ordered = trades.cast(live_feed.SCHEMA).sort("ts", maintain_order=True)
    expected = live_feed.query(ordered.lazy()).collect().sort("ts", "symbol")
    assert pl.read_parquet(folder / "*.parquet").sort("ts", "symbol").equals(expected)
    return (folder / "log").read_text()


def test_a_replay_is_killed_and_writes_each_result_once(tmp_path):
    trades = jittered_trades()
    trades.write_parquet(tmp_path / "trades.pq")
    assert_survives_kills(tmp_path, trades, "--replay", tmp_path / "trades.pq")


def test_a_kafka_consumer_is_killed_and_writes_each_result_once(tmp_path):
    kafka = pytest.importorskip("confluent_kafka")
    producer, trades = kafka.Producer({"test.mock.num.brokers": 1}), jittered_trades()
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    assert broker.host == "127.0.0.1"
    for trade in trades.iter_rows(named=True):
        producer.produce("trades", json.dumps(trade), trade["symbol"], timestamp=trade["sent"])
    for wrong in (json.dumps(trade | {"ts": 5, "size": 1}), "{"):
        producer.produce("trades", wrong, trade["symbol"], timestamp=trade["sent"])
    assert producer.flush(30) == 0
    log = assert_survives_kills(tmp_path, trades, "--broker", f"{broker.host}:{broker.port}")
    assert "late trade" in log
    assert "no trade" in log


def test_strict_mypy_accepts_a_script_and_catches_a_wrong_argument(tmp_path):
    (tmp_path / "script.py").write_text(
        """import polars as pl
from polars_topn import Engine, stream, top_rows, topn
factor: pl.Expr = topn("x").mstats("s", 5, 0.5, stats=["sum", "corr"], other="y", ties="all")
best: pl.LazyFrame = top_rows(stream(pl.DataFrame(), factor), "x", 3, ascending=True)
rows: int = Engine(lambda frame: frame, best.collect_schema()).rows_seen
topn("x").mavg("s", 5, 3, ties="first")
"""
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--cache-dir",
        tmp_path,
        tmp_path / "script.py",
    ]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'script.py:6: error: Argument "ties"' in report
    assert "Found 1 error" in report
