"""A posterior that is known through a sampler's draws."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.runs import middle_places
from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes.factored import Influence, influence
from bayes_smooth.posterior.interface import DrawTable, mean_influence
from bayes_smooth.posterior.marginals import Sample, StudentMixture, sd_under
from bayes_smooth.terms.penalty import Penalty


class Shrinkage(NamedTuple):
    """The edf `taken` by each penalty at some typical rows of `log_lam`, and the mean `influence` over those rows."""

    influence: Influence
    log_lam: Array
    taken: Array


@dataclass(frozen=True)
class Draws:
    """Draws from a sampler. `gram` is XᵀWX at the posterior mean, and gives the linear smoother at each λ drawn."""

    draws: DrawTable
    gram: Arrow
    penalty: Penalty
    seed: int

    @property
    def count(self) -> int:
        return len(self.draws.coefficients)

    @cached_property
    def mean(self) -> Array:
        return self.draws.coefficients.mean(0)

    @cached_property
    def shape(self) -> Array:
        return np.median(self.draws.shape, axis=0)

    @cached_property
    def log_lam(self) -> Array:
        return np.median(self.draws.log_lam, axis=0)

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> Sample | StudentMixture:
        """The noise is not drawn, but integrated over exactly at each of about a thousand draws."""
        values = self.values(rows, offset)
        if noise is None:
            return Sample(np.ascontiguousarray(values.T))
        some = slice(0, None, max(1, len(values) // 1000))
        scales = np.exp(self.draws.shape[some, :1]) * np.sqrt(noise[some] if noise.ndim > 1 else noise)
        centres = values[some] - values[some].mean(0) + values.mean(0)
        return StudentMixture(np.full(len(scales), 1 / len(scales)), centres.T, scales.T, math.inf)

    def values(self, rows: Design, offset: Any) -> Array:
        """The draws of rows @ coefficients + offset, with a row for each draw."""
        values = rows.dense().times(self._by_coefficient)
        return values + offset if np.any(offset) else values

    def sd(self, rows: Design) -> Array:
        """The sd of rows @ coefficients, without a pass over the draws."""
        return sd_under(self._covariance, rows)

    @cached_property
    def _covariance(self) -> Arrow:
        errors = self.draws.coefficients - self.mean
        return self.gram.products(errors).scaled(1 / (len(errors) - 1))

    @cached_property
    def _by_coefficient(self) -> Array:
        return np.asfortranarray(self.draws.coefficients)

    def _factors(self, log_lam: Array) -> Any:
        for row in log_lam:
            precision = self.penalty.at(row)
            yield self.gram.plus_penalty(precision).factor(), precision

    @cached_property
    def _typical_log_lam(self) -> Array:
        """Each λ at evenly spaced ranks, paired as in a thinned chain. Averages over these few rows are accurate."""
        log_lam = self.draws.log_lam
        count = min(len(log_lam), 128 if len(self.gram.corner) < 200 else 32)
        places = middle_places(len(log_lam), count)
        return np.take_along_axis(np.sort(log_lam, axis=0)[places], log_lam[places].argsort(0).argsort(0), axis=0)

    @property
    def influence(self) -> Influence:
        return self.shrinkage.influence

    @cached_property
    @one_thread
    def shrinkage(self) -> Shrinkage:
        log_lam, taken = self._typical_log_lam, []

        def noted(row: Array, pair: tuple[Factor, Precision]) -> Influence:
            found = influence(*pair)
            parts, nothing = self.penalty.derivatives(row), np.zeros(self.penalty.size)
            taken.append(parts.trace_with(found.inverse.entries(parts, nothing, nothing)) * ~self.penalty.is_tilt)
            return found

        mean = mean_influence(map(noted, log_lam, self._factors(log_lam)), [1 / len(log_lam)] * len(log_lam))
        return Shrinkage(influence=mean, log_lam=log_lam, taken=np.array(taken))

    def with_shape(self, shape: Array, widening: float) -> "Draws":
        coefficients = self.mean + widening * (self.draws.coefficients - self.mean)
        return replace(
            self, draws=self.draws._replace(coefficients=coefficients, shape=np.tile(shape, (self.count, 1)))
        )

    def solve(self, vectors: Array) -> Array:
        total = sum((factor.solve(vectors) for factor, _ in self._factors(self._typical_log_lam)), 0 * vectors)
        return total / len(self._typical_log_lam)

    @one_thread
    def edf_draws(self, membership: Array) -> Array:
        each = self._factors(self.draws.log_lam)
        return np.array([(1 - factor.inverse().diagonal_with(precision)) @ membership for factor, precision in each])

    def narrowed(self, rows: Any) -> "tuple[Draws, Any]":
        return self, rows

    @property
    def without_levels(self) -> "Draws":
        return self
