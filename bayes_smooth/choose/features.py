"""Narrow features, such as a peak or a jump, that a spline has left in its residuals."""

import math
from functools import partial

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.patterns import spline_cells
from bayes_smooth.choose.profiles import Profile, fitted_profile, may_be_refined
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.core.runs import stretches
from bayes_smooth.data.frame import Frame
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.splines.placement import Feature, Placement
from bayes_smooth.terms.layout import Term

# A window's χ² must exceed twice the log of the number of windows by this much.
_STANDS_OUT = 6.0
# Against its own scatter, its χ² must exceed this.
_CLEAR_OF_SCATTER = 9.0
# A feature's window holds this many intervals between knots.
_INTERVALS = 4
# More knots must lower −2 log-likelihood by this much.
_WORTH_REFINING = 6.0
# A knot is crowded if it takes this share of a degree of freedom under an adaptive penalty.
_CROWDED = 0.5
# Too few knots bias a peak, and too many only cost time. So crowded ones are doubled even at this loss in log evidence.
_TOLERATED_LOSS = 1.0
_MOST_ROUNDS, _MOST_FEATURES = 6, 24


def refined(choice: Choice) -> Choice:
    """With knots around each feature that stands out, for as long as the restricted likelihood gains by them."""
    for _ in range(_MOST_ROUNDS):
        found = placements_with_features(choice)
        finer = choice.placed(found) if found else None
        if finer is None or finer.mode.misfit() > choice.mode.misfit() - _WORTH_REFINING:
            break
        choice = finer
    return choice


def refined_under_profile(choice: Choice, label: str, profile: Profile) -> tuple[Choice, Profile]:
    """With more knots wherever an adaptive penalty uses up those that there are, and the profile on those knots."""
    for _ in range(_MOST_ROUNDS):
        position = choice.model.positions[label]
        placement = choice.placements.get(position, Placement())
        new = _crowded_stretches(choice.model.layout.term(label).basis.splines.breaks, profile.used)
        if not 0 < len(new) <= _MOST_FEATURES - len(placement.features):
            break
        finer = choice.placed({position: placement._replace(features=(*placement.features, *new))})
        own = None if finer is None else fitted_profile(finer.mode, finer.model.layout.term(label), profile.is_asked)
        if finer is None or own is None:
            break
        if (gain := _log_evidence(finer, own) - _log_evidence(choice, profile)) > -_TOLERATED_LOSS:
            choice, profile = finer, own
        if gain < _WORTH_REFINING / 2:
            break
    return choice, profile


def _log_evidence(choice: Choice, profile: Profile) -> float:
    return profile.log_bayes_factor - choice.mode.misfit() / 2


def _crowded_stretches(breaks: Array, used: Array) -> list[Feature]:
    """Each run of knots that are mostly used, as a feature that halves their intervals."""
    is_crowded = np.interp(np.linspace(0, 1, len(breaks)), np.linspace(0, 1, len(used)), used) > _CROWDED
    runs = [(first, last + 1) for first, last in stretches(is_crowded[:-1] | is_crowded[1:]).tolist()]
    return [Feature(breaks[a], breaks[b], 0.7 * (breaks[b] - breaks[a]) / (b - a)) for a, b in runs]


def patterned_splines(choice: Choice) -> list[Term]:
    """The splines that may be given more knots, and that leave a pattern in the residuals."""
    terms = [choice.model.layout.term(label) for label, pattern in choice.patterns.items() if pattern.may_be_local]
    return [term for term in terms if may_be_refined(choice.model, term, choice.settings)]


def placements_with_features(choice: Choice) -> dict[int, Placement]:
    """By place in the formula, the placement of each spline that has new features. Levels of `by` share theirs."""
    model, terms, found = choice.model, patterned_splines(choice), dict[int, Placement]()
    if not terms:
        return found
    unit = abs(choice.mode.residuals).max() + 1e-300
    each = choice.mode.summed_over_residuals(partial(_each_cell_sums, terms, model.n, unit))
    for term, sums in zip(terms, each, strict=True):
        position = model.positions[term.label]
        placement = found.get(position) or choice.placements.get(position, Placement())
        new = [one for one in features_in(term.basis.splines.breaks, sums) if one not in placement.features]
        if new and len(placement.features) < _MOST_FEATURES:
            found[position] = placement._replace(features=(*placement.features, *new)[:_MOST_FEATURES])
    return found


def _each_cell_sums(terms: list[Term], n: int, unit: float, frame: Frame, residuals: Array) -> tuple[Array, ...]:
    found = []
    for term in terms:
        sign = np.sign(term.multiplier(frame.columns)) * np.ones(frame.n)
        found.append(
            cell_sums(term.basis.splines, term.spline.axis(frame.columns), sign * residuals / unit, sign != 0, n)
        )
    return tuple(found)


def cell_sums(splines: BSplines, x: Array, residuals: Array, counts: Array, n: int) -> Array:
    """Σ `counts`, Σ r and Σ r² in even cells of each interval between knots, for some of n rows."""
    intervals = len(splines.breaks) - 1
    depth = min(max(math.ceil(math.log2(n / intervals)) - 1, 2), 12)
    cell = spline_cells(splines, x, depth)
    return np.array([sum_by(cell, one, intervals << depth) for one in (1.0 * counts, residuals, residuals**2)])


def features_in(breaks: Array, sums: Array) -> list[Feature]:
    """From `cell_sums`, the windows that stand out, clearest first, less those that lie beside a clearer one."""
    edges = np.interp(np.linspace(0, len(breaks) - 1, sums.shape[1] + 1), np.arange(len(breaks)), breaks)
    windows, found = sorted(_windows_that_stand_out(sums, len(breaks) - 1), reverse=True), list[Feature]()
    per_interval, taken = sums.shape[1] // (len(breaks) - 1), list[int]()
    for _, first, last in windows:
        # A curve that is pulled towards a feature also misses for two intervals on either side.
        if all(abs(first + last - other) > 4 * per_interval for other in taken):
            taken.append(first + last)
            found.append(Feature(edges[first], edges[last], (edges[last] - edges[first]) / _INTERVALS))
    return found


def _windows_that_stand_out(sums: Array, intervals: int) -> list[tuple[float, int, int]]:
    """The χ², first cell and end of each window whose mean residual is far from zero. Windows overlap by half.

    The mean is judged against the window's own scatter, so that outliers and loud noise do not count, and against the
    other windows of its width, so that neither does correlated noise, nor a basis that is too small everywhere.
    """
    found, limit, width = [], 2 * math.log(sums.shape[1]) + _STANDS_OUT, 1
    while sums.shape[1] >= 4 * intervals:
        counts, totals, squares = sums[:, :-1] + sums[:, 1:]
        explained, is_filled = totals**2 / np.maximum(counts, 1), counts > 0
        usual = max(np.median(explained[is_filled]) / 0.455, np.median(squares[is_filled] / counts[is_filled]), 1e-300)
        own = -(counts - 1) * np.log1p(-np.minimum(explained / (squares + 1e-300), 1 - 1e-4))
        scores = explained / usual
        for at in np.flatnonzero((own > _CLEAR_OF_SCATTER) & (scores > limit)).tolist():
            found.append((float(scores[at]), at * width, (at + 2) * width))
        sums, width = sums[:, ::2] + sums[:, 1::2], 2 * width
    return found
