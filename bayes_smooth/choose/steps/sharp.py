"""Sharp features, which call for a penalty whose strength varies along x."""

from dataclasses import replace

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.profiles import fitted_profile, is_pinned, may_be_sharp, with_profile
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Step
from bayes_smooth.data.schema import Schema
from bayes_smooth.modes.best import best_mode
from bayes_smooth.terms.layout import Term

# Unless it was asked for, a profile needs this log Bayes factor. On weaker evidence it costs time and gains nothing.
_WORTH_USING = 2.0


class SharpFeatures(Step):
    """`adaptive=True` asks for a profile. A Bayesian fit also looks for one in each spline that is not pinned."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes or any(call.options.get("adaptive") for call in schema.formula.smooths)

    def detect(self, choice: Choice) -> list[str]:
        """The labels of the terms whose profile is worth fitting."""
        terms = map(choice.model.layout.term, choice.model.positions)
        return [term.label for term in terms if _is_asked(choice, term) or _is_promising(choice, term)]

    def amend(self, choice: Choice, evidence: list[str]) -> Choice:
        before = replace(choice, is_sized=True)
        for label in evidence:
            term = choice.model.layout.term(label)
            profile = fitted_profile(choice.mode, term, _is_asked(choice, term))
            if profile is not None and (profile.is_asked or profile.log_bayes_factor > _WORTH_USING):
                profile, relaid = with_profile(choice.model, term, profile)
                serial = choice.serial and replace(choice.serial, plain=relaid(choice.serial.plain))
                mode, profiles = best_mode(relaid(choice.model)), choice.profiles | {label: profile}
                choice = replace(choice, mode=mode, serial=serial, profiles=profiles, before_profiles=before)
        return choice


def _is_asked(choice: Choice, term: Term) -> bool:
    return bool(choice.model.call_of(term).options.get("adaptive"))


def _is_promising(choice: Choice, term: Term) -> bool:
    is_open = choice.settings.is_bayes and choice.model.call_of(term).options.get("adaptive") is None
    return is_open and not is_pinned(choice.model, term, choice.settings.priors) and may_be_sharp(choice.mode, term)
