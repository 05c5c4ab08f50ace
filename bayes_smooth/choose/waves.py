"""Regular waves, such as a season, that a spline has left in its residuals."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.waves import WALK
from bayes_smooth.terms.layout import Term

# The usual penalty follows a wave of fewer cycles well enough.
_FEWEST_CYCLES = 8
# With fewer values of x, there are too few frequencies to judge one against.
FEWEST_VALUES_FOR_WAVES = 120
# A wave's power must be this many times that of the frequencies around it, beyond the log of the number searched.
_STANDS_OUT = 11.0
# A wave with less than this share of another's amplitude may be only the spline's error in following that one.
_FAINTEST = 0.1
_WOBBLES = np.geomspace(0.2, 2, 9)
_MOST_WAVES, _MOST_BINS, _STEPS_PER_CYCLE = 4, 4096, 4


class SeenWave(NamedTuple):
    """It has so many `cycles` in the range of x, and this `amplitude`, in the units of the residuals.

    Its amplitude and phase wander by about the share `wobble`.
    """

    cycles: float
    amplitude: float
    wobble: float


def waves_left(mode: Mode, term: Term) -> list[SeenWave]:
    """Those along a spline's axis, in the residuals of all the rows."""
    return waves_in(mode.summed_over_residuals(partial(_term_sums, term, mode.model.n)))


def _term_sums(term: Term, n: int, frame: Frame, residuals: Array) -> Array:
    return binned(term.spline.axis(frame.columns), residuals, term.basis.splines.breaks, n)


def binned(x: Array, residuals: Array, breaks: Array, n: int) -> Array:
    """The number of rows, and the sum of their residuals, in even bins between the `breaks`, for some of n rows."""
    size = min(4 << n.bit_length(), _MOST_BINS)
    # The uneven offset keeps evenly spaced x off the edges, where rounding would decide their bins.
    bins = ((x - breaks[0]) * ((size - 1) / (breaks[-1] - breaks[0])) + 0.5 + 1e-4 * np.pi).astype(np.intp)
    return np.array([np.bincount(bins.clip(0, size - 1), one, size) for one in (None, residuals)])


def waves_in(sums: Array) -> list[SeenWave]:
    """From `binned` residuals, clearest first. Each is taken out in turn, and its echoes go with it.

    A wave is judged against the frequencies around it, so that correlated noise does not count.
    """
    (counts, totals), found = sums, list[SeenWave]()
    most = min(int(np.count_nonzero(counts)) // 2, len(counts) // 4)
    place = np.linspace(0, 2 * np.pi, len(counts))
    while len(found) < _MOST_WAVES and 2 * most > FEWEST_VALUES_FOR_WAVES:
        power = abs(np.fft.rfft(totals, _STEPS_PER_CYCLE * (len(counts) - 1))[: _STEPS_PER_CYCLE * most]) ** 2
        peak, level = _highest_peak(power)
        if not peak:
            break
        left, middle, right = np.log(power[peak - 1 : peak + 2] + 1e-300)
        cycles = (peak + np.clip((left - right) / (2 * (left - 2 * middle + right) - 1e-12), -1, 1)) / _STEPS_PER_CYCLE
        columns = np.array([np.cos(cycles * place), np.sin(cycles * place)])
        coefficients = np.linalg.lstsq(columns * counts @ columns.T, columns @ totals)[0]
        totals, amplitude = totals - counts * (coefficients @ columns), math.hypot(*coefficients)
        if any(abs(cycles - one.cycles) < 1 or amplitude < _FAINTEST * one.amplitude for one in found):
            break
        walks = (columns[:, None] * np.cos(WALK[:, None] * place / 2) / WALK[:, None]).reshape(-1, len(place))
        wobble, wandering = _wobble(walks * amplitude / 2**0.5, counts, totals, level / counts.sum())
        totals = totals - counts * wandering
        found.append(SeenWave(float(cycles), amplitude, wobble))
    return found


def _wobble(walks: Array, counts: Array, totals: Array, variance: float) -> tuple[float, Array]:
    """The root mean square, under its posterior, of the sd of the coefficients of the `walks`; and their fitted sum."""
    seen, vectors = np.linalg.eigh(walks * counts @ walks.T / variance)
    scores = walks @ totals @ vectors / variance
    variances = 1 / (seen.clip(0) + _WOBBLES[:, None] ** -2)
    shares = shares_of((scores**2 * variances + np.log(variances / _WOBBLES[:, None] ** 2)).sum(1) / 2)
    return math.sqrt(shares @ _WOBBLES**2), vectors @ (shares @ variances * scores) @ walks


def _highest_peak(power: Array) -> tuple[int, float]:
    """The highest of the peaks that stand well above the frequencies on both sides, or zero; and the quieter side."""
    at = np.arange(_STEPS_PER_CYCLE * _FEWEST_CYCLES, len(power) - 3 * _STEPS_PER_CYCLE)
    # A peak is about two cycles wide. On either side, its neighbours span a third of its frequency, or twelve cycles.
    gap, reach, running = 2 * _STEPS_PER_CYCLE, np.maximum(at // 3, 12 * _STEPS_PER_CYCLE), power.cumsum()
    low, high = np.maximum(at - gap - reach, 0), np.minimum(at + gap + reach, len(power) - 1)
    below = (running[at - gap] - running[low]) / (at - gap - low)
    above = (running[high] - running[at + gap]) / (high - at - gap)
    is_peak = (power[at] >= power[at - 1]) & (power[at] >= power[at + 1])
    is_peak &= power[at] > np.maximum(below, above) * (_STANDS_OUT + math.log(len(power) / _STEPS_PER_CYCLE))
    best = (power[at] * is_peak).argmax()
    # It may be an overtone of a slower one, which then has the season's own length.
    is_fundamental = is_peak & (abs(at[best] / np.array([[2], [3]]) - at) < _STEPS_PER_CYCLE / 2).any(0)
    best = is_fundamental.argmax() if is_fundamental.any() else best
    return int(at[best] * is_peak[best]), max(min(below[best], above[best]), 1e-12 * power[at[best]])
