"""Subjects who differ in more than their height: `(1|g)` beside a smooth gains their own slopes or curves."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.calls import Formula, RandomEffect, SmoothCall
from bayes_smooth.formula.expression import Expression, keys_of
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.spline import Spline

# A z-score above the first earns a fit, which is kept if it lowers the misfit by the second. Both are generous, since
# to miss the subjects' own curves narrows a band far more than to allow for them needlessly widens it.
_SUGGESTIVE, _WORTH_KEEPING = 1.64, 3.0
# The z-score at which `check()` speaks.
_CLEAR = 3.5
# With fewer rows for each level, on average, a level has a slope but no curve.
_ROWS_FOR_CURVES = 3.0


class Candidate(NamedTuple):
    """A random effect whose `levels` might each follow a smooth's `spline` in their own way."""

    effect: RandomEffect
    levels: Levels
    spline: Spline
    has_slope: bool


class Lead(NamedTuple):
    """The z-score for a `candidate`'s own slopes, or if it `is_curve`, for its own bends."""

    score: float
    candidate: Candidate
    is_curve: bool


class OwnCurves(Step):
    """The term keeps its label, and `exclude` leaves out all that it has gained."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_noise_open and bool(schema.formula.random and schema.formula.smooths)

    def detect(self, choice: Choice) -> list[Lead]:
        candidates = _candidates(choice.model)
        sums = choice.mode.summed_over_residuals(partial(_level_sums, candidates)) if candidates else ()
        leads = _leads(candidates, sums, None if choice.model.family.has_heavy_tails else choice.mode.dispersion())
        return [lead for lead in leads if lead.score > _SUGGESTIVE + math.log(len(candidates)) / 2]

    def amend(self, choice: Choice, evidence: list[Lead]) -> Choice:
        """The clearest lead first. Once that is allowed for, there is less noise to hide the next."""
        for lead in evidence:
            rows = choice.rows.changed(partial(Frame.under, formula=_gained(choice.rows.schema.formula, lead)))
            try:
                rival = replace(choice, rows=rows).resized(choice.sizes)
            except (SmoothError, np.linalg.LinAlgError):
                continue
            if rival.mode.misfit() < choice.mode.misfit() - _WORTH_KEEPING:
                return self.amend(rival, self.detect(rival))
        return choice

    def remarks(self, choice: Choice) -> Iterator[str]:
        for effect in choice.rows.schema.formula.random:
            if effect.gained:
                own = [f"a curve in {effect.curve.variables[0].label}"] if effect.curve else []
                own += [f"a slope in {one.label}" for one in effect.gained if one not in _curved(effect)]
                yield (
                    f"The groups of {effect.label} differ in more than was stated, so each has {' and '.join(own)} of "
                    'its own. noise="plain" leaves that out.'
                )

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        candidates = _candidates(residuals.model) if residuals.model else []
        frame, values, family = residuals.frame, residuals.clipped, residuals.frame.schema.family
        if family.has_heavy_tails and residuals.eta is not None:
            # Student's errors may have no variance, but their scores are bounded.
            values = family.pearson(frame.response, residuals.eta, frame.weights, residuals.shape)
        leads = _leads(candidates, _level_sums(candidates, frame, values), None if family.has_heavy_tails else 1.0)
        if leads and (lead := leads[0]).score > _CLEAR:
            effect, name = lead.candidate.effect, lead.candidate.spline.variables[0].label
            statement = (
                f"The groups of {effect.label} follow {name} each in their own way, so the bands of the shared curves "
                "are too narrow, and their differences look clearer than they are."
            )
            remedy = f"(s({name})|{effect.label.partition('|')[2]} in place of {effect.label}"
            yield Finding("groups' own curves", lead.score > 2 * _CLEAR, statement, remedy)


def _candidates(model: Model) -> list[Candidate]:
    """Each effect that has an intercept, with each smooth's variable, unless a term already gives its levels curves."""
    formula, layout, found = model.rows.schema.formula, model.layout, []
    smooths = [term for term in layout.dense if isinstance(term.source, Spline)]
    for effect in formula.random:
        groups, levels = keys_of(effect.factors), layout.term(effect.label).levels
        alike = [other for other in formula.random if keys_of(other.factors) == groups]
        has_own = {term.source.variables for term in smooths if term.by and keys_of([term.by]) == groups}
        has_own |= {_curved(other) for other in alike}
        for variables, spline in {term.source.variables: term.spline for term in smooths}.items():
            if effect.slope is None and variables not in has_own:
                found.append(Candidate(effect, levels, spline, any(variables[0] in other.within for other in alike)))
    return found


def _level_sums(candidates: list[Candidate], frame: Frame, residuals: Array) -> tuple[Array, ...]:
    """For each candidate and level: the sums of uʲ up to j = 6, of r uʲ up to 3, and of r².

    u goes from −1 to 1 by knots.
    """
    found = []
    for _, levels, spline, _ in candidates:
        breaks = spline.basis.splines.breaks
        powers = np.vander(np.interp(spline.axis(frame.columns), breaks, np.linspace(-1, 1, len(breaks))), 7, True)
        level = levels.level_of(frame.columns)
        columns = np.column_stack([powers, powers[:, :4] * residuals[:, None], residuals**2])
        found.append(sum_by(level, columns, levels.count))
    return tuple(found)


def _leads(candidates: list[Candidate], sums: tuple[Array, ...], dispersion: float | None) -> list[Lead]:
    """Score tests, clearest first. Within each level, each power of u is made orthogonal to the lower ones.

    Without a `dispersion`, it is taken from within the levels. Student's scores in a small group vary by more than σ².
    """
    leads = []
    for candidate, own in zip(candidates, sums, strict=True):
        gram, cross = own[:, np.add.outer(range(4), range(4))], own[:, 7:11] / math.sqrt(dispersion or _within(own))
        excess, variance = np.zeros((2, 4))
        for power in range(4):
            sizes = gram[:, power, power] * (gram[:, power, power] > 1e-8 * own[:, 0])
            # What all the levels have in common is the shared curve's to follow.
            scores = (cross[:, power] - sizes * cross[:, power].sum() / (sizes.sum() + 1e-300)) * (sizes > 0)
            excess[power], variance[power] = scores @ scores - sizes.sum(), 2 * sizes @ sizes + 1e-300
            ratios = gram[:, power] / np.where(sizes > 0, sizes, np.inf)[:, None]
            gram, cross = gram - ratios[..., None] * gram[:, None, power], cross - ratios * cross[:, power, None]
        if not candidate.has_slope:
            leads.append(Lead(excess[1] / math.sqrt(variance[1]), candidate, is_curve=False))
        if own[:, 0].sum() > _ROWS_FOR_CURVES * len(candidate.levels.seen) and candidate.effect.curve is None:
            leads.append(Lead(excess[2:].sum() / math.sqrt(variance[2:].sum()), candidate, is_curve=True))
    # A curve has its slope too, so it goes first wherever it has any support.
    return sorted(leads, key=lambda lead: (not (lead.is_curve and lead.score > _CLEAR), -lead.score))


def _within(sums: Array) -> float:
    counts, totals, squares = sums[sums[:, 0] > 0][:, [0, 7, 11]].T
    return max((squares - totals**2 / counts).sum(), 1e-9 * squares.sum(), 1e-300) / max((counts - 1).sum(), 1)


def _gained(formula: Formula, lead: Lead) -> Formula:
    effect, spline = lead.candidate.effect, lead.candidate.spline
    gained = tuple(dict.fromkeys((*effect.gained, *spline.variables)))
    more = replace(effect, written=effect.written or "1", gained=gained)
    if not lead.is_curve:
        more = replace(more, beside=(*effect.beside, spline.variables))
    else:
        wraps, (first, *_, last) = spline.basis.splines.wraps, spline.breaks
        more = replace(
            more, curve=SmoothCall("s", spline.variables, {"basis": "cyclic", "period": (first, last)} if wraps else {})
        )
    return replace(formula, random=tuple(more if one == effect else one for one in formula.random))


def _curved(effect: RandomEffect) -> tuple[Expression, ...]:
    return effect.curve.variables if effect.curve else ()
