"""The law of a sum of a Poisson number of gamma variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.families.law import Law

_NORMAL_RATE = 1e9


@dataclass(frozen=True)
class CompoundPoisson(Law):
    """Their number has the mean `rate`, and each has the shape `alpha` and this `scale`. With none, the sum is zero."""

    rate: Array
    alpha: Array
    scale: Array

    def mean(self) -> Array:
        return self.rate * self.alpha * self.scale

    def var(self) -> Array:
        return self.mean() * (1 + self.alpha) * self.scale

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        rate = np.minimum(self.rate, 1e15)
        return random_state.gamma(random_state.poisson(rate, size) * self.alpha * (self.rate / rate), self.scale)

    def cdf(self, y: Any) -> Array:
        rate, alpha, x = np.broadcast_arrays(self.rate, self.alpha, y / self.scale)
        found, is_positive = np.where(x < 0, 0, np.exp(-rate)), x > 0
        found[is_positive] += _positive_part(rate[is_positive], alpha[is_positive], x[is_positive])[0]
        return np.minimum(found, 1)

    def ppf(self, probability: Any) -> Array:
        """Newton's method in log y, on the log odds within the positive part, from the gamma law with its moments."""
        from scipy.special import gammaincinv

        rate, alpha, wanted = np.broadcast_arrays(self.rate, self.alpha, probability)
        found = np.zeros(rate.shape)
        is_positive = wanted > np.exp(-rate)
        rate, alpha = rate[is_positive], alpha[is_positive]
        mass = -np.expm1(-rate)
        share, mean = np.clip(1 - (1 - wanted[is_positive]) / mass, 1e-12, 1 - 1e-9), rate * alpha / mass
        scale = 1 + alpha - mean * (1 - mass)
        log_x = np.log(np.maximum(gammaincinv(mean / scale, share) * scale, 1e-300))
        low, high, going = np.full(len(rate), -700.0), np.log(mean / (1 - share)), np.arange(len(rate))
        for _ in range(60):
            below, slope = np.array(_positive_part(rate[going], alpha[going], np.exp(at := log_x[going]))) / mass[going]
            below, goal = below.clip(1e-300, 1 - 1e-16), share[going]
            gap = np.log(goal / (1 - goal) * (1 - below) / below)
            low[going], high[going] = np.where(gap > 0, at, low[going]), np.where(gap > 0, high[going], at)
            moved = at + gap * below * (1 - below) / (slope + 1e-300)
            is_inside = (low[going] <= moved) & (moved <= high[going])
            log_x[going] = np.where(is_inside, moved, (low[going] + high[going]) / 2)
            if not len(going := going[(~is_inside | (abs(gap) > 1e-3)) & (high[going] - low[going] > 1e-12)]):
                break
        found[is_positive] = np.exp(log_x)
        return found * self.scale


def _positive_part(rate: Array, alpha: Array, x: Array) -> tuple[Array, Array]:
    """P(0 < sum ≤ x) at a scale of one, and its slope in log x.

    The series over the number of variables runs until Poisson's tail is spent. A wide one is summed in steps. With
    very many variables its terms lose their digits, and the sum is normal.
    """
    from scipy.special import gammainc, gammaln, ndtr

    sd, log_rate, log_x = np.sqrt(rate), np.log(rate), np.log(x)
    step = np.maximum(np.floor(sd / np.sqrt(1 + alpha) / 1.3), 1)
    count, going = np.maximum(np.floor(rate - 6.5 * sd), 1), np.flatnonzero(rate <= _NORMAL_RATE)
    below, slope = np.zeros((2, len(x)))
    if len(vast := np.flatnonzero(rate > _NORMAL_RATE)):
        spread = sd[vast] * np.sqrt(alpha[vast] * (1 + alpha[vast]))
        z = np.clip((x[vast] - rate[vast] * alpha[vast]) / spread, -37, 37)
        below[vast], slope[vast] = ndtr(z), np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * x[vast] / spread
    while len(going):
        j, shape = count[going], count[going] * alpha[going]
        chance = step[going] * np.exp(j * log_rate[going] - rate[going] - gammaln(j + 1))
        below[going] += (term := chance * gammainc(shape, x[going]))
        slope[going] += chance * np.exp(np.minimum(shape * log_x[going] - x[going] - gammaln(shape), 50))
        count[going] += step[going]
        going = going[(j < (rate + 9 * sd + 12)[going]) & ((j < rate[going]) | (term > 1e-11 * below[going]))]
    return below, slope
