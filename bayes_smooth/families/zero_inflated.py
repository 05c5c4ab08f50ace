"""Counts with more zeros than their family gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families.binomial import logistic_loss
from bayes_smooth.families.family import PerWeight
from bayes_smooth.families.joint import Joint, Parameter, on_a_grid, symmetric, vector
from bayes_smooth.families.law import Law
from bayes_smooth.families.links import LINKS
from bayes_smooth.families.log_gamma import log_gamma
from bayes_smooth.families.negative_binomial import THETA, NegativeBinomial
from bayes_smooth.families.poisson import Poisson


@dataclass(frozen=True)
class ZeroInflatedPoisson(Joint):
    """Zero with the probability π, and otherwise a count with the mean μ. The predictors are log μ and logit π."""

    name = "poisson"
    links = ("log",)
    support = (0, np.inf)
    has_atoms = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("count", "log", bend=1.0), Parameter("zero", "logit", bend=1.0, strength=1.0, reach=4.0)

    @property
    def title(self) -> str:
        return f"zero-inflated {self.name}"

    @property
    def counts(self) -> Poisson:
        """The family without its extra zeros."""
        return Poisson()

    def _count_loss(self, y: Array, t: Array, w: Array, order: int) -> tuple[Array, list[Array], list[list[Array]]]:
        """The counts' own loss, with its gradient and its Hessian's lower triangle, in the predictors but logit π."""
        loss, slope, curvature, *_ = Poisson()._loss(y, t[..., 0, :], w, None, order)
        return loss, [slope], [[curvature]]

    def _count_information(self, eta: Array, w: Any) -> list[Array]:
        """The counts' own expected information, which is diagonal."""
        return [w * np.exp(eta[0])]

    def for_response(self, column: Column, name: str) -> "ZeroInflatedPoisson":
        if not (y := column.numbers(name)).any():
            raise SmoothError(f"{name} is zero in every row, so there are no counts to model. Check the column.")
        if y.all():
            raise SmoothError(f"{name} has no zeros, so it has no extra ones. Leave zero out.")
        return self

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        return self.counts.read(column, name, weights)

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """A zero's loss is softplus(ζ) − ζ − softplus(−c − ζ), where ζ is logit π and c the counts' own loss."""
        xp, zero, is_zero = namespace(t), t[..., 1, :], y == 0
        own, slopes, curvatures = self._count_loss(y, t, w, order)
        extra, mixed = logistic_loss(1.0 * is_zero, 1.0, zero, order), logistic_loss(0.0, is_zero, -own - zero, order)
        terms = [extra[0] + xp.where(is_zero, -mixed[0], own)]
        if order > 0:
            # The chance that the row is one of the counts.
            share = xp.where(is_zero, mixed[1], 1)
            terms.append(vector(share * slopes[0], extra[1] + mixed[1], *(share * slope for slope in slopes[1:])))
        if order > 1:
            terms.append(_mixed([[share * one for one in row] for row in curvatures], extra[2], slopes, mixed[2]))
        return terms

    def information(self, eta: Array, w: Any) -> Array:
        (own, slopes, _), chance = self._count_loss(np.zeros(1), eta, w, 2), LINKS["logit"].inverse(eta[1])
        rest, diagonal = LINKS["logit"].inverse(-eta[1]), self._count_information(eta, w)
        counted = [[0 * rest] * at + [rest * one] for at, one in enumerate(diagonal)]
        return _mixed(counted, chance * rest, slopes, chance * LINKS["logit"].inverse(-own - eta[1]))

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return Poisson().normaliser(y, w, shape)

    def mean(self, eta: Array) -> Array:
        return LINKS["log"].inverse(eta[..., 0, :]) * LINKS["logit"].inverse(-eta[..., 1, :])

    def deviance(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        perfect = eta.copy()
        perfect[..., 0, :] = np.log(np.maximum(y, 1e-300))
        return 2 * np.maximum(self.loss(y, eta, w, shape)[0] - self._count_loss(y, perfect, w, 0)[0], 0)

    def multiple(self, w: Any) -> Any:
        return w

    def distribution(self, eta: Array, w: Any, shape: Any) -> "ZeroInflatedLaw":
        first, zero, *log_theta = np.moveaxis(eta, -2, 0)
        shapes = [np.clip(one, THETA.low - np.log(w), THETA.high - np.log(w)) for one in log_theta]
        law = self.counts.distribution(np.exp(np.minimum(first, 20 - np.log(w))), w, shapes)
        return ZeroInflatedLaw(law, LINKS["logit"].inverse(zero))

    def rough(self, y: Array) -> Array:
        logs = np.log(y[y > 0])
        return np.where(y > 0, np.log(y + (y == 0)), logs.mean() if len(logs) else 0)

    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        expected = np.mean(np.exp(-w * np.exp(first)))
        chance = np.clip((np.mean(y == 0) - expected) / (1 - expected + 1e-9), 0.1, 0.9)
        return [float(LINKS["logit"].forward(chance))]


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson, PerWeight):
    """Its third predictor is log θ, with the prior that it has without extra zeros."""

    name = "negative_binomial"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *super().parameters, Parameter("theta", "log", bend=1.0, strength=0.5, centre=-np.log(self.mean_weight))

    @property
    def counts(self) -> Poisson:
        return NegativeBinomial(mean_weight=self.mean_weight)

    def _count_loss(self, y: Array, t: Array, w: Array, order: int) -> tuple[Array, list[Array], list[list[Array]]]:
        xp = namespace(t)
        # Beyond this the counts are Poisson's, and differences of log Γ would be rounding error.
        log_theta, count = xp.minimum(t[..., 2, :], THETA.high - xp.log(w)), w * y
        size, odds = w * xp.exp(log_theta), t[..., 0, :] - log_theta
        total, (soft, *chances) = count + size, logistic_loss(0.0, 1.0, odds, order)
        gammas = [a - b for a, b in zip(log_gamma(total, order), log_gamma(size, order), strict=True)]
        loss = total * soft - count * odds - gammas[0]
        if not order:
            return loss, [], []
        slope, in_size = total * chances[0] - count, size * (soft - gammas[1])
        if order == 1:
            return loss, [slope, in_size - slope], []
        curvature, pull = total * chances[1], size * chances[0]
        twice = in_size - 2 * pull + curvature - size * size * gammas[2]
        return loss, [slope, in_size - slope], [[curvature], [pull - curvature, twice]]

    def _count_information(self, eta: Array, w: Any) -> list[Array]:
        """That of log θ is at least what the zeros alone have, which rounding must not undo."""
        log_theta = np.minimum(eta[2], THETA.high - np.log(w))
        own, slopes, _ = self._count_loss(np.zeros(1), eta, w, 1)
        of_mean = w / (np.exp(-eta[0]) + np.exp(-log_theta))
        left = np.maximum(np.expm1(np.minimum(own, 600)) - slopes[0] ** 2 / of_mean, own * own / 4 + 1e-300)
        of_size = on_a_grid(_information_of_size, eta[0] + np.log(w), log_theta + np.log(w))
        return [of_mean, np.maximum(of_size, slopes[1] ** 2 / left)]

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return special(y).gammaln(w * y + 1)

    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        return [*super().starts(y, first, w), *self.counts.starting_shape(y[y > 0], first[y > 0], w[y > 0])]


def _mixed(counted: list[list[Array]], of_zero: Array, slopes: list[Array], doubt: Array) -> Array:
    """A matrix for the counts' predictors and one entry for logit π, less `doubt` v vᵀ, where v = (slopes, 1)."""
    v, nothing = [slopes[0], 1.0, *slopes[1:]], 0 * of_zero
    rows = [counted[0], [nothing, of_zero], *([first, nothing, second] for first, second in counted[1:])]
    return symmetric(*([one - doubt * v[k] * v[j] for j, one in enumerate(row)] for k, row in enumerate(rows)))


def _information_of_size(log_mean: Array, log_size: Array) -> Array:
    """A negative binomial count's information about log θ: θ² E[ψ′(θ) − ψ′(θ + y)] − θ μ / (θ + μ).

    ψ′(x) = ∫ t e^(−x t) / (1 − e^(−t)) dt, so the mean needs only the generating function. For a large θ that
    difference cancels, and the normal law's information takes over.
    """
    mean, size, u = np.exp(log_mean), np.exp(log_size), np.exp(np.arange(-24, 3.7, 0.3))[:, None]
    fall = -np.expm1(-u / size)
    integral = 0.3 * (u * u * np.exp(-u) * -np.expm1(-size * np.log1p(mean * fall / size)) / fall).sum(0)
    share = mean / (mean + size)
    return np.where(size < 500, integral - size * share, share * share / 2)


@dataclass(frozen=True)
class ZeroInflatedLaw(Law):
    """Zero with this `chance`, and otherwise a draw from SciPy's law of the `counts`."""

    counts: Any
    chance: Array

    def pmf(self, y: Any) -> Array:
        return self.chance * (y == 0) + (1 - self.chance) * self.counts.pmf(y)

    def cdf(self, y: Any) -> Array:
        return self.chance * (y >= 0) + (1 - self.chance) * self.counts.cdf(y)

    def ppf(self, probability: Any) -> Array:
        share = (probability - self.chance) / (1 - self.chance + 1e-300)
        return np.maximum(self.counts.ppf(np.clip(share, 0, 1 - 1e-16)), 0)

    def mean(self) -> Array:
        return (1 - self.chance) * self.counts.mean()

    def var(self) -> Array:
        return (1 - self.chance) * (self.counts.var() + self.chance * self.counts.mean() ** 2)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.counts.rvs(size=size, random_state=random_state) * (random_state.uniform(size=size) >= self.chance)
