"""Sharp features, which call for a penalty whose strength varies along x."""

from dataclasses import replace

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.features import refined_under_profile
from bayes_smooth.choose.profiles import (
    Profile,
    fitted_profile,
    is_pinned,
    may_be_refined,
    may_be_sharp,
    with_profile,
)
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Step
from bayes_smooth.data.schema import Schema
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.terms.layout import Term

# Unless it was asked for, a profile needs this log Bayes factor. On weaker evidence it costs time and gains nothing.
_WORTH_USING = 2.0
# A curve with a greater edf is clearly not a line.
_BENT = 3.0


class SharpFeatures(Step):
    """`adaptive=True` asks for a profile. A Bayesian fit also looks for one in each spline that is not pinned."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes or any(call.options.get("adaptive") for call in schema.formula.smooths)

    def detect(self, choice: Choice) -> list[str]:
        """The labels of the terms whose profile is worth fitting."""
        terms = map(choice.model.layout.term, choice.model.positions)
        return [term.label for term in terms if _is_asked(choice, term) or _is_promising(choice, term)]

    def amend(self, choice: Choice, evidence: list[str]) -> Choice:
        found: dict[str, tuple[Choice, Profile | None]] = {}
        # New knots rebuild the model, so every term has its own before any has its profile.
        for label in evidence:
            profile = _worthy_profile(choice, label)
            if profile and may_be_refined(choice.model, choice.model.layout.term(label), choice.settings):
                choice, profile = refined_under_profile(choice, label, profile)
            found[label] = choice, profile
        before = replace(choice, is_sized=True)
        for label, (fitted_to, profile) in found.items():
            profile = profile if fitted_to is choice else _worthy_profile(choice, label)
            if profile is not None and _is_worthy(choice, profile):
                profile, relaid = with_profile(choice.model, choice.model.layout.term(label), profile)
                serial = choice.serial and replace(choice.serial, plain=relaid(choice.serial.plain))
                mode, profiles = best_mode(relaid(choice.model)), choice.profiles | {label: profile}
                choice = replace(choice, mode=mode, serial=serial, profiles=profiles, before_profiles=before)
        return choice


def _worthy_profile(choice: Choice, label: str) -> Profile | None:
    term = choice.model.layout.term(label)
    profile = fitted_profile(choice.mode, term, _is_asked(choice, term))
    return profile if profile is not None and _is_worthy(choice, profile) else None


def _is_worthy(choice: Choice, profile: Profile) -> bool:
    """A model with one λ averages over a looser penalty too. In any other, only a profile allows for a sharp peak."""
    least = _WORTH_USING if isinstance(choice.mode, SpectrumMode) else 0.0
    return profile.is_asked or profile.log_bayes_factor > least


def _is_asked(choice: Choice, term: Term) -> bool:
    """A curve that may not turn back is apt to be flat in places and steep in others, so its shape asks for one too."""
    options = choice.model.call_of(term).options
    if options.get("shape") and may_be_refined(choice.model, term, choice.settings):
        return bool(options.get("adaptive") or choice.mode.term_edf(term) > _BENT)
    return bool(options.get("adaptive"))


def _is_promising(choice: Choice, term: Term) -> bool:
    is_open = choice.settings.is_bayes and choice.model.call_of(term).options.get("adaptive") is None
    if not is_open or is_pinned(choice.model, term, choice.settings.priors):
        return False
    return term.basis.fineness is not None or may_be_sharp(choice.mode, term)
