"""The first pass: the count of rows, the distinct values that knots need, and a sample that holds every level."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, at_rows
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import read_table, stacked
from bayes_smooth.data.frame import evaluated
from bayes_smooth.data.partitioned.distinct import SCRAMBLE, Distinct
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Expression

MOST_LEVELS, _ROWS_PER_LEVEL = 100_000, 5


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
        return given if kept.all() else at_rows(given, kept), kept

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
        lots = np.random.default_rng([SCRAMBLE, self.seed, number]).random(n)
        chosen = self._chosen(given, lots)
        return Survey(len(table), n, weight, table.iloc[kept.nonzero()[0][chosen]], lots[chosen], distinct)

    def merged(self, first: Survey, second: Survey) -> Survey:
        rows, n, weight = first.rows + second.rows, first.n + second.n, first.weight + second.weight
        if not (first.n and second.n):
            return (first if first.n else second)._replace(rows=rows)
        sample, lots = stacked(first.sample, second.sample), np.r_[first.lots, second.lots]
        chosen = self._chosen(self.usable(sample)[0], lots)
        distinct = {variable: own.merged(second.distinct[variable]) for variable, own in first.distinct.items()}
        return Survey(rows, n, weight, sample.iloc[chosen], lots[chosen], distinct)

    def _chosen(self, given: dict[str, Column], lots: Array) -> Array:
        """The rows with the least lots, the extremes of columns and plain terms, and a few in each cell of factors."""
        import pandas as pd

        formula, last = self.formula, min(thresholds.SAMPLED_ROWS, len(lots)) - 1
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
