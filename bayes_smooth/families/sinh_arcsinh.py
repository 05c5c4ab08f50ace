"""Measurements whose noise may be skewed, and have light or heavy tails (Jones and Pewsey 2009)."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.families.joint import Joint, Parameter, on_a_grid, symmetric, vector
from bayes_smooth.families.law import Law


@dataclass(frozen=True)
class SinhArcsinh(Joint):
    """y = μ + σ [sinh(τ asinh z + k) − sinh k] / (τ cosh k), where z is standard normal. A weight counts cases.

    The predictors are μ, log σ, the skew k and the log of the tails τ. With k = 0 and τ = 1 the noise is normal. μ is
    the median, and σ the slope of y in z there, whatever the other two are, so the four are not much correlated.
    τ stays below about 4, beyond which σ could shrink without end onto the rows that a curve fits exactly.
    So does the size of k, by which the law has reached its limit.
    """

    name = "sinh_arcsinh"
    links = ("identity",)
    parameters = (
        Parameter("median", "identity"),
        Parameter("sigma", "log", bend=2.0),
        Parameter("skew", "identity", bend=1.0, strength=2.0, limits=(-4.0, 4.0)),
        Parameter("tails", "log", bend=2.0, strength=4.0, limits=(-4.0, 1.4)),
    )
    has_own_scale = True
    has_quick_quantiles = True

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """With u = sinh(τ a + k) and z = sinh a, it is z² / 2 + log[σ √(1 + u²) / (cosh a cosh k)]."""
        xp, (median, log_sigma, skew, log_tails) = namespace(t), (t[..., at, :] for at in range(4))
        growth, thinness = xp.exp(skew), xp.exp(-log_tails)
        cosh, sinh = (growth + 1 / growth) / 2, (growth - 1 / growth) / 2
        unit = xp.exp(log_tails - log_sigma) * cosh
        miss = (y - median) * unit
        u = miss + sinh
        root = xp.sqrt(1 + u * u)
        a = (xp.arcsinh(u) - skew) * thinness
        z = xp.sinh(a)
        stretch = xp.sqrt(1 + z * z)
        terms = [z * z / 2 + log_sigma + xp.log(root / (stretch * cosh))]
        if order > 0:
            lean, in_a, shrink = sinh / cosh, z * (stretch - 1 / stretch), 1 / root
            in_u = (in_a * thinness + u * shrink) * shrink
            u_k = miss * lean + cosh
            pull = in_u * miss
            terms.append(vector(-in_u * unit, 1 - pull, in_u * u_k - in_a * thinness - lean, pull - in_a * a))
        if order > 1:
            in_aa = 1 + 2 * z * z - 1 / (stretch * stretch)
            twice, mixed, squeeze = in_aa * thinness * thinness, in_aa * a + in_a, shrink * shrink
            in_uu, in_uk, in_ut = (twice + squeeze - in_u * u) * squeeze, -twice * shrink, -mixed * thinness * shrink
            # The change in ∂loss / ∂u along log σ, k and log τ, with the part that comes from `unit`.
            by_sigma = in_uu * miss + in_u
            by_skew, by_tails = in_uu * u_k + in_uk + in_u * lean, by_sigma + in_ut
            in_kk = (in_uu * u_k + 2 * in_uk) * u_k + in_u * u + twice - 1 / (cosh * cosh)
            in_kt = miss * by_skew + in_ut * u_k + mixed * thinness
            last = [-unit * by_tails, -miss * by_tails, in_kt, miss * (by_tails + in_ut) + a * mixed]
            rows = [unit * by_sigma, miss * by_sigma], [-unit * by_skew, -miss * by_skew, in_kk], last
            terms.append(symmetric([in_uu * unit * unit], *rows))
        return [w * term for term in terms]

    def information(self, eta: Array, w: Any) -> Array:
        units = np.ones(eta.shape)
        units[0] = np.exp(-eta[1])
        return (
            on_a_grid(self._standard_information, eta[2].clip(-8, 8), eta[3].clip(-4, 3)) * (w * units) * units[:, None]
        )

    def _standard_information(self, skew: Array, log_tails: Array) -> Array:
        """The covariance of the scores, where μ = 0 and σ = 1."""
        nodes, eta = np.linspace(-6, 6, 61), vector(0 * skew, 0 * skew, skew, log_tails)
        y = self.distribution(eta, 1.0, None).at_scores(nodes[:, None])
        scores = self._loss(y, eta[None], np.ones(1), None, 1)[1]
        return np.einsum("q,qkn,qjn->kjn", np.exp(-nodes * nodes / 2) / (5 * np.sqrt(2 * np.pi)), scores, scores)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return w * (np.log(2 * np.pi) / 2)

    def mean(self, eta: Array) -> Array:
        return self.distribution(eta, 1.0, None).mean()

    def deviance(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return w * self.distribution(eta, w, shape).scores(y) ** 2

    def distribution(self, eta: Array, w: Any, shape: Any) -> "SinhArcsinhLaw":
        median, log_sigma, skew, log_tails = np.moveaxis(eta, -2, 0)
        scale = np.exp(log_sigma.clip(-250, 250))
        return SinhArcsinhLaw(median, scale, skew.clip(-20, 20), np.exp(log_tails.clip(-5, 3)))

    def rough(self, y: Array) -> Array:
        low, high = np.quantile(y, [0.02, 0.98])
        return y.clip(2 * low - high, 2 * high - low) if low < high else y

    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        """The tails start heavy enough to reach the farthest row, whose loss would otherwise rule every step."""
        sizes = abs(y - first)
        scale = max(1.48 * np.median(sizes), 1e-2 * sizes.mean(), 1e-100)
        return [np.log(scale), 0.0, np.log(max(np.arcsinh(sizes.max() / scale) / 2.3, 1))]


@dataclass(frozen=True)
class SinhArcsinhLaw(Law):
    median: Array
    scale: Array
    skew: Array
    tails: Array

    def at_scores(self, z: Any) -> Array:
        """The y that has this normal score."""
        turned = self.tails * np.arcsinh(z)
        return self.median + self.scale / self.tails * (np.sinh(turned) + np.tanh(self.skew) * (np.cosh(turned) - 1))

    def scores(self, y: Any) -> Array:
        """The normal score of y."""
        u = (y - self.median) / self.scale * self.tails * np.cosh(self.skew) + np.sinh(self.skew)
        return np.sinh(np.clip((np.arcsinh(u) - self.skew) / self.tails, -100, 100))

    def cdf(self, y: Any) -> Array:
        return special(self.median).ndtr(self.scores(y))

    def ppf(self, probability: Any) -> Array:
        return self.at_scores(special(self.median).ndtri(probability))

    def mean(self) -> Array:
        return self.median + self.scale * np.tanh(self.skew) * self.tails * _mean_rise(self.tails)

    def var(self) -> Array:
        once, twice = _mean_rise(self.tails), 2 * _mean_rise(2 * self.tails)
        return self.scale**2 * (twice + np.tanh(self.skew) ** 2 * (twice - 2 * once - (self.tails * once) ** 2))


def _mean_rise(tails: Array) -> Array:
    """E[cosh(τ asinh z) − 1] / τ²."""
    logs, values = _table_of_rises()
    place = np.clip((np.log(tails) - logs[0]) / (logs[1] - logs[0]), 0, len(logs) - 1.001)
    below = np.nan_to_num(place).astype(np.intp)
    return values[below] + (place - below) * np.diff(values)[below]


@cache
def _table_of_rises() -> tuple[Array, Array]:
    from scipy.special import kv

    tails = np.exp(logs := np.linspace(-5, 3.7, 8000))
    return logs, (
        np.exp(0.25) / np.sqrt(8 * np.pi) * (kv((tails + 1) / 2, 0.25) + kv((tails - 1) / 2, 0.25)) - 1
    ) / tails**2
