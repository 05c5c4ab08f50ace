"""Features that are narrower than the gaps between knots, which call for more knots just there."""

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.features import patterned_splines, refined
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Step
from bayes_smooth.data.schema import Schema


class NarrowFeatures(Step):
    """This comes before every model for the noise, since each of those could take a narrow peak for noise."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes

    def detect(self, choice: Choice) -> bool:
        return bool(patterned_splines(choice))

    def amend(self, choice: Choice, evidence: bool) -> Choice:
        return refined(choice)
