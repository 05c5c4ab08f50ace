"""A model's terms and the place of their coefficients. None of it holds training rows."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.algebra.design import Design, assemble
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.formula.expression import Columns, Expression, some_rows
from bayes_smooth.splines.basis import Basis
from bayes_smooth.splines.warp import Warp
from bayes_smooth.terms.penalty import Penalty
from bayes_smooth.terms.source import Source
from bayes_smooth.terms.spline import Spline
from bayes_smooth.terms.tensor import Tensor

PARAMETRIC = "parametric"


@dataclass(frozen=True)
class Term:
    """The columns of `source` times `by` (or times the indicator of its `level`), then times `transform`.

    Each row of `penalties` is the diagonal of one penalty, with its own λ. The largest factor has no transform.
    An adaptive penalty has a `profile`: the log of its strength along x, knot by knot.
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

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that its curve depends on."""
        return tuple(dict.fromkeys(name for variable in self.source.variables for name in variable.names))

    @property
    def is_free(self) -> bool:
        """Whether its smoothness is left to the data."""
        return self.lam is None and self.df is None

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

    def multiplier(self, columns: Columns) -> Any:
        if self.by is None:
            return 1.0
        values = self.by.evaluate(columns)
        return values if self.level is None else (values == self.level).astype(float)

    def entries(self, columns: Columns, n: int) -> Block:
        block = self.source.entries(columns, n)
        return block if self.by is None else block.weighted(self.multiplier(columns))

    def times(self, columns: Columns, n: int, coefficients: Array) -> Array:
        raw = coefficients if self.transform is None else self.transform @ coefficients
        if isinstance(self.source, Spline):
            curve = self.source.basis.splines.combine(self.source.axis(columns), raw)
            return curve if self.by is None else curve * self.multiplier(columns)
        return self.entries(columns, n).times(raw)


@dataclass(frozen=True)
class Layout:
    """`dense` terms, then the `grouped` terms of one large factor, whose coefficients alternate level by level."""

    dense: tuple[Term, ...]
    grouped: tuple[Term, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.dense + self.grouped

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each term's coefficients stand."""
        ends = [0, *itertools.accumulate(term.transform.shape[1] for term in self.dense)]
        places = {term.label: slice(ends[at], ends[at + 1]) for at, term in enumerate(self.dense)}
        return places | {t.label: slice(ends[-1] + at, None, len(self.grouped)) for at, t in enumerate(self.grouped)}

    @cached_property
    def owners(self) -> tuple[Term, ...]:
        """The term of each penalty."""
        return tuple(term for term in self.terms for _ in term.penalties)

    @cached_property
    def penalty(self) -> Penalty:
        """The terms' penalties, over all the coefficients."""
        matrix, row = np.zeros((len(self.owners), sum(term.penalties.shape[1] for term in self.terms))), 0
        for term in self.terms:
            matrix[row : row + len(term.penalties), self.places[term.label]] = term.penalties
            row += len(term.penalties)
        return Penalty(matrix)

    @cached_property
    def unpenalized(self) -> Array:
        return self.penalty.unpenalized

    @property
    def given_lam(self) -> Array:
        """Each λ that the user has set, and NaN for the others."""
        return np.array([value for term in self.terms for value in term.lam or [np.nan] * len(term.penalties)])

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
            term.label if len(term.penalties) == 1 else f"{term.label}[{term.source.penalty_names[at]}]"
            for term in self.terms
            for at in range(len(term.penalties))
        ]

    @cached_property
    def transform(self) -> Array:
        """All the dense terms' transforms, along a diagonal."""
        shapes = np.array([term.transform.shape for term in self.dense]).reshape(-1, 2)
        matrix, start = np.zeros(shapes.sum(0)), 0
        for term in self.dense:
            matrix[start : start + len(term.transform), self.places[term.label]] = term.transform
            start += len(term.transform)
        return matrix

    def term(self, label: str) -> Term:
        return next(term for term in self.terms if term.label == label)

    def entries_per_row(self, columns: Columns) -> int:
        """The number of a row's raw entries that are kept, which is far less than the number of columns."""
        return sum(term.entries(*some_rows(columns, 1, slice(1))).values.shape[1] for term in self.terms)

    def raw_design(self, columns: Columns, n: int) -> Design:
        width = sum(term.source.width for term in self.dense)
        runs = [list(run) for _, run in itertools.groupby(self.dense, _run_key)]
        raw = assemble(lambda rows: [_entries(run, *some_rows(columns, n, rows)) for run in runs], width, n)
        if not self.grouped:
            return Design(raw)
        blocks = [term.entries(columns, n) for term in self.grouped]
        return Design(raw, None, blocks[0].cell, np.hstack([one.values for one in blocks]), np.arange(blocks[0].width))

    def design(self, columns: Columns, n: int) -> Design:
        return self.raw_design(columns, n)._replace(transform=self.transform)

    def part(self, term: Term, columns: Columns, n: int, derivative: int = 0) -> Array:
        """One dense term's own curve, without its multiplier, as rows over all the dense coefficients.

        Only a spline takes a derivative.
        """
        source: Any = term.source
        order = (derivative,) if derivative else ()
        raw = assemble(lambda rows: [source.entries(*some_rows(columns, n, rows), *order)], source.width, n)
        rows = np.zeros((n, self.transform.shape[1]))
        rows[:, self.places[term.label]] = raw @ term.transform
        return rows

    def times(self, columns: Columns, n: int, coefficients: Array) -> Array:
        """The linear predictor, with no design matrix."""

        def total(rows: slice) -> Any:
            return sum(
                term.times(*some_rows(columns, n, rows), coefficients[self.places[term.label]]) for term in self.terms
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
