"""Each curve's own spline basis, in the coordinates that make its Gram matrix and its penalty diagonal."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.many.rows import CurveRows, positions_by
from bayes_smooth.posterior.one_lam import has_like_knots
from bayes_smooth.splines.basis import Basis, Style, make_basis, spaced_breaks
from bayes_smooth.splines.bspline import wrapped
from bayes_smooth.terms.options import SplineOptions
from bayes_smooth.terms.source import Size, rotate


class Space(NamedTuple):
    """The columns are B-splines times `transform`, and the first is constant.

    Arrays have a row for each curve, or one that all share.
    """

    style: Style
    breaks: Array
    transform: Array
    seen: Array
    roughness: Array
    can_grow: Array

    @property
    def basis(self) -> Basis:
        return make_basis(self.breaks, self.style)

    def columns(self, x: Array) -> Array:
        return self.basis.splines.evaluate(x) @ self.transform


def spaces(
    rows: CurveRows, chosen: SplineOptions, size_for: Callable[[int, int], Size]
) -> Iterator[tuple[Array, Space, Array]]:
    """The positions of curves with one number of knots, their space, and its columns at their x.

    `size_for` takes the numbers of rows and of distinct x. Curves that `smooth` would refuse or treat with special
    care are left out.
    """
    style, period = chosen.style, chosen.period
    x = rows.x if period is None else np.sort(wrapped(rows.x, *period))
    is_new = np.diff(x, prepend=-np.inf) > 0
    distinct, counts = np.sort(np.where(is_new, x, np.inf)), is_new.sum(1)
    now, most = np.array([size[:2] for size in map(cache(size_for), rows.n[:, 0].tolist(), counts.tolist())]).T
    span = x[:, -1] - x[:, 0]
    is_usable = (counts >= max(3, style.free_functions + 1)) & (rows.n[:, 0] >= style.free_functions + 3)
    for knots, own in positions_by(np.where(is_usable & (span > 1e-20) & (span < 1e20), now, -1).tolist()).items():
        if knots < 0:
            continue
        breaks = spaced_breaks(distinct[own], counts[own, None], knots, style, period)
        if isinstance(chosen.knots, np.ndarray):
            breaks[:, 1:-1] = chosen.knots
        is_plain = np.diff(breaks).min(1) > 1e-12 * np.ptp(breaks, axis=1)
        if is_plain.any():
            basis = make_basis(breaks[is_plain], style)
            is_plain[is_plain] = basis.splines.are_even() & (len(x) == 1 or has_like_knots(basis))
        if not len(own := own[is_plain]):
            continue
        basis = basis if is_plain.all() else make_basis(breaks[is_plain], style)
        raw = basis.splines.evaluate(rows.x[own])
        rotated = rotate(basis.penalty(), raw.mT @ (raw * rows.weights[own, :, None]))
        space = Space(style, basis.splines.breaks, *rotated, knots < most[own])
        yield own if len(x) > 1 else np.arange(len(rows.curves)), space, raw @ space.transform
