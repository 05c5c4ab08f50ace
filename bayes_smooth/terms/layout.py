"""A model's terms and the place of their coefficients. None of it holds training rows."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.algebra.design import Design, assemble
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.runs import side_by_side
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.expression import Columns, Expression, some_rows
from bayes_smooth.splines.basis import Basis
from bayes_smooth.splines.warp import Warp
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric
from bayes_smooth.terms.penalty import CorrelatedEffects, Penalty
from bayes_smooth.terms.source import Source
from bayes_smooth.terms.spline import Spline
from bayes_smooth.terms.tensor import Tensor

PARAMETRIC = "parametric"


@dataclass(frozen=True)
class Term:
    """The columns of `source` times `by` (or times the indicator of its `level`), then times `transform`.

    Each row of `penalties` is the diagonal of one penalty, with its own λ. The largest factor has no transform.
    An adaptive penalty has a `profile`: the log of its strength along x, knot by knot.

    A level's departure from a shared curve has the labels of all the levels' terms as its `siblings`. Their mean is
    taken from each, so that they sum to zero. A term that `is_selected` has a last penalty on what is otherwise free.
    Where a family has several linear predictors, `predictor` is the number of the one that the term belongs to.
    """

    label: str
    source: Source
    by: Expression | None = None
    level: int | None = None
    lam: tuple[float, ...] | None = None
    df: float | None = None
    transform: Any = None
    penalties: Any = None
    profile: Any = None
    siblings: tuple[str, ...] = ()
    is_selected: bool = False
    predictor: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that its curve depends on."""
        return tuple(dict.fromkeys(name for variable in self.source.variables for name in variable.names))

    @property
    def is_free(self) -> bool:
        """Whether its smoothness is left to the data."""
        return self.lam is None and self.df is None

    @property
    def penalty_names(self) -> tuple[str, ...]:
        own = self.source.penalty_names
        return (*(name or "curve" for name in own), "line") if len(self.penalties) > len(own) else own

    @property
    def levels(self) -> Levels:
        """The source of a term that is known to be a factor's."""
        assert isinstance(self.source, Levels)
        return self.source

    @property
    def warp(self) -> Warp | None:
        """That of a spline whose x is skewed."""
        return self.source.warp if isinstance(self.source, Spline) else None

    @property
    def spline(self) -> Spline:
        """The source of a term that is known to be a spline."""
        assert isinstance(self.source, Spline)
        return self.source

    @property
    def basis(self) -> Basis:
        """Of a spline."""
        return self.spline.basis

    def is_local_at(self, columns: Columns) -> bool:
        """Whether all these rows have the usual number of entries."""
        return not isinstance(self.source, Spline) or self.source.is_local_at(columns)

    def multiplier(self, columns: Columns) -> Any:
        if self.by is None:
            return 1.0
        values = self.by.evaluate(columns)
        return values if self.level is None else (values == self.level).astype(float)

    def entries(self, columns: Columns, n: int) -> Block:
        block = self.source.entries(columns, n)
        return block if self.by is None else block.weighted(self.multiplier(columns))

    def times(self, columns: Columns, n: int, coefficients: Array) -> Array:
        return self.raw_times(columns, n, coefficients if self.transform is None else self.transform @ coefficients)

    def raw_times(self, columns: Columns, n: int, raw: Array) -> Array:
        """At each row, for these coefficients of the source's own columns."""
        # Beside a far outlier a piece's coefficients are vast, and would cancel away the curve at its near end.
        if isinstance(self.source, Spline) and self.source.is_local_at(columns) and self.basis.splines.are_even():
            curve = self.source.basis.splines.combine(self.source.axis(columns), raw)
            return curve if self.by is None else curve * self.multiplier(columns)
        if isinstance(self.source, Levels):
            level, values = self.source.level_and_values(columns, n)
            return np.vecdot(values, raw.reshape(self.source.count, -1)[level])
        return self.entries(columns, n).times(raw)


@dataclass(frozen=True)
class Layout:
    """`dense` terms, then the `grouped` terms of one large factor, whose coefficients go level by level.

    The dense terms of any further linear predictor come after those of the first.
    """

    dense: tuple[Term, ...]
    grouped: tuple[Term, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.dense + self.grouped

    @property
    def parametric(self) -> list[Term]:
        """The term that has each linear predictor's intercept and parametric columns."""
        return [term for term in self.dense if isinstance(term.source, Parametric)]

    @cached_property
    def predictors(self) -> tuple["Layout", ...]:
        """Each linear predictor as a model of its own."""
        count = 1 + max((term.predictor for term in self.dense), default=0)
        if count == 1:
            return (self,)
        each = ([replace(term, predictor=0) for term in self.dense if term.predictor == at] for at in range(count))
        return tuple(Layout(tuple(own), () if at else self.grouped) for at, own in enumerate(each))

    @cached_property
    def predictor_of_each(self) -> Array:
        """The number of each coefficient's linear predictor."""
        found = np.zeros(self.penalty.size, int)
        for term in self.dense:
            found[self.places[term.label]] = term.predictor
        return found

    def transform_of(self, predictor: int) -> Array:
        """From the raw columns of one linear predictor to all the dense coefficients."""
        if len(self.predictors) == 1:
            return self.transform
        return np.vstack([self.transform[self.raw_places[term.label]] for term in self.predictors[predictor].dense])

    @cached_property
    def places(self) -> dict[str, Any]:
        """Where each term's coefficients stand, as a slice or an array of indices."""
        widths = [term.transform.shape[1] for term in self.dense]
        places: dict[str, Any] = self._side_by_side(widths)
        start, each = sum(widths), sum(term.levels.each for term in self.grouped)
        for term in self.grouped:
            own, firsts = term.levels.each, np.arange(term.levels.count)[:, None] * each
            places[term.label] = slice(start, None, each) if own == 1 else (start + firsts + np.arange(own)).ravel()
            start += own
        return places

    @cached_property
    def owners(self) -> tuple[Term, ...]:
        """The term of each penalty."""
        return tuple(term for term in self.terms for _ in term.penalties)

    def penalties_of(self, term: Term) -> list[int]:
        """The numbers of a term's penalties."""
        return [at for at, owner in enumerate(self.owners) if owner is term]

    @cached_property
    def penalty(self) -> Penalty:
        """The terms' penalties, over all the coefficients."""
        matrix, row = np.zeros((len(self.owners), sum(term.penalties.shape[1] for term in self.terms))), 0
        correlated = []
        for term in self.terms:
            matrix[row : row + len(term.penalties), self.places[term.label]] = term.penalties
            if isinstance(term.source, Levels) and (count := term.source.correlated) > 1:
                places = np.arange(matrix.shape[1])[self.places[term.label]].reshape(term.source.count, -1)[:, :count]
                slots = places[0] - self.transform.shape[1] if term.transform is None else None
                tilts = row + np.flatnonzero(~term.penalties.any(1))
                correlated.append(
                    CorrelatedEffects(places=places, slots=slots, lams=row + np.arange(count), tilts=tilts)
                )
            row += len(term.penalties)
        return Penalty(matrix, tuple(correlated))

    @cached_property
    def unpenalized(self) -> Array:
        return self.penalty.unpenalized

    @property
    def given_lam(self) -> Array:
        """Each λ that the user has set, and NaN for the others."""
        return np.array(
            [term.lam[at] if term.lam else np.nan for term in self.terms for at in range(len(term.penalties))]
        )

    def with_given(self, lam: Any) -> Array:
        """`lam` for each penalty, except where the user has set one."""
        return np.where(np.isnan(given := self.given_lam), lam, given)

    @property
    def has_free_lam(self) -> bool:
        return any(term.is_free for term in self.owners)

    @property
    def penalty_labels(self) -> list[str]:
        """A term's label, with the penalty's name in brackets if it has several."""
        return [
            term.label if len(term.penalties) == 1 else f"{term.label}[{term.penalty_names[at]}]"
            for term in self.terms
            for at in range(len(term.penalties))
        ]

    @cached_property
    def transform(self) -> Array:
        """All the dense terms' transforms, along a diagonal, with the mean of its siblings taken from a departure."""
        shapes = np.array([term.transform.shape for term in self.dense]).reshape(-1, 2)
        matrix = np.zeros(shapes.sum(0))
        for term in self.dense:
            own = matrix[:, self.places[term.label]]
            own[self.raw_places[term.label]] = term.transform
            for label in self.raw_places.keys() & term.siblings:
                own[self.raw_places[label]] -= term.transform / len(term.siblings)
        return matrix

    @cached_property
    def raw_places(self) -> dict[str, slice]:
        """Where each dense term's raw columns stand."""
        return self._side_by_side([term.source.width for term in self.dense])

    def _side_by_side(self, widths: list[int]) -> dict[str, slice]:
        return {term.label: place for term, place in zip(self.dense, side_by_side(widths), strict=True)}

    @property
    def crossed(self) -> int:
        """The number of last dense columns whose products with the grouped ones are kept sparse."""
        last = itertools.takewhile(lambda term: getattr(term.source, "is_sparse", False), reversed(self.dense))
        return sum(term.source.width for term in last) if self.grouped else 0

    def term(self, label: str) -> Term:
        return next(term for term in self.terms if term.label == label)

    def columns_of(self, terms: Iterable[Term]) -> Array:
        """Whether each coefficient belongs to one of these terms."""
        found = np.zeros(self.penalty.size, bool)
        for term in terms:
            found[self.places[term.label]] = True
        return found

    def entries_per_row(self, columns: Columns) -> int:
        """The number of a row's raw entries that are kept, which is far less than the number of columns."""
        return sum(term.entries(*some_rows(columns, 1, slice(1))).values.shape[1] for term in self.terms)

    def raw_design(self, columns: Columns, n: int) -> Design:
        width = sum(term.source.width for term in self.dense)
        runs = [list(run) for _, run in itertools.groupby(self.dense, _run_key)]
        is_local = all(term.is_local_at(columns) for term in self.dense)
        raw = assemble(lambda rows: [_entries(run, *some_rows(columns, n, rows)) for run in runs], width, n, is_local)
        if not self.grouped:
            return Design(raw)
        (level, *_), values = zip(*(term.levels.level_and_values(columns, n) for term in self.grouped), strict=True)
        return Design(raw, None, level, np.hstack(values), np.arange(self.grouped[0].levels.count), self.crossed)

    def design(self, columns: Columns, n: int, predictor: int = 0) -> Design:
        """One linear predictor's rows, over all the coefficients."""
        return self.predictors[predictor].raw_design(columns, n)._replace(transform=self.transform_of(predictor))

    def part(self, term: Term, columns: Columns, n: int, derivative: int = 0) -> Array:
        """One dense term's own curve, without its multiplier, as rows over all the dense coefficients.

        Only a spline takes a derivative.
        """
        source: Any = term.source
        order, is_local = (derivative,) if derivative else (), term.is_local_at(columns)
        raw = assemble(lambda rows: [source.entries(*some_rows(columns, n, rows), *order)], source.width, n, is_local)
        if term.siblings:
            return raw @ self.transform[self.raw_places[term.label]]
        return self.rows_of(term, raw)

    def rows_of(self, term: Term, raw: Any) -> Array:
        """From rows in a dense term's raw columns, those over all the dense coefficients."""
        rows = np.zeros((raw.shape[0], self.transform.shape[1]))
        rows[:, self.places[term.label]] = raw @ term.transform
        return rows

    def predictor_at(self, frame: Frame, coefficients: Array) -> Array:
        """`times` at a frame's rows, with their offsets."""
        return self.times(frame.columns, frame.n, coefficients) + frame.schema.offset(frame.columns)

    def times(self, columns: Columns, n: int, coefficients: Array) -> Array:
        """The first linear predictor, with no design matrix."""
        dense = self.transform @ coefficients[: self.transform.shape[1]]
        raw = [dense[self.raw_places[term.label]] for term in self.dense]
        raw += [coefficients[self.places[term.label]] for term in self.grouped]

        def total(rows: slice) -> Any:
            return sum(
                term.raw_times(*some_rows(columns, n, rows), own)
                for term, own in zip(self.terms, raw, strict=True)
                if not term.predictor
            )

        return total(slice(n)) if n < 1 << 15 else np.concatenate(list(in_parallel(total, chunks(n))))


def _run_key(term: Term) -> Any:
    """The curves of a factor's levels share this, and no other terms do."""
    is_level = term.level is not None and isinstance(term.source, Spline | Tensor)
    return (id(term.source), term.by) if is_level else id(term)


def _entries(terms: list[Term], columns: Columns, n: int) -> Block:
    """A row is in only one level of a factor, so the curves of all its levels make one block."""
    first = terms[0]
    if first.by is None or len(terms) == 1:
        return first.entries(columns, n)
    block, levels = first.source.entries(columns, n), np.array([term.level for term in terms])
    places = np.full(levels.max() + 2, -1)
    places[levels] = range(len(terms))
    place = places.take(first.by.evaluate(columns).astype(np.intp), mode="clip")
    block = block._replace(cell=block.cell + block.width * np.maximum(place, 0), width=block.width * len(terms))
    return block.weighted(place >= 0) if (place < 0).any() else block
