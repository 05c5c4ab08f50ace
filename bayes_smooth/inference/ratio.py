"""The restricted likelihood ratio for one variance, and its exact null distribution (Crainiceanu and Ruppert 2004)."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array

_DRAWS = 4000
_SMALLEST = 1e-300


class Projections(NamedTuple):
    """The directions that a larger model adds to a null one, each of which is independent noise under the null.

    `half` is the λ that would halve a direction, and is infinite if it is not penalized. `energy` is its squared
    score. They are part of the null's sum of squares `total`, on `dof` degrees; or `dof` is None, and σ is 1.
    """

    half: Array
    energy: Array
    total: float
    dof: float | None


def p_value(evidence: Projections) -> float:
    """Of T = max over λ of gain(Σ s · energy) + Σ log(1 − s), where s = half / (half + λ).

    gain(q) is −dof · log(1 − q / total), or q if σ is known. Unpenalized directions stay out of the second sum, and
    if there are no others this is the F or χ² test.
    """
    from scipy.special import betainc, chdtrc

    half, energy, total, dof = evidence
    if not len(half):
        return math.nan
    if dof is not None and dof <= np.isinf(half).sum():
        return 1.0
    floor = max(total - energy.sum(), 1e-15 * total)
    if np.isinf(half).all():
        if dof is None:
            return max(float(chdtrc(len(half), energy.sum())), _SMALLEST)
        return max(float(betainc((dof - len(half)) / 2, len(half) / 2, min(floor / total, 1))), _SMALLEST)

    # Directions within 2% of each other are pooled, so that a thousand groups cost no more than a few.
    steps, pool, counts = np.unique(
        np.round(50 * np.log(half / half[np.isfinite(half)].max())), return_inverse=True, return_counts=True
    )
    energy, penalized = np.bincount(pool, energy), np.isfinite(steps)
    log_lam = np.arange(6 + math.log(len(half)) / 2, steps[0] / 50 - 6, -0.5)
    left = 1 / (1 + np.exp(steps / 50 - log_lam[:, None]))
    cost = -np.log(left[:, penalized]) @ counts[penalized]
    gain = (1 - left) @ energy if dof is None else -dof * np.log((floor + left @ energy) / total)
    if (statistic := (gain - cost).max()) <= 0:
        return 1.0
    if dof is None:
        return _any_exceeds(1 - left, counts, statistic + cost)
    if dof > len(half):
        left, counts = np.column_stack([left, np.ones(len(left))]), np.append(counts, dof - len(half))
    return _any_exceeds(np.exp(-(statistic + cost) / dof)[:, None] - left, counts, np.zeros(len(left)))


@lru_cache(maxsize=3)
def _squared_normals(count: int) -> Array:
    return np.random.default_rng(0).standard_normal((count, _DRAWS)).astype(np.float32) ** 2


@lru_cache(maxsize=256)
def _chi_squares(degrees: float, stream: int) -> Array:
    return np.random.default_rng([1, stream]).chisquare(degrees, _DRAWS).astype(np.float32)


def _any_exceeds(forms: Array, counts: Array, limits: Array) -> float:
    """P(forms[j] · χ² ≥ limits[j] for some j), for independent χ² variables on `counts` degrees.

    The draws come from a mixture of exponential tilts, one centred on each limit. So the relative error is a few
    percent however small the probability is.
    """
    possible = forms.max(1) > 0
    if not possible.any():
        return _SMALLEST
    sizes = forms[possible].max(1)
    forms, limits = forms[possible] / sizes[:, None], limits[possible] / sizes
    # A tilt of exp(θ form / 2) divides each χ² by 1 − θ · form. The search is for log(1 − θ), to within a small part
    # of the form's relative sd.
    log_room = np.zeros(len(forms))
    for step in 16 * 0.5 ** np.arange(11 + math.log2((abs(forms) @ counts).max()) / 2):
        means = (forms / (1 + np.expm1(log_room - step)[:, None] * forms)) @ counts
        log_room -= step * (means < limits)
    tilts = -np.expm1(log_room)
    scales = 1 / (1 - tilts[:, None] * forms)
    log_bounds = (np.log(scales) @ counts - tilts * limits) / 2
    if log_bounds.max() + math.log(len(forms)) < math.log(_SMALLEST):
        return _SMALLEST
    shares = np.exp(log_bounds - log_bounds.max())
    used = shares > 1e-5
    forms, limits, tilts, scales, shares = (part[used] for part in (forms, limits, tilts, scales, shares))

    # Single precision is far finer than the error of the draws, and twice as quick.
    drawn = np.diff(np.round(shares.cumsum() / shares.sum() * _DRAWS).astype(int), prepend=0)
    squares, single = scales.T.astype(np.float32).repeat(drawn, axis=1), int((counts == 1).sum())
    squares[counts == 1] *= _squared_normals(2 ** single.bit_length())[:single]
    for stream, at in enumerate(np.flatnonzero(counts > 1)):
        squares[at] *= _chi_squares(float(counts[at]), stream)
    excess = forms.astype(np.float32) @ squares
    excess -= limits.astype(np.float32)[:, None]
    exceeds = excess.max(0) >= 0
    excess *= tilts.astype(np.float32)[:, None] / 2
    ratios = np.exp(excess.clip(-40, 60, out=excess), out=excess).sum(0)[exceeds]
    return float(
        np.clip(math.exp(log_bounds.max()) * shares.sum() * (1 / ratios).sum(dtype=float) / _DRAWS, _SMALLEST, 1)
    )
