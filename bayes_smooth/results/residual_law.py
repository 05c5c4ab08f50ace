"""The shape of noise that is fitted by least squares, but is clearly not normal."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.posterior.marginals import Band, student_quantile

# Normal residuals pass this value of Jarque and Bera's statistic a few times in a thousand fits at most.
CLEARLY_NOT_NORMAL = 28.0
_FEWEST_ROWS, _POINTS, _REACH = 40, 81, 4.0
# A third cumulant is this power of a variance.
_DILUTION = 1.5


class ResidualLaw(NamedTuple):
    """The quantiles of the standardised noise, as `values` at even normal `scores`, and a line beyond them."""

    scores: Array
    values: Array

    def at(self, scores: Any) -> Array:
        """The noise that has these normal scores."""
        return _continued(scores, self.scores, self.values)

    def scores_of(self, values: Array) -> Array:
        return _continued(values, self.values, self.scores)

    def diluted(self, share: float) -> "ResidualLaw":
        """That of this noise plus a normal error, where the noise has this `share` of their variance."""
        return self._replace(values=self.scores + (self.values - self.scores) * share**_DILUTION)

    def reshaped(self, normal: Band, noise: Array, level: float, replicates: int) -> Band:
        """A prediction band, from the one for `normal` noise of this variance.

        The curve's own error is normal, and dilutes the noise's departure as it would a third cumulant. So does
        taking the mean of several `replicates`.
        """
        scores = student_quantile(np.inf, (1 + level) / 2) * np.array([[-1], [1]])
        shifts = (self.at(scores) - scores) * normal.se * np.minimum(noise / (normal.se**2 + 1e-300), 1) ** _DILUTION
        shifts /= replicates**0.5
        return normal._replace(lower=normal.lower + shifts[0], upper=normal.upper + shifts[1]).holding_estimate()


def departure(n: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Jarque and Bera's statistic, from the central moments of n residuals. It is zero if they are few."""
    second = second + 1e-100
    return n * (n >= _FEWEST_ROWS) * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4) / 6


def residual_law(residuals: Array) -> ResidualLaw | None:
    """None if they may well be normal. A new error is as likely to fall in any gap between the sorted ones."""
    n, centred = len(residuals), residuals - residuals.mean()
    if not (sd := centred.std()) > 0:
        return None
    standard = np.sort(centred / sd)
    squares = standard * standard
    if not departure(n, 1.0, squares @ standard / n, squares @ squares / n) > CLEARLY_NOT_NORMAL:
        return None
    from scipy.special import ndtr, ndtri

    scores = np.linspace(-1, 1, _POINTS) * min(ndtri(n / (n + 1)), _REACH)
    return ResidualLaw(scores, np.interp(ndtr(scores) * (n + 1) - 1, np.arange(n), standard) + 1e-6 * scores)


def _continued(x: Any, known: Array, values: Array) -> Array:
    """Interpolation, which goes on at the mean slope of the outer quarter on each side."""
    quarter = len(known) // 4
    first, last = ((values[a] - values[b]) / (known[a] - known[b]) for a, b in ((0, quarter), (-1, -1 - quarter)))
    return np.interp(x, known, values) + first * np.minimum(x - known[0], 0) + last * np.maximum(x - known[-1], 0)
