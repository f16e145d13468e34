"""Records the steps of a query by calling it on a stand-in for a LazyFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, cast

import polars as pl

from polars_topn import _tree
from polars_topn._tree import Term

Query: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame] | pl.Expr | Sequence[pl.Expr]

# These take all the columns of a selector at once, where other functions run once for each.
_VARIADIC = frozenset(
    """AsList AsStruct ArrayExpr.Concat Boolean.AllHorizontal Boolean.AnyHorizontal Coalesce
    ListExpr.Concat MaxHorizontal MeanHorizontal MinHorizontal RowEncode SumHorizontal
    StringExpr.ConcatHorizontal""".split()
)


@dataclass(frozen=True)
class Step:
    """Keeps the rows where `predicate` holds, or makes a frame of just `columns`."""

    schema: pl.Schema
    columns: Mapping[str, Term] | None = None
    predicate: Term | None = None

    def terms(self) -> list[Term]:
        return [self.predicate] if self.predicate else list((self.columns or {}).values())


def refuse(what: object, reason: str) -> NoReturn:
    text = str(what)
    text = text if len(text) < 300 else f"{text[:150]} ... {text[-150:]}"
    raise ValueError(f"`{text}` cannot run live: {reason}")


def record(query: Query, schema: pl.Schema) -> list[Step]:
    recorder = _Recorder(pl.LazyFrame(schema=schema), ())
    if isinstance(query, pl.Expr | list | tuple):
        return list(recorder.with_columns(query).steps)
    if not callable(query):
        raise TypeError(
            "`query` must be a function from LazyFrame to LazyFrame, an expression or a list of "
            f"expressions, not {type(query).__name__}"
        )
    result: object = query(cast(pl.LazyFrame, recorder))
    if not isinstance(result, _Recorder):
        raise TypeError(
            f"`query` must return a frame made from its argument, not {type(result).__name__}"
        )
    return list(result.steps)


class _Recorder:
    def __init__(self, frame: pl.LazyFrame, steps: tuple[Step, ...]) -> None:
        self.schema = frame.collect_schema()
        self.steps = steps
        self._frame = pl.LazyFrame(schema=self.schema)

    def collect_schema(self) -> pl.Schema:
        return self.schema

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    def lazy(self) -> _Recorder:
        return self

    def pipe(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    def filter(self, *predicates: Any, **constraints: Any) -> _Recorder:
        exprs = [*_expressions(predicates), *(pl.col(k) == v for k, v in constraints.items())]
        frame = self._frame.filter(exprs)
        terms = [term for expr in exprs for _, term in self._outputs(expr)]
        both = _tree.read(pl.col("a") & pl.col("b"))
        while len(terms) > 1:
            terms[:2] = [both.with_inputs(terms[:2])]
        return _Recorder(frame, (*self.steps, *(Step(self.schema, predicate=t) for t in terms)))

    def with_columns(self, *exprs: Any, **named: Any) -> _Recorder:
        every = _all_expressions(exprs, named)
        unchanged = {name: Term.column(name) for name in self.schema}
        outputs = {name: term for expr in every for name, term in self._outputs(expr)}
        return self._project(self._frame.with_columns(every), unchanged | outputs)

    def select(self, *exprs: Any, **named: Any) -> _Recorder:
        every = _all_expressions(exprs, named)
        outputs = {name: term for expr in every for name, term in self._outputs(expr)}
        if outputs and all(term.is_scalar for term in outputs.values()):
            refuse(
                next(iter(outputs.values())),
                "it gives one row for the whole feed; select a column beside it",
            )
        return self._project(self._frame.select(every), outputs)

    def drop(self, *columns: Any, strict: bool = True) -> _Recorder:
        frame = self._frame.drop(*columns, strict=strict)
        return self._project(frame, {name: Term.column(name) for name in frame.collect_schema()})

    def rename(self, mapping: Any, *, strict: bool = True) -> _Recorder:
        frame = self._frame.rename(mapping, strict=strict)
        pairs = zip(frame.collect_schema(), self.schema, strict=True)
        return self._project(frame, {new: Term.column(old) for new, old in pairs})

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(name, "a query is made of `filter`, `with_columns`, `select`, `drop` and `rename`")

    def _project(self, frame: pl.LazyFrame, columns: Mapping[str, Term]) -> _Recorder:
        return _Recorder(frame, (*self.steps, Step(frame.collect_schema(), columns=columns)))

    def _outputs(self, expr: pl.Expr) -> list[tuple[str, Term]]:
        try:
            term = _tree.read(expr)
        except _tree.Unreadable as error:
            raise ValueError(f"an expression cannot run live: {error}") from None
        return list(zip(self._names(expr), self._expand(term), strict=True))

    def _names(self, expr: pl.Expr) -> list[str]:
        return self._frame.select(expr).collect_schema().names()

    def _expand(self, term: Term) -> list[Term]:
        """One term for each column that selectors make of this one."""
        if term.name == "Selector":
            return [Term.column(name) for name in self._names(term.to_expr())]
        if not term.inputs:
            return [term]
        choices = [self._expand(inner) for inner in term.inputs]
        if term.name in _VARIADIC:
            return [term.widened([inner for choice in choices for inner in choice])]
        if term.name == "Over" and any(len(choice) != 1 for choice in choices[1:]):
            refuse(term, "its keys are a selector; list them by name")
        count = next((len(choice) for choice in choices if len(choice) != 1), 1)
        terms = [
            term.with_inputs([choice[0 if len(choice) == 1 else place] for choice in choices])
            for place in range(count)
        ]
        if term.name == "StructExpr.SelectFields":
            return [
                _tree.read(pl.col("a").struct.field(name)).with_inputs(whole.inputs)
                for whole in terms
                for name in self._names(whole.to_expr())
            ]
        return terms


def _expression(value: Any) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    return pl.col(value) if isinstance(value, str) else pl.lit(value)


def _expressions(values: Iterable[Any]) -> Iterator[pl.Expr]:
    for value in values:
        is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | pl.Series)
        yield from map(_expression, value) if is_many else [_expression(value)]


def _all_expressions(exprs: Iterable[Any], named: Mapping[str, Any]) -> list[pl.Expr]:
    aliased = (_expression(value).alias(name) for name, value in named.items())
    return [*_expressions(exprs), *aliased]
