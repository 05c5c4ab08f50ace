"""Families for outcomes that are counted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, warn
from bayes_smooth.families.family import Family, Shape


def _logistic_loss(successes: Array, trials: Array, t: Array, order: int) -> list[Array]:
    """trials · log(1 + eᵗ) − successes · t and its derivatives, with one exponential and no overflow."""
    xp = namespace(t)
    small = xp.exp(-abs(t))
    terms = [trials * (xp.maximum(t, 0) + xp.log1p(small)) - successes * t]
    if order > 0:
        large = 1 / (1 + small)
        chance = xp.where(t > 0, large, small * large)
        terms.append(trials * chance - successes)
    if order > 1:
        variance = small * large * large
        terms.append(trials * variance)
    if order > 2:
        terms += [terms[2] * (1 - 2 * chance), terms[2] * (1 - 6 * variance)]
    return terms


@dataclass(frozen=True)
class Binomial(Family):
    """A proportion y of w trials. Links: "logit", "probit", "cloglog"."""

    name = "binomial"
    links = ("logit", "probit", "cloglog")
    support = (0, 1)

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        if any(isinstance(level, str) for level in column.kind.levels):
            labels = column.as_factor()
            if len(labels.kind.levels) != 2:
                raise SmoothError(
                    f"The binomial family needs two labels, but {name} has {len(labels.kind.levels)}, such as "
                    f"{labels.kind.levels[:5]}. Recode it as 0 and 1."
                )
            return labels.values
        y = column.numbers(name)
        remedy = "For counts, pass the proportion, with the number of trials as weights."
        self._require((y >= 0) & (y <= 1), y, name, "values from 0 to 1", remedy)
        if weights is None:
            self._require((y == 0) | (y == 1), y, name, "the number of trials for a proportion", "Pass it as weights.")
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        return _logistic_loss(w * y, w, t, order)

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Array:
        return w * (special(y).entr(y) + special(y).entr(1 - y))

    def _information(self, t: Array, shape: Any) -> Array:
        small = namespace(t).exp(-abs(t))
        return small / (1 + small) ** 2

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        log_gamma = special(y).gammaln
        return log_gamma(w * y + 1) + log_gamma(w - w * y + 1) - log_gamma(w + 1)

    def multiple(self, w: Any) -> Any:
        return np.maximum(np.round(w), 1)

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import binom

        return binom(self.multiple(w).astype(int), mean)


@dataclass(frozen=True)
class Poisson(Family):
    """A count with variance μ, or the mean of w such counts. Links: "log", "sqrt", "identity"."""

    name = "poisson"
    links = ("log", "sqrt", "identity")
    support = (0, np.inf)

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        y = column.numbers(name)
        self._require(y >= 0, y, name, "counts of zero or more", "Check the column, or choose another family.")
        if weights is None and abs(y - y.round()).max() > 1e-6:
            warn(
                f"{name} is not whole counts, so the {self.name} family's bands are arbitrary. "
                "For a rate, pass the exposure as weights."
            )
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        # Measured from the perfect fit, so that large counts lose no digits.
        xp = namespace(t)
        mean, count = w * xp.exp(t), w * y
        return [mean - count - count * (t - xp.log(xp.maximum(y, 1e-300))), mean - count, mean, mean, mean]

    def _information(self, t: Array, shape: Any) -> Array:
        return namespace(t).exp(t)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        count = w * y
        return special(y).gammaln(count + 1) + count - special(y).xlogy(count, count)

    def multiple(self, w: Any) -> Any:
        return w

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import poisson

        return poisson(np.minimum(w * mean, 1e15))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """A count with variance μ + μ² / θ, or the mean of w such counts. Links: "log", "sqrt", "identity"."""

    name = "negative_binomial"
    shapes = (Shape("theta", -9.0, 16.0),)

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        return _logistic_loss(w * y, w * (y + namespace(t).exp(shape[0])), t - shape[0], order)

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Array:
        return self._loss(y, np.log(np.maximum(y, 1e-300)), w, shape, 0)[0]

    def _information(self, t: Array, shape: Any) -> Array:
        xp = namespace(t)
        return 1 / (xp.exp(xp.minimum(-t, 600)) + xp.exp(-shape[0]))

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        xp, log_gamma = namespace(shape), special(shape).gammaln
        count, size = w * y, w * xp.exp(shape[0])
        # log Γ(size + count) − log Γ(size) cancels badly near the Poisson limit, where Stirling's series is exact.
        total = size + count
        series = (size - 0.5) * xp.log1p(count / size) + count * (xp.log(total) - 1) - count / (12 * size * total)
        return log_gamma(count + 1) - xp.where(size < 1e3, log_gamma(total) - log_gamma(size), series)

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        mean = self.mean(eta)
        excess = np.sum(w * (y - mean) ** 2 - mean) / np.sum(mean**2)
        return np.array([-np.log(np.clip(excess, 0.02, 20))])

    def log_shape_prior(self, shape: Any) -> Any:
        """Half-Cauchy(1) on 1 / √θ, the extra coefficient of variation, so the Poisson limit is not ruled out."""
        return -namespace(shape).logaddexp(shape[0] / 2, -shape[0] / 2)

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import nbinom

        theta = np.exp(shape[0])
        return nbinom(w * theta, theta / (theta + np.minimum(mean, 1e12)))
