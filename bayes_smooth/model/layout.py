"""A model's terms and the place of their coefficients. None of it holds training rows."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.model.banded import Entries
from bayes_smooth.model.design import Design, assemble
from bayes_smooth.model.expression import Columns, Expression, some_rows
from bayes_smooth.model.sources import Source, Spline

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

    def multiplier(self, columns: Columns) -> Any:
        if self.by is None:
            return 1.0
        values = self.by.evaluate(columns)
        return values if self.level is None else (values == self.level).astype(float)

    def entries(self, columns: Columns, n: int) -> tuple[Any, Array]:
        numbers, values = self.source.entries(columns, n)
        return numbers, values if self.by is None else values * self.multiplier(columns)

    def times(self, columns: Columns, n: int, coefficients: Array) -> Array:
        raw = coefficients if self.transform is None else self.transform @ coefficients
        if isinstance(self.source, Spline):
            curve = self.source.basis.splines.combine(self.source.variables[0].evaluate(columns), raw)
            return curve if self.by is None else curve * self.multiplier(columns)
        numbers, values = self.entries(columns, n)
        return raw @ values if numbers is None else (values * raw[numbers]).sum(0)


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
    def penalties(self) -> Array:
        """A row for each penalty, so that the coefficients' precision is λ @ penalties, in units of 1 / σ²."""
        matrix, row = np.zeros((len(self.owners), sum(term.penalties.shape[1] for term in self.terms))), 0
        for term in self.terms:
            matrix[row : row + len(term.penalties), self.places[term.label]] = term.penalties
            row += len(term.penalties)
        return matrix

    @cached_property
    def unpenalized(self) -> Array:
        return self.penalties.sum(0) == 0

    @property
    def has_free_lam(self) -> bool:
        return any(term.lam is None and term.df is None for term in self.owners)

    @property
    def penalty_labels(self) -> list[str]:
        """A term's label, with the margin in brackets if it has several penalties."""
        return [
            term.label if len(term.penalties) == 1 else f"{term.label}[{term.source.variables[at].label}]"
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

    def raw_design(self, columns: Columns, n: int) -> Design:
        def dense_entries(rows: slice) -> list[Entries]:
            return [term.entries(*some_rows(columns, n, rows)) for term in self.dense]

        raw = assemble(dense_entries, [term.source.width for term in self.dense], n)
        if not self.grouped:
            return Design(raw)
        entries = [term.entries(columns, n) for term in self.grouped]
        values = np.column_stack([values[0] for _, values in entries])
        return Design(raw, None, entries[0][0][0], values, np.arange(self.grouped[0].source.width))

    def design(self, columns: Columns, n: int) -> Design:
        return self.raw_design(columns, n)._replace(transform=self.transform)

    def part(self, term: Term, columns: Columns, n: int, derivative: int = 0) -> Array:
        """One dense term's own curve, without its multiplier, as rows over all the dense coefficients.

        Only a spline takes a derivative.
        """
        source: Any = term.source
        order = (derivative,) if derivative else ()
        raw = assemble(lambda rows: [source.entries(*some_rows(columns, n, rows), *order)], [source.width], n)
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
