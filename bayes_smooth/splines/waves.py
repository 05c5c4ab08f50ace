"""Regular waves within a spline: its penalty is eased for them, and they go on beyond its ends.

`waves` have a row each: the frequency in radians to a unit of x, a size, and a wobble. The cosine and the sine each
have the prior variance σ² size / λ. Their coefficients may drift along a line, and wander like a random walk, whose
slowest term is the share `wobble` of them.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.splines.bspline import BSplines

# By each end of the range, a wave's amplitude and phase may drift by about this share of its size.
_DRIFT = 0.2
# A cycle has so many knots, unless they would pass the limit. With four, a spline still follows it to about 2%.
_KNOTS_EACH, _MOST_KNOTS = 5.3, 641.3
MOST_CYCLES = _MOST_KNOTS / 4
# The random walk's terms are cosines of so many half cycles, and each one's sd is in inverse proportion to that.
WALK = np.arange(1, 17)


def spacing_for(waves: Array, span: float) -> float:
    """The widest interval between knots that follows them all."""
    return max(2 * np.pi / waves[:, 0].max() / _KNOTS_EACH, span / _MOST_KNOTS)


class EasedPenalty(NamedTuple):
    """The `root` of the penalty on the sum of a smooth curve and the `waves`.

    The waves' own functions have the spline coefficients `in_splines`, and `parts` takes a spline's to theirs.
    """

    splines: BSplines
    waves: Array
    root: Array
    in_splines: Array
    parts: Array

    @classmethod
    def of(cls, root: Array, unit: float, splines: BSplines, x: Array, waves: Array) -> "EasedPenalty":
        """The smooth curve has the penalty unit · ‖root c‖². The points x are enough to determine a spline."""
        matrix = splines.evaluate(x)
        in_splines = np.linalg.solve(matrix.T @ matrix, matrix.T @ _functions(waves, splines.breaks, x, 0))
        directions, sizes, turn = np.linalg.svd(root @ in_splines * unit**0.5, full_matrices=False)
        along = directions.T @ root
        eased = root - directions * (1 - 1 / np.hypot(1, sizes)) @ along
        return cls(splines, waves, eased, in_splines, turn.T * (unit**0.5 * sizes / (1 + sizes**2)) @ along)

    def evaluate(self, x: Array, derivative: int) -> Array:
        """The B-splines at x. Beyond the ends only their smooth part goes on as a line, and the waves keep turning."""
        splines, breaks = self.splines, self.splines.breaks
        matrix, is_beyond = splines.evaluate(x, derivative), (x < breaks[0]) | (x > breaks[-1])
        beyond = x[is_beyond]
        missed = _functions(self.waves, breaks, beyond, derivative) - matrix[is_beyond] @ self.in_splines
        if not derivative:
            ends = beyond.clip(breaks[0], breaks[-1])
            missed -= _functions(self.waves, breaks, ends, 0) - splines.evaluate(ends) @ self.in_splines
        matrix[is_beyond] += missed @ self.parts
        return matrix


def _functions(waves: Array, breaks: Array, x: Array, derivative: int) -> Array:
    """Each wave's cosine and sine, then the same times its drift and its walk. Their coefficients have one variance."""
    (frequency, size, wobble), span, offset = waves.T, breaks[-1] - breaks[0], (x - breaks[0])[:, None]

    def turning(rate: Array) -> Array:
        return np.sqrt(size) * (1j * rate) ** derivative * np.exp(1j * rate * offset)

    drifting = turning(frequency) * (2 * _DRIFT / span) * (offset - span / 2 + derivative / (1j * frequency))
    # A product with a cosine is the mean of a faster wave and a slower one.
    beats = zip(WALK, WALK * np.pi / span, strict=True)
    walking = [(turning(frequency + beat) + turning(frequency - beat)) * (wobble / half / 2) for half, beat in beats]
    every = np.hstack([turning(frequency), drifting, *walking])
    return np.hstack([every.real, every.imag])
