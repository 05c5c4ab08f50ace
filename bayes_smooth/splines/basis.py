"""The one-dimensional bases and their penalties.

All five are spaces of splines, so all are fitted in B-splines, which are local and well conditioned. Truncated powers
span the same space as B-splines, and radial functions with their side conditions span the natural splines.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.quadrature import gauss_legendre
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.memory import remembered
from bayes_smooth.splines.bspline import BSplines, bsplines
from bayes_smooth.splines.waves import EasedPenalty

BASES = ("bspline", "truncated", "natural", "radial", "cyclic")
PENALTIES = ("derivative", "difference", "ridge")


class Roughness(NamedTuple):
    """unit · ‖root c‖², for coefficients c in the span of the columns of `free` (unpenalized) and of `rest`."""

    root: Array
    unit: Any
    free: Array
    rest: Array


@dataclass(frozen=True)
class Style:
    """Everything about a spline except its knots."""

    basis: str = "bspline"
    degree: int = 3
    penalty: str = "derivative"
    order: int = 2

    @property
    def extra_functions(self) -> int:
        """The number of basis functions, less the number of interior knots."""
        return {"natural": 2, "radial": 2, "cyclic": 1}.get(self.basis, self.degree + 1)

    @property
    def free_functions(self) -> int:
        """The dimension of the penalty's null space."""
        order = self.degree + 1 if self.penalty == "ridge" else self.order
        if self.basis in ("natural", "radial"):
            return min(order, (self.degree + 1) // 2)
        return 1 if self.basis == "cyclic" else order

    @property
    def least_knots(self) -> int:
        needed = self.degree if self.basis == "cyclic" else 0
        if self.basis in ("natural", "radial"):
            needed = self.degree - 3
        return max(needed, self.free_functions + 1 - self.extra_functions)


@dataclass(frozen=True)
class Basis:
    """Spline functions of x with a roughness penalty. With the splines of many curves, it has a penalty for each.

    Where knots were added around a feature, `fineness` is each interval's share of the one that it was cut from. A
    derivative penalty is eased there, so that a narrow bump costs what a wide one of the same height does elsewhere.
    It is also eased for any regular `waves`, as in `EasedPenalty`.
    """

    style: Style
    splines: BSplines
    fineness: Array | None = None
    waves: Array | None = None

    @property
    def knots(self) -> Array:
        """The interior knots."""
        return self.splines.breaks[1:-1]

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        """The basis that `style` names, as a matrix with a row for each x."""
        return self.splines.evaluate(np.asarray(x, float), derivative) @ self.in_bsplines()

    def penalty_matrix(self) -> Array:
        """D, such that the penalty is cᵀDc for coefficients c of `evaluate`."""
        penalty = self.penalty()
        root = penalty.root @ self.in_bsplines()
        return penalty.unit * root.T @ root

    def in_bsplines(self) -> Array:
        """The B-spline coefficients of each named function. For truncated powers this is L⁻¹, where X_B = X L."""
        style, breaks = self.style, self.splines.breaks
        if style.basis not in ("truncated", "radial"):
            return _subspace(self.splines, style)[0]
        x = self.nodes()
        polynomial = x[:, None] ** np.arange(style.degree + 1 if style.basis == "truncated" else style.order)
        if style.basis == "truncated":
            rough = truncated_powers(x, self.knots, style.degree)
        else:
            side_conditions = np.vander((breaks - breaks[0]) / (breaks[-1] - breaks[0]), style.order)
            allowed = np.linalg.qr(side_conditions, "complete")[0][:, style.order :]
            rough = abs(x[:, None] - breaks) ** style.degree @ allowed
        return np.linalg.lstsq(self.splines.evaluate(x), np.hstack([polynomial, rough]))[0]

    def nodes(self) -> Array:
        """Enough points to determine any function of the basis."""
        breaks, t = self.splines.breaks, gauss_legendre(self.style.degree + 1)[0]
        return (breaks[:-1, None] + np.diff(breaks)[:, None] * (t + 1) / 2).ravel()

    def integral_root(self, derivative: int) -> Array:
        """R, with ‖Rc‖² = ∫ f⁽ᵈ⁾(u)² du exactly, for x rescaled to u between 0 and 1."""
        t, weights = gauss_legendre(self.style.degree - derivative + 1)
        root = self.splines.at(t, derivative) * np.sqrt(self.splines.half_widths()[..., None] * weights)[..., None]
        if self.fineness is not None:
            root *= self.fineness[:, None, None] ** (derivative - 0.5)
        return root.reshape(*root.shape[:-3], -1, self.splines.size)

    @remembered
    def eased(self) -> EasedPenalty:
        assert self.waves is not None
        root, unit, *_ = replace(self, waves=None).penalty()
        return EasedPenalty.of(root, unit, self.splines, self.nodes(), self.waves)

    @remembered
    def penalty(self) -> Roughness:
        """The penalty on the B-spline coefficients, in the units of x."""
        style, splines = self.style, self.splines
        space, kept = _subspace(splines, style)
        if style.penalty == "derivative":
            root, power = self.integral_root(style.order), 1 - 2 * style.order
        elif style.penalty == "ridge":
            leading = splines.at(np.zeros(1), style.degree)[..., 0, :] / math.factorial(style.degree)
            root = np.diff(np.concatenate([leading, leading[..., : int(splines.wraps), :]], -2), axis=-2)
            power = -2 * style.degree
        elif splines.wraps:
            count = len(kept)
            root, power = np.diff(np.eye(splines.size)[np.arange(count + style.order) % count], style.order, 0), 0
        else:
            root, power = np.diff(np.eye(splines.size), style.order, axis=0), 0
        span = splines.breaks[..., -1] - splines.breaks[..., 0]
        if abs(log_unit := power * np.log(span)).max() > 400:
            raise SmoothError(f"The predictor spans {span.max():g}, so λ in its units would overflow. Rescale it.")
        root = root if self.waves is None else self.eased().root
        rest = space[..., _all_but_spread(len(kept), style.free_functions)]
        return Roughness(root, np.exp(log_unit), _polynomials(splines, style), rest)


def make_basis(breaks: Array, style: Style, name: str = "a predictor") -> Basis:
    """The basis whose interior knots and boundary are `breaks`."""
    if not (np.diff(breaks) > 1e-15 * (breaks[..., -1:] - breaks[..., :1])).all():
        raise SmoothError(
            f"Some values or knots of {name} differ by next to nothing, against its size or its range. "
            "Subtract a constant, round it, or take its logarithm."
        )
    knots = _extended(breaks, style)
    return Basis(style, bsplines(breaks, knots, style.degree, wraps=style.basis == "cyclic"))


def spaced_breaks(distinct: Array, count: Any, knots: int, style: Style, period: Array | None) -> Array:
    """At quantiles of the first `count` of the sorted `distinct` x, or evenly for a difference penalty.

    Many curves have a row of both each.
    """
    shares, starts = np.arange(knots + 2) / (knots + 1), distinct.shape[-1] * np.arange(np.size(count))
    place = shares * (count - 1)
    below = np.minimum(place.astype(np.intp), count - 2)
    left, right = (distinct.take(below + starts.reshape(np.shape(count)) + step) for step in (0, 1))
    low, high = (left[..., :1], right[..., -1:]) if period is None else period
    breaks = left + (place - below) * (right - left)
    if style.penalty == "difference":
        breaks[:] = low + (high - low) * shares
    breaks[..., :1], breaks[..., -1:] = low, high
    return breaks


def truncated_powers(x: Array, knots: Array, degree: int) -> Array:
    """(x − κ)₊ᵖ for each knot κ."""
    beyond = x[:, None] - knots
    return np.where(beyond >= 0, beyond**degree, 0.0)


def _extended(breaks: Array, style: Style) -> Array:
    """The breaks rescaled to [0, 1], with `degree` more knots at each end."""
    unit, degree = (breaks - breaks[..., :1]) / (breaks[..., -1:] - breaks[..., :1]), style.degree
    if style.basis == "cyclic":
        turns, position = np.divmod(np.arange(-degree, unit.shape[-1] + degree), unit.shape[-1] - 1)
        return unit[..., position] + turns
    steps = np.arange(1, degree + 1) * (style.penalty == "difference")
    return np.concatenate([-unit[..., 1:2] * steps[::-1], unit, 1 + (1 - unit[..., -2:-1]) * steps], -1)


def _subspace(splines: BSplines, style: Style) -> tuple[Array, Array]:
    """The B-spline coefficients of a local basis that meets the end conditions, and the B-splines that it keeps."""
    size, degree = splines.size, style.degree
    space, kept = np.eye(size), np.arange(size)
    if style.basis == "cyclic":
        return np.eye(size - degree)[kept % (size - degree)], kept[: size - degree]
    if style.basis in ("natural", "radial") and degree > 1:
        ends = [splines.at(np.array([-1.0, 1.0]), order) for order in range((degree + 1) // 2, degree)]
        conditions = np.stack([end[..., side, side, :] for end in ends for side in (0, -1)], -2)
        kept = kept[len(ends) : -len(ends)]
        bound = np.delete(np.arange(size), kept)
        space = np.tile(space[:, kept], (*conditions.shape[:-2], 1, 1))
        space[..., bound, :] = -np.linalg.solve(conditions[..., bound], conditions[..., kept])
    return space, kept


def _polynomials(splines: BSplines, style: Style) -> Array:
    """The B-spline coefficients of the unpenalized functions, the constant first."""
    count, size = style.free_functions, splines.size
    if style.penalty == "difference":
        return np.linspace(-1, 1, size)[:, None] ** np.arange(count)
    # By Marsden's identity, the coefficient of xʲ is a multiple of the j-th symmetric sum of `degree` knots.
    knots = _extended(splines.breaks, style)
    knots = knots - knots[..., knots.shape[-1] // 2, None]
    sums = np.zeros((*knots.shape[:-1], count, size))
    sums[..., 0, :] = 1
    for start in range(1, style.degree + 1):
        sums[..., 1:, :] += sums[..., :-1, :] * knots[..., None, start : start + size]
    return sums.mT


@cache
def _all_but_spread(size: int, dropped: int) -> Array:
    """Evenly spread functions give way to the null space, which keeps the whole basis well conditioned."""
    return np.delete(np.arange(size), np.linspace(0, size - 1, dropped).round().astype(int))
