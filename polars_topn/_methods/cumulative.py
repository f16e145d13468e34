# Written by scripts/write_methods.py. Edit scripts/method_table.py, and run that again.
"""Methods over all rows so far."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Skip, Stat, Ties
from polars_topn._plugin import CUMULATIVE, Methods


class CumulativeMethods(Methods):
    def cumsum(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumsum("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 3, 6, 10]
        """
        return self._call(
            "sum",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumavg(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumavg("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.5, 3.0, 5.0]
        """
        return self._call(
            "avg",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumprod(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Product of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumprod("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1.0, 2.0, 8.0, 16.0]
        """
        return self._call(
            "prod",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cummin(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Least value in the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cummin("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 1, 2, 2]
        """
        return self._call(
            "min",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cummax(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Greatest value in the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cummax("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 4, 8]
        """
        return self._call(
            "max",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumfirst(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Earliest value in the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumfirst("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 1, 2, 2]
        """
        return self._call(
            "first",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumlast(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Latest value in the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumlast("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 4, 8]
        """
        return self._call(
            "last",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumcount(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Number of values that are not null in the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumcount("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 2, 2]
        """
        return self._call(
            "count",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumstd(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumstd("s", top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [None, 0.707, 1.414, 4.243]
        """
        return self._call(
            "std",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumstdp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumstdp("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, 0.5, 1.0, 3.0]
        """
        return self._call(
            "stdp",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumvar(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumvar("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [None, 0.5, 2.0, 18.0]
        """
        return self._call(
            "var",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumvarp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumvarp("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, 0.25, 1.0, 9.0]
        """
        return self._call(
            "varp",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumskew(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        biased
            If False, correct for the size of the sample.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumskew("s", top=3)
        >>> df.select(expr)["x"].round(3).to_list()
        [None, 0.0, 0.382, 0.382]
        """
        return self._call(
            "skew",
            CUMULATIVE,
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumkurtosis(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows so far.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        biased
            If False, correct for the size of the sample.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumkurtosis("s", top=3)
        >>> df.select(expr)["x"].to_list()
        [None, None, 1.5, 1.5]
        """
        return self._call(
            "kurtosis",
            CUMULATIVE,
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumbeta(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumbeta("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -1.0, 0.5, 3.0]
        """
        return self._call(
            "beta",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumcorr(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumcorr("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -1.0, 1.0, 1.0]
        """
        return self._call(
            "corr",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumcovar(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumcovar("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -0.5, 4.0, 6.0]
        """
        return self._call(
            "covar",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumcovarp(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumcovarp("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, -0.25, 2.0, 3.0]
        """
        return self._call(
            "covarp",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumwsum(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumwsum("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [2.0, 4.0, 22.0, 26.0]
        """
        return self._call(
            "wsum",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumwavg(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows so far.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], y=[2, 1, 5, 3], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumwavg("y", "s", top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [1.0, 1.333, 3.667, 6.5]
        """
        return self._call(
            "wavg",
            CUMULATIVE,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumpercentile(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows so far.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        percent
            From 0 to 100.
        interpolation
            What to give when the percentile falls between two values.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumpercentile("s", top=2, percent=25)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.25, 2.5, 3.5]
        """
        return self._call(
            "percentile",
            CUMULATIVE,
            by=by,
            top=top,
            percent=percent,
            interpolation=interpolation,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumstats(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        stats: Sequence[Stat],
        other: IntoColumn | None = None,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A struct of several statistics of the best rows so far.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        stats
            The struct's fields: any statistics but percentile, age, values and index.
        other
            The second column. A row counts only where both columns have a value.
        biased
            If False, correct for the size of the sample.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumstats("s", top=2, stats=["min", "max"])
        >>> df.select(expr)["x"].to_list()
        [{'min': 1, 'max': 1}, {'min': 1, 'max': 2}, {'min': 2, 'max': 4}, {'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            CUMULATIVE,
            by=by,
            top=top,
            stats=stats,
            other=other,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumvalues(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows so far.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first. Unless `top` is a count and `ties` is not "all", they grow with the rows.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win. One flag for all keys, or one for each.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(x=[1, 2, 4, 8], s=[3, 1, 2, 0]))
        >>> expr = pl.col("x").topn.cumvalues("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [[1], [2, 1], [2, 4], [8, 2]]
        """
        return self._call(
            "values",
            CUMULATIVE,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumindex(
        self,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows so far.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first. Unless `top` is a count and `ties` is not "all", they grow with the rows.

        Parameters
        ----------
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(s=[3, 1, 2, 0]))
        >>> expr = pl.col("s").topn.cumindex(top=2)
        >>> df.select(expr)["s"].to_list()
        [[0], [1, 0], [1, 2], [3, 1]]
        """
        return self._call(
            "index",
            CUMULATIVE,
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def cumage(
        self,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean age, in rows, of the best rows so far.

        The smallest keys win unless `ascending=False`. This column is the key. The last row of the
        window has age 0.

        Parameters
        ----------
        top
            An integer is a count of rows. A float between 0 and 1 is a share of the candidates.
            None takes them all.
        skip
            A count or share of the best candidates to leave out before `top` is counted. A pair
            `(best, worst)` leaves out both ends.
        ascending
            If False, the largest keys win.
        ties
            Which equal keys are chosen at the cut. "all" can choose more than `top`.
        min_samples
            A window with fewer candidates than this gives null.
        weight
            Makes `top` a share of the candidates' total of this column.

        Examples
        --------
        >>> df = pl.DataFrame(dict(s=[3, 1, 2, 0]))
        >>> expr = pl.col("s").topn.cumage(top=2)
        >>> df.select(expr)["s"].to_list()
        [0.0, 0.5, 0.5, 1.0]
        """
        return self._call(
            "age",
            CUMULATIVE,
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )
