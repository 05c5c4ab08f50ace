"""Bands on the link scale: the normal one, and the simultaneous one that widens any pointwise band."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.marginals import Band, student_quantile
from bayes_smooth.results.quantity import Quantity

Batch = TypeVar("Batch")
# The most values of a curve's draws in one step, whatever the numbers of draws and of rows.
STEP_ENTRIES = 1 << 21
# Of very many rows, a simultaneous band starts from this many that are vaguest, and as many others. It takes twice as
# many for as long as that widens it by this many standard errors, which is less than the error of 4,000 draws.
_FIRST_ROWS, _WORTH_DOUBLING = 4096, 0.015


class LinearRows(Protocol):
    """A matrix with a row for each of `n` points, such as a `Design`, that takes draws to a curve's values there."""

    @property
    def n(self) -> int: ...

    def rows(self, chosen: Any) -> "LinearRows": ...

    def scaled(self, factors: Array, dtype: Any) -> "LinearRows":
        """Each row times its factor."""

    def times(self, draws: Array) -> Array:
        """A new array of shape (draws, points), from one with a row for each draw."""


def steps(count: int, draws: int, most: int) -> Iterator[slice]:
    """Slices of `count` rows: `most` at a time, or fewer if there are very many `draws` at each."""
    return chunks(count, STEP_ENTRIES, least=min(most, max(STEP_ENTRIES // draws, 2)))


def rows_to_hold(
    schema: Schema, quantity: Quantity, grid: Callable[[Quantity], Array], observed: Callable[[], Points]
) -> Points:
    """Where a simultaneous band holds: on a single predictor's `grid` or levels, or else at the `observed` rows."""
    keys = tuple(schema.predictors) if quantity.is_prediction else quantity.columns
    if not keys:
        return Points({}, 1)
    if len(keys) != 1:
        return observed()
    levels = schema.predictors[keys[0]].kind.levels
    x = np.arange(len(levels), dtype=float) if levels else grid(replace(quantity, columns=keys))
    return Points({keys[0]: x}, len(x))


def largest_deviations(standardised: Callable[[Batch], LinearRows], batches: Iterable[Batch], errors: Array) -> Array:
    """For each draw of a curve, its greatest distance from the estimate, in standard errors.

    `errors` has a row for each draw of the coefficients' error. `standardised` gives the curve's rows for one of the
    `batches` of points, each divided by its standard error. Batches run in parallel, and their rows are made only then.
    """

    def largest(batch: Batch) -> Array:
        rows, found = standardised(batch), np.zeros(len(errors))
        for some in steps(rows.n, len(errors), 64):
            drawn = rows.rows(some).times(errors)
            found = np.maximum(found, np.abs(drawn, out=drawn).max(1))
        return found

    return reduce(np.maximum, in_parallel(largest, batches))


def largest_of_enough(rows: Points, sd: Callable[[Points], Array], largest: Callable[[Points], Array]) -> Array:
    """What `largest` gives for the rows, without those that lie so close to others that they add next to nothing.

    Rows are taken at even ranks of their `sd`, so their order does not matter. An isolated row has a large one.
    """
    if rows.count <= 8 * _FIRST_ROWS:
        return largest(rows)
    order = np.concatenate(list(in_parallel(sd, rows.batches(4)))).argsort()[::-1]
    vaguest, rest = np.split(order, [_FIRST_ROWS])
    stride = 1 << (len(rest) // _FIRST_ROWS).bit_length() - 1
    found, gain = largest(rows.at(np.append(vaguest, rest[::stride]))), np.inf
    while stride > 1 and gain > _WORTH_DOUBLING:
        more = np.maximum(found, largest(rows.at(rest[stride // 2 :: stride])))
        found, gain, stride = more, np.mean(more - found), stride // 2
    # On a surface, each further doubling would add half as much as the last.
    return found + gain * (1 - 1 / stride)


def simultaneous(pointwise: Band, deviations: Array, level: float, sides: Any = None) -> Band:
    """estimate ± c · se, where a share `level` of whole curves stay within c; never inside the pointwise band.

    Skewed draws have two `sides` in place of se: their spread below the estimate, and above it.
    """
    return widened(pointwise, np.interp(level, np.linspace(0, 1, len(deviations)), deviations), sides)


def widened(pointwise: Band, c: Any, sides: Any = None) -> Band:
    """Out to c standard errors, or to c times the two `sides`, wherever the band is narrower."""
    estimate, se, lower, upper = pointwise
    below, above = sides or (se, se)
    return Band(estimate, se, np.minimum(lower, estimate - c * below), np.maximum(upper, estimate + c * above))


def normal(mean: Array, sd: Array, level: float, dof: float = np.inf) -> Band:
    """The band of a normal law, or of Student's if the sd is estimated on so many degrees of freedom."""
    reach = student_quantile(dof, (1 + level) / 2) * sd
    return Band(mean, sd, mean - reach, mean + reach)


def normal_scores(count: int) -> Array:
    """Even quantiles of the standard normal law, which stand for so many draws."""
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count)
