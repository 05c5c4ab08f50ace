"""An outcome such as a risk, averaged over many rows, for every draw, at a cost that is not rows × points × draws.

Rows with like linear predictors form a few strata. A stratum's mean η is linear in the coefficients, so it is known
exactly in every draw, and its rows are stood for by two points, one sd on either side. What that misses is measured on
all the rows at a few of the draws, and put back. Few rows are each a stratum, and then nothing is missed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Points
from bayes_smooth.families.links import Link
from bayes_smooth.results.averages import RowAverage

# The number of strata: where the rows move alike, where they do not, and for one slope over them all.
_ADDITIVE, _INTERACTING, _FOR_A_SLOPE = 8, 24, 256


@dataclass(frozen=True)
class StratifiedMean:
    """`of` takes η, of shape (draws, linear predictors, values), to the outcome.

    The mean is exact at the estimate if it `is_plug_in`, and otherwise on average over some draws. What is put back is
    added on the scale of the `link`, so that the values keep within their range.
    """

    average: RowAverage
    estimate: Array
    draws: Array
    is_plug_in: bool
    of: Callable[[Array], Array]
    link: Link

    def values(self, points: Points) -> Array:
        """The mean outcome at each point: a row for the estimate, and then one for each draw."""
        width = max(len(self.draws) * len(self.average.starts), len(self._probes) * self.average.rows.count)
        return np.hstack([self._values(some) for some in self.average.batches(points, width * len(self._each))])

    def _values(self, points: Points) -> Array:
        average, probes = self.average, self._probes
        moving = [one.moving_means(points) for one in self._each]
        centres = _stacked([self._times(means) for means, _, _ in moving], points.count)
        centres += self._fixed
        if len(average.starts) == average.rows.count:
            return self._outcome(centres) @ average.shares
        each = _stacked([design.times(self._probed) + offset for _, design, offset in moving], points.count)
        each = each.take(average.classes.of_rows, -1)
        each += self._fixed_at_probes
        exact = self._outcome(each) @ average.rows.weights
        each -= centres[probes].take(average.strata, -1)
        spread = np.sqrt(np.add.reduceat(np.einsum("dkpn,dkpn->kpn", each, each) * average.within, average.starts, -1))
        spread /= len(probes) ** 0.5
        rough = sum(self._outcome(centres + side) @ average.shares for side in (-spread, spread))
        rough = self.link.forward(np.divide(rough, 2))
        return self.link.inverse(rough + (self.link.forward(exact) - rough[probes]).mean(0))

    def _outcome(self, eta: Array) -> Array:
        return self.of(eta.reshape(*eta.shape[:2], -1)).reshape(len(eta), *eta.shape[2:])

    @cached_property
    def _each(self) -> list[RowAverage]:
        return _each_predictor(self.average)

    def _times(self, means: Array) -> Array:
        found, width = np.empty((len(self.draws) + 1, len(means))), means.shape[1] - 1
        found[0] = means[:, 1:] @ self.estimate[:width]
        np.matmul(self.draws[:, :width], means[:, 1:].T, out=found[1:])
        found += means[:, 0]
        return found

    @cached_property
    def _probes(self) -> Array:
        """The rows of the result at which every row is evaluated. The more rows, the less the draws differ."""
        count = min(np.clip(100_000 // self.average.rows.count, 4, 32), len(self.draws))
        return np.zeros(1, int) if self.is_plug_in else 1 + np.arange(count) * (len(self.draws) // count)

    @cached_property
    def _probed(self) -> Array:
        return self.estimate[None] if self.is_plug_in else self.draws[self._probes - 1]

    @cached_property
    def _fixed(self) -> Array:
        return _stacked([self._times(one.fixed_means) for one in self._each], 1)

    @cached_property
    def _fixed_at_probes(self) -> Array:
        return _stacked([one.fixed[0].times(self._probed) + one.fixed[1] for one in self._each], 1)


def _each_predictor(average: RowAverage) -> list[RowAverage]:
    return [average, *(replace(average, predictor=at) for at in range(1, len(average.layout.predictors)))]


def _stacked(each: list[Array], points: int) -> Array:
    """In the shape (draws, linear predictors, points, rest)."""
    return (np.stack(each, 1) if each[1:] else each[0]).reshape(len(each[0]), len(each), points, -1)


def stratified(average: RowAverage, estimate: Array, points: Points) -> RowAverage:
    """With strata of rows whose estimated η is alike at all these points; or, for a slope, between these two."""
    most = _FOR_A_SLOPE if average.is_relative else _ADDITIVE if average.is_additive else _INTERACTING
    if average.rows.count <= 2 * most:
        return average.in_strata(np.arange(average.rows.count))

    def eta(own: RowAverage, some: Points) -> Array:
        _, design, offset = own.moving_means(some)
        moving = (design.times(estimate) + offset).reshape(some.count, -1)[:, own.classes.of_rows]
        return moving + (own.fixed[0].times(estimate) + own.fixed[1])

    features = np.vstack([eta(own, some) for own in _each_predictor(average) for some in own.batches(points)])
    if average.is_relative:
        features = np.vstack(
            [features[0], features[1] - features[0], average.rows.columns[average.along[0]], features[2::2]]
        )
        # A feature that is constant but for rounding error is left so.
        features /= features.std(1, keepdims=True) + 1e-3 * abs(features[1]).max() + 1e-300
    return average.in_strata(_split(features, average.schema.weights_at(average.rows), most))


def _split(features: Array, weights: Array, most: int) -> Array:
    """Each row's stratum, after the one with the greatest sum of squares has been cut at its mean, time and again."""

    def cut(rows: Array) -> tuple[float, Array, Array]:
        centred = features[:, rows] - np.average(features[:, rows], 1, weights[rows], keepdims=True)
        squares = centred**2 @ weights[rows]
        is_above = centred[squares.argmax()] > 0
        return squares.sum() * (0 < is_above.sum() < len(rows)), rows[is_above], rows[~is_above]

    cuts, strata = [cut(np.arange(len(weights)))], np.zeros(len(weights), int)
    while len(cuts) < most and cuts[worst := max(range(len(cuts)), key=lambda at: cuts[at][0])][0] > 0:
        _, above, below = cuts[worst]
        strata[above], cuts[worst] = len(cuts), cut(below)
        cuts.append(cut(above))
    return strata
