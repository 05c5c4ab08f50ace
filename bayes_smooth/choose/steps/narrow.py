"""Features that are narrower than the gaps between knots, which call for more knots just there."""

from collections.abc import Callable, Iterator

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.features import feature_count, features_pay, patterned_splines, refined, without_idle_features
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.choose.step import Step
from bayes_smooth.core.columns import in_words
from bayes_smooth.data.schema import Schema
from bayes_smooth.splines.placement import Feature
from bayes_smooth.terms.spline import Spline

_MOST_NAMED = 3


class NarrowFeatures(Step):
    """This comes before correlated and uneven noise, since either could take a narrow peak for noise."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes

    def detect(self, choice: Choice) -> bool:
        return bool(patterned_splines(choice))

    def amend(self, choice: Choice, evidence: bool) -> Choice:
        return refined(choice)

    def settled(self, amended: Choice, evidence: bool, without: Callable[[], Choice]) -> Choice:
        """A spell of correlated noise looks like a feature, so under that noise each must pay for itself."""
        own = amended.unadapted
        if not isinstance(own.serial, SharedErrors) or not feature_count(own):
            return amended
        if own.linearised is not None:
            # A likelihood of working rows compares only with one of the same rows.
            return amended if without_idle_features(own) is own else without()
        plain = without()
        return amended if features_pay(own, plain.unadapted) else plain

    def remarks(self, choice: Choice) -> Iterator[str]:
        for label, spline, placement in choice.placed_splines():
            if places := _places(spline, placement.features):
                (variable,) = spline.variables
                kind = choice.rows.schema.kind_of(variable)
                named = ", ".join(in_words(one, 4) for one in kind.restore(np.array(places[:_MOST_NAMED])).tolist())
                rest = f" and {len(places) - _MOST_NAMED} more places" * (len(places) > _MOST_NAMED)
                yield f"{label} has a finer basis around {variable.label} = {named}{rest}, where it needs one."


def _places(spline: Spline, features: tuple[Feature, ...]) -> list[float]:
    """The middle of the finest feature in each group that overlaps, in the variable's units."""
    apart: list[Feature] = []
    for one in sorted(features, key=lambda one: one.spacing):
        if all(one.end < other.start or other.end < one.start for other in apart):
            apart.append(one)
    middles = np.sort([(one.start + one.end) / 2 for one in apart])
    return (middles if spline.warp is None else spline.warp.inverse(middles)).tolist()
