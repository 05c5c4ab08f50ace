"""A regular wave of many cycles, which the usual penalty would rather smooth away than follow."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.profiles import may_be_refined
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.waves import SeenWave, binned, waves_in, waves_left
from bayes_smooth.data.schema import Schema
from bayes_smooth.splines.placement import Placement
from bayes_smooth.splines.waves import MOST_CYCLES
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline

WAVE = "regular wave"
# A spline follows a wave if it has this share of its amplitude.
_FOLLOWED = 0.7
# Waves are looked for given this much of a pattern. One of under about ten rows leaves none, and is only reported.
WORTH_A_SEARCH = 2.0
# Each wave must lower −2 log-likelihood by this much.
_WORTH_A_WAVE = 15.0


class _Seen(NamedTuple):
    """By label, the `waves` that the splines of this `choice` have left, and could follow."""

    choice: Choice
    waves: dict[str, list[SeenWave]]


class RegularWaves(Step):
    """To follow a wave, one λ would have to let every slower shape run free too. So the penalty is eased for it alone.

    This comes before correlated noise, which would take the wave's place.
    """

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes and schema.family.is_simple and not schema.serial

    def detect(self, choice: Choice) -> _Seen | None:
        model, found = choice.model, {}
        for label, pattern in choice.patterns.items():
            term = model.layout.term(label)
            is_open = _is_plain(term) and may_be_refined(model, term, choice.settings)
            if pattern.score > WORTH_A_SEARCH and is_open and not model.call_of(term).options.get("shape"):
                found[label] = [one for one in waves_left(choice.mode, term) if one.cycles < MOST_CYCLES]
        found = {label: waves for label, waves in found.items() if waves}
        return _Seen(choice, found) if found else None

    def settled(self, amended: Choice, evidence: _Seen, without: Callable[..., Choice]) -> Choice:
        """Nothing has been amended yet. A spline that has come to follow its wave anyway is left as it is."""
        first = eased = evidence.choice
        for label, seen in evidence.waves.items():
            gained = _amplitude(amended, label, seen[0]) - _amplitude(first, label, seen[0])
            if gained < _FOLLOWED * seen[0].amplitude / np.sqrt(np.mean(first.mode.working_weights)):
                eased = _with_waves(eased, label, seen)
        if eased is first:
            return amended
        # The likelihoods of working rows and of the rows themselves cannot be compared.
        if (eased := without(eased)).linearised is not None or amended.linearised is not None:
            return eased
        count = sum(len(placement.waves) for placement in eased.placements.values())
        gain = amended.unadapted.mode.misfit() - eased.unadapted.mode.misfit()
        return eased if gain > _WORTH_A_WAVE * count else amended

    def remarks(self, choice: Choice) -> Iterator[str]:
        for label, spline, placement in choice.placed_splines():
            if placement.waves:
                span, name = np.ptp(spline.breaks), spline.variables[0].label
                cycles = " and ".join(f"{frequency * span / (2 * np.pi):.1f}" for frequency, *_ in placement.waves)
                yield (
                    f"{label} includes a regular wave, of {cycles} cycles over the range of {name}. To see the trend "
                    "without it, give the wave a cyclic term of its own."
                )

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        model, frame = residuals.model, residuals.frame
        for term in filter(_is_plain, model.layout.dense) if model else ():
            x, name = term.spline.axis(frame.columns), term.source.variables[0].label
            for wave in waves_in(binned(x, residuals.clipped, term.basis.splines.breaks, frame.n))[:1]:
                statement = (
                    f"The residuals have {wave.cycles:.1f} regular cycles over the range of {name}. {term.label} and "
                    "its band are for the trend without them."
                )
                remedy = f"a cyclic term beside {term.label}, as in s(phase, period=(0, 1))"
                yield Finding(WAVE, wave.amplitude > 0.5 * residuals.clipped.std(), statement, remedy)


def _is_plain(term: Term) -> bool:
    is_spline = isinstance(term.source, Spline) and term.source.warp is None and term.by is None
    return is_spline and term.basis.style.basis == "bspline"


def _amplitude(choice: Choice, label: str, wave: SeenWave) -> float:
    """That of a spline's fitted curve at the wave's frequency, over the rows."""
    layout, frame = choice.model.layout, choice.model.frame
    term = layout.term(label)
    x, coefficients = term.spline.axis(frame.columns), choice.mode.coefficients[layout.places[label]]
    curve = term.times(frame.columns, frame.n, coefficients)
    phase = (x - x.min()) * (2 * np.pi * wave.cycles / np.ptp(term.basis.splines.breaks))
    columns = np.column_stack([np.cos(phase), np.sin(phase), np.ones(frame.n), phase / phase.max()])
    return math.hypot(*np.linalg.lstsq(columns, curve)[0][:2])


def _with_waves(choice: Choice, label: str, seen: list[SeenWave]) -> Choice:
    """The choice with this spline's penalty eased for the waves, if they pay for that."""
    mode, model = choice.mode, choice.model
    term, position = model.layout.term(label), model.positions[label]
    penalty = model.layout.penalties_of(term)[0]
    # At the trend's own λ, or at one that just lets a line bend, each wave's prior variance is about its square.
    lam = min(math.exp(mode.log_lam[penalty]), model.half_points(penalty).max())
    unit, span = lam / (2 * np.mean(mode.working_weights) * mode.dispersion()), np.ptp(term.basis.splines.breaks)
    waves = tuple((2 * np.pi * one.cycles / span, unit * one.amplitude**2, one.wobble) for one in seen)
    rival = choice.placed({position: choice.placements.get(position, Placement())._replace(waves=waves)})
    return rival if rival and rival.mode.misfit() < mode.misfit() - _WORTH_A_WAVE * len(waves) else choice
