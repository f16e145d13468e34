"""Methods over the last so many rows."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Stat, Ties
from polars_topn._methods.parameters import describe_parameters
from polars_topn._plugin import Methods, Window


@describe_parameters(window="How many rows each result sees, its own included.")
class RowMethods(Methods):
    def msum(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.msum("s", window=3, top=2))["x"].to_list()
        [1, 3, 6, 10]
        """
        return self._call(
            "sum", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mavg(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mavg("s", window=3, top=2))["x"].to_list()
        [1.0, 1.5, 3.0, 5.0]
        """
        return self._call(
            "avg", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mstd(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mstd("s", window=3, top=2))["x"].round(3).to_list()
        [None, 0.707, 1.414, 4.243]
        """
        return self._call(
            "std", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mstdp(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mstdp("s", window=3, top=2))["x"].to_list()
        [0.0, 0.5, 1.0, 3.0]
        """
        return self._call(
            "stdp", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mvar(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mvar("s", window=3, top=2))["x"].to_list()
        [None, 0.5, 2.0, 18.0]
        """
        return self._call(
            "var", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mvarp(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mvarp("s", window=3, top=2))["x"].to_list()
        [0.0, 0.25, 1.0, 9.0]
        """
        return self._call(
            "varp", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mskew(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mskew("s", window=3, top=3))["x"].round(3).to_list()
        [None, 0.0, 0.382, 0.382]
        """
        return self._call(
            "skew",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            biased=biased,
        )

    def mkurtosis(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        biased: bool = True,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mkurtosis("s", window=3, top=3))["x"].to_list()
        [None, None, 1.5, 1.5]
        """
        return self._call(
            "kurtosis",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            biased=biased,
        )

    def mbeta(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mbeta("y", "s", window=3, top=2))["x"].to_list()
        [None, -1.0, 0.5, 3.0]
        """
        return self._call(
            "beta",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mcorr(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mcorr("y", "s", window=3, top=2))["x"].to_list()
        [None, -1.0, 1.0, 1.0]
        """
        return self._call(
            "corr",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mcovar(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mcovar("y", "s", window=3, top=2))["x"].to_list()
        [None, -0.5, 4.0, 6.0]
        """
        return self._call(
            "covar",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mcovarp(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mcovarp("y", "s", window=3, top=2))["x"].to_list()
        [0.0, -0.25, 2.0, 3.0]
        """
        return self._call(
            "covarp",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mwsum(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mwsum("y", "s", window=3, top=2))["x"].to_list()
        [2.0, 4.0, 22.0, 26.0]
        """
        return self._call(
            "wsum",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mwavg(
        self,
        other: IntoColumn,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mwavg("y", "s", window=3, top=2))["x"].round(3).to_list()
        [1.0, 1.333, 3.667, 6.5]
        """
        return self._call(
            "wavg",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            other=other,
        )

    def mpercentile(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> expr = pl.col("x").topn.mpercentile("s", window=3, top=2, percent=25)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.25, 2.5, 3.5]
        """
        return self._call(
            "percentile",
            Window.of_rows(window),
            by,
            top,
            ascending,
            ties,
            min_samples,
            weight,
            percentile=(percent, interpolation),
        )

    def mstats(
        self,
        by: IntoColumn,
        window: int,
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
        """A struct of several statistics of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> expr = pl.col("x").topn.mstats("s", window=3, top=2, stats=["min", "max"])
        >>> df.select(expr)["x"].to_list()
        [{'min': 1, 'max': 1}, {'min': 1, 'max': 2}, {'min': 2, 'max': 4}, {'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            Window.of_rows(window),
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

    def mvalues(
        self,
        by: IntoColumn,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first.

        Examples
        --------
        >>> df = pl.DataFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
        >>> df.select(pl.col("x").topn.mvalues("s", window=3, top=2))["x"].to_list()
        [[1], [2, 1], [2, 4], [8, 2]]
        """
        return self._call(
            "values", Window.of_rows(window), by, top, ascending, ties, min_samples, weight
        )

    def mindex(
        self,
        window: int,
        top: float,
        *,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first.

        Examples
        --------
        >>> df = pl.DataFrame({"s": [3, 1, 2, 0]})
        >>> df.select(pl.col("s").topn.mindex(window=3, top=2))["s"].to_list()
        [[0], [1, 0], [1, 2], [3, 1]]
        """
        return self._call(
            "index", Window.of_rows(window), self._expr, top, ascending, ties, min_samples, weight
        )
