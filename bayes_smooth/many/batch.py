"""The posteriors of curves that were fitted together."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.many.noise import Noise
from bayes_smooth.many.rows import times
from bayes_smooth.many.spaces import Space
from bayes_smooth.penalized.spectrum import Spectrum
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.exact import blend_of, pivot_of, pivot_within
from bayes_smooth.posterior.priors import HalfStudent
from bayes_smooth.posterior.quadrature import Mixture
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
        usual = self.parts[0]
        if usual.prior is None:
            return np.exp(usual.nodes[:, 0])
        return np.exp([self._median_log_lam(row, pivot) for row, pivot in enumerate(pivot_of(usual))])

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

    def _median_log_lam(self, row: int, pivot: int) -> float:
        """The λ of each order of penalty is put in the units that the curve's own `pivot` sets."""
        usual, found = _one(self.parts[0], row).spectrum, self.posterior(row)

        def shift(part: Mixture) -> float:
            at = pivot_within(pivot, usual, part.spectrum)
            return math.log(usual.half[at] / part.spectrum.half[at])

        if isinstance(found, Mixture):
            return found.log_lam[0] + shift(found)
        return replace(found, parts=tuple(replace(one, nodes=one.nodes + shift(one)) for one in found.parts)).log_lam[0]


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
