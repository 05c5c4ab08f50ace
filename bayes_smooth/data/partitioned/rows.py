"""The rows of a Dask frame, which stay in their partitions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from bayes_smooth.core.arrays import Array, added
from bayes_smooth.core.columns import Column, Kind, at_rows
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import read_table
from bayes_smooth.data.frame import Frame, read_frame
from bayes_smooth.data.partitioned.passes import folded
from bayes_smooth.data.partitioned.survey import Surveyor
from bayes_smooth.data.responses import evaluated
from bayes_smooth.data.rows import Rows, Total
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Family
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Expression

# A partition is worked through in slices that need about this many numbers.
_ENTRIES = 1 << 22


@dataclass(frozen=True)
class Reader:
    """Makes frames of a partition, coded as the whole data are. `labels` are those of a response that is text."""

    surveyor: Surveyor
    schema: Schema
    labels: Kind | None
    changes: tuple[Callable[[Frame], Frame], ...] = ()

    def summed(self, work: Callable[[Frame], Any], size: int, table: Any, _: int) -> tuple[int, Any]:
        """The number of usable rows in one partition, and the sum of `work` on `size` of them at a time."""
        given, kept = self.surveyor.usable(table)
        n = int(kept.sum())
        slices = (at_rows(given, slice(start, start + size)) for start in range(0, n, size))
        return n, reduce(added, (work(self._frame(some)) for some in slices), None)

    def _frame(self, given: dict[str, Column]) -> Frame:
        schema, points = self.schema, self.schema.read(given)
        response = schema.formula.response
        assert response is not None
        target, name = evaluated(response, given), response.label
        y = target.like(self.labels, name) if self.labels else schema.family.read(target, name, points.weights)
        return reduce(Frame.changed, self.changes, Frame(schema, points, y, points))


@dataclass(frozen=True)
class Partitions:
    """`Rows` in the delayed `parts` of a Dask frame. `passes` gains an entry each time that they are read."""

    schema: Schema
    n: int
    sample: Frame
    parts: list[Any]
    reader: Reader
    distinct: dict[tuple[Expression, ...], Array]
    passes: list[int] = field(default_factory=list)

    def values(self, *variables: Expression) -> Array:
        return self.distinct[variables] if variables in self.distinct else self.sample.values(*variables)

    def summed(self, work: Callable[[Frame], Total], width: int) -> Total:
        n, total = folded(self.parts, partial(self.reader.summed, work, _ENTRIES // (width + 8)), added)
        if n != self.n:
            raise SmoothError(
                f"The data had {self.n:,} usable rows in one pass and {n:,} in another. "
                "Write them to Parquet or persist() them, and leave them unchanged during the fit."
            )
        self.passes.append(n)
        return total

    def changed(self, change: Callable[[Frame], Frame]) -> "Partitions":
        sample, reader = change(self.sample), replace(self.reader, changes=(*self.reader.changes, change))
        return replace(self, schema=sample.schema, sample=sample, reader=reader)


def read_partitions(formula: Formula, data: Any, family: Family, weights: str | None, seed: int) -> tuple[Rows, int]:
    """The usable rows, after one pass, and the number dropped. If the sample has them all, it is returned itself."""
    surveyor = Surveyor(formula, weights, seed)
    read_table(data._meta, surveyor.names)
    parts = data[[key for key in data.columns if str(key) in surveyor.names]].to_delayed()
    found = folded(parts, surveyor.survey, surveyor.merged)
    if not found.n:
        raise SmoothError("The data have no row without a missing value or a zero weight. Check the columns.")
    sample, dropped = read_frame(formula, found.sample, family, weights), found.rows - found.n
    if found.n == sample.n:
        return sample, dropped
    schema = replace(sample.schema, mean_weight=found.weight / found.n)
    assert schema.formula.response is not None
    response = evaluated(schema.formula.response, surveyor.usable(found.sample)[0])
    reader = Reader(surveyor, schema, response.as_factor().kind if response.kind.is_text else None)
    distinct = {variable: one.values() for variable, one in found.distinct.items()}
    return Partitions(schema, found.n, replace(sample, schema=schema), parts, reader, distinct, [found.n]), dropped
