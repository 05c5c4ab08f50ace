"""New observations past the end of a series, whose errors start from the last ones.

Scaled by its root weight, an error has a part u that neighbours share. Given the coefficients, a series' residuals have
a best guess m of its last u, which explains a share e of an error's variance. A row that is correlated g with that u
then has an error of mean g m and variance 1 − g² e.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.data.schema import Points
from bayes_smooth.posterior.marginals import Band, StudentMixture
from bayes_smooth.results.bands import normal_scores
from bayes_smooth.results.response_scale import with_width
from bayes_smooth.results.spline_bands import SplineBands

_DRAWS = 1000
# A row that is less correlated with the end of its series has the usual band.
_FAINTEST = 1e-3


class SeriesEnds(NamedTuple):
    """`keys` name the time and then the groups. Each series has a row of the groups' `codes`, and its last of `times`.

    Each of the posterior's `numbers` has one of the `correlations`, across a `unit` of time. The other arrays have a
    first axis over those numbers, or of length one, and then one over the series: e is `explained`, and m is `errors`
    less the design of `raw`, `level` and `values` times the coefficients' distance from their mean. If the errors
    `are_scaled`, their weights have the noise curve in them.
    """

    keys: tuple[str, ...]
    codes: Array
    times: Array
    unit: float
    numbers: Array
    correlations: Array
    explained: Array
    errors: Array
    raw: Array
    level: Any
    values: Any
    are_scaled: bool

    def series_of(self, rows: Points) -> Array:
        """Each row's series if it lies past the end of one, and otherwise −1."""
        time, *groups = (rows.columns[key] for key in self.keys)
        series = np.zeros(rows.count, int)
        if groups:
            kinds = np.unique(np.vstack([self.codes, np.column_stack(groups)]), axis=0, return_inverse=True)[1].ravel()
            known = np.full(len(kinds), -1)
            known[kinds[: len(self.codes)]] = np.arange(len(self.codes))
            series = known[kinds[len(self.codes) :]]
        gaps = (time - self.times[series]) / self.unit
        is_near = abs(self.correlations).max() ** np.maximum(gaps, 0) > _FAINTEST
        return np.where((gaps > 0) & is_near, series, -1)


def with_forecasts(fit: SplineBands, ends: SeriesEnds, rows: Points, usual: Band, level: float) -> Band:
    """The `usual` prediction band, with a forecast in each row that has the series' columns and is past its end."""
    if not set(ends.keys) <= set(rows.columns):
        return usual
    series, found = ends.series_of(rows), np.array(usual)
    ahead = np.flatnonzero(series >= 0)
    for some in chunks(len(ahead), _DRAWS, least=64) if len(ahead) else ():
        found[:, ahead[some]] = _forecast(fit, ends, rows.at(ahead[some]), series[ahead[some]], level)
    return Band(*found)


def _forecast(fit: SplineBands, ends: SeriesEnds, rows: Points, series: Array, level: float) -> Band:
    """Each draw has its own correlation and σ. Outside least squares, the errors are normal scores of the family."""
    from scipy.special import ndtr

    draws, family = fit.draws, fit.schema.family
    some = slice(0, None, max(1, len(draws.coefficients) // _DRAWS))
    moves, shape = draws.coefficients[some] - draws.coefficients[some].mean(0), draws.shape[some]
    which = np.zeros(len(moves), int) if draws.serial is None else ends.numbers.searchsorted(draws.serial[some])
    which = np.minimum(which, len(ends.numbers) - 1)
    gaps, near = (rows.columns[ends.keys[0]] - ends.times[series]) / ends.unit, ends.correlations[which, None]
    carried = abs(near) ** gaps * np.where((near < 0) & (gaps.round() % 2 == 1), -1, 1)

    which, errors = np.minimum(which, len(ends.errors) - 1), np.empty(carried.shape)
    for one in np.unique(which):
        grouped = () if ends.level is None else (ends.level[series], ends.values[one, series])
        last = Design(ends.raw[one, series], None, *grouped)
        errors[which == one] = ends.errors[one, series] - last.times(moves[which == one])
    errors, left = carried * errors, np.maximum(1 - carried**2 * ends.explained[:, series][which], 1e-12)

    design, weights = fit.layout.design(rows.columns, rows.count).dense(), fit.schema.weights_at(rows)
    eta = design.times(moves) + design.times(fit.posterior.mean) + fit.schema.offset(rows.columns)
    precisions = weights / (noise[some] if np.ndim(noise := fit.noise_variances(rows)) > 1 else noise)
    if family.is_least_squares:
        centres = eta + errors / np.sqrt(precisions if ends.are_scaled else weights)
        scales = np.exp(shape[:, :1]) * np.sqrt(left / precisions)
        return StudentMixture(np.full(len(eta), 1 / len(eta)), centres.T, scales.T, np.inf).band(level)
    fresh = np.random.default_rng([fit.posterior.seed, 4]).permutation(normal_scores(len(eta)))
    chances = ndtr(errors + np.sqrt(left) * fresh[:, None]).clip(1e-9, 1 - 1e-9)
    y = family.distribution(family.mean(eta), precisions, shape.T[..., None]).ppf(chances) / family.multiple(precisions)
    bounds = np.quantile(y, [(1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf")
    return with_width(Band(y.mean(0), y.std(0), *bounds), family)
