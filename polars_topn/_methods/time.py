"""Methods over a span of time that ends at each row."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Span, Stat, Ties
from polars_topn._methods.parameters import describe_parameters
from polars_topn._plugin import Methods, Window


@describe_parameters(window="A duration string, a timedelta, or an integer for an integer `time`.")
class TimeMethods(Methods):
    def tmsum(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmsum("t", "s", window=3, top=2))["x"].to_list()
        [1, 3, 6, 8]
        """
        return self._call(
            "sum", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmavg(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmavg("t", "s", window=3, top=2))["x"].to_list()
        [1.0, 1.5, 3.0, 8.0]
        """
        return self._call(
            "avg", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmstd(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmstd("t", "s", window=3, top=2))["x"].round(3).to_list()
        [None, 0.707, 1.414, None]
        """
        return self._call(
            "std", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmstdp(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmstdp("t", "s", window=3, top=2))["x"].to_list()
        [0.0, 0.5, 1.0, 0.0]
        """
        return self._call(
            "stdp", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmvar(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmvar("t", "s", window=3, top=2))["x"].to_list()
        [None, 0.5, 2.0, None]
        """
        return self._call(
            "var", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmvarp(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmvarp("t", "s", window=3, top=2))["x"].to_list()
        [0.0, 0.25, 1.0, 0.0]
        """
        return self._call(
            "varp", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmskew(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmskew("t", "s", window=3, top=3))["x"].round(3).to_list()
        [None, 0.0, 0.382, None]
        """
        return self._call(
            "skew",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            biased=biased,
        )

    def tmkurtosis(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmkurtosis("t", "s", window=3, top=3))["x"].to_list()
        [None, None, 1.5, None]
        """
        return self._call(
            "kurtosis",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            biased=biased,
        )

    def tmbeta(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> df.select(pl.col("x").topn.tmbeta("t", "y", "s", window=3, top=2))["x"].to_list()
        [None, -1.0, 0.5, None]
        """
        return self._call(
            "beta",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmcorr(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> df.select(pl.col("x").topn.tmcorr("t", "y", "s", window=3, top=2))["x"].to_list()
        [None, -1.0, 1.0, None]
        """
        return self._call(
            "corr",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmcovar(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> df.select(pl.col("x").topn.tmcovar("t", "y", "s", window=3, top=2))["x"].to_list()
        [None, -0.5, 4.0, None]
        """
        return self._call(
            "covar",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmcovarp(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> df.select(pl.col("x").topn.tmcovarp("t", "y", "s", window=3, top=2))["x"].to_list()
        [0.0, -0.25, 2.0, 0.0]
        """
        return self._call(
            "covarp",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmwsum(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> df.select(pl.col("x").topn.tmwsum("t", "y", "s", window=3, top=2))["x"].to_list()
        [2.0, 4.0, 22.0, 24.0]
        """
        return self._call(
            "wsum",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmwavg(
        self,
        time: IntoColumn,
        other: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame(dict(t=[1, 2, 3, 6], x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.tmwavg("t", "y", "s", window=3, top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [1.0, 1.333, 3.667, 8.0]
        """
        return self._call(
            "wavg",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def tmpercentile(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> expr = pl.col("x").topn.tmpercentile("t", "s", window=3, top=2, percent=25)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.25, 2.5, 8.0]
        """
        return self._call(
            "percentile",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            percentile=(percent, interpolation),
        )

    def tmstats(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        stats: Sequence[Stat],
        other: IntoColumn | None = None,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A struct of several statistics of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> expr = pl.col("x").topn.tmstats("t", "s", window=3, top=2, stats=["min", "max"])
        >>> df.select(expr)["x"].to_list()
        [{'min': 1, 'max': 1}, {'min': 1, 'max': 2}, {'min': 2, 'max': 4}, {'min': 8, 'max': 8}]
        """
        return self._call(
            "stats",
            Window.of_time(time, window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
            biased=biased,
            stats=stats,
        )

    def tmvalues(
        self,
        time: IntoColumn,
        by: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.tmvalues("t", "s", window=3, top=2))["x"].to_list()
        [[1], [2, 1], [2, 4], [8]]
        """
        return self._call(
            "values", Window.of_time(time, window), by, top, ascending, ties, min_samples, weight
        )

    def tmindex(
        self,
        time: IntoColumn,
        window: Span,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows of the last `window` of time.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first.

        Examples
        --------
        >>> df = pl.DataFrame({"t": [1, 2, 3, 6], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("s").topn.tmindex("t", window=3, top=2))["s"].to_list()
        [[0], [1, 0], [1, 2], [3]]
        """
        return self._call(
            "index",
            Window.of_time(time, window),
            self._expr,
            top,
            ascending,
            ties,
            min_samples,
            weight,
        )
