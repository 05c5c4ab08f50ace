"""A quick verdict on correlated noise, from the cosine transform of the cells' means (Whittle's likelihood).

In that transform a spline's prior, AR(1) noise and white noise are all nearly diagonal, so thousands of pairs of a
signal and a noise cost less than one exact fit. Cells are taken as evenly spaced. The verdict says whether exact fits
are worth making, and under which models for the noise. Leading axes of the data are curves.
"""

import math
from collections import Counter
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.runs import run_starts
from bayes_smooth.data.cells import Cells

# The prior probability that errors are independent. Evenly spaced values are usually times, or planned replicates.
_INDEPENDENT, _INDEPENDENT_IF_SPACED = 0.85, 0.5
# Noise that stays alike over more than this share of a curve's range cannot be told from the curve.
_LONGEST_NOISE = 1 / 5
# A spline's prior suits a signal of many like cycles so badly that noise would explain it better. A smooth stationary
# signal is therefore a rival to it, with these log prior odds. True noise seldom gives it a log Bayes factor above 5.
_STATIONARY_LOG_ODDS = -6.0
# A trend plus a regular wave, such as a season, is another rival at the same odds, for up to this many cycles.
_MOST_WAVES = 100
# A longer series gives up its last cells, about one in a hundred, if that makes its transform several times quicker.
_LONG = 1000


class Bands(NamedTuple):
    """Bands of frequency, in radians a cell, with the number of the transform's terms in each.

    `within` counts the degrees of freedom inside the cells, which have `rows_each` rows. The series have `length`
    cells, and each may have a curve of its own. They are spaced if most gaps between cells are equal.
    """

    frequencies: tuple[float, ...]
    counts: tuple[float, ...]
    within: float
    rows_each: float
    length: float
    has_curve: bool
    is_spaced: bool

    @property
    def independence(self) -> float:
        """Its prior probability."""
        return _INDEPENDENT_IF_SPACED if self.is_spaced else _INDEPENDENT


class Periodogram(NamedTuple):
    """The sum of squares in each of the `bands`, and last, that within the cells."""

    bands: Bands
    power: Array


def periodogram(
    residuals: Array, curve: Array | None, edf: Any, cells: Cells, skipped: int, within: Any
) -> Periodogram:
    """From each cell's sum of residuals, and of the fitted `curve` with `edf` in each series, over its root count.

    The first `skipped` terms of each series were taken by unpenalized columns. `within` is the sum of squares inside
    the cells.
    """
    lengths, both = cells.lengths, residuals[None] if curve is None else np.array([residuals, residuals + curve])
    taken = _quick_lengths(lengths) if lengths.max() > _LONG else lengths
    grouping, terms = _grouping(tuple(sorted(Counter(taken.tolist()).items())), skipped), []
    for own in grouping.lengths:
        if len(lengths) == 1:
            series = both[..., None, :own]
        else:
            series = both[..., (lengths.cumsum() - lengths)[taken == own, None] + np.arange(own)]
        terms.append(_cosine_squares(series, is_detrended=skipped > 1 and curve is not None)[..., skipped:].sum(-2))
    power = np.add.reduceat(np.concatenate(terms, -1)[..., grouping.order], grouping.starts, -1)
    frequencies, counts, length = grouping.frequencies, grouping.counts, grouping.length
    if curve is not None:
        # Uneven spacing roughens a steep curve, so where the fit took little, its known effect is undone instead.
        left = 1 / (1 + (np.pi * np.maximum(np.asarray(edf)[..., None] - 0.5, 0) / (1.11 * length * frequencies)) ** 4)
        power = np.where(left > 0.5, np.minimum(power[0] / left**2, power[1]), power[1])[None]
    rows, count = float(cells.counts.sum()), len(cells.counts)
    bands = Bands(
        frequencies=tuple(frequencies.tolist()),
        counts=tuple(counts.tolist()),
        within=rows - count,
        rows_each=rows / count,
        length=length,
        has_curve=curve is not None,
        is_spaced=cells.are_spaced,
    )
    return Periodogram(bands, np.concatenate([power[0], np.asarray(within)[..., None]], -1))


def _quick_lengths(lengths: Array) -> Array:
    """For each long series, the greatest length within it that has only small prime factors."""
    quick = _smooth_numbers()
    return np.where(lengths > _LONG, quick[quick.searchsorted(lengths, "right") - 1], lengths)


@cache
def _smooth_numbers() -> Array:
    """Those that SciPy's `prev_fast_len` gives. SciPy takes far longer to import than a fit does."""
    found = np.ones(1, np.int64)
    for prime in (2, 3, 5, 7, 11):
        found = np.outer(found, prime ** np.arange(int(math.log(2**31, prime)) + 1)).ravel()
        found = found[found < 2**31]
    return np.sort(found)


class _Grouping(NamedTuple):
    """The terms of series of some `lengths`, end to end, fall into bands at these `starts` once they are in `order`.

    `length` is that of a typical cell's series.
    """

    lengths: list[int]
    order: Array
    starts: Array
    frequencies: Array
    counts: Array
    length: float


@lru_cache(maxsize=64)
def _grouping(tally: tuple[tuple[int, int], ...], skipped: int) -> _Grouping:
    """From each length, with the number of series that have it."""
    lengths, repeats = np.array(tally).T
    length, is_long = float(repeats @ lengths**2.0 / (repeats @ lengths)), lengths > skipped
    lengths, repeats = lengths[is_long], repeats[is_long]
    share = np.concatenate([np.arange(skipped, own) / own for own in lengths])
    band, weights = (np.log(share) / math.log(1.4) + 6 * share) // 1, repeats.repeat(lengths - skipped)
    order = band.argsort(kind="stable")
    starts = run_starts(band[order] - band.min())
    counts, shares = (np.add.reduceat(one[order], starts) for one in (weights, weights * share))
    return _Grouping(lengths.tolist(), order, starts, np.pi * shares / counts, counts, length)


def _cosine_squares(series: Array, is_detrended: bool) -> Array:
    """The squares of the orthonormal cosine transform along the last axis, but for the first (Makhoul 1980)."""
    length = series.shape[-1]
    if is_detrended:
        # A curve's own line is not penalized, and would leak into every term.
        line = np.arange(length) - (length - 1) / 2
        series = series - (series @ line / (line @ line))[..., None] * line
    spectrum = np.fft.rfft(np.concatenate([series[..., ::2], series[..., 1::2][..., ::-1]], -1)) * _turns(length)
    return np.concatenate([spectrum.real, spectrum.imag[..., (length - 1) // 2 : 0 : -1]], -1) ** 2


@lru_cache(maxsize=64)
def _turns(length: int) -> Array:
    return np.exp(np.arange(length // 2 + 1) * (-0.5j * np.pi / length)) * math.sqrt(2 / length)


class Noises(NamedTuple):
    """Models for the noise, with independence first.

    Each has the `shares` and the neighbouring cells' `correlations` of a `Sharing`, and a `spectra` row over the bands
    and the inside of the cells. `widening` is roughly what it does to a band.
    """

    shares: Array
    correlations: Array
    log_priors: Array
    spectra: Array
    widening: Array


class Verdict(NamedTuple):
    """For each of the `noises`: its posterior weight, and its log marginal likelihood beside a spline.

    `cycles` is the number of half cycles in the signal, at the most probable pair of a signal and a noise.
    `log_odds` are those against independence.
    """

    noises: Noises
    weights: Array
    log_likelihoods: Array
    cycles: float
    log_odds: float

    @property
    def independence(self) -> float:
        """Its posterior probability."""
        return float(self.weights[0])

    @property
    def widening(self) -> float:
        return float(self.weights @ self.noises.widening)


def expected_widening(gram: Periodogram, rivals: int = 1) -> Any:
    """The share by which a band is expected to widen, on a coarse grid, if this is one of so many `rivals`."""
    noises, table = _noises(gram.bands, 2.0), _table(gram.bands, 2.0, False)
    # Single precision is ample for a screen of many curves, which has a margin.
    log_weights = _log_likelihoods(gram.power, table, np.float32 if gram.power.ndim > 1 else np.float64)
    log_weights -= log_weights.max((-2, -1), keepdims=True)
    # Numbers too small to be normal would take far longer.
    weights = np.exp(np.maximum(log_weights, -80, out=log_weights), out=log_weights)
    weights = (weights @ np.ones(len(table.cycles), weights.dtype)) * np.exp(_with_rivals(noises.log_priors, rivals))
    return weights @ noises.widening / weights.sum(-1)


def verdict(gram: Periodogram, rivals: int = 1) -> Verdict:
    """On a fine grid, and with a stationary signal as a rival to the spline's."""
    noises, tables = _noises(gram.bands, 1.0), [_table(gram.bands, 1.0, False)]
    tables += [_table(gram.bands, 1.0, True)] * gram.bands.has_curve
    each, log_priors = (
        [_log_likelihoods(gram.power, table) for table in tables],
        _with_rivals(noises.log_priors, rivals),
    )
    tops = np.array([one.max(1) for one in each])
    each = [np.exp(np.maximum(one - top[:, None], -600)) for one, top in zip(each, tops, strict=True)]
    totals, joint = np.array([one.sum(1) for one in each]), tops + log_priors
    peaks = np.exp(joint - joint.max())
    weights, by_signal = (
        (peaks * totals).sum(0),
        np.concatenate([peak @ one for peak, one in zip(peaks, each, strict=True)]),
    )
    return Verdict(
        noises=noises,
        weights=weights / weights.sum(),
        log_likelihoods=tops[0] + np.log(totals[0]),
        cycles=float(np.concatenate([table.cycles for table in tables])[by_signal.argmax()]),
        log_odds=float(joint[:, 1:].max() - joint[:, 0].max()),
    )


def _with_rivals(log_priors: Array, rivals: int) -> Array:
    return np.append(log_priors[0], log_priors[1:] - math.log(rivals))


@lru_cache(maxsize=32)
def _noises(bands: Bands, coarseness: float) -> Noises:
    """The correlation is uniform, up to the longest noise. Without ties, half the prior is on AR(1) alone."""
    longest = bands.length * (_LONGEST_NOISE if bands.has_curve else 0.5)
    lengths = np.exp(np.arange(-1.0, math.log(max(2 * longest, 1)), 0.25 * coarseness * (1 + (longest > 200))))
    correlations = np.exp(-1 / lengths)
    by_length = correlations / lengths / (1 + (lengths / max(longest, 1)) ** 4)
    by_length /= by_length.sum()
    # The ratio of the common variance to that of a cell's own noise.
    if bands.within:
        ratios = np.exp(np.append(np.arange(-3, 5, 0.4 * coarseness), np.arange(5, 13, coarseness)))
        by_ratio = np.gradient(np.log(ratios)) * ratios**0.5 / (1 + ratios**0.5) ** 2
        correlations, by_length = np.append(0, correlations), np.append(0.7, by_length)
    else:
        ratios = np.exp(np.append(np.arange(-3, 2.6, 0.5 * coarseness), 30))
        by_ratio = ratios / (1 + ratios) ** 2
        by_ratio[-1] = by_ratio.sum()
    priors = np.outer(by_ratio, by_length).ravel()
    log_priors = np.log(np.append(bands.independence, (1 - bands.independence) * priors / priors.sum()))
    ratio, rho = np.append(0, ratios.repeat(len(correlations))), np.append(0, np.tile(correlations, len(ratios)))
    shares = np.where(ratio > 1e12, 1, ratio / (ratio + bands.rows_each))

    def spectra(frequencies: Array) -> Array:
        common = (1 - rho**2)[:, None] / (1 + rho[:, None] * (rho[:, None] - 2 * np.cos(frequencies)))
        return (1 + ratio[:, None] * common) / (1 + ratio[:, None])

    # A band feels the noise at the frequencies that its curve follows, against the variance of a row.
    felt = spectra(np.array([min(3 * np.pi / bands.length, 0.3)]))[:, 0] * (1 + ratio) / (1 + ratio / bands.rows_each)
    every = np.column_stack([spectra(np.array(bands.frequencies)), 1 / (1 + ratio)])
    return Noises(shares, rho, log_priors, every, np.clip(np.sqrt(felt) - 1, 0, 1))


class _Table(NamedTuple):
    """A row for each band, and a column for each noise and signal: the inverse of their spectrum.

    Each column is scaled so that its log posterior is −dof / 2 times the log of its product with a periodogram.
    """

    inverses: Array
    dof: float
    cycles: Array


@lru_cache(maxsize=32)
def _table(bands: Bands, coarseness: float, is_stationary: bool) -> _Table:
    order = np.array(bands.frequencies) * (bands.length / np.pi)
    if not bands.has_curve:
        cycles, signals, log_priors = np.zeros(1), np.zeros((1, len(order))), np.zeros(1)
    elif is_stationary:
        kinds = _smooth_signals(order, bands.length), _seasons(order, np.array(bands.counts), bands.length)
        cycles, signals = (np.concatenate(one) for one in zip(*kinds, strict=True))
        log_priors = np.concatenate(
            [np.full(len(own), _STATIONARY_LOG_ODDS - np.log(len(own) or 1)) for own, _ in kinds]
        )
    else:
        cycles = np.exp(np.arange(-0.5, math.log(3 * bands.length), 0.15 * coarseness))
        signals = (cycles[:, None] / order) ** 4
        # The default prior on λ: the curve's size against the noise is half-Cauchy.
        sizes = cycles**2 / math.sqrt(bands.length * bands.rows_each) / 25
        log_priors = np.log(sizes / (1 + sizes**2) * (0.6 * coarseness / np.pi))
    spectra = _noises(bands, coarseness).spectra.T[..., None].repeat(len(signals), -1)
    spectra[:-1] += signals.T[:, None]
    spectra, counts = spectra.reshape(len(spectra), -1), np.array([*bands.counts, bands.within])
    logs, dof = (counts @ np.log(spectra)).reshape(-1, len(signals)) - 2 * log_priors, counts.sum()
    return _Table(np.exp(logs / dof).ravel() / spectra, dof, cycles)


def _smooth_signals(order: Array, length: float) -> tuple[Array, Array]:
    """The half cycles of signals whose spectrum is flat and then ends, and that spectrum at each band's `order`."""
    ends, heights = np.exp(np.arange(1.8, math.log(max(length / 6, 7)), 0.3)), 10 ** np.arange(0.5, 6, 0.75)
    spectra = heights[:, None, None] / (1 + (order / ends[:, None]) ** 12)
    return np.outer(heights ** (1 / 12), ends).ravel(), spectra.reshape(-1, len(order))


def _seasons(order: Array, counts: Array, length: float) -> tuple[Array, Array]:
    """The half cycles of signals that are a trend plus one regular wave, and their spectra at each band's `order`.

    A wave has its power in one band or two neighbours. The rest leaks away as the square of the distance.
    """
    places = np.sort(np.append(order, np.sqrt(order[1:] * order[:-1])))
    places = places[(places > 7) & (places < min(length / 3, 2 * _MOST_WAVES)), None]
    is_near = abs(np.log(order / places)) < 1.1 * np.gradient(np.log(order)) / 2 if len(order) > 1 else places > 0
    inside = np.maximum(is_near @ counts, 1)[:, None] * length / counts.sum()
    waves = np.where(is_near, 1 / inside, 0.1 / (1 + (order - places) ** 2))
    trends = (np.array([1.5, 4, 10])[:, None] / order) ** 4
    spectra = trends[:, None, None] + 10 ** np.arange(1.75, 6, 0.75)[:, None, None] * waves
    return np.broadcast_to(1.2 * places[:, 0], spectra.shape[:-1]).ravel(), spectra.reshape(-1, len(order))


def _log_likelihoods(power: Array, table: _Table, dtype: Any = np.float64) -> Array:
    """For each noise and signal, with σ integrated out and the signal's log prior added, up to a constant."""
    # The last band has its share of any noise, and little of a signal.
    scaled = power / (power[..., -2:].sum(-1, keepdims=True) + 1e-20 * power.sum(-1, keepdims=True) + 1e-300) + 1e-25
    squares = scaled.astype(dtype) @ table.inverses.astype(dtype, copy=False)
    np.log(squares, out=squares)
    squares *= dtype(-table.dof / 2)
    return squares.reshape(*power.shape[:-1], -1, len(table.cycles))
