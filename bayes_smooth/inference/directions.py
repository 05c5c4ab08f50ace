"""What some tested columns add to a null model, as independent directions."""

from collections.abc import Mapping

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.model import Model

# The scores of a factor's levels are taken as uncorrelated if it has more than `_MOST_DIRECTIONS`; or more than
# `_FEW_DIRECTIONS`, of which the other terms explain less than the share `_EXPLAINED`.
_FEW_DIRECTIONS, _MOST_DIRECTIONS, _EXPLAINED = 100, 1500, 0.01


def is_exact_fit(model: Model, total: float) -> bool:
    """Whether a null model's sum of squares is only rounding error."""
    return model.is_rounding_error(total) if model.family.is_least_squares else total < 1e-20


def tested_precision(model: Model, log_lam: Mapping[str, float]) -> Precision:
    """P, with the null's `log_lam` by label.

    The added penalties share one λ, so each is scaled by where it first bites. Added effects are uncorrelated.
    """
    penalty, labels = model.layout.penalty, model.layout.penalty_labels
    position = np.array([log_lam.get(label, 0.0) for label in labels])
    for at in np.flatnonzero(~penalty.is_tilt & np.array([label not in log_lam for label in labels], bool)).tolist():
        position[at] = np.log(model.half_points(at).max())
    return penalty.at(position)


def eased_step(gram: Arrow, scores: Array, precision: Precision, tested: Array) -> tuple[Array, Precision]:
    """A scoring step from the null, and the penalty under which it is taken, which leaves the tested columns freer."""
    own = precision.diagonal
    eased = precision.with_diagonal(np.where(tested, own / 10, own) + 1e-9 * gram.diagonal())
    return gram.plus_penalty(eased).factor().solve(scores), eased


def directions(gram: Arrow, scores: Array, precision: Precision, tested: Array) -> tuple[Array, Array]:
    """`half` and `energy` of the tested columns, once the others are integrated out. Aliased columns give none."""
    places, sizes = np.flatnonzero(tested & (gram.diagonal() > 0)), gram.diagonal() + 1e-300
    if not len(places):
        return np.zeros(0), np.zeros(0)
    scores, own = scores[places], precision.diagonal[places]
    is_random_factor = places[0] >= len(gram.corner) and own.all()
    if len(places) > (_FEW_DIRECTIONS if is_random_factor else _MOST_DIRECTIONS):
        pinned = np.where(tested, 1e4 * sizes, precision.diagonal)
        seen = (1 / gram.plus_penalty(precision.with_diagonal(pinned)).factor().inverse().diagonal() - pinned)[places]
        kept = seen > 1e-6 * sizes[places]
        if len(places) > _MOST_DIRECTIONS or np.mean(seen / sizes[places]) > 1 - _EXPLAINED:
            with np.errstate(divide="ignore"):
                return (seen / own)[kept], scores[kept] ** 2 / seen[kept]
    units = 1 / np.sqrt(np.where(own > 0, own, sizes[places]))
    columns = gram.times(units[:, None] * (np.arange(len(tested)) == places[:, None]))
    # A vast penalty takes the tested columns out of the model that is factored.
    vast = precision.with_diagonal(np.where(tested, 1e16 * sizes, precision.diagonal))
    explained = gram.plus_penalty(vast).factor().whiten(columns * ~tested)
    left, scores, free = columns[:, places] * units - explained @ explained.T, scores * units, own == 0

    values, vectors = np.linalg.eigh(left[free][:, free])
    whitener = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    plain, overlap = scores[free] @ whitener, left[~free][:, free] @ whitener
    half, vectors = np.linalg.eigh(left[~free][:, ~free] - overlap @ overlap.T)
    kept = half > 1e-11 * (sizes[places] * units**2)[~free].max(initial=0)
    rough = (scores[~free] - overlap @ plain) @ vectors[:, kept] / np.sqrt(half[kept])
    return np.append(np.full(len(plain), np.inf), half[kept]), np.append(plain, rough) ** 2
