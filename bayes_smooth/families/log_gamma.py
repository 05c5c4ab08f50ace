"""log Γ with its first four derivatives, which together take less time than SciPy's trigamma function alone."""

import math

from bayes_smooth.core.arrays import Array, namespace, special

# Stirling's series is Σ cₖ z^(1 − 2k). It has twelve digits from z = 6.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_SERIES = [[c * math.prod(-2 * k - 1 - i for i in range(d)) for k, c in enumerate(_STIRLING)] for d in range(5)]


def stirling(x: Array) -> Array:
    """The part of log Γ(x) that grows with x."""
    return (x - 0.5) * namespace(x).log(x) - x


def beyond_stirling(x: Array) -> Array:
    """log Γ(x) less `stirling(x)`. For a large x those two cancel to rounding error, and the series takes over."""
    return namespace(x).where(x < 1e3, special(x).gammaln(x) - stirling(x), math.log(2 * math.pi) / 2 + 1 / (12 * x))


def log_gamma(x: Array, order: int) -> list[Array]:
    """log Γ(x) and its first `order` derivatives, for x > 0.

    Γ(x) = Γ(x + 6) / [u (u + 4) (u + 6)], where u = x (x + 5).
    """
    xp, z, u = namespace(x), x + 6, x * (x + 5)
    log_z, r, factors = xp.log(z), 1 / z, (u, u + 4, u + 6)
    square = r * r

    def series(derivative: int) -> Array:
        *others, last = _SERIES[derivative]
        total = last * square
        for coefficient in others[:0:-1]:
            total = (total + coefficient) * square
        return total + others[0]

    product = factors[0] * factors[1] * factors[2]
    terms = [(z - 0.5) * log_z - z + (math.log(2 * math.pi) / 2) + r * series(0) - xp.log(product)]
    if order > 0:
        slope, (a, b, c) = 2 * x + 5, (1 / factor for factor in factors)
        first = a + b + c
        terms.append(log_z - r / 2 + square * series(1) - slope * first)
    if order > 1:
        slopes, (aa, bb, cc) = slope * slope, (a * a, b * b, c * c)
        second = aa + bb + cc
        terms.append(r + square * (0.5 + r * series(2)) - 2 * first + slopes * second)
    if order > 2:
        third = aa * a + bb * b + cc * c
        terms.append(square * (square * series(3) - r - 1) + slope * (6 * second - 2 * slopes * third))
    if order > 3:
        lower = 12 * second + slopes * (6 * slopes * (aa * aa + bb * bb + cc * cc) - 24 * third)
        terms.append(square * r * (2 + 3 * r + square * series(4)) + lower)
    return terms
