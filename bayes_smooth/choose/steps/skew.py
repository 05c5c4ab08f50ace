"""A predictor whose values crowd together, so that its curve may be smoother on a logarithmic scale than in x."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.choose.profiles import is_pinned
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.size import grown
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Quantile
from bayes_smooth.formula.expression import Expression
from bayes_smooth.modes.model import Model
from bayes_smooth.splines.placement import Placement
from bayes_smooth.splines.warp import Warp
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.options import shapes_of
from bayes_smooth.terms.spline import Spline

# x is skewed if its median lies within this share of its range from an end.
_OFF_CENTRE = 0.25
# It has two long tails if each reaches this many interquartile ranges from the median. A normal x does not.
_LONG_TAIL = 4.5
# Each warp that is tried has this many times the scale of the last, and so is milder.
_MILDER = 5.0
# A warp must lower −2 log-likelihood by this much.
_WORTH_WARPING = 0.5
# `check()` reports a warp that would lower it by this much.
_WORTH_A_WORD = 8.0
_NAME = "skewed predictor"


class SkewedPredictor(Step):
    """In a Bayesian fit, warps of a skewed x compete with x itself, by the restricted likelihood.

    That likelihood is taken with the unpenalized columns made orthonormal, as under Zellner's prior. So it compares a
    line in x fairly with a line in log x, provided that both models have as many unpenalized columns.
    """

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_bayes

    def detect(self, choice: Choice) -> dict[Expression, list[int]]:
        """For each skewed variable, the places in the formula of its open splines, which all share one warp."""
        model, priors = choice.model, choice.settings.priors
        return _skewed_variables(model, lambda term: _could_be_warped(term) and not is_pinned(model, term, priors))

    def amend(self, choice: Choice, evidence: dict[Expression, list[int]]) -> Choice:
        for positions in evidence.values():
            choice = _best_warped(choice, positions)
        return choice

    def remarks(self, choice: Choice) -> Iterator[str]:
        for label, spline, placement in choice.placed_splines():
            if placement.warp is not None:
                name = spline.variables[0].label
                yield (
                    f"{name} is skewed, and the data favour a logarithmic scale for it, so {label} is smoothed on that "
                    f"scale. Results are still in the units of {name}."
                )

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """A spline in plain x is to blame only if a warp of x is tried, and does far better."""
        model, settings = residuals.model, Settings(BAYESIAN["bayes"])
        if model is None or residuals.frame.schema.serial or isinstance(residuals.frame.schema.family, Quantile):
            return
        # Uneven or correlated noise would hide the misfit, while a model for dispersion keeps the comparison fair.
        frame = residuals.frame if model.family.is_least_squares else model.frame
        for variable, positions in _skewed_variables(model, _could_be_warped).items():
            try:
                plain = Choice.first(frame, settings, {})
            except (SmoothError, np.linalg.LinAlgError):
                return
            warped = _best_warped(plain, positions)
            warp = warped.placements.get(positions[0], Placement()).warp
            if warp is not None and (gain := plain.mode.misfit() - warped.mode.misfit()) > _WORTH_A_WORD:
                label = model.rows.schema.formula.smooths[positions[0]].label
                statement = (
                    f"{variable.label} is skewed, and the curve is much smoother on a logarithmic scale. {label} is "
                    "too stiff where the rows crowd, and too loose where they are sparse, so its band is wrong in both."
                )
                remedy = f'method="bayes" and no k, knots or penalty in {label}, which then finds that scale'
                yield Finding(_NAME, gain > 2 * _WORTH_A_WORD, statement, remedy)


def without_symptoms(findings: list[Finding]) -> list[Finding]:
    """A curve on the wrong scale misses in runs, which looks like these other faults."""
    if not any(one.name == _NAME and one.serious for one in findings):
        return findings
    return [one for one in findings if one.name not in ("autocorrelation", "basis size")]


def _could_be_warped(term: Term) -> bool:
    is_plain = isinstance(term.source, Spline) and not term.basis.splines.wraps and term.source.warp is None
    return is_plain and term.is_free


def _skewed_variables(model: Model, is_open: Callable[[Term], bool]) -> dict[Expression, list[int]]:
    found = dict[Expression, list[int]]()
    for position, label in {position: label for label, position in model.positions.items()}.items():
        term = model.layout.term(label)
        # A curve that bends one way on a warped scale need not do so in x.
        bends = {"convex", "concave"} & {*shapes_of(label, model.call_of(term).options)}
        if is_open(term) and not bends and is_skewed(term.basis.splines.breaks):
            found.setdefault(term.source.variables[0], []).append(position)
    return found


def is_skewed(breaks: Array) -> Array:
    """From a spline's knots and ends, which are quantiles of x. Leading axes are curves."""
    below, above, spread = _reaches(breaks)
    short = np.minimum(below, above)
    return (short < _OFF_CENTRE * (below + above)) | (short > _LONG_TAIL * spread)


def _reaches(breaks: Array) -> tuple[Array, Array, Array]:
    """The distance from the median to each end, and the interquartile range."""
    last = breaks.shape[-1] - 1
    median = (breaks[..., last // 2] + breaks[..., (last + 1) // 2]) / 2
    return median - breaks[..., 0], breaks[..., -1] - median, breaks[..., last - last // 4] - breaks[..., last // 4]


def _strongest_warp(breaks: Array) -> Warp:
    """The warp that makes x about even. For doses that double, it is log x."""
    below, above, spread = map(float, _reaches(breaks))
    short, long = sorted((below, above))
    if short > _LONG_TAIL * spread:
        return Warp(float(breaks[0]) + below, spread / 4)
    end, nearest = breaks[:2] if below < above else breaks[:-3:-1]
    # This scale puts the median halfway. One far outlier would make it tiny, and open a gap at the crowded end.
    return Warp(float(end), max(short * (short / (long - short)), float(abs(nearest - end)) / 4))


def _best_warped(plain: Choice, positions: list[int]) -> Choice:
    """Ever milder warps are tried, for as long as each beats the last."""
    model = plain.model
    if model.family.is_least_squares and model.is_rounding_error(plain.mode.dispersion() * model.n):
        return plain
    # The levels of a factor have their own knots, and not all of those need be skewed.
    each = [term.basis.splines.breaks for term in model.terms_at(positions[:1])]
    if (breaks := next(filter(is_skewed, each), None)) is None:
        return plain
    warp, best = _strongest_warp(breaks), None
    while warp.scale < np.ptp(breaks) / 2:
        rival = plain.placed(dict.fromkeys(positions, Placement(warp, fills_gaps=True)))
        if rival is None or (best is not None and rival.mode.misfit() > best.mode.misfit() - 1):
            break
        best, warp = rival, warp._replace(scale=_MILDER * warp.scale)
    filled = plain.placed(dict.fromkeys(positions, Placement(fills_gaps=True)))
    plain = filled if filled is not None and _beats(filled, plain) else plain
    if best is None or not _beats(best, plain):
        return plain
    # On a basis that is too small for either, a warp wins by fitting the crowded rows alone.
    larger = grown(best)
    return best if larger.mode is best.mode or _beats(larger, grown(plain)) else plain


def _beats(warped: Choice, plain: Choice) -> bool:
    return bool(warped.mode.misfit() < plain.mode.misfit() - _WORTH_WARPING)
