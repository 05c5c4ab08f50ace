"""Narrow features, such as a peak or a jump, that a spline has left in its residuals."""

import math
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.profiles import Profile, fitted_profile, may_be_refined
from bayes_smooth.choose.standouts import cell_sums, features_in
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.runs import stretches
from bayes_smooth.data.frame import Frame
from bayes_smooth.splines.placement import Feature, Placement
from bayes_smooth.terms.layout import Term

# More knots must lower −2 log-likelihood by this much.
_WORTH_REFINING = 6.0
# A knot is crowded if it takes this share of a degree of freedom under an adaptive penalty.
_CROWDED = 0.5
# Too few knots bias a peak, and too many only cost time. So crowded ones are doubled even at this loss in log evidence.
_TOLERATED_LOSS = 1.0
_MOST_ROUNDS, _MOST_FEATURES, _FEW_VALUES = 6, 24, 10
# Chance is dismissed early: unless it is already worth having, a feature must gain so much at the first two eases.
_PROMISING = (-2.0, 2.0)
_LARGE_EDF, _ROWS_PER_EDF = 100, 4
# A new feature is tried at these multiples of its width, and with these eases. Each step must gain a little.
_WIDENINGS, _EASES, _WORTH_A_STEP = (1, 3, 9), (1, 1 / 4, 1 / 16, 1 / 64), 0.5


def refined(choice: Choice, is_thorough: bool = False) -> Choice:
    """With knots around each feature that stands out, for as long as the restricted likelihood gains by them.

    A search that `is_thorough` also finds faint peaks and jumps, and shapes each feature to the data.
    """
    for _ in range(_MOST_ROUNDS):
        if not (found := _placements_with_features(choice, is_thorough)):
            break
        finer = _best_shaped(choice, found) if is_thorough else choice.placed(found)
        if finer is None or finer.mode.misfit() > choice.mode.misfit() - _WORTH_REFINING:
            break
        choice = finer
    return choice


def _is_past_refining(choice: Choice, term: Term) -> bool:
    """More knots are slow, and of no use, to a fit that has failed or to a large spline that all but interpolates."""
    return not choice.mode.converged or choice.mode.term_edf(term) > max(_LARGE_EDF, choice.model.n / _ROWS_PER_EDF)


def _best_shaped(choice: Choice, found: dict[int, Placement]) -> Choice | None:
    """With the new features, made wider and given an easier penalty for as long as the restricted likelihood gains.

    What stands out may be only the flank of a feature. And beside a very smooth curve, more knots alone would leave it
    almost as stiff as the rest.
    """

    @cache
    def shaped(widening: float, ease: float) -> Choice | None:
        old = {at: len(choice.placements.get(at, Placement()).features) for at in found}
        return choice.placed({at: one.reshaped(old[at], widening, ease) for at, one in found.items()})

    for ease, least in zip(_EASES, _PROMISING, strict=False):
        tried = shaped(1, ease)
        if tried is None or (gain := choice.mode.misfit() - tried.mode.misfit()) < least:
            return None
        if gain > _WORTH_REFINING:
            break
    return _best_of(_best_of(shaped(widening, ease) for ease in _EASES) for widening in _WIDENINGS)


def _best_of(rivals: Iterable[Choice | None]) -> Choice | None:
    """The first, or a later one that fits better. The search ends at one that is clearly worse."""
    best = None
    for rival in rivals:
        if rival is None:
            break
        gain = math.inf if best is None else best.mode.misfit() - rival.mode.misfit()
        if gain < -_TOLERATED_LOSS:
            break
        best = rival if gain > _WORTH_A_STEP else best
    return best


def feature_count(choice: Choice) -> int:
    return sum(len(placement.features) for placement in choice.placements.values())


def refined_under_profile(choice: Choice, label: str, profile: Profile) -> tuple[Choice, Profile]:
    """With more knots wherever an adaptive penalty uses up those that there are, and the profile on those knots."""
    for _ in range(_MOST_ROUNDS):
        position, term = choice.model.positions[label], choice.model.layout.term(label)
        placement = choice.placements.get(position, Placement())
        new = _crowded_stretches(term.basis.splines.breaks, profile.used)
        if _is_past_refining(choice, term) or not 0 < len(new) <= _MOST_FEATURES - len(placement.features):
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
    terms = [term for term in terms if may_be_refined(choice.model, term, choice.settings)]
    return [term for term in terms if not _is_past_refining(choice, term)]


def _placements_with_features(choice: Choice, is_thorough: bool) -> dict[int, Placement]:
    """By place in the formula, the placement of each spline that has new features. Levels of `by` share theirs."""
    model, terms, found = choice.model, patterned_splines(choice), dict[int, Placement]()
    if not terms:
        return found
    unit = abs(choice.mode.residuals).max() + 1e-300
    each = choice.mode.summed_over_residuals(partial(_each_cell_sums, terms, model.n, unit))
    for term, sums in zip(terms, each, strict=True):
        position = model.positions[term.label]
        placement = found.get(position) or choice.placements.get(position, Placement())
        seen = features_in(term.basis.splines.breaks, sums, choice.mode.term_edf(term) + 1, is_thorough)
        seen = [one for one in seen if not (is_thorough and _is_on_replicates(one, term, model.frame))]
        new = [one for one in seen if one not in placement.features]
        if new and len(placement.features) < _MOST_FEATURES:
            found[position] = placement._replace(features=(*placement.features, *new)[:_MOST_FEATURES])
    return found


def _is_on_replicates(feature: Feature, term: Term, frame: Frame) -> bool:
    """Whether it holds only a few values of x, each repeated. Between those, an eased curve would run free."""
    x = term.spline.axis(frame.columns)
    inside = x[(feature.start <= x) & (x <= feature.end)]
    return len(np.unique(inside)) <= min(_FEW_VALUES, len(inside) / 2)


def _each_cell_sums(terms: list[Term], n: int, unit: float, frame: Frame, residuals: Array) -> tuple[Array, ...]:
    found = []
    for term in terms:
        sign = np.sign(term.multiplier(frame.columns)) * np.ones(frame.n)
        found.append(
            cell_sums(term.basis.splines, term.spline.axis(frame.columns), sign * residuals / unit, sign != 0, n)
        )
    return tuple(found)
