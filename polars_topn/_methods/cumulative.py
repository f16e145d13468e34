"""Methods over all rows so far."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Stat, Ties
from polars_topn._methods.parameters import describe_parameters
from polars_topn._plugin import CUMULATIVE, Methods


@describe_parameters()
class CumulativeMethods(Methods):
    def cumsum(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumsum("s", top=2))["x"].to_list()
        [1, 3, 6, 10]
        """
        return self._call("sum", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumavg(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumavg("s", top=2))["x"].to_list()
        [1.0, 1.5, 3.0, 5.0]
        """
        return self._call("avg", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumstd(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumstd("s", top=2))["x"].round(3).to_list()
        [None, 0.707, 1.414, 4.243]
        """
        return self._call("std", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumstdp(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumstdp("s", top=2))["x"].to_list()
        [0.0, 0.5, 1.0, 3.0]
        """
        return self._call("stdp", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumvar(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumvar("s", top=2))["x"].to_list()
        [None, 0.5, 2.0, 18.0]
        """
        return self._call("var", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumvarp(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumvarp("s", top=2))["x"].to_list()
        [0.0, 0.25, 1.0, 9.0]
        """
        return self._call("varp", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumskew(
        self,
        by: IntoColumn,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumskew("s", top=3))["x"].round(3).to_list()
        [None, 0.0, 0.382, 0.382]
        """
        return self._call(
            "skew", CUMULATIVE, by, top, ascending, ties, min_samples, weight, biased=biased
        )

    def cumkurtosis(
        self,
        by: IntoColumn,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows so far.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumkurtosis("s", top=3))["x"].to_list()
        [None, None, 1.5, 1.5]
        """
        return self._call(
            "kurtosis", CUMULATIVE, by, top, ascending, ties, min_samples, weight, biased=biased
        )

    def cumbeta(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumbeta("y", "s", top=2))["x"].to_list()
        [None, -1.0, 0.5, 3.0]
        """
        return self._call(
            "beta", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumcorr(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumcorr("y", "s", top=2))["x"].to_list()
        [None, -1.0, 1.0, 1.0]
        """
        return self._call(
            "corr", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumcovar(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumcovar("y", "s", top=2))["x"].to_list()
        [None, -0.5, 4.0, 6.0]
        """
        return self._call(
            "covar", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumcovarp(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumcovarp("y", "s", top=2))["x"].to_list()
        [0.0, -0.25, 2.0, 3.0]
        """
        return self._call(
            "covarp", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumwsum(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumwsum("y", "s", top=2))["x"].to_list()
        [2.0, 4.0, 22.0, 26.0]
        """
        return self._call(
            "wsum", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumwavg(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumwavg("y", "s", top=2))["x"].round(3).to_list()
        [1.0, 1.333, 3.667, 6.5]
        """
        return self._call(
            "wavg", CUMULATIVE, by, top, ascending, ties, min_samples, weight, other=other
        )

    def cumpercentile(
        self,
        by: IntoColumn,
        top: float,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows so far.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumpercentile("s", top=2, percent=25))["x"].to_list()
        [1.0, 1.25, 2.5, 3.5]
        """
        return self._call(
            "percentile",
            CUMULATIVE,
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            percentile=(percent, interpolation),
        )

    def cumstats(
        self,
        by: IntoColumn,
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
        """A struct of several statistics of the best rows so far.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumstats("s", top=2, stats=["min", "max"]))["x"].to_list()
        [{'min': 1, 'max': 1}, {'min': 1, 'max': 2}, {'min': 2, 'max': 4}, {'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            CUMULATIVE,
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

    def cumvalues(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows so far.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first. With a share for `top` or `ties="all"`, the lists grow with the rows.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.cumvalues("s", top=2))["x"].to_list()
        [[1], [2, 1], [2, 4], [8, 2]]
        """
        return self._call("values", CUMULATIVE, by, top, ascending, ties, min_samples, weight)

    def cumindex(
        self,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows so far.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first. With a share for `top` or `ties="all"`, the lists grow with the rows.

        Examples
        --------
        >>> df = pl.DataFrame({"s": [3, 1, 2, 0]})
        >>> df.select(pl.col("s").topn.cumindex(top=2))["s"].to_list()
        [[0], [1, 0], [1, 2], [3, 1]]
        """
        return self._call(
            "index", CUMULATIVE, self._expr, top, ascending, ties, min_samples, weight
        )
