"""Amounts that are zero or positive, such as biomass, rainfall and claims."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families.compound import CompoundPoisson
from bayes_smooth.families.family import Family
from bayes_smooth.families.shape import SIGMA, Shape, Transform

_POWER = Shape(
    "power",
    low=-3.9,
    high=4.6,
    log_prior=lambda value: -np.logaddexp(0, value) - np.logaddexp(0, -value),
    transform=Transform(lambda power: np.log((power - 1) / (2 - power)), lambda value: 1 + 1 / (1 + np.exp(-value))),
)
# The normaliser is interpolated in log y, from so many nodes in each cell of this width.
_NODES, _CELL = 6, 0.25
# Its series has so many terms, of which so many come before the largest; or with few amounts, all from the first.
_TERMS, _BEFORE, _FEW_AMOUNTS = 44, 19, 120


@dataclass(frozen=True)
class Tweedie(Family):
    """A Poisson number of gamma amounts, with variance σ² μᵖ / w. The power p, from 1.02 to 1.99, is learned.

    The shapes are those of y over a typical `unit`, so that no change of units alters them, and they are nearly
    independent. The prior of p is uniform. Links: "log", "sqrt", "identity".
    """

    unit: float = 0.0

    name = "tweedie"
    links = ("log", "sqrt", "identity")
    shapes = (SIGMA, _POWER)
    support = (0, np.inf)
    has_atoms = True

    @property
    def _unit(self) -> float:
        return self.unit or 1.0

    def for_response(self, column: Column, name: str) -> "Tweedie":
        y = self.read(column, name, None)
        if not (y > 0).any():
            raise SmoothError(f"{name} is zero in every row, so there is no amount to model. Check the column.")
        return self if self.unit else replace(self, unit=float(np.exp(np.log(y[y > 0]).mean())))

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        y = column.numbers(name)
        self._require(y >= 0, y, name, "values of zero or more", "Check the column, or choose another family.")
        return y

    def constrained(self, shape: Any) -> dict[str, Any]:
        found = super().constrained(shape)
        return found | {"sigma": found["sigma"] * self._unit ** (1 - found["power"] / 2)}

    def unconstrained(self, named: Mapping[str, Any]) -> Array:
        return super().unconstrained({**named, "sigma": named["sigma"] * self._unit ** (named["power"] / 2 - 1)})

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """Half the deviance over the dispersion. With a = 2 − p and b = 1 − p, its slope is μᵃ − y μᵇ."""
        xp, a, size = namespace(t), _below_two(shape), w / self.dispersion(shape)
        b, t, y = a - 1, t - math.log(self._unit), y / self._unit
        rising, falling = size * xp.exp(a * t), size * y * xp.exp(b * t)
        perfect = size * (y > 0) * xp.exp(a * xp.log(y + (y == 0)))
        slopes = (a**k * rising - b**k * falling for k in range(order))
        return [(b * rising - a * falling + perfect) / (a * b), *slopes]

    def _information(self, t: Array, shape: Any) -> Array:
        return np.exp(_below_two(shape) * (t - math.log(self._unit)))

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        """By Dunn and Smyth's (2005) series over the number j of amounts, each of which has the gamma shape α.

        Its terms are a bell about j = m. A wide bell is summed in steps, and a very wide one is Laplace's integral.
        """
        xp, log_gamma = namespace(shape), special(shape).gammaln
        a, log_y = _below_two(shape), xp.log(y + (y == 0))
        alpha = a / (1 - a)
        m = xp.exp(a * (log_y - math.log(self._unit))) * w / (a * self.dispersion(shape))
        is_wide, wide = m * xp.minimum(alpha, 1) > 1e4, (alpha + 1 / alpha + 2.5) / (12 * (1 + alpha) * m)
        wide = xp.log(2 * np.pi * (1 + alpha) / (alpha * m)) / 2 + wide
        m, alpha = xp.where(is_wide, 1, m)[..., None], xp.asarray(alpha)[..., None]
        if xp is np and m.max() < _FEW_AMOUNTS:
            # The rows share their terms, and with them the slow log-gamma functions.
            step, j = 1, np.arange(1.0, m.max() + 8 * np.sqrt(m.max() / (1 + alpha.min())) + 8)
        else:
            step = xp.maximum(xp.floor(xp.sqrt(m / (1 + alpha)) / 1.5), 1)
            j = xp.maximum(xp.round(m) - _BEFORE * step, 1) + step * xp.arange(_TERMS)
        terms = j * ((1 + alpha) * xp.log(m) + alpha * xp.log(alpha)) - (log_gamma(j + 1) + log_gamma(alpha * j))
        top = terms.max(-1, keepdims=True)
        series = (top + xp.log(step * xp.exp(terms - top).sum(-1, keepdims=True)) - (1 + alpha) * m)[..., 0]
        return (y > 0) * (log_y + xp.where(is_wide, wide, -series))

    def tally(self, y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Chebyshev's nodes in cells of log y, with the counts that make a sum over them that of the interpolant."""
        found = super().tally(y[y > 0], weights[y > 0]) if y.any() else (y[:1], weights[:1], np.zeros(1))
        if len(found[1]) > 1 or not y.any():
            return found
        places = np.log(found[0] / self._unit) / _CELL
        cells, cell = np.unique(np.floor(places), return_inverse=True)
        if len(cells) * _NODES >= len(places):
            return found
        nodes = np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES)
        powers = np.vander(2 * (places - cells[cell]) - 1, _NODES).T * found[2]
        counts = np.linalg.solve(np.vander(nodes).T, [np.bincount(cell, power) for power in powers])
        return self._unit * np.exp(_CELL * (cells + (nodes[:, None] + 1) / 2)).ravel(), found[1], counts.ravel()

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        return np.array([np.log(np.mean(self.deviance(y, eta, w, np.zeros(2))) + 1e-200) / 2, 0])

    def distribution(self, mean: Array, w: Any, shape: Any) -> CompoundPoisson:
        a, mean = _below_two(shape), np.clip(mean, 1e-150, 1e150)
        rate = w * (mean / self._unit) ** a / (a * self.dispersion(shape))
        return CompoundPoisson(rate, a / (1 - a), mean * (1 - a) / (a * rate))


def _below_two(shape: Any) -> Array:
    """2 − p."""
    return 1 / (1 + namespace(shape).exp(shape[1]))
