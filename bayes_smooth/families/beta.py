"""Shares of a whole that are not counts of trials."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, warn
from bayes_smooth.families.family import PerWeight
from bayes_smooth.families.links import compose
from bayes_smooth.families.log_gamma import beyond_stirling, log_gamma, stirling
from bayes_smooth.families.shape import Shape

# An exact 0 or 1 is moved in by at most this. With more than this share of them, that choice would rule the fit.
_FARTHEST_MOVE, _MOST_MOVED = 0.025, 0.2
_PHI = Shape("phi", low=-5.0, high=20.0, log_prior=np.zeros_like, is_coupled=True)


@dataclass(frozen=True)
class Beta(PerWeight):
    """A share with variance μ (1 − μ) / (1 + w φ). Links: "logit", "probit", "cloglog".

    An exact 0 or 1 has no density, so it is taken as rounded, and moved in to its end of the `edges`.
    """

    edges: tuple[float, float] = (0.0, 1.0)

    name = "beta"
    links = ("logit", "probit", "cloglog")
    support = (0, 1)
    bend = 1.0

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        return (_PHI.per(self.mean_weight),)

    def for_response(self, column: Column, name: str) -> "Beta":
        y = self._shares(column, name)
        inside = y[(y > 0) & (y < 1)]
        if not (count := len(y) - len(inside)):
            return self
        found = f"{name} is exactly 0 or 1 in {count:,} of {len(y):,} rows"
        if count > _MOST_MOVED * len(y):
            raise SmoothError(
                f'{found}, which the beta family cannot produce. For successes out of trials, use family="binomial". '
                f'Otherwise fit "I({name} > 0)" or "I({name} < 1)" as binomial, and the other rows as beta.'
            )
        low, high = (float(min(gap / 2, _FARTHEST_MOVE)) for gap in (inside.min(), 1 - inside.max()))
        warn(f"{found}. Those are taken as rounded, and are fitted as {low:.3g} and 1 − {high:.3g}.")
        return replace(self, edges=(low, min(1 - high, 1 - 1e-16)))

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        y = self._shares(column, name)
        y = np.where(y == 0, self.edges[0], np.where(y == 1, self.edges[1], y))
        self._require((y > 0) & (y < 1), y, name, "values between 0 and 1", "Move it inside, or drop that row.")
        return y

    def _shares(self, column: Column, name: str) -> Array:
        y = column.numbers(name)
        self._require((y >= 0) & (y <= 1), y, name, "values from 0 to 1", "Divide a percentage by 100.")
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        xp = namespace(t)
        size, odds = w * xp.exp(shape[0]), xp.exp(xp.clip(t, -100, 100))
        rest = 1 / (1 + odds)
        mean, logs = odds * rest, (xp.log(y), xp.log1p(-y))
        a, b = size * mean, size * rest
        first, second = log_gamma(a, order), log_gamma(b, order)
        # Most of log Γ(size) is here and not in the normaliser, so that the sum of the losses stays small.
        in_mean = [first[0] + second[0] - a * logs[0] - b * logs[1] - stirling(size)]
        if not order:
            return in_mean
        in_mean.append(size * (first[1] - second[1] - logs[0] + logs[1]))
        in_mean += [size**k * (first[k] - second[k] if k % 2 else first[k] + second[k]) for k in range(2, order + 1)]
        slope = mean * rest
        bent = slope * (rest - mean)
        higher = [slope * (1 - 6 * slope), bent * (1 - 12 * slope)] if order > 2 else [slope, slope]
        return compose(in_mean, [mean, slope, bent, *higher])

    def _information(self, t: Array, shape: Any) -> Array:
        a, b = (np.exp(shape[0]) / (1 + np.exp(np.clip(side, -100, 100))) for side in (-t, t))
        return (log_gamma(a, 2)[2] + log_gamma(b, 2)[2]) * (a * b / (a + b)) ** 2

    def working_weights(self, eta: Array, w: Any, shape: Any) -> Array:
        return super().working_weights(eta, 1.0, [shape[0] + np.log(w)])

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Array:
        """The density is greatest where ψ(a) − ψ(b) is the logit of y, and ψ(x) is near log(x − ½)."""
        size = w * np.exp(shape[0])
        t = np.log((y * size + 0.5) / ((1 - y) * size + 0.5))
        for _ in range(3):
            loss, slope, curvature = self._loss(y, t, w, shape, 2)
            step = np.clip(slope / np.maximum(curvature, 0.1), -1, 1)
            t = t - step
        return loss - slope * step / 2

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        xp = namespace(shape)
        return xp.log(y * (1 - y)) - beyond_stirling(w * xp.exp(shape[0]))

    def tally(self, y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The normaliser is linear in log y (1 − y), so one row with the mean of that stands for all."""
        if (weights != weights[0]).any():
            return super().tally(y, weights)
        product = min(np.exp(np.log(y * (1 - y)).mean()), 0.25)
        return np.array([2 * product / (1 + np.sqrt(1 - 4 * product))]), weights[:1], np.array([len(y)])

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        mean = self.mean(eta)
        ratio = np.mean(mean * (1 - mean)) / (np.mean(w * (y - mean) ** 2) + 1e-300)
        return np.log(np.clip([ratio * w.mean() - 1], 0.05, 1e8) / w.mean())

    typical_shape = starting_shape

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import beta

        size, mean = w * np.exp(shape[0]), np.clip(mean, 1e-15, 1 - 1e-15)
        return beta(size * mean, size * (1 - mean))

    def simulate(self, fitted: Array, w: Any, shape: Any, rng: np.random.Generator) -> Array:
        return super().simulate(fitted, w, shape, rng).clip(1e-300, 1 - 1e-16)
