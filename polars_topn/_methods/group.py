# Written by scripts/write_methods.py. Edit scripts/method_table.py, and run that again.
"""Methods that give one result for a whole column or group."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Skip, Stat, Ties
from polars_topn._plugin import GROUP, Methods


class GroupMethods(Methods):
    def sum(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.sum("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [10]
        """
        return self._call(
            "sum",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def avg(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.avg("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [5.0]
        """
        return self._call(
            "avg",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def prod(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Product of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.prod("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [16.0]
        """
        return self._call(
            "prod",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def min(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Least value in the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.min("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [2]
        """
        return self._call(
            "min",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def max(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Greatest value in the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.max("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [8]
        """
        return self._call(
            "max",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def first(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Earliest value in the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.first("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [2]
        """
        return self._call(
            "first",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def last(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Latest value in the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.last("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [8]
        """
        return self._call(
            "last",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def count(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Number of values that are not null in the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.count("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [2]
        """
        return self._call(
            "count",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def std(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.std("s", top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [4.243]
        """
        return self._call(
            "std",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def stdp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.stdp("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [3.0]
        """
        return self._call(
            "stdp",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def var(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.var("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [18.0]
        """
        return self._call(
            "var",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def varp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.varp("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [9.0]
        """
        return self._call(
            "varp",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def skew(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.skew("s", top=3)
        >>> df.select(expr)["x"].round(3).to_list()
        [0.382]
        """
        return self._call(
            "skew",
            GROUP,
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def kurtosis(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.kurtosis("s", top=3)
        >>> df.select(expr)["x"].to_list()
        [1.5]
        """
        return self._call(
            "kurtosis",
            GROUP,
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def beta(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.beta("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [3.0]
        """
        return self._call(
            "beta",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def corr(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.corr("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [1.0]
        """
        return self._call(
            "corr",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def covar(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.covar("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [6.0]
        """
        return self._call(
            "covar",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def covarp(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.covarp("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [3.0]
        """
        return self._call(
            "covarp",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def wsum(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.wsum("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [26.0]
        """
        return self._call(
            "wsum",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def wavg(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.wavg("y", "s", top=2)
        >>> df.select(expr)["x"].to_list()
        [6.5]
        """
        return self._call(
            "wavg",
            GROUP,
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def percentile(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        percent: float,
        interpolation: Interpolation = "linear",
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A percentile of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.percentile("s", top=2, percent=25)
        >>> df.select(expr)["x"].to_list()
        [3.5]
        """
        return self._call(
            "percentile",
            GROUP,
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

    def stats(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        stats: Sequence[Stat],
        other: IntoColumn | None = None,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A struct of several statistics of the best rows of the column or group.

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
        >>> expr = pl.col("x").topn.stats("s", top=2, stats=["min", "max"])
        >>> df.select(expr)["x"].to_list()
        [{'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            GROUP,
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

    def values(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows of the column or group.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first.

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
        >>> expr = pl.col("x").topn.values("s", top=2)
        >>> df.select(expr)["x"].to_list()
        [[8, 2]]
        """
        return self._call(
            "values",
            GROUP,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def index(
        self,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows of the column or group.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first.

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
        >>> expr = pl.col("s").topn.index(top=2)
        >>> df.select(expr)["s"].to_list()
        [[3, 1]]
        """
        return self._call(
            "index",
            GROUP,
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def age(
        self,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean age, in rows, of the best rows of the column or group.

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
        >>> expr = pl.col("s").topn.age(top=2)
        >>> df.select(expr)["s"].to_list()
        [1.0]
        """
        return self._call(
            "age",
            GROUP,
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )
