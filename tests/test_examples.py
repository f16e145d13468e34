import subprocess
import sys
from datetime import date
from pathlib import Path

import bars
import polars as pl
import pytest

ROOT = Path(__file__).parent.parent
CLEAN = "symbol,date,close,volume\n007,2024-01-13,1.5,20\n007,2024-01-02,2.5,\n"


def run(script, *arguments, cwd):
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, cwd=cwd, encoding="utf-8")


def test_the_demo(tmp_path):
    assert "10,062 bars of 2 symbols" in run("demo.py", cwd=tmp_path)
    assert (tmp_path / "demo.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n\r\n"), {}),
        (
            "Ticker; Date; CLOSE; Volume\n007; 13.01.2024; 1,5; 20\n007; 02.01.2024; 2,5; NA\n",
            {"decimal_comma": True},
        ),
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
        (
            "date;close;volume\n2024-01-02;1,5;1\n",
            "'1,5' in column 'close', data row 1.*--decimal-comma",
        ),
        ("date,close\n2024-01-02,1\n", "no column 'volume'"),
        ("Prices\n" + CLEAN, "first row must name the columns"),
        ("date,close,volume\n", "no rows"),
        (CLEAN + "007,2024-01-13,1,1\n", "007 has several rows for 2024-01-13"),
        (CLEAN + "ibm,2024-01-13,1,1\nIBM,2024-01-14,1,1\n", "look like one"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "bars.csv").write_text(text)
    with pytest.raises(bars.BadFile, match=message):
        bars.read(tmp_path / "bars.csv")


def test_the_live_feed_is_killed_and_goes_on(tmp_path, weather):
    price = (pl.col("temp") * 10_000).cast(pl.Int64)
    trades = weather.select("ts", symbol="station", price_e4=price, size="wind_dir")
    trades.sort("ts", maintain_order=True).write_parquet(tmp_path / "trades.parquet")
    assert "bit for bit: True" in run("live_feed.py", "trades.parquet", cwd=tmp_path)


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
