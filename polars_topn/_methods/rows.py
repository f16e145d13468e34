# Written by scripts/write_methods.py. Edit scripts/method_table.py, and run that again.
"""Methods over the last so many rows."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_topn._arguments import Interpolation, IntoColumn, Skip, Stat, Ties
from polars_topn._plugin import Methods, Window


class RowMethods(Methods):
    def msum(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.msum("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 3, 6, 10]
        """
        return self._call(
            "sum",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mavg(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mavg("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.5, 3.0, 5.0]
        """
        return self._call(
            "avg",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mprod(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Product of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mprod("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1.0, 2.0, 8.0, 16.0]
        """
        return self._call(
            "prod",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mmin(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Least value in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mmin("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 1, 2, 2]
        """
        return self._call(
            "min",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mmax(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Greatest value in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mmax("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 4, 8]
        """
        return self._call(
            "max",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mfirst(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Earliest value in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mfirst("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 1, 2, 2]
        """
        return self._call(
            "first",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mlast(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Latest value in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mlast("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 4, 8]
        """
        return self._call(
            "last",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mcount(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Number of values that are not null in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mcount("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [1, 2, 2, 2]
        """
        return self._call(
            "count",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mstd(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample standard deviation of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mstd("s", window=3, top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [None, 0.707, 1.414, 4.243]
        """
        return self._call(
            "std",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mstdp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population standard deviation of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mstdp("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, 0.5, 1.0, 3.0]
        """
        return self._call(
            "stdp",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mvar(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample variance of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mvar("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [None, 0.5, 2.0, 18.0]
        """
        return self._call(
            "var",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mvarp(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population variance of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mvarp("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, 0.25, 1.0, 9.0]
        """
        return self._call(
            "varp",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mskew(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Skewness of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mskew("s", window=3, top=3)
        >>> df.select(expr)["x"].round(3).to_list()
        [None, 0.0, 0.382, 0.382]
        """
        return self._call(
            "skew",
            Window.of_rows(window),
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mkurtosis(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        biased: bool = True,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "latest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Kurtosis of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. A normal sample gives 3, which is 3 above
        Polars' default.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mkurtosis("s", window=3, top=3)
        >>> df.select(expr)["x"].to_list()
        [None, None, 1.5, 1.5]
        """
        return self._call(
            "kurtosis",
            Window.of_rows(window),
            by=by,
            top=top,
            biased=biased,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mbeta(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Slope of this column on `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mbeta("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -1.0, 0.5, 3.0]
        """
        return self._call(
            "beta",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mcorr(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Pearson's correlation with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mcorr("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -1.0, 1.0, 1.0]
        """
        return self._call(
            "corr",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mcovar(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sample covariance with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mcovar("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [None, -0.5, 4.0, 6.0]
        """
        return self._call(
            "covar",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mcovarp(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Population covariance with `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mcovarp("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [0.0, -0.25, 2.0, 3.0]
        """
        return self._call(
            "covarp",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mwsum(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Sum of this column times `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mwsum("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [2.0, 4.0, 22.0, 26.0]
        """
        return self._call(
            "wsum",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mwavg(
        self,
        other: IntoColumn,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean weighted by `other` over the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`.

        Parameters
        ----------
        other
            The second column. A row counts only where both columns have a value.
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mwavg("y", "s", window=3, top=2)
        >>> df.select(expr)["x"].round(3).to_list()
        [1.0, 1.333, 3.667, 6.5]
        """
        return self._call(
            "wavg",
            Window.of_rows(window),
            other=other,
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mpercentile(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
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
        """A percentile of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. `percent` runs to 100, not to 1.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mpercentile("s", window=3, top=2, percent=25)
        >>> df.select(expr)["x"].to_list()
        [1.0, 1.25, 2.5, 3.5]
        """
        return self._call(
            "percentile",
            Window.of_rows(window),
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

    def mstats(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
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
        """A struct of several statistics of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. Kurtosis is 3 above Polars' default.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mstats("s", window=3, top=2, stats=["min", "max"])
        >>> df.select(expr)["x"].to_list()
        [{'min': 1, 'max': 1}, {'min': 1, 'max': 2}, {'min': 2, 'max': 4}, {'min': 2, 'max': 8}]
        """
        return self._call(
            "stats",
            Window.of_rows(window),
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

    def mvalues(
        self,
        by: IntoColumn | Sequence[IntoColumn],
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool | Sequence[bool] = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of this column's values in the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. The column may have any type. Lists are best
        key first.

        Parameters
        ----------
        by
            The key that ranks the rows, or a list in which each key settles the ties of those
            before. A row whose first key is null or NaN is never chosen; such a later key ranks
            last.
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("x").topn.mvalues("s", window=3, top=2)
        >>> df.select(expr)["x"].to_list()
        [[1], [2, 1], [2, 4], [8, 2]]
        """
        return self._call(
            "values",
            Window.of_rows(window),
            by=by,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mindex(
        self,
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """A list of the 0-based positions of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. This column is the key. Lists are best key
        first.

        Parameters
        ----------
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("s").topn.mindex(window=3, top=2)
        >>> df.select(expr)["s"].to_list()
        [[0], [1, 0], [1, 2], [3, 1]]
        """
        return self._call(
            "index",
            Window.of_rows(window),
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )

    def mage(
        self,
        window: int,
        top: float | None,
        *,
        skip: Skip = 0,
        ascending: bool = True,
        ties: Ties = "oldest",
        min_samples: int = 1,
        weight: IntoColumn | None = None,
    ) -> pl.Expr:
        """Mean age, in rows, of the best rows of the last `window` rows.

        The smallest keys win unless `ascending=False`. This column is the key. The last row of the
        window has age 0.

        Parameters
        ----------
        window
            How many rows each result sees, its own included.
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
        >>> expr = pl.col("s").topn.mage(window=3, top=2)
        >>> df.select(expr)["s"].to_list()
        [0.0, 0.5, 0.5, 1.0]
        """
        return self._call(
            "age",
            Window.of_rows(window),
            by=self._expr,
            top=top,
            skip=skip,
            ascending=ascending,
            ties=ties,
            min_samples=min_samples,
            weight=weight,
        )
