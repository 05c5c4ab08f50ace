"""The band of a new response outside least squares, where the family's own law gives the noise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.runs import middle_places
from bayes_smooth.families import Family, Tweedie
from bayes_smooth.posterior.marginals import Band, central, student_quantile
from bayes_smooth.results.response_scale import edge_lift, with_width

# SciPy's laws for counts fail beyond about this mean.
_LARGEST_COUNT = 1e12
# The number of a mixture's components, and the few of them that are tried first.
# Tweedie's distribution function is a long series, and has fewer.
_RANKS, _DEAR_RANKS = 128, 24
# The steps along a chord that are tried before bisection.
_CHORDS = 6
_FEW_RANKS = np.linspace(0, _RANKS - 1, 9).round().astype(int)


@np.errstate(over="ignore")
def new_observation(family: Family, mean: Band, eta: Array, shape: Array, weights: Array, level: float) -> Band:
    """The band of a new response, from that of its `mean`, draws of η (points, draws) and shapes (shapes, draws).

    The bounds are equal-tailed: the family's distribution function is averaged over evenly spaced ranks of η, and
    inverted. `se` is that mixture's sd, and never below that of the mean.
    """
    count = _DEAR_RANKS if isinstance(family, Tweedie) else _RANKS
    ranks = _at_ranks(eta, middle_places(eta.shape[1], count))
    eta = np.take_along_axis(eta, ranks, axis=1)
    shape = shape[:, :1, None] if (shape == shape[:, :1]).all() else shape[:, ranks]
    median = central(eta, 0)[0]
    means = family.mean(eta + edge_lift(median, central(eta, 0.95)[1] - median, family)[:, None])
    multiple = family.multiple(weights) * np.ones(len(eta))
    law, stretch = family.distribution(means, weights[:, None], shape), np.ones_like(means)
    if is_count := hasattr(law, "pmf"):
        # A larger count is a multiple of the largest one, whose own rounding is already negligible.
        stretch = np.maximum(means * np.maximum(multiple, 1)[:, None] / _LARGEST_COUNT, 1)
        law = family.distribution(means / stretch, weights[:, None], shape) if (stretch > 1).any() else law
    variances, bounds = law.var() * stretch**2, []
    for probability in ((1 - level) / 2, (1 + level) / 2):
        if is_count:
            low, middle, high = (means[:, [_RANKS // 6, _RANKS // 2, -_RANKS // 6]] * multiple[:, None]).T
            sd = np.nan_to_num(np.hypot(np.sqrt(variances[:, _RANKS // 2]), (high - low) / 2), posinf=1e300)
            guess = middle + student_quantile(np.inf, probability) * sd
            found = _least_count(partial(_reaches, law, stretch, probability), guess, sd / 8)
        else:
            found = mixture_quantile(lambda y: law.cdf(y[:, None]).mean(1), probability, law.ppf(probability))
        bounds.append(found / multiple + 0.0)
    noise = np.sqrt(variances.mean(1)) / multiple
    # The ranks miss the tails of a vague mean. Its own se takes over once they miss half as much as the noise adds.
    sd = np.maximum(np.hypot(noise, means.std(1)), np.hypot(noise * 0.5**0.5, mean.se))
    # Student's noise may have no variance. The sd of the normal law with the same bounds then stands in.
    stand_in = np.maximum((bounds[1] - bounds[0]) / (2 * student_quantile(np.inf, probability)), mean.se)
    return with_width(Band(mean.estimate, np.where(np.isfinite(sd), sd, stand_in), *bounds), family)


def _at_ranks(values: Array, places: Array) -> Array:
    """Those `places` of each row's `argsort`. It is twice as fast to sort with the index as the last bits."""
    keys = np.array(values, float, order="C")
    keys = np.subtract(keys, keys.min(1, keepdims=True), out=keys).view(np.int64)
    unit = 1 << values.shape[1].bit_length()
    keys &= -unit
    keys |= np.arange(values.shape[1])
    keys.sort()
    return keys[:, places] % unit


def _reaches(law: Any, stretch: Array, probability: float, points: Array, counts: Array) -> Array:
    """At some `points`, whether the mixture of a SciPy `law` has this `probability` of no more than the `counts`.

    The components are in order of their means, so a few of them bound the mixture's, and usually settle it.
    """

    def cdf(rows: Array, y: Array, ranks: Array) -> Array:
        def taken(values: Any) -> Array:
            return np.broadcast_to(values, stretch.shape)[rows[:, None], ranks]

        keywords = {name: taken(values) for name, values in law.kwds.items()}
        return law.dist.cdf(y[:, None] / taken(stretch), *map(taken, law.args), **keywords)

    few = cdf(points, counts, _FEW_RANKS)
    found = (few[:, 1:] + few[:, :-1]).mean(1) / 2
    if (is_close := abs(found - probability) <= abs(np.diff(few)).mean(1)).any():
        found[is_close] = cdf(points[is_close], counts[is_close], np.arange(_RANKS)).mean(1)
    return found >= probability


def _least_count(is_enough: Callable[[Array, Array], Array], guess: Array, step: Array) -> Array:
    """At each point, the least count that `is_enough`: by ever longer steps from a `guess`, and then by bisection."""
    low, high = np.full(len(guess), -1.0), np.full(len(guess), np.inf)
    points, trial, step = np.arange(len(guess)), np.round(np.nan_to_num(guess).clip(0, 1e300)), np.maximum(step, 1)
    for attempt in range(120):
        enough = is_enough(points, trial)
        high[points[enough]], low[points[~enough]] = trial[enough], trial[~enough]
        below, above, stride = low[points], high[points], np.floor(step[points] * 2.0 ** min(attempt**2 / 2, 1000))
        trial = np.ceil(np.where(above > 4 * below + 8, np.sqrt(below + 2) * np.sqrt(above), (below + above) / 2))
        trial = np.where(np.isinf(above), below + stride, np.where(below < 0, np.maximum(above - stride, 0), trial))
        going = (below < trial) & (trial < above)
        if not len(points := points[going]):
            break
        trial = trial[going]
    return high


def mixture_quantile(cdf: Callable[[Array], Array], probability: float, own: Array, is_whole: bool = False) -> Array:
    """A mixture's quantile at each point, which lies among its components' `own`, of shape (points, components).

    These may span many powers of ten, so bisection first finds the two that are its neighbours. Between those a
    law is nearly always close to a line, unless its variable `is_whole`.
    """
    own, points = np.sort(own, axis=1), np.arange(len(own))
    below, above = np.zeros(len(own), int), np.full(len(own), own.shape[1] - 1)
    while (going := (above - below > 1) & (own[points, above] > own[points, below])).any():
        between = (below + above) // 2
        enough = cdf(own[points, between]) >= probability
        below, above = np.where(going & ~enough, between, below), np.where(going & enough, between, above)
    low, high = own[points, below], own[points, above]
    short, over = probability - cdf(low), 1.0 if is_whole else cdf(high) - probability
    # A law with an atom may reach the probability there at once.
    high, close = np.where(short <= 0, low, high), 1e-7 * min(probability, 1 - probability)
    for attempt in range(_CHORDS * is_whole, _CHORDS + 24):
        with np.errstate(all="ignore"):
            middle = low + (high - low) * (short / (short + over) if attempt < _CHORDS else 0.5)
        middle = np.floor(middle) if is_whole else middle
        if (going := (low < middle) & (middle < high)).any():
            gap = cdf(np.where(going, middle, low)) - probability
            is_low, is_high = going & (gap <= close), going & (gap >= -close)
            low, short = np.where(is_low, middle, low), np.where(is_low, -gap, short)
            high, over = np.where(is_high, middle, high), np.where(is_high, gap, over)
        elif attempt >= _CHORDS:
            break
    return high
