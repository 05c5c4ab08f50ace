"""The posteriors of curves that were fitted together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.many.noise import Noise
from bayes_smooth.many.rows import pieces, take, times
from bayes_smooth.many.spaces import Space
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.exact import blend_of, pivot_of, pivot_within
from bayes_smooth.posterior.priors import HalfStudent
from bayes_smooth.posterior.quadrature import Mixture, log_posterior
from bayes_smooth.posterior.types import log_mean_scale


@dataclass(frozen=True)
class Batch:
    """Arrays have a row for each of `curves`, or one that all share. `shares` has a column for each of the `parts`."""

    curves: Array
    space: Space
    parts: tuple[Mixture, ...]
    shares: Array
    noise: Noise | None

    def edf(self) -> Array:
        return self._average([part.spectrum.edf(part.spectrum.shrinkage(part.nodes)) for part in self.parts])

    def sigma(self) -> Array:
        first = self.parts[0]
        inflation = 1 if first.plug_in else np.exp([log_mean_scale(dof) for dof in first.dof[:, 0]])
        return self._average([part.scales for part in self.parts]) * inflation

    def lam(self) -> Array:
        """The posterior median, with each order of penalty in the units that the curve's own pivot sets."""
        usual = self.parts[0]
        if usual.prior is None:
            return np.exp(usual.nodes[:, 0])
        shifts = [_shift(usual, part.spectrum) for part in self.parts]
        nodes = np.hstack([part.nodes + shift for part, shift in zip(self.parts, shifts, strict=True)])
        weights = np.hstack([part.weights * self.shares[:, [at]] for at, part in enumerate(self.parts)])
        order = np.where(weights > 0, nodes, np.inf).argsort()
        nodes, weights = (np.take_along_axis(values, order, 1) for values in (nodes, weights))
        found = _halfway(nodes, weights.cumsum(1) - weights / 2)
        for part, shift, is_only in zip(self.parts, shifts, self.shares.T == 1, strict=True):
            for rows in pieces(is_only.nonzero()[0], 64):
                found[rows] = _median_log_lam(part, rows) + shift[rows, 0]
        return np.exp(found)

    def mean(self, x: Array) -> Array:
        """At a row of x for each curve, or one for all."""
        # A copy of each part takes its large cached arrays away with it.
        coefficients = np.einsum("cp,pck->ck", self.shares, [replace(part).mean for part in self.parts])
        return times(coefficients, self.space.columns(x).mT)

    def counts(self) -> Array:
        """Of each curve's nodes that have weight, with a column for each part."""
        return np.array([(part.weights > 0).cumsum(1).argmax(1) + 1 for part in self.parts]).T * (self.shares > 0)

    def posterior(self, row: int) -> Mixture | Blend:
        """One curve's, as `smooth` has it, but for the units of λ."""
        return blend_of([_one(part, row) for part in self.parts], self.shares[row])

    def _average(self, values: list[Array]) -> Array:
        each = [np.vecdot(part.weights, own) for part, own in zip(self.parts, values, strict=True)]
        return (self.shares.T * each).sum(0)


def _shift(usual: Mixture, other: Spectrum) -> Array:
    at = pivot_within(pivot_of(usual), usual.spectrum, other)[:, None]
    return np.log(np.take_along_axis(usual.spectrum.half, at, 1) / np.take_along_axis(other.half, at, 1))


def _median_log_lam(part: Mixture, rows: Array) -> Array:
    """A mixture alone is resolved on a finer grid than its nodes, as in `Mixture.log_lam`."""
    nodes, prior = part.nodes[rows], part.prior
    assert prior is not None
    last, margin = np.where(part.weights[rows] > 0, nodes, -np.inf).max(1), (nodes[:, 1] - nodes[:, 0]) / 2
    grid = np.linspace(nodes[:, 0] - margin, last + margin, 12 * nodes.shape[1], axis=1)
    prior = replace(prior, centre=take(prior.centre, rows)) if isinstance(prior, HalfStudent) else prior
    values = log_posterior(take(part.spectrum, rows), prior, grid)
    density = np.exp(values - values.max(1, keepdims=True))
    total = density.cumsum(1) - (density + density[:, :1]) / 2
    return _halfway(grid, total / total[:, -1:])


def _halfway(places: Array, probabilities: Array) -> Array:
    return np.array([np.interp(0.5, *pair) for pair in zip(probabilities, places, strict=True)])


def _one(part: Mixture, row: int) -> Mixture:
    def own(values: Any) -> Any:
        return values[row % len(values)] if isinstance(values, np.ndarray) else values

    spectrum, prior, count = Spectrum(*map(own, part.spectrum)), part.prior, part.weights[row].nonzero()[0][-1] + 1
    return replace(
        part,
        spectrum=spectrum._replace(floor=spectrum.floor.item(), n=spectrum.n.item()),
        penalty=own(part.penalty),
        dof=own(part.dof).item(),
        prior=replace(prior, centre=own(prior.centre).item()) if isinstance(prior, HalfStudent) else prior,
        **{name: getattr(part, name)[row, :count] for name in ("nodes", "weights", "scales")},
    )
