"""Bases that are too small for their curves, which are doubled until they no longer limit the fit."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.features import refined
from bayes_smooth.choose.foresight import WORTH_GROWING, foreseen
from bayes_smooth.choose.patterns import PATTERNED, leftover_pattern
from bayes_smooth.choose.profiles import may_be_refined, may_be_sharp
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.waves import WAVE
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.source import Size
from bayes_smooth.terms.spline import CROWDED, Spline
from bayes_smooth.terms.tensor import Tensor


class BasisSize(Step):
    """Each smooth that has neither `k` nor `knots` is free to grow."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return bool(schema.formula.smooths) or any(effect.curve for effect in schema.formula.random)

    def detect(self, choice: Choice) -> bool:
        """Whether any basis can still grow. `grown` then judges each doubling by the residuals of the last."""
        return not choice.is_sized and any(size.now < size.most for size in choice.model.sizes.values())

    def amend(self, choice: Choice, evidence: bool) -> Choice:
        return grown(choice)

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        model, is_noisier = residuals.model, "autocorrelation" in found or "overdispersion" in found
        is_explained = model is None or model.has_correlated_residuals or WAVE in found
        for label, position in model.positions.items() if model and not is_explained else ():
            # A basis that was free to grow is not to blame for following noise that the family does not expect.
            if model and not (is_noisier and position in model.sizes):
                term = model.layout.term(label)
                yield from _too_small(residuals.frame, term, residuals.clipped, residuals.term_edf[label])


def grown(best: Choice) -> Choice:
    """The choice on the bases with the best restricted likelihood, among those that are tried."""
    for position in [position for position, size in best.model.sizes.items() if size.myopic]:
        if not best.model.family.is_simple:
            raise SmoothError(f"knots='myopic' needs GCV, which a {best.model.family.name} model lacks. Leave it out.")
        # Ruppert (2002): double the knots until GCV falls by less than 2%, and keep the better of the last two.
        while (size := best.model.sizes[position]).now < size.most:
            larger = best.resized(best.sizes | {position: 2 * size.now})
            ratio = larger.mode.by("gcv").score("gcv") / best.mode.by("gcv").score("gcv")
            best = larger if ratio < 1 else best
            if ratio > 0.98:
                break

    # A basis that is far too small can stay useless for several doublings, so the search outlasts a failed one.
    latest, are_last = best, False
    while growing := _limited(latest, by_patterns_alone=are_last):
        growing, are_last = foreseen(latest, growing)
        if not growing:
            break
        # Only detail that the smaller basis could not follow at all can call for a very different λ.
        is_near = all(pattern.score <= PATTERNED for pattern in latest.patterns.values()) and not latest.fitters
        try:
            latest = refined(latest.resized(latest.sizes | growing, is_near))
        except (SmoothError, np.linalg.LinAlgError):
            # That basis is past a limit, or its knots are too close. It matters only if growth was still paying.
            if latest is best:
                raise
            break
        gain = best.mode.misfit() - latest.mode.misfit()
        if gain > WORTH_GROWING or (gain > -WORTH_GROWING and _shows_a_sharp_feature(latest, growing)):
            best = latest
        if not latest.mode.converged:
            # A search that has failed was slow, and would only be slower on a larger basis.
            break
    while growing := _crowded_random_curves(best):
        larger = best.resized(best.sizes | growing)
        if not larger.mode.misfit() < best.mode.misfit() - WORTH_GROWING:
            break
        best = larger
    return replace(best, is_sized=True)


def _crowded_random_curves(choice: Choice) -> dict[int, int]:
    """A larger size for each random curve whose levels use most of their basis."""
    model, found = choice.model, {}
    formula = model.rows.schema.formula
    for position, effect in enumerate(formula.random, len(formula.smooths)):
        if (size := model.sizes.get(position)) and size.now < size.most:
            term = model.layout.term(effect.label)
            if choice.mode.term_edf(term) > size.crowded * term.source.width:
                found[position] = size.larger
    return found


def _shows_a_sharp_feature(choice: Choice, positions: Collection[int]) -> bool:
    """Beside other terms a spline starts small, and an even penalty may gain nothing from knots that a peak needs."""
    model = choice.model
    if model.rows.schema.formula.is_lone_smooth:
        return False
    terms = model.terms_at(positions)
    return any(may_be_refined(model, term, choice.settings) and may_be_sharp(choice.mode, term) for term in terms)


def _limited(choice: Choice, by_patterns_alone: bool) -> dict[int, int]:
    """A larger size for each smooth that uses most of its basis, or leaves a pattern in the residuals."""
    model = choice.model
    growing = [
        (term, position, size)
        for label, position in model.positions.items()
        if (size := model.sizes.get(position)) and size.now < size.most and not size.myopic
        if (term := model.layout.term(label)).df is None
    ]
    return {
        position: size.larger
        for term, position, size in growing
        if (not by_patterns_alone and _is_crowded(choice, term, size)) or choice.patterns[term.label].score > PATTERNED
    }


def _is_crowded(choice: Choice, term: Term, size: Size) -> bool:
    """Whether the term uses most of its basis; or half of it, with some sign of a sharp feature."""
    mode = choice.mode
    if not (share := mode.term_edf(term) / max(term.penalties.shape[1], 1)) > CROWDED:
        return False
    if share <= size.crowded and not (
        may_be_refined(mode.model, term, choice.settings) and may_be_sharp(mode, term, least=0.0)
    ):
        return False
    # Overdispersed counts fill any basis with their noise, so only a pattern shows that more is needed.
    if isinstance(mode, LaplaceMode) and not mode.model.family.shapes:
        return bool(mode.deviance <= 1.5 * (mode.model.n - mode.edf))
    return True


def _too_small(frame: Frame, term: Term, residuals: Array, edf: float) -> Iterator[Finding]:
    """A term whose smoothness is the user's is told so, since a larger basis would not help it."""
    size, pattern = term.penalties.shape[1] + 1, leftover_pattern(frame, term, residuals)
    is_fixed = not term.is_free
    distinct = len(np.unique(term.source.variables[0].evaluate(frame.columns)[:10_000]))
    is_crowded = not is_fixed and edf > 0.85 * (size - 1) and edf > 2
    if (pattern > 3.3 or is_crowded) and (is_fixed or size < distinct or not isinstance(term.source, Spline)):
        k: object = min(2 * size + 4, distinct) if isinstance(term.source, Spline) and not is_fixed else 2 * size + 4
        if isinstance(term.source, Tensor):
            k = tuple(basis.splines.size * 3 // 2 for basis in term.source.bases)
        used = f"uses {edf:.1f} of its {size - 1} degrees of freedom"
        found = "leaves a pattern in the residuals" if pattern > 3.3 else used
        statement = f"{term.label} {found}, so the curve may be too stiff, and its band misses what it cannot follow."
        remedy = f"leave lam and df out of {term.label}" if is_fixed else f"k={k} in {term.label}"
        yield Finding("basis size", pattern > 5, statement, remedy)
