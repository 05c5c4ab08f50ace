"""Interpolation of a local fit in several predictors, by a polynomial on each patch of the points."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.local.tree import Tree, starts_of

_TRIALS = 4  # Along each side of a patch.
_PLACES = np.cos((np.arange(_TRIALS) + 0.5) * np.pi / _TRIALS)
# A patch is halved if a Chebyshev term of the highest degree is more than this share of the sd. That marks a change
# in what the windows hold, as at the edge of the data or of a cluster.
_TOLERANCE = 0.03


def fewest_in_patch(predictors: int) -> int:
    """A patch with no more points than this is not worth its trials."""
    return 3 * _TRIALS**predictors // 2


def interpolated(exact: Callable[[np.ndarray], np.ndarray], tree: Tree, cuts: np.ndarray) -> np.ndarray:
    """The three rows of `exact`, of which the second is an sd, at the tree's points in their first order."""
    points, values = tree.points, np.empty((3, len(tree.order)))
    trials, to_powers, to_highest = _scheme(len(points))
    starts = starts_of(cuts)
    ends = np.append(starts[1:], len(tree.order))
    is_left = np.ones(len(tree.order), bool)
    while (is_large := ends - starts > fewest_in_patch(len(points))).any():
        runs = [slice(*run) for run in zip(starts[is_large].tolist(), ends[is_large].tolist(), strict=True)]
        low, high = np.array([(points[:, run].min(1), points[:, run].max(1)) for run in runs]).swapaxes(0, 1)
        centre, half = (low + high) / 2, (high - low) / 2
        found = exact((centre[:, None] + half[:, None] * trials).reshape(-1, len(points))).reshape(3, len(runs), -1)
        is_good = abs(found[1] @ to_highest).max(1) <= _TOLERANCE * found[1].min(1)
        coefficients, halves = found @ to_powers, []
        for at, run in enumerate(runs):
            if is_good[at]:
                places = (points[:, run] - centre[at, :, None]) / (half[at, :, None] + 1e-300)
                values[:, run], is_left[run] = _polynomial(coefficients[:, at], places), False
            else:
                widths = tree.widths[run.start : run.stop - 1]
                widest = np.flatnonzero(widths == widths.max())
                middle = run.start + 1 + widest[len(widest) // 2]
                halves += [(run.start, middle), (middle, run.stop)]
        starts, ends = np.array(halves, int).reshape(-1, 2).T
    if is_left.any():
        values[:, is_left] = exact(points[:, is_left].T)
    result = np.empty_like(values)
    for row, own in zip(result, values, strict=True):
        row[tree.order] = own
    return result


@cache
def _scheme(predictors: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The trial points in [−1, 1]ᵈ, and the maps from values there to powers and to the highest Chebyshev terms."""
    trials = np.array([*product(_PLACES, repeat=predictors)])
    degrees = np.array([*product(range(_TRIALS), repeat=predictors)])[:, None]
    to_chebyshev = np.linalg.inv(np.cos(degrees * np.arccos(trials)).prod(2))
    return trials, np.linalg.inv((trials**degrees).prod(2)), to_chebyshev[:, (degrees[:, 0] == _TRIALS - 1).any(1)]


def _polynomial(coefficients: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each row of `coefficients` at the `places`, by Horner's rule along one predictor after another."""
    values = np.empty((len(coefficients), places.shape[1]))
    for some in chunks(places.shape[1], coefficients.size):
        last = places[-1, some]
        found = coefficients.reshape(-1, _TRIALS) @ np.array(
            [np.ones_like(last), last, last * last, last * last * last]
        )
        for t in places[-2::-1, some]:
            terms = found.reshape(-1, _TRIALS, len(t))
            found = ((terms[:, 3] * t + terms[:, 2]) * t + terms[:, 1]) * t + terms[:, 0]
        values[:, some] = found
    return values
