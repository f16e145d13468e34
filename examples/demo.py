"""Computes TopN factors on daily bars, and plots the rows that a window chose."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

import bars
import polars_topn
from polars_topn import topn

WINDOW, TOP = 100, 10


def with_factors(daily: pl.DataFrame) -> pl.DataFrame:
    gain = pl.col("close").pct_change()
    factors = {
        "busy_return": topn(gain).mavg("volume", WINDOW, TOP, ascending=False),
        "quiet_volatility": topn(gain).mstd("volume", WINDOW, 0.25),
        "best_5_of_month": topn(gain).tmavg("date", gain, "1mo", 5, ascending=False),
        "record_volume_close": topn("close").cumavg("volume", TOP, ascending=False),
        "chosen": topn("volume").mindex(WINDOW, TOP, ascending=False),
    }
    return daily.with_columns(**{name: factor.over("symbol") for name, factor in factors.items()})


def plot(one_symbol: pl.DataFrame, path: Path) -> None:
    shown, window = one_symbol.tail(2 * WINDOW), one_symbol.tail(WINDOW)
    chosen = one_symbol[one_symbol["chosen"][-1]]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for panel, column in zip(panels, ("close", "volume", "busy_return"), strict=True):
        panel.axvspan(window["date"][0], window["date"][-1], color="0.92", label="the last window")
        panel.plot(shown["date"], shown[column], color="#335c81", linewidth=1)
        if column != "busy_return":
            panel.plot(chosen["date"], chosen[column], "o", color="#c1440e", label="chosen rows")
        panel.set_ylabel(column)
    title = (
        f"{shown['symbol'][0]}: the {TOP} busiest of the last {WINDOW} days, and their mean return"
    )
    panels[0].set_title(title, parse_math=False)
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        help="Parquet or CSV with date, close, volume and perhaps symbol",
    )
    parser.add_argument("--date-format", help="such as %%d/%%m/%%Y")
    parser.add_argument("--decimal-comma", action="store_true", help="numbers are written 1,5")
    parser.add_argument("--exact-symbols", action="store_true", help="ABc and ABC are two symbols")
    parser.add_argument(
        "--plot", type=Path, default=Path("demo.png"), help="where to save the plot"
    )
    options = parser.parse_args()
    try:
        daily = (
            bars.read(
                options.file, options.date_format, options.decimal_comma, options.exact_symbols
            )
            if options.file
            else bars.indices()
        )
    except (bars.BadFile, OSError, pl.exceptions.PolarsError) as error:
        sys.exit(f"cannot read {options.file or 'the sample bars'}: {error}")

    factors = with_factors(daily)
    latest = factors.drop("chosen").group_by("symbol", maintain_order=True).last()
    print(
        f"{daily.height:,} bars of {latest.height} symbols, "
        f"computed with {polars_topn.simd_level()}. The last of each:"
    )
    with pl.Config(ascii_tables=True, tbl_rows=20, tbl_cols=-1, tbl_width_chars=140):
        encoding = sys.stdout.encoding
        print(str(latest).encode(encoding, "backslashreplace").decode(encoding))
    plot(factors.filter(symbol=latest["symbol"][0]), options.plot)
    print(f"The rows that the last window chose are in {options.plot}")


if __name__ == "__main__":
    main()
