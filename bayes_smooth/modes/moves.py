"""What one log λ does to a penalized least-squares fit when it moves alone, however far.

The move is a low-rank update of H, so one small eigenproblem gives the whole curve. That is exact, except that the
levels of a blocked factor, and those of a tilt, are taken as uncorrelated.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.core.arrays import Array
from bayes_smooth.terms.penalty import CorrelatedEffects, Penalty

# More directions than this are merged, in order of their shrinkage, into this many groups.
_MOST_DIRECTIONS = 256


class Move(NamedTuple):
    """The changes in the least penalized RSS, and in log |H| − log |P|₊."""

    rss: Array
    log_det: Array


def move_of(penalty: Penalty, position: Array, inverse: Arrow, coefficients: Array, which: int, to: Array) -> Move:
    """Coordinate `which` of the `position` goes `to` each value. `inverse` is H⁻¹ at the position."""
    for effects in penalty.correlated:
        if which in effects.tilts:
            return _of_tilt(effects, position, inverse, coefficients, which, to)
    own, ratio = np.flatnonzero(penalty.diagonals[which]), np.exp(to - position[which])[:, None]
    each = np.exp(position)[:, None] * penalty.diagonals[:, own]
    shrinkage, pulls = _directions(penalty, position, inverse, coefficients, which, own, np.sqrt(each[which]))
    shrinkage, energy, counts = _merged(np.clip(shrinkage, 0, 1 - 1e-15), pulls**2)
    growth = 1 - shrinkage + ratio * shrinkage
    # |P|₊ grows by the ratio at each coefficient that has no other penalty.
    others = (np.arange(len(each)) != which) @ each
    shared = others > 0
    log_det = np.log(growth) @ counts - (len(own) - shared.sum()) * (to - position[which])
    if shared.any():
        own_part, others = each[which, shared], others[shared]
        log_det -= np.log((others + ratio * own_part) / (others + own_part)).sum(1)
    return Move(((ratio - 1) / growth) @ energy, log_det)


def _directions(
    penalty: Penalty, position: Array, inverse: Arrow, coefficients: Array, which: int, own: Array, root: Array
) -> tuple[Array, Array]:
    """With λ S = RᵀR: the eigenvalues of R H⁻¹ Rᵀ, and R β along its eigenvectors. `root` is R at the `own` places."""
    width = len(inverse.corner)
    effects = next((one for one in penalty.correlated if which in one.lams), None)
    if effects is not None:
        row, places = root[0] * effects.shear(position)[effects.lams == which][0], effects.places
        pulls = coefficients[places] @ row
        if effects.slots is not None:
            return inverse.linked(places, effects.slots) @ row @ row, pulls
        covariance = row @ (inverse.corner[places[..., None, None], places] @ row)
    elif own[0] < width:
        covariance, pulls = root[:, None] * inverse.corner[own[:, None], own] * root, root * coefficients[own]
    else:
        slots = own[own < width + inverse.blocks.shape[-1]] - width
        root, pulls = root[: len(slots)], (root * coefficients[own]).reshape(-1, len(slots))
        covariance = root[:, None] * inverse.linked(own, slots) * root
        if len(slots) == 1:
            return covariance.ravel(), pulls.ravel()
    shrinkage, vectors = np.linalg.eigh(covariance)
    return shrinkage.ravel(), (pulls[..., None, :] @ vectors).ravel()


def _merged(shrinkage: Array, energy: Array) -> tuple[Array, Array, Array]:
    """Each group's shrinkage, its total energy, and its number of directions. Groups are even in the log odds."""
    if len(shrinkage) <= _MOST_DIRECTIONS:
        return shrinkage, energy, np.ones(len(shrinkage))
    odds = np.log((shrinkage + 1e-15) / (1 - shrinkage))
    group = ((odds - odds.min()) * ((_MOST_DIRECTIONS - 1) / (np.ptp(odds) + 1e-9))).astype(np.intp)
    counts, totals, energies = (np.bincount(group, values) for values in (None, shrinkage, energy))
    used = counts > 0
    return np.minimum(totals[used] / counts[used], 1 - 1e-15), energies[used], counts[used]


def _of_tilt(
    effects: CorrelatedEffects, position: Array, inverse: Arrow, coefficients: Array, which: int, to: Array
) -> Move:
    """A level's penalty λ u² becomes λ (u − δ b)², for the effect b that u is regressed on. That has rank two."""
    count, at = len(effects.lams), effects.tilts == which
    (row,), (column,) = (index[at] for index in np.tril_indices(count, -1))
    both = np.exp(position[effects.lams[row]] / 2) * np.array([effects.shear(position)[row], np.eye(count)[column]])
    (u, b), covariance = both @ coefficients[effects.places].T, inverse.linked(effects.places, effects.slots)
    uu, ub, bb = (np.einsum("lij,i,j->l", covariance, both[i], both[j]) for i, j in ((0, 0), (0, 1), (1, 1)))
    step = (np.sinh(to) - np.sinh(position[which]))[:, None]
    growth = np.maximum(1 + step * (step * (bb - uu * bb + ub * ub) - 2 * ub), 1e-15)
    rise = step * (step * (b * b - bb * u * u + 2 * ub * u * b - uu * b * b) - 2 * u * b)
    return Move((rise / growth).sum(1), np.log(growth).sum(1))
