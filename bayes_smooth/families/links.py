"""Links, as maps from the linear predictor η to the predictor t in which a family is written.

Each map returns t and its first four derivatives, which is what Newton's method on Laplace's approximation needs.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special


def compose(outer: list[Array], inner: list[Array]) -> list[Array]:
    """The value and derivatives of f(g(η)), from those of f and of g (Faà di Bruno's formula)."""
    f, (_, a, b, c, d) = outer, inner
    rules = (
        lambda: f[0],
        lambda: f[1] * a,
        lambda: f[2] * a**2 + f[1] * b,
        lambda: f[3] * a**3 + 3 * f[2] * a * b + f[1] * c,
        lambda: f[4] * a**4 + 6 * f[3] * a**2 * b + f[2] * (3 * b**2 + 4 * a * c) + f[1] * d,
    )
    return [rule() for rule in rules[: len(outer)]]


def _log_times(multiple: float) -> Callable[[Array], list[Array]]:
    def derivatives(eta: Array) -> list[Array]:
        slopes = [factor / eta**power for power, factor in enumerate((1, -1, 2, -6), 1)]
        return [multiple * value for value in (namespace(eta).log(eta), *slopes)]

    return derivatives


def _log_normal_cdf(eta: Array) -> list[Array]:
    value = special(eta).log_ndtr(eta)
    first = namespace(eta).exp(-(eta**2) / 2 - value) / math.sqrt(2 * math.pi)
    second = -first * (eta + first)
    third = -second * (eta + 2 * first) - first
    return [value, first, second, third, -third * (eta + 2 * first) - 2 * second * (1 + second)]


def _probit(eta: Array) -> list[Array]:
    pairs = zip(_log_normal_cdf(eta), _log_normal_cdf(-eta), strict=True)
    return [up - (-1) ** order * down for order, (up, down) in enumerate(pairs)]


def _cloglog(eta: Array) -> list[Array]:
    xp = namespace(eta)
    rate = xp.exp(xp.clip(eta, -60, 60))
    first = -1 / xp.expm1(-rate)
    second = -(first**2) * xp.exp(-rate)
    outer = [rate - xp.log(first), first, second, second * (1 - 2 * first), second * (1 - 6 * second)]
    return compose(outer, [rate] * 5)


# (the family's own link, the link asked for): the map from η to t.
REROUTES: dict[tuple[str, str], Callable[[Array], list[Array]]] = {
    ("identity", "log"): lambda eta: [namespace(eta).exp(eta)] * 5,
    ("identity", "inverse"): lambda eta: [factor / eta**power for power, factor in enumerate((1, -1, 2, -6, 24), 1)],
    ("log", "identity"): _log_times(1),
    ("log", "sqrt"): _log_times(2),
    ("log", "inverse"): _log_times(-1),
    ("logit", "probit"): _probit,
    ("logit", "cloglog"): _cloglog,
}


def _positive(eta: Array) -> Array:
    """Beyond the data a linear predictor may leave its link's domain; the mean then stays at the edge."""
    return namespace(eta).maximum(eta, 1e-100)


def _exp(eta: Array) -> Array:
    """The exponential, held short of overflow."""
    return namespace(eta).exp(namespace(eta).minimum(eta, 300))


class Link(NamedTuple):
    """`forward` takes a mean to its linear predictor, and `inverse` takes it back."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


LINKS = {
    "identity": Link(lambda mean: mean, lambda eta: eta),
    "log": Link(np.log, _exp),
    "sqrt": Link(np.sqrt, lambda eta: _positive(eta) ** 2),
    "inverse": Link(lambda mean: 1 / mean, lambda eta: 1 / _positive(eta)),
    "logit": Link(lambda mean: np.log(mean / (1 - mean)), lambda eta: 1 / (1 + _exp(-eta))),
    "probit": Link(lambda mean: special(mean).ndtri(mean), lambda eta: special(eta).ndtr(eta)),
    "cloglog": Link(lambda mean: np.log(-np.log1p(-mean)), lambda eta: -namespace(eta).expm1(-_exp(eta))),
}
