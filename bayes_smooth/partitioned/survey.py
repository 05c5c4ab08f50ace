"""The first pass: the count of rows, the distinct values that knots need, and a sample that holds every level."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, read_table
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.model.expression import Expression
from bayes_smooth.model.formula import Formula
from bayes_smooth.model.frame import evaluated

SAMPLED_ROWS, MOST_DISTINCT, MOST_LEVELS, _ROWS_PER_LEVEL = 100_000, 1 << 20, 100_000, 5
_SCRAMBLE = 0x9E3779B97F4A7C15


class Distinct(NamedTuple):
    """The rows of some variables that hold their `ends`, and those of their distinct rows whose `hashes` are least.

    That is all of them, up to MOST_DISTINCT, and beyond it an even sample of them that depends on neither their order
    nor their repeats. One variable needs no `points`, since its hash can be undone.
    """

    ends: Array
    hashes: Array
    points: Any

    @classmethod
    def of(cls, points: Array) -> "Distinct":
        hashes = np.zeros(len(points), np.uint64)
        for bits in (points.T + 0.0).view(np.uint64):
            hashes ^= bits
            hashes = (hashes ^ hashes >> 32) * np.uint64(_SCRAMBLE)
        return cls._least(points, hashes, points)

    def merged(self, other: "Distinct") -> "Distinct":
        return self._least(*(None if a is None else np.concatenate([a, b]) for a, b in zip(self, other, strict=True)))

    @classmethod
    def _least(cls, ends: Any, hashes: Any, points: Any) -> "Distinct":
        ends = ends[np.r_[ends.argmin(0), ends.argmax(0)]]
        if ends.shape[1] > 1:
            hashes, first = np.unique(hashes, return_index=True)
            return cls(ends, hashes[:MOST_DISTINCT], points[first[:MOST_DISTINCT]])
        hashes.sort()
        return cls(ends, hashes[np.r_[True, hashes[1:] != hashes[:-1]]][:MOST_DISTINCT].copy(), None)

    def values(self) -> Array:
        if self.points is not None:
            return np.vstack([self.ends, self.points])
        bits = self.hashes * np.uint64(pow(_SCRAMBLE, -1, 2**64))
        return np.unique(np.r_[self.ends[:, 0], (bits ^ bits >> 32).view(float)])


class Survey(NamedTuple):
    """`n` of all the `rows` can be used, and have `weight` in all. Each row of the `sample` drew one of the `lots`."""

    rows: int
    n: int
    weight: float
    sample: Any = None
    lots: Any = None
    distinct: Any = None


@dataclass(frozen=True)
class Surveyor:
    formula: Formula
    weights: str | None
    seed: int

    @property
    def names(self) -> tuple[str, ...]:
        variables = filter(None, (self.formula.response, *self.formula.variables()))
        return tuple(dict.fromkeys(filter(None, [*(name for one in variables for name in one.names), self.weights])))

    def usable(self, table: Any) -> tuple[dict[str, Column], Array]:
        """The rows with no missing value and no zero weight, and their mark."""
        given, _ = read_table(table, self.names)
        kept = np.logical_and.reduce([~np.isnan(column.values) for column in given.values()])
        if self.weights:
            kept &= given[self.weights].numbers("weights") != 0
        return given if kept.all() else {name: Column(one.values[kept], one.kind) for name, one in given.items()}, kept

    def survey(self, table: Any, number: int) -> Survey:
        given, kept = self.usable(table)
        if not (n := int(kept.sum())):
            return Survey(len(table), 0, 0.0)
        smoothed: set[Any] = {(variable,) for call in self.formula.smooths for variable in call.variables}
        smoothed |= {call.variables for call in self.formula.smooths if call.kind == "s"}
        distinct = {
            own: Distinct.of(np.array([evaluated(one, given).numbers(one.label) for one in own]).T) for own in smoothed
        }
        weight = given[self.weights].numbers("weights").sum() if self.weights else n
        # Simulated data may have been drawn from the bare seed, and must not be their own lots.
        lots = np.random.default_rng([_SCRAMBLE, self.seed, number]).random(n)
        chosen = self._chosen(given, lots)
        return Survey(len(table), n, weight, table.iloc[kept.nonzero()[0][chosen]], lots[chosen], distinct)

    def merged(self, first: Survey, second: Survey) -> Survey:
        from dask.dataframe.dispatch import concat

        rows, n, weight = first.rows + second.rows, first.n + second.n, first.weight + second.weight
        if not (first.n and second.n):
            return (first if first.n else second)._replace(rows=rows)
        sample, lots = concat([first.sample, second.sample], ignore_index=True), np.r_[first.lots, second.lots]
        chosen = self._chosen(self.usable(sample)[0], lots)
        distinct = {variable: own.merged(second.distinct[variable]) for variable, own in first.distinct.items()}
        return Survey(rows, n, weight, sample.iloc[chosen], lots[chosen], distinct)

    def _chosen(self, given: dict[str, Column], lots: Array) -> Array:
        """The rows with the least lots, the extremes of columns and plain terms, and a few in each cell of factors."""
        import pandas as pd

        formula, last = self.formula, min(SAMPLED_ROWS, len(lots)) - 1
        chosen = lots <= np.partition(lots, last)[last]

        def is_factor(one: Expression | None) -> bool:
            return bool(one and one.key and "factor" in (one.operation, given[one.names[0]].kind.name))

        terms: list[Any] = [(formula.response,), *formula.parametric, *((call.by,) for call in formula.smooths)]
        terms += [effect.factors for effect in formula.random]
        numeric = [[one for one in term if not is_factor(one)] for term in formula.parametric]
        products = [np.prod([evaluated(one, given).values for one in term], 0) for term in numeric if term]
        for values in (*(column.values for column in given.values()), *products):
            chosen[[values.argmin(), values.argmax()]] = True
        for names in {tuple(one.names[0] for one in term if is_factor(one)) for term in terms} - {()}:
            cells = pd.DataFrame({name: given[name].values for name in names}).groupby(list(names), sort=False)
            if cells.ngroups > MOST_LEVELS:
                raise SmoothError(
                    f"{':'.join(names)} has more than {MOST_LEVELS:,} levels, which is the most for partitioned data. "
                    "Merge some levels, or remove the term."
                )
            chosen |= cells.cumcount().to_numpy() < _ROWS_PER_LEVEL
        return chosen
