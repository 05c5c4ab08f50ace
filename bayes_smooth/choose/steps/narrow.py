"""Features that are narrower than the gaps between knots, which call for more knots just there."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.features import feature_count, patterned_splines, refined
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.choose.step import Step
from bayes_smooth.core.columns import in_words
from bayes_smooth.data.schema import Schema
from bayes_smooth.splines.placement import Feature
from bayes_smooth.terms.spline import Spline

_MOST_NAMED = 3
# Under correlated or uneven noise, a feature must lower −2 log-likelihood by this much, and a shaped one by twice that.
_WORTH_A_FEATURE = 6.0
# To be preferred to plain ones or to an adaptive penalty, shaped features must raise the log evidence by this much.
_WORTH_SHAPING = 7.0


class _Search(NamedTuple):
    """A choice that leaves a local pattern, and the same with the features that a plain search finds."""

    bare: Choice
    refined: Choice


class NarrowFeatures(Step):
    """This comes before correlated and uneven noise, since either could take a narrow peak for noise."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes

    def detect(self, choice: Choice) -> _Search | None:
        return _Search(choice, refined(choice)) if patterned_splines(choice) else None

    def amend(self, choice: Choice, evidence: _Search) -> Choice:
        return evidence.refined

    def settled(self, amended: Choice, evidence: _Search, without: Callable[..., Choice]) -> Choice:
        """A spell of correlated or loud noise looks like a feature, so under that noise each must pay for itself.

        The features of a thorough search then compete with the result.
        """
        if (count := feature_count(evidence.refined)) and _could_be_noise(amended) and not amended.linearised:
            plain = without()
            gain = plain.unadapted.mode.misfit() - amended.unadapted.mode.misfit()
            amended = amended if gain > _WORTH_A_FEATURE * count else plain
        if (shaped := refined(evidence.bare, is_thorough=True)) is evidence.bare:
            return amended
        shaped = without(shaped)
        return shaped if _is_better(shaped, amended) else amended

    def remarks(self, choice: Choice) -> Iterator[str]:
        for label, spline, placement in choice.placed_splines():
            if places := _places(spline, placement.features):
                (variable,) = spline.variables
                kind = choice.rows.schema.kind_of(variable)
                named = ", ".join(in_words(one, 4) for one in kind.restore(np.array(places[:_MOST_NAMED])).tolist())
                rest = f" and {len(places) - _MOST_NAMED} more places" * (len(places) > _MOST_NAMED)
                yield f"{label} has a finer basis around {variable.label} = {named}{rest}, where it needs one."


def _could_be_noise(choice: Choice) -> bool:
    return isinstance(choice.serial, SharedErrors) or choice.noise is not None


def _is_better(shaped: Choice, other: Choice) -> bool:
    """A band takes a shaped feature as known, so another fit that follows it nearly as well is safer."""
    if shaped.linearised or other.linearised:
        # The likelihoods of working rows and of the rows themselves cannot be compared.
        return not (shaped.linearised or other.profiles)
    is_followed = bool(other.profiles or feature_count(other))
    price = _WORTH_A_FEATURE * feature_count(shaped) * _could_be_noise(shaped) + _WORTH_SHAPING * is_followed
    return bool(shaped.log_evidence - other.log_evidence > price)


def _places(spline: Spline, features: tuple[Feature, ...]) -> list[float]:
    """The middle of the finest feature in each group that overlaps, in the variable's units."""
    apart: list[Feature] = []
    for one in sorted(features, key=lambda one: one.spacing):
        if all(one.end < other.start or other.end < one.start for other in apart):
            apart.append(one)
    middles = np.sort([(one.start + one.end) / 2 for one in apart])
    return (middles if spline.warp is None else spline.warp.inverse(middles)).tolist()
