"""A posterior in closed form: weighted nodes over λ and whatever else is unknown, with Student's t at each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, chunks, namespace
from bayes_smooth.modes.factored import Influence
from bayes_smooth.posterior.interface import DrawTable, mean_influence
from bayes_smooth.posterior.marginals import StudentMixture, nodes_at, sd_under, weighted_quantiles
from bayes_smooth.posterior.nodes import DiagonalNodes, FactoredNode
from bayes_smooth.posterior.pooled import PooledNodes
from bayes_smooth.posterior.some_levels import MOST_LEVEL_DRAWS, NormalsByLevel, of_levels
from bayes_smooth.posterior.student import variance_ratio

MixturePart: TypeAlias = DiagonalNodes | FactoredNode | PooledNodes


@dataclass(frozen=True)
class Mixture:
    """`parts[j]` has probability `shares[j]`. At each node, σ² is its scale² times `dof` over a χ² on `dof` degrees.

    A fit by a criterion is a mixture of one node, and is a `plug_in` estimate. Its family may have a `known_shape`,
    which holds the logs of all the shapes, with σ first if there is one. With AR(1) errors, `serial[j]` sets the
    correlation in part j. `count` draws follow from the `seed`. If it has only some of a vast factor's levels, their
    numbers are the `levels`.
    """

    parts: tuple[MixturePart, ...]
    shares: Array
    dof: Any
    plug_in: bool
    count: int
    seed: int
    known_shape: Array = field(default_factory=lambda: np.zeros(1))
    serial: Array | None = None
    levels: Array | None = None

    @cached_property
    def weights(self) -> Array:
        """The probability of every node of every part."""
        each = [self.shares[..., at, None] * part.weights for at, part in enumerate(self.parts)]
        return namespace(self.shares).concatenate(each, -1)

    @cached_property
    def scales(self) -> Array:
        return namespace(self.shares).concatenate([part.scales for part in self.parts], -1)

    @cached_property
    def mean(self) -> Array:
        return sum(self.shares[..., at, None] * part.mean for at, part in enumerate(self.parts))  # type: ignore[return-value]

    @cached_property
    def shape(self) -> Array:
        if math.isinf(self.dof):
            return self.known_shape
        log_sigma = math.log(self.weights @ self.scales + 1e-300) + (0 if self.plug_in else log_mean_scale(self.dof))
        return np.append(log_sigma, self.known_shape[1:])

    @cached_property
    def log_lam(self) -> Array:
        values = np.vstack([part.log_lam.reshape(len(part.weights), -1) for part in self.parts])
        return (
            values[0]
            if len(values) == 1
            else np.array([weighted_quantiles(one, self.weights, 0.5) for one in values.T])
        )

    @cached_property
    def influence(self) -> Influence:
        if len(self.parts) == 1:
            return self.parts[0].influence
        return mean_influence((part.influence for part in self.parts), self.shares)

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture:
        if len(self.parts) == 1:
            centres, variances = self.parts[0].moments(rows)
        else:
            rows = rows.dense()
            moments = zip(*(part.moments(rows) for part in self.parts), strict=True)
            centres, variances = (namespace(self.shares).concatenate(column, -2) for column in moments)
        scales = (variances if noise is None else variances + noise) ** 0.5
        scales *= self.scales[..., None]
        centres = centres if isinstance(offset, float) and not offset else centres + offset
        return StudentMixture(self.weights, centres.mT, scales.mT, self.dof, self.plug_in)

    def with_shape(self, shape: Array, widening: float) -> "Mixture":
        def widened(part: MixturePart) -> MixturePart:
            if isinstance(part, FactoredNode):
                return part._replace(scale=part.scale * widening)
            scales = part.scales * widening
            return part._replace(scales=scales) if isinstance(part, DiagonalNodes) else replace(part, scales=scales)

        return replace(self, parts=tuple(map(widened, self.parts)), dof=math.inf, known_shape=shape)

    @property
    def is_pooled(self) -> bool:
        return isinstance(self.parts[0], PooledNodes)

    def sd(self, rows: Design) -> Array:
        """The sd of rows @ coefficients. Of pooled parts it costs what one node's does."""
        if not self.is_pooled:
            return self.marginals(rows).moments()[1]
        return sd_under(self._covariance, rows)

    @cached_property
    def _covariance(self) -> Arrow:
        each = zip(cast(tuple[PooledNodes, ...], self.parts), self.shares, strict=True)
        inflation = variance_ratio(self.dof)
        return reduce(Arrow.plus, (part.covariance_about(self.mean, inflation).scaled(share) for part, share in each))

    def solve(self, vectors: Array) -> Array:
        return sum(share * part.solve(vectors) for share, part in zip(self.shares, self.parts, strict=True))  # type: ignore[return-value]

    def edf_draws(self, membership: Array) -> Array:
        edf = np.empty((self.count, membership.shape[1]))
        for part, places, probabilities in self._strata():
            for some in chunks(len(places), len(membership), least=64):
                edf[places[some]] = part.edf_at(probabilities[some]) @ membership
        return edf

    def narrowed(self, rows: Any) -> "tuple[Mixture, Any]":
        if self._all_levels is None or not isinstance(rows, Design):
            return self, rows
        if rows.level is None:
            return self.without_levels, rows
        levels, level = np.unique(rows.level, return_inverse=True)
        return self._of_levels(levels), rows._replace(level=level, levels=np.arange(len(levels)))

    @cached_property
    def without_levels(self) -> "Mixture":
        return self if self._all_levels is None else self._of_levels(np.zeros(0, int))

    def _of_levels(self, levels: Array) -> "Mixture":
        return replace(self, parts=tuple(of_levels(part, levels) for part in self.parts), levels=levels)

    @cached_property
    def _all_levels(self) -> Array | None:
        """Their numbers, if they are so many that each draws its own normal numbers."""
        root = None if isinstance(self.parts[0], DiagonalNodes) else self.parts[0].factor.block_root
        is_vast = self.levels is None and root is not None and self.count * root[..., 0].size > MOST_LEVEL_DRAWS
        return np.arange(len(root)) if is_vast else None  # type: ignore[arg-type]

    @cached_property
    def draws(self) -> DrawTable:
        return self._stratified_draws()

    def _stratified_draws(self) -> DrawTable:
        """Independent, but with the nodes stratified, so that each has close to its own share of them."""
        rng, count = np.random.default_rng(self.seed), self.count
        sigma = scale_ratios(self.dof, count, rng)
        if (levels := self._all_levels if self.levels is None else self.levels) is not None:
            rng = cast(Any, NormalsByLevel(rng, levels, len(cast(PooledNodes, self.parts[0]).factor.lower)))
        if len(self.weights) == 1:
            (part,), nodes = self.parts, np.zeros(count, int)
            sigma *= self.scales[0]
            return self._table(part.drawn(nodes, sigma, rng), part.log_lam_at(nodes), sigma, nodes)
        coefficients, log_lam = np.empty((count, len(self.mean))), np.empty((count, len(self.log_lam)))
        owners = np.empty(count, int)
        for at, (part, places, probabilities) in enumerate(self._strata()):
            nodes = nodes_at(part.weights, probabilities)
            sigma[places] *= part.scales[nodes]
            coefficients[places] = part.drawn(nodes, sigma[places], rng)
            log_lam[places], owners[places] = part.log_lam_at(probabilities), at
        return self._table(coefficients, log_lam, sigma, owners)

    def _table(self, coefficients: Array, log_lam: Array, sigma: Array, owners: Array) -> DrawTable:
        """`owners` are the parts that the draws came from."""
        shape = np.tile(self.known_shape, (self.count, 1))
        if not math.isinf(self.dof):
            shape[:, 0] = np.log(np.maximum(sigma, 1e-100))
        return DrawTable(coefficients, log_lam, shape, None if self.serial is None else self.serial[owners])

    def _strata(self) -> list[tuple[MixturePart, Array, Array]]:
        """Each part, with the places of its draws, and an evenly spread probability for each of those."""
        each = zip(self.parts, Strata.of(self.seed, self.count).split(self.shares), strict=True)
        return [(part, places, probabilities) for part, (places, probabilities) in each]


class Strata(NamedTuple):
    """The `places` of the draws in a random order, and for each of them, a uniform number."""

    places: Array
    uniform: Array

    @classmethod
    def of(cls, seed: int, count: int) -> "Strata":
        rng = np.random.default_rng([seed, 2])
        return cls(rng.permutation(count), rng.uniform(size=count))

    def ends(self, shares: Array) -> Array:
        """Where each share's run of draws ends, along the last axis."""
        return np.round(shares.cumsum(-1) * len(self.places)).astype(int)

    def split(self, shares: Array) -> Iterator[tuple[Array, Array]]:
        """For each share, the places of its draws, and an evenly spread probability for each of those."""
        for start, end in pairwise([0, *self.ends(shares)[:-1].tolist(), len(self.places)]):
            yield self.places[start:end], (np.arange(end - start) + self.uniform[start:end]) / max(end - start, 1)


def log_mean_scale(dof: float) -> float:
    """log E(σ) / s, where σ² = dof · s² / χ²."""
    return math.log(dof / 2) / 2 + math.lgamma((dof - 1) / 2) - math.lgamma(dof / 2)


def scale_ratios(dof: float, count: int, rng: np.random.Generator) -> Array:
    """Draws of σ / s. Below one degree of freedom they would overflow."""
    return np.ones(count) if math.isinf(dof) else np.sqrt(max(dof, 1) / rng.chisquare(max(dof, 1), count))
