"""Each of Polars' methods is either refused, or gives its batch result one row at a time."""

import inspect
import warnings
from datetime import datetime, timedelta

import polars as pl
import pytest
from feeding import feed, in_batch
from polars.testing import assert_frame_equal

FRAME = pl.DataFrame(
    {
        "float": [1.5, None, -2.0, 1.5, 8.0, 0.5],
        "int": [3, 1, None, 2, 1, 0],
        "bool": [True, None, False, True, True, False],
        "str": ["1", "a b", None, "2024-01-02", "1", "22.5"],
        "bin": [b"a", None, b"12345678", b"", b"a", b"b"],
        "dt": [datetime(2024, 1, 31) + timedelta(hours=31 * n) for n in (0, 3, 1, 1, 9, 4)],
        "list": [[1, 2], None, [], [3, None, 1], [2], [1, 2]],
        "arr": pl.Series(
            [[1, 2], None, [0, 0], [3, 1], [2, 2], [1, 2]], dtype=pl.Array(pl.Int64, 2)
        ),
        "struct": [{"a": n} for n in range(6)],
    }
).with_columns(cat=pl.col("str").cast(pl.Categorical))
ARGUMENTS = [
    (),
    (1,),
    (2,),
    ("1",),
    ("1d",),
    ([1, 2],),
    (pl.col("int"),),
    (pl.col("str"),),
    (1, 2),
    ("1", "x"),
    (pl.Int32,),
]
# These print, read files, or do not return expressions.
NOT_OPERATORS = {"inspect", "deserialize", "from_json", "register_plugin"}


def is_meaningless(column, owner, name):
    """Polars itself answers by the number of rows, or crashes, if a struct is used as a number."""
    takes_structs = ("is_", "cum_count", "first", "forward_fill", "hash", "shift")
    return column == "struct" and isinstance(owner, pl.Expr) and not name.startswith(takes_structs)


def methods():
    for column in FRAME.columns:
        has_namespace = column not in ("float", "int", "bool")
        for owner in [
            pl.col(column),
            *([getattr(pl.col(column), column)] if has_namespace else []),
        ]:
            for name, _ in inspect.getmembers(type(owner), inspect.isfunction):
                if (
                    not name.startswith("_")
                    and name not in NOT_OPERATORS
                    and not is_meaningless(column, owner, name)
                ):
                    yield column, getattr(owner, name)


@pytest.mark.parametrize("column", FRAME.columns)
def test_refused_or_right(column):
    accepted, wrong = 0, []
    for method in (method for owner, method in methods() if owner == column):
        for arguments in ARGUMENTS:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    query = method(*arguments).alias("result")
                    expected = in_batch(FRAME, query)
                except (Exception, pl.exceptions.PanicException):
                    continue
                try:
                    assert_frame_equal(feed(FRAME, query, range(6)), expected)
                    accepted += 1
                except pl.exceptions.PolarsError:
                    # Polars lets some arithmetic on text pass, but not its parts one by one.
                    assert column == "str", query
                except Exception as error:
                    if "cannot run live" not in str(error):
                        wrong.append(f"{query}: {error!r:.200}")
    assert accepted > 10
    assert not wrong, "\n".join(wrong)
