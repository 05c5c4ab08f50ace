"""A frame and a model whose rows stay in their partitions."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from bayes_smooth.algebra.design import Sums, transformed
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame, evaluated
from bayes_smooth.data.partitioned.passes import added, folded
from bayes_smooth.data.partitioned.survey import Surveyor
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Expression, some_rows
from bayes_smooth.modes.building import rotated
from bayes_smooth.modes.model import Model
from bayes_smooth.results.training import NoRows
from bayes_smooth.terms.layout import Layout
from bayes_smooth.terms.planning import plan

# A partition is worked through in slices whose design has about this many entries.
_ENTRIES = 1 << 22


def refuse(*_: Any) -> NoReturn:
    raise SmoothError(
        "This needs all the training rows at once, and they are in partitions. "
        "Fit a part that fits in memory, such as data.sample(frac=0.01).compute()."
    )


@dataclass(frozen=True)
class Elsewhere(NoRows):
    """Stands for whatever has a value in every row. `input` is the Dask frame, which can still be predicted."""

    input: Any

    __array__ = __len__ = __getitem__ = refuse

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name.startswith("_") else refuse()


@dataclass(frozen=True)
class Reader:
    """Makes frames of a partition, coded as the whole data are. `labels` are those of a response that is text."""

    surveyor: Surveyor
    schema: Schema
    labels: Kind | None
    noise: NoiseCurve | None = None

    def summed(self, work: Callable[[Frame], Any], size: int, table: Any, _: int) -> tuple[int, Any]:
        given, kept = self.surveyor.usable(table)
        n = int(kept.sum())
        slices = (
            {name: Column(one.values[start : start + size], one.kind) for name, one in given.items()}
            for start in range(0, n, size)
        )
        return n, reduce(added, (work(self._frame(some)) for some in slices), None)

    def _frame(self, given: dict[str, Column]) -> Frame:
        schema, rows = self.schema, self.schema.read(given)
        response: Any = schema.formula.response
        target, name = evaluated(response, given), response.label
        y = target.like(self.labels, name) if self.labels else schema.family.read(target, name, rows.weights)
        return Frame(schema, rows, y, rows)


def with_noise(frame: Frame, noise: NoiseCurve | None) -> Frame:
    if noise is None:
        return frame
    return replace(frame, used=replace(frame.used, weights=frame.weights / noise.variances(frame.columns, frame.n)))


@dataclass(frozen=True, kw_only=True)
class PartitionedFrame(Frame):
    """`n` counts all the rows, but the `columns` are only the `sample`'s, and there is no `response` to be had.

    `mean` is the response's, once a model has been built. The next of `passes` is the number made so far.
    """

    sample: Frame
    parts: list[Any]
    reader: Reader
    count: int
    distinct: dict[tuple[Expression, ...], Array]
    mean: float = np.nan
    passes: Iterator[int] = field(default_factory=lambda: iter(range(1, sys.maxsize)))

    @property
    def n(self) -> int:
        return self.count

    @property
    def location(self) -> float:
        return self.mean

    def values(self, *variables: Expression) -> Array:
        return self.distinct[variables] if variables in self.distinct else self.sample.values(*variables)

    def summed(self, work: Callable[[Frame], Any], layout: Layout) -> Any:
        """One pass."""
        width = sum(term.entries(*some_rows(self.columns, 1, slice(1))).values.shape[1] for term in layout.terms)
        n, total = folded(self.parts, partial(self.reader.summed, work, _ENTRIES // (width + 8)), added)
        if n != self.n:
            raise SmoothError(
                f"The data had {self.n:,} usable rows in one pass and {n:,} in another. "
                "Write them to Parquet or persist() them, and leave them unchanged during the fit."
            )
        next(self.passes)
        return total


class PartitionedModel(Model):
    frame: PartitionedFrame
    weights = offset = design = property(refuse)  # type: ignore[assignment]
    predictor = refuse  # type: ignore[assignment]

    def summed(self, work: Callable[[Model], Any]) -> Any:
        layout, noise = self.layout, self.frame.reader.noise
        return self.frame.summed(lambda rows: work(on_rows(with_noise(rows, noise), layout, None)), layout)


def on_rows(frame: Frame, layout: Layout, sums: Any) -> Model:
    return Model(frame, layout, sums, {}, {})


def build_model(frame: PartitionedFrame, sizes: dict[int, int], share: float, backend: str) -> PartitionedModel:
    """As `building.build_model`, in one pass. Terms are centred under the prior weights, whatever the noise."""
    layout, open_sizes, positions = plan(frame, sizes, share)
    schema, sample, noise = frame.schema, frame.sample, frame.reader.noise
    level = np.average(sample.response - schema.offset(sample.columns), weights=sample.weights)
    level *= schema.formula.intercept

    def raw_sums(rows: Frame) -> tuple[Any, ...]:
        design, weights = layout.raw_design(rows.columns, rows.n), with_noise(rows, noise).weights
        y, even = rows.response - schema.offset(rows.columns) - level, design.gram(rows.weights)
        gram = even if noise is None else design.gram(weights)
        return even, gram, design.transpose_times(weights * y), weights @ y**2, rows.weights @ rows.response

    even, gram, cross, total, response = frame.summed(raw_sums, layout)
    turned, _ = rotated(layout, even, schema.formula.intercept, backend)
    transform = turned.transform
    cross = np.append(cross[: len(transform)] @ transform, cross[len(transform) :])
    sums = Sums(transformed(gram, transform), cross, total, level * (np.arange(len(cross)) == 0))
    frame = replace(frame, mean=response / (frame.n * schema.mean_weight))
    return PartitionedModel(frame, turned, sums, open_sizes, positions)
