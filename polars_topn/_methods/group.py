"""Methods that give one result for a whole column or group."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Stat, Ties
from polars_topn._methods.parameters import describe_parameters
from polars_topn._plugin import GROUP, Methods


@describe_parameters()
class GroupMethods(Methods):
    def sum(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.sum("s", top=2))["x"].to_list()
        [10]
        """
        return self._call("sum", GROUP, by, top, ascending, ties, min_samples, weight)

    def avg(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.avg("s", top=2))["x"].to_list()
        [5.0]
        """
        return self._call("avg", GROUP, by, top, ascending, ties, min_samples, weight)

    def std(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.std("s", top=2))["x"].round(3).to_list()
        [4.243]
        """
        return self._call("std", GROUP, by, top, ascending, ties, min_samples, weight)

    def stdp(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.stdp("s", top=2))["x"].to_list()
        [3.0]
        """
        return self._call("stdp", GROUP, by, top, ascending, ties, min_samples, weight)

    def var(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.var("s", top=2))["x"].to_list()
        [18.0]
        """
        return self._call("var", GROUP, by, top, ascending, ties, min_samples, weight)

    def varp(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.varp("s", top=2))["x"].to_list()
        [9.0]
        """
        return self._call("varp", GROUP, by, top, ascending, ties, min_samples, weight)

    def skew(
        self,
        by: IntoColumn,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.skew("s", top=3))["x"].round(3).to_list()
        [0.382]
        """
        return self._call(
            "skew", GROUP, by, top, ascending, ties, min_samples, weight, biased=biased
        )

    def kurtosis(
        self,
        by: IntoColumn,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows of the column or group.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.kurtosis("s", top=3))["x"].to_list()
        [1.5]
        """
        return self._call(
            "kurtosis", GROUP, by, top, ascending, ties, min_samples, weight, biased=biased
        )

    def beta(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.beta("y", "s", top=2))["x"].to_list()
        [3.0]
        """
        return self._call("beta", GROUP, by, top, ascending, ties, min_samples, weight, other=other)

    def corr(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.corr("y", "s", top=2))["x"].to_list()
        [1.0]
        """
        return self._call("corr", GROUP, by, top, ascending, ties, min_samples, weight, other=other)

    def covar(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.covar("y", "s", top=2))["x"].to_list()
        [6.0]
        """
        return self._call(
            "covar", GROUP, by, top, ascending, ties, min_samples, weight, other=other
        )

    def covarp(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.covarp("y", "s", top=2))["x"].to_list()
        [3.0]
        """
        return self._call(
            "covarp", GROUP, by, top, ascending, ties, min_samples, weight, other=other
        )

    def wsum(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.wsum("y", "s", top=2))["x"].to_list()
        [26.0]
        """
        return self._call("wsum", GROUP, by, top, ascending, ties, min_samples, weight, other=other)

    def wavg(
        self,
        other: IntoColumn,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows of the column or group.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.wavg("y", "s", top=2))["x"].to_list()
        [6.5]
        """
        return self._call("wavg", GROUP, by, top, ascending, ties, min_samples, weight, other=other)

    def percentile(
        self,
        by: IntoColumn,
        top: float,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows of the column or group.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.percentile("s", top=2, percent=25))["x"].to_list()
        [3.5]
        """
        return self._call(
            "percentile",
            GROUP,
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            percentile=(percent, interpolation),
        )

    def stats(
        self,
        by: IntoColumn,
        top: float,
        *,
        stats: Sequence[Stat],
        other: IntoColumn | None = None,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A struct of several statistics of the best rows of the column or group.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.stats("s", top=2, stats=["min", "max"]))["x"].to_list()
        [{'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            GROUP,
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

    def values(
        self,
        by: IntoColumn,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows of the column or group.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.values("s", top=2))["x"].to_list()
        [[8, 2]]
        """
        return self._call("values", GROUP, by, top, ascending, ties, min_samples, weight)

    def index(
        self,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows of the column or group.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first.

        Examples
        --------
        >>> df = pl.DataFrame({"s": [3, 1, 2, 0]})
        >>> df.select(pl.col("s").topn.index(top=2))["s"].to_list()
        [[3, 1]]
        """
        return self._call("index", GROUP, self._expr, top, ascending, ties, min_samples, weight)
