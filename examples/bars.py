"""Reads daily bars from a Parquet or CSV file, or says why it cannot."""

from __future__ import annotations

import csv
import gzip
from importlib.util import find_spec
from pathlib import Path

import polars as pl

NEEDED = ("date", "close", "volume")
NAMES = {
    "symbol": ("symbol", "ticker"),
    "date": ("date", "day", "datetime", "timestamp", "time", "ts"),
    "close": ("close",),
    "volume": ("volume",),
}
DAYS = [
    *(
        separator.join(order)
        for separator in "-/."
        for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    ),
    *("%Y%m%d", "%d %B %Y", "%d-%b-%Y", "%B %d, %Y"),
]
DATE_FORMATS = [
    day + clock for clock in ("", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f") for day in DAYS
]
SEPARATORS = ",;\t|"
MOST_TITLES = 100
MISSING = ["", "null", "na", "n/a", "#n/a", "nan", "none"]


class BadFile(Exception):
    pass


def indices() -> pl.DataFrame:
    """The NASDAQ and the S&P 500 from 1999 to 2018, which ship with the `arch` package."""
    package = find_spec("arch")
    if package is None or package.origin is None:
        raise BadFile("the sample bars come with the `arch` package; install it, or name a file")
    folder = Path(package.origin).parent / "data"
    return pl.concat(read(folder / name / f"{name}.csv.gz") for name in ("nasdaq", "sp500"))


def read(
    path: Path,
    date_format: str | None = None,
    decimal_comma: bool = False,
    exact_symbols: bool = False,
) -> pl.DataFrame:
    """The columns of `NAMES`, in order of symbol and date."""
    table = (
        pl.read_parquet(path, glob=False)
        if path.suffix.lower() in (".parquet", ".pq")
        else _csv(path)
    )
    columns = {name: _find(table, name) for name in NAMES}
    if missing := [name for name in NEEDED if columns[name] is None]:
        raise BadFile(f"it has no column {missing[0]!r}; its columns are {table.columns}")
    table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    if table.is_empty():
        raise BadFile("it has no rows")
    mark = "," if decimal_comma else _decimal_mark(table[[columns["close"], columns["volume"]]])
    own_name = pl.lit(path.name.split(".")[0])
    bars = table.select(
        symbol=table[columns["symbol"]].cast(pl.String) if columns["symbol"] else own_name,
        date=_dates(table[columns["date"]], date_format),
        close=_numbers(table[columns["close"]], mark),
        volume=_numbers(table[columns["volume"]], mark),
    )
    for name in ("symbol", "date"):
        if bars[name].has_nulls():
            raise BadFile(
                f"data row {bars[name].is_null().arg_true()[0] + 1} has no {name}; remove it"
            )
    if not exact_symbols:
        _refuse_lookalikes(bars["symbol"])
    for symbol, day in (
        bars.filter(pl.struct("symbol", "date").is_duplicated()).head(1)[:, :2].rows()
    ):
        raise BadFile(
            f"{symbol} has several rows for {day}; add a symbol column, or remove repeats"
        )
    return bars.sort("symbol", "date", maintain_order=True)


def _csv(path: Path) -> pl.DataFrame:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise BadFile("it is not UTF-8 text; save it as CSV UTF-8, or as Parquet") from None
    start, separator = _header(lines)
    try:
        text = "".join(lines[start:]).encode()
        table = pl.read_csv(text, separator=separator, infer_schema=False)
    except pl.exceptions.ComputeError as error:
        cause = str(error).splitlines()[0]
        raise BadFile(f"{cause}; no row may have more fields than line {start + 1}") from None
    return table.select(pl.all().str.strip_chars().replace("", None))


def _header(lines: list[str]) -> tuple[int, str]:
    """The first line that names the most of the columns, below any titles, and its separator."""

    def named(place: tuple[int, str]) -> int:
        fields = next(csv.reader([lines[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        names = {field.strip().lower() for field in fields}
        return sum(not names.isdisjoint(spellings) for spellings in NAMES.values())

    places = [(line, sign) for line in range(len(lines[:MOST_TITLES])) for sign in SEPARATORS]
    if not places or not named(best := max(places, key=named)):
        raise BadFile(f"no line names the columns {', '.join(NEEDED)}, apart by , ; | or tabs")
    return best


def _find(table: pl.DataFrame, name: str) -> str | None:
    for spelling in NAMES[name]:
        found = [
            column
            for column in table.columns
            if column.strip().lower().split("_duplicated_")[0] == spelling
        ]
        if len(found) > 1:
            raise BadFile(f"it has {len(found)} columns named {spelling!r}; remove all but one")
        if found:
            return found[0]
    return None


def _refuse_lookalikes(symbols: pl.Series) -> None:
    spellings = symbols.unique(maintain_order=True)
    plain = spellings.str.normalize("NFKC").str.to_lowercase().str.strip_chars(" .")
    for twin in plain.filter(plain.is_duplicated()).head(1):
        raise BadFile(
            f"its symbols {spellings.filter(plain == twin).to_list()} look like one; "
            "spell them alike, or pass --exact-symbols if they differ"
        )


def _decimal_mark(table: pl.DataFrame) -> str:
    """The one with which more of its numbers can be read."""
    cells = pl.concat(table.cast(pl.String))
    commas = cells.filter(cells.str.contains(",", literal=True))
    unread = {mark: _parsed(cells, mark).null_count() for mark in ".,"}
    if len(commas) and unread["."] == unread[","]:
        raise BadFile(
            f"the comma in {commas[0]!r} could mark decimals or thousands; pass --decimal-comma, "
            "or write all numbers with a decimal point and no thousands separator"
        )
    return "," if unread[","] < unread["."] else "."


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    thousands = "[. \u00a0\u202f']" if mark == "," else "[, \u00a0\u202f']"
    is_grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{mark}]\d*)?$")
    plain = text.str.replace_all(thousands, "").zip_with(is_grouped, text)
    plain = plain.str.replace_many([".", ","], ["?", "."]) if mark == "," else plain
    return plain.cast(pl.Float64, strict=False)


def _numbers(column: pl.Series, mark: str) -> pl.Series:
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    text = column.cast(pl.String)
    text = text.set(text.str.to_lowercase().is_in(MISSING), None)
    numbers = _parsed(text, mark)
    _require_all(text, numbers, f"is no number with the decimal mark {mark!r}; mend it")
    return numbers


def _dates(column: pl.Series, date_format: str | None) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return column
    text, readings = column.cast(pl.String), {}
    for candidate in [date_format] if date_format else DATE_FORMATS:
        dates = text.str.to_datetime(candidate, time_unit="us", strict=False)
        # A year of two digits would be read as one of the first century.
        readings[candidate] = dates.set(dates.dt.year() < 1000, None)
    fewest = min(dates.null_count() for dates in readings.values())
    best = {name: dates for name, dates in readings.items() if dates.null_count() == fewest}
    name, dates = next(iter(best.items()))
    _require_all(
        text, dates, "is no date like the rest; mend it, or pass --date-format, such as %d.%m.%y"
    )
    if rivals := [other for other in best if not best[other].equals(dates)]:
        raise BadFile(
            f"its dates, such as {text[0]!r}, could be {name} or {rivals[0]}; pass --date-format"
        )
    return dates.dt.date() if (dates.dt.time().to_physical() == 0).all() else dates


def _require_all(text: pl.Series, parsed: pl.Series, complaint: str) -> None:
    for row in (parsed.is_null() & text.is_not_null()).arg_true().head(1):
        raise BadFile(f"{text[row]!r} in column {text.name!r}, data row {row + 1}, {complaint}")
