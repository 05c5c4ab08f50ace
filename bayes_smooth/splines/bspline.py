"""B-splines as polynomial pieces. Every one-dimensional basis is a linear combination of these."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.memory import remembered


@dataclass(frozen=True)
class BSplines:
    """On the i-th interval between `breaks`, function i + j is Σ_r pieces[r, j, i] tʳ, for t from −1 to 1.

    Beyond the breaks each function goes on as a straight line, unless x wraps around.

    Many curves have a row of `breaks` and of x each. Their intervals are numbered on from one curve to the next.
    """

    breaks: Array
    pieces: Array
    wraps: bool = False

    @property
    def degree(self) -> int:
        return len(self.pieces) - 1

    @property
    def size(self) -> int:
        return self.breaks.shape[-1] - 1 + self.degree

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each point's interval, and its t there."""
        starts, ends = self.breaks[..., :-1], self.breaks[..., 1:]
        if self.wraps:
            x = wrapped(x, starts[..., :1], ends[..., -1:])
        interval = intervals_of(self.breaks, x)
        t = x - starts.take(interval)
        t *= (2 / (ends - starts)).take(interval)
        t -= 1
        return interval, t

    def local(self, x: Array, derivative: int = 0) -> tuple[Array, Array]:
        """The functions that are not zero at each x: the number of the first, and a row of degree + 1 values."""
        interval, t = self.locate(x)
        t = t.repeat(self.degree + 1).reshape(*t.shape, self.degree + 1)
        return interval, self._polynomial(self.pieces.mT.copy(), interval, t, derivative)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        """All the functions at x, as a matrix."""
        first, values = self.local(x, derivative)
        matrix = np.zeros((*first.shape, self.size))
        places = first % (self.size - self.degree) + np.arange(0, matrix.size, self.size).reshape(first.shape)
        matrix.ravel()[places[..., None] + _steps(self.degree + 1)] = values
        return matrix

    def combine(self, x: Array, coefficients: Array) -> Array:
        """Σ_j coefficients[j] B_j(x), with no matrix."""
        curve = (self.pieces * coefficients[_active(self.degree, self.size)]).sum(1)
        return self._polynomial(curve, *self.locate(x), 0)

    def power_sums(self, x: Array, y: Array, weights: Array | None) -> Array:
        """Within each interval: Σ w tʳ up to r = 2 · degree, then Σ w y tʳ up to r = degree, then Σ w y²."""
        count, degree = len(self.breaks) - 1, self.degree
        sums = np.zeros((3 * degree + 3, count))
        for rows in chunks(len(x)):
            interval, t = self.locate(x[rows])
            w = np.ones(len(t)) if weights is None else weights[rows].copy()
            wy = w * y[rows]
            found = []
            for running, powers in ((w, 2 * degree + 1), (wy.copy(), degree + 1)):
                for _ in range(powers):
                    found.append(np.bincount(interval, running, count))
                    running *= t
            sums += [*found, np.bincount(interval, wy * y[rows], count)]
        return sums

    def normal_equations(self, sums: Array) -> tuple[Array, Array]:
        """BᵀWB and BᵀWy, exactly, from `power_sums`."""
        degree, size = self.degree, self.size
        active, pieces = _active(degree, size), self.pieces.transpose(2, 0, 1)
        local = pieces.mT @ sums.T[:, _active(degree, 2 * degree + 1)] @ pieces
        gram = np.bincount(_pairs(degree, size), local.ravel(), size * size).reshape(size, size)
        cross = (self.pieces * sums[2 * degree + 1 : -1, None]).sum(0)
        return gram, np.bincount(active.ravel(), cross.ravel(), size)

    def at(self, t: Array, derivative: int) -> Array:
        """Derivatives of all the functions at the same values of t in every interval: shape (intervals, t, size).

        They are taken as if the breaks ran from 0 to 1, so that their size does not depend on the units of x.
        """
        halves = self.half_widths()
        values = (t[:, None] ** _steps(self.degree + 1) @ _differentiator(self.degree, derivative)) @ (
            self.pieces.transpose(2, 0, 1) * (halves**-derivative).reshape(-1, 1, 1)
        )
        count, spread = halves.shape[-1], np.zeros((*halves.shape, len(t), self.size))
        places = _steps(count)[:, None, None], _steps(len(t))[:, None], _active(self.degree, self.size).T[:, None]
        spread[..., *places] = values.reshape(*halves.shape, len(t), -1)
        return spread

    def half_widths(self) -> Array:
        breaks = self.breaks
        return (breaks[..., 1:] - breaks[..., :-1]) / (2 * (breaks[..., -1:] - breaks[..., :1]))

    @remembered
    def are_even(self) -> Any:
        """Rows that crowd into one end of a long interval, as beside a far outlier, would cancel out of power sums."""
        widths = self.half_widths()
        return abs(np.log(widths[..., 1:] / widths[..., :-1])).max(-1, initial=0) < 5

    def _polynomial(self, pieces: Array, interval: Array, t: Array, derivative: int) -> Array:
        """Horner's rule, with a tangent line beyond the ends. The axes of `pieces` begin with power and interval."""
        if derivative:
            pieces = np.tensordot(_differentiator(self.degree, 1), pieces, 1) * (2 / np.diff(self.breaks))[:, None]
            values = self._polynomial(pieces, interval, np.clip(t, -1, 1), derivative - 1)
            return values if derivative == 1 else values * (abs(t) <= 1 + 1e-9)
        outside = t.size > 0 and not -1 - 1e-9 <= t.min() <= t.max() <= 1 + 1e-9
        inside = np.clip(t, -1, 1) if outside else t
        values = pieces[-1].take(interval, 0)
        for coefficient in pieces[-2::-1]:
            values *= inside
            values += coefficient.take(interval, 0)
        if outside:
            slopes = np.tensordot(_differentiator(self.degree, 1), pieces, 1)
            values += (t - inside) * self._polynomial(slopes, interval, inside, 0)
        return values


def bsplines(breaks: Array, knots: Array, degree: int, wraps: bool = False) -> BSplines:
    """The Cox-de Boor recursion, applied to polynomial coefficients.

    `knots` are the breaks, rescaled to run from 0 to 1, with `degree` more at each end.
    """
    around = knots[..., _active(2 * degree + 1, knots.shape[-1])].swapaxes(0, -2).reshape(2 * degree + 2, -1)
    half = (around[degree + 1] - around[degree]) / 2
    middle = around[degree] + half
    pieces = np.zeros((degree + 1, degree + 1, len(half)))
    pieces[0, 0] = 1
    for order in range(1, degree + 1):
        left, right = around[degree - order + 1 : degree + 1], around[degree + 1 : degree + order + 1]
        share = pieces[:, :order] / (right - left)
        rising = share * (middle - left)
        rising[1:] += share[:-1] * half
        pieces[:, :order] -= rising
        pieces[:, 1 : order + 1] += rising
    return BSplines(breaks, pieces, wraps)


def wrapped(x: Array, start: Any, end: Any) -> Array:
    """Each x, moved by whole periods to lie from `start` up to `end`."""
    return start + (x - start) % (end - start)


def intervals_of(breaks: Array, x: Array) -> Array:
    """The interval of each x. For many points, a table of even cells is several times faster than bisection."""
    inner = breaks[..., 1:-1]
    if breaks.ndim > 1:
        passed = (x[..., None, :] >= inner[..., None]).sum(-2, dtype=np.int16)
        return passed + (breaks.shape[1] - 1) * np.arange(len(breaks))[:, None]
    if len(x) < 2048:
        return inner.searchsorted(x, "right")
    table, scale = _cells(breaks.tobytes())
    interval = table.take(np.clip((x - breaks[0]) * scale, 0, len(table) - 1).astype(np.intp))
    unsure = (interval < 0).nonzero()[0]
    interval[unsure] = inner.searchsorted(x[unsure], "right")
    return interval


@lru_cache(maxsize=32)
def _cells(packed_breaks: bytes) -> tuple[Array, float]:
    """Each cell's interval, or −1 if a break falls inside it."""
    breaks, cells = np.frombuffer(packed_breaks), 4096
    scale = cells / (breaks[-1] - breaks[0])
    cut = np.minimum(((breaks[1:-1] - breaks[0]) * scale).astype(np.intp), cells - 1)
    table = np.bincount(cut, minlength=cells).cumsum()
    table[cut] = -1
    return table, scale


@cache
def _steps(count: int) -> Array:
    return np.arange(count)


@cache
def _active(degree: int, size: int) -> Array:
    """[j, i] = i + j: the j-th function that is active on interval i."""
    return np.arange(degree + 1)[:, None] + np.arange(size - degree)


@cache
def _pairs(degree: int, size: int) -> Array:
    active = _active(degree, size).T
    return (active[:, :, None] * size + active[:, None, :]).ravel()


@cache
def _differentiator(degree: int, times: int) -> Array:
    """The matrix that takes a polynomial's coefficients to those of a derivative."""
    return np.eye(degree + 1, k=times) * [math.perm(power, times) for power in range(degree + 1)]
