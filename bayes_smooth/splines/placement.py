"""Where a spline spends its flexibility: along a warp of x, on more knots around narrow features, and on waves."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, subdivided
from bayes_smooth.splines.basis import Basis, make_basis
from bayes_smooth.splines.warp import Warp
from bayes_smooth.splines.waves import spacing_for

# Away from a feature, an interval between knots may be this many times its distance from the feature.
_GRADING = 1.0
# A feature's ends are not known, so its ease fades over this many times its width.
_TAPER = 1.5
# A gap is filled if it is this many times the mean interval. It is not a whole number, so that rounding decides
# nothing on a regular design.
_WIDEST = 2.1


class Feature(NamedTuple):
    """A stretch of a spline's axis, from `start` to `end`, in which the knots are at most `spacing` apart.

    Within it, the penalty takes each interval as narrower still, by the factor `ease`.
    """

    start: float
    end: float
    spacing: float
    ease: float = 1.0


class Placement(NamedTuple):
    """The spline's axis is x after the `warp`, and its `features` and `waves` lie on that axis.

    Knots at quantiles leave a long tail with almost none, unless the placement `fills_gaps`.
    """

    warp: Warp | None = None
    features: tuple[Feature, ...] = ()
    fills_gaps: bool = False
    waves: tuple[tuple[float, float, float], ...] = ()

    def applied_to(self, basis: Basis) -> Basis:
        """The knots of a basis in x, moved to this axis, with each interval halved until it suits every feature."""
        breaks = basis.splines.breaks if self.warp is None else self.warp(basis.splines.breaks)
        breaks = _filled(breaks, _WIDEST * np.diff(breaks).mean()) if self.fills_gaps else breaks
        waves = np.array(self.waves) if self.waves else None
        breaks = breaks if waves is None else _filled(breaks, spacing_for(waves, np.ptp(breaks)))
        if not self.features:
            return replace(make_basis(breaks, basis.style), waves=waves)
        fineness = np.ones(len(breaks) - 1)
        while (is_wide := self._is_too_wide(breaks)).any():
            breaks = np.union1d(breaks, (breaks[:-1] + breaks[1:])[is_wide] / 2)
            fineness = np.repeat(fineness / (1 + is_wide), 1 + is_wide)
        start, end, _, ease = np.array(self.features).T[..., None]
        fineness *= (ease ** np.exp(-((self._distances(breaks).clip(0) / (_TAPER * (end - start))) ** 2))).min(0)
        return replace(make_basis(breaks, basis.style), fineness=fineness, waves=waves)

    def reshaped(self, first: int, widening: float, ease: float) -> "Placement":
        """With the features from the `first` on made so many times as wide, and given this `ease`."""
        features = list(self.features[:first])
        for start, end, spacing, _ in self.features[first:]:
            more = (end - start) * (widening - 1) / 2
            features.append(Feature(start - more, end + more, spacing * widening, ease))
        return self._replace(features=tuple(features))

    def _distances(self, breaks: Array) -> Array:
        """From each feature to each interval. It is negative where they overlap."""
        start, end, *_ = np.array(self.features).T[..., None]
        return np.maximum(start - breaks[1:], breaks[:-1] - end)

    def _is_too_wide(self, breaks: Array) -> Array:
        spacing, distance = np.array(self.features)[:, 2:3], self._distances(breaks)
        # A spacing that is a power of two of an interval must not hang on rounding.
        allowed = 1.01 * np.maximum(spacing, _GRADING * distance).min(0)
        return np.diff(breaks) > np.maximum(allowed, 1e-12 * abs(breaks).max())


def _filled(breaks: Array, widest: float) -> Array:
    """With each interval cut into even parts that are at most so wide."""
    return subdivided(breaks, np.ceil(np.diff(breaks) / widest))
