"""The detectors of the policy's steps, for a whole stack of curves at once.

A screen flags every curve that its step might amend. Flagged curves wait for a round that amends them
together, or else go to `smooth`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayes_smooth.choose import patterns
from bayes_smooth.choose.noise_test import is_tied, noise_tests
from bayes_smooth.choose.periodogram import Periodogram, expected_widening, periodogram
from bayes_smooth.choose.profiles import LEAST_EDF, WORTH_FITTING, local_rows, promise
from bayes_smooth.choose.standouts import cell_sums, features_in
from bayes_smooth.choose.step import Step
from bayes_smooth.choose.steps.autocorrelation import WORTH_WIDENING, Autocorrelation
from bayes_smooth.choose.steps.narrow import NarrowFeatures
from bayes_smooth.choose.steps.sharp import SharpFeatures
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.skew import SkewedPredictor, is_skewed
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.choose.steps.waves import WORTH_A_SEARCH, RegularWaves
from bayes_smooth.choose.waves import FEWEST_VALUES_FOR_WAVES, binned, waves_in
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.stacked import one_row, take
from bayes_smooth.data.cells import Cells, are_spaced
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import pieces, positions_by, within_one
from bayes_smooth.many.stack import Stack
from bayes_smooth.modes.spectrum import Spectrum, times
from bayes_smooth.terms.spline import CROWDED

# The screen for correlated errors works in single precision, so it flags from this share of the threshold.
_MARGIN = 0.97
# The screen for sharp features first rounds log λ to this step, and so looks again from this lower promise.
_LAM_STEP, _WORTH_A_LOOK = 0.125, WORTH_FITTING / 3
# The cells in one step of the search for patterns, which then stays in the cache.
_CELLS = 1 << 16


def may_be_correlated(stack: Stack, plan: Plan) -> Array:
    """Whether a model for correlated errors is expected to widen each curve's band."""
    found = np.zeros(stack.size, bool)
    for own, _, gram, _ in periodograms(stack):
        for some in chunks(len(own), least=64, width=1024):
            found[own[some]] = expected_widening(gram._replace(power=gram.power[some])) > _MARGIN * WORTH_WIDENING
    return found


def periodograms(stack: Stack) -> Iterator[tuple[Array, Cells, Periodogram, Array]]:
    """Some curves' places in the stack, the first one's cells, their periodogram, and the residuals that it is of.

    The periodogram sees only the ties in x and whether it is evenly spaced, so curves alike in those go together.
    """
    rows, residuals, edf = stack.rows, stack.residuals, stack.edf
    coefficients = stack.coefficients
    coefficients[:, 0] = 0
    curves = times(coefficients, stack.columns.mT)
    for own, x in _with_like_ties(stack, are_spaced(np.diff(rows.x))):
        cells, n = Cells.along(x), len(x)
        if len(cells.counts) - 2 >= thresholds.FEWEST_CELLS:
            values = residuals[own, :n]
            means, within = cells.split(cells.sorted_sums(values), np.vecdot(values, values))
            units = np.sqrt(take(rows.weights, own).sum(1, keepdims=True) / len(cells.counts))
            curve = cells.sorted_sums(curves[own, :n]) / cells.counts * units
            yield own, cells, periodogram(means, curve, edf[own], cells, 2, within), means


def has_skewed_x(stack: Stack, plan: Plan) -> Array:
    """Whether each curve's x is skewed, and its spline open to a warp."""
    return np.broadcast_to(is_skewed(stack.space.breaks) & (not plan.is_pinned), stack.size)


def has_waves(stack: Stack, plan: Plan) -> Array:
    """Whether each curve leaves a regular wave in its residuals."""
    found, breaks, rows = np.zeros(stack.size, bool), stack.space.breaks, stack.rows
    if plan.is_pinned or rows.n.max() <= FEWEST_VALUES_FOR_WAVES:
        return found
    for curve, residuals in _residuals_of(stack, pattern_of(stack).score > WORTH_A_SEARCH):
        x, (n,), own = (one_row(one, curve) for one in (rows.x, rows.n, breaks))
        found[curve] = bool(waves_in(binned(x[:n], residuals[:n], own, int(n))))
    return found


def left_to_growth(stack: Stack, plan: Plan) -> Array:
    """No curve, since `basis_verdicts` judges each basis that a curve is given as it grows."""
    return np.zeros(stack.size, bool)


def basis_verdicts(stack: Stack, plan: Plan) -> tuple[Array, Array]:
    """Whether each curve's basis limits it and can grow, and whether its residuals show a narrow feature."""
    is_open = NarrowFeatures in plan.steps and not plan.is_pinned
    if not (is_open or stack.space.can_grow.any()):
        return np.zeros(stack.size, bool), np.zeros(stack.size, bool)
    pattern, width, splines = pattern_of(stack), stack.columns.shape[-1], stack.space.basis.splines
    is_patterned, has_feature, edf = pattern.score > patterns.PATTERNED, np.zeros(stack.size, bool), stack.edf
    for curve, residuals in _residuals_of(stack, pattern.may_be_local & is_open):
        x, n, breaks = (one_row(one, curve) for one in (stack.rows.x, stack.rows.n[:, 0], splines.breaks))
        # Only the breaks are needed to find a row's cell.
        own = replace(splines, breaks=breaks)
        sums = cell_sums(own, x[:n], residuals[:n], np.ones(n), n)
        has_feature[curve] = any(features_in(breaks, sums, edf[curve] + 1, way) for way in (False, True))
    return (is_patterned | (edf > CROWDED * (width - 1))) & stack.space.can_grow, has_feature


def is_uneven(stack: Stack, plan: Plan) -> Array:
    """Whether each curve's noise changes with x.

    The test sees only the ranks of x, so curves with the same number of rows and the same ties take it together.
    """
    rows, residuals, found = stack.rows, stack.residuals, np.zeros(stack.size, bool)
    for own, x in _with_like_ties(stack):
        if len(x) >= thresholds.FEWEST_ROWS_FOR_NOISE:
            for _, verdicts in noise_tests(plan.schema.formula, {"x": x}, residuals[own, : len(x)]):
                found[own] = verdicts
    for curve in found.nonzero()[0].tolist():
        found[curve] = not is_tied(rows.y[curve, : one_row(rows.n, curve).item()])
    return found


def may_be_sharp(stack: Stack, plan: Plan) -> Array:
    """Whether an adaptive penalty was asked for, or is worth fitting to each curve."""
    if plan.is_pinned or "adaptive" in plan.given:
        return np.full(stack.size, bool(plan.given.get("adaptive")))
    space, rough = stack.space, slice(stack.spectrum.free, None)
    sizes, found = np.sqrt(space.roughness[:, rough]), stack.edf >= LEAST_EDF
    rows = local_rows(space.basis.penalty(), space.transform[..., rough], sizes)

    def promise_at(log_lam: Array, rows: Array, sizes: Array, spectrum: Spectrum, dispersion: Array) -> Array:
        units, variances = sizes * np.exp(log_lam / 2), spectrum.variances(log_lam)[:, 0]
        left = spectrum.covariance(variances)[:, rough, rough] * units[..., None] * units[:, None]
        return promise(rows, left, units * spectrum.estimate(variances)[:, rough] / np.sqrt(dispersion))

    every = rows, sizes, stack.spectrum, stack.dispersion
    if len(stack.spectrum.half) == 1:
        # Curves with one spectrum and nearly one λ share nearly all the work, which clears most of them.
        steps = np.round(stack.log_lam[:, 0] / _LAM_STEP)
        for step in np.unique(steps[found]):
            alike = np.flatnonzero(found & (steps == step))
            found[alike] = promise_at(np.full((1, 1), step * _LAM_STEP), *take(every, alike)) > _WORTH_A_LOOK
    for some in pieces(found.nonzero()[0], (1 << 17) / rows.shape[1] ** 2):
        found[some] = promise_at(*take((stack.log_lam, *every), some)) >= WORTH_FITTING
    return found


# While a step that is not listed here is open, every curve goes to `smooth`.
SCREENS: dict[type[Step], Callable[[Stack, Plan], Array]] = {
    SkewedPredictor: has_skewed_x,
    NarrowFeatures: left_to_growth,
    RegularWaves: has_waves,
    Autocorrelation: may_be_correlated,
    BasisSize: left_to_growth,
    UnevenNoise: is_uneven,
    SharpFeatures: may_be_sharp,
}


def pattern_of(stack: Stack) -> patterns.Pattern:
    """What each curve has left in its residuals."""
    if stack.pattern is not None:
        return stack.pattern
    residuals, splines, counts = within_one(stack.residuals), stack.space.basis.splines, stack.rows.n[:, 0]
    depths = np.array([patterns.cell_depth(n, splines.size) for n in counts.tolist()])
    found, edf = patterns.Pattern(np.zeros(stack.size), np.zeros(stack.size, bool)), stack.edf + 1
    for depth, own in positions_by(np.broadcast_to(depths, stack.size).tolist()).items():
        cells, shape = patterns.spline_cells(splines, stack.rows.x, depth), (splines.breaks.shape[1] - 1, 1 << depth)
        for some in pieces(own, _CELLS / math.prod(shape)):
            places = take(cells, some) % math.prod(shape) + math.prod(shape) * np.arange(len(some))[:, None]
            sums = patterns.sums_in_cells(places, residuals[some], (len(some), *shape))
            found.score[some], found.may_be_local[some] = patterns.Pattern.of(*sums, take(counts, some), edf[some])
    return found


def _residuals_of(stack: Stack, is_chosen: Array) -> Iterator[tuple[int, Array]]:
    """The place and the scaled residuals of each chosen curve."""
    for some in stack.some(is_chosen):
        yield from zip(is_chosen.nonzero()[0].tolist(), within_one(some.residuals), strict=True)


def _with_like_ties(stack: Stack, *marks: Array) -> Iterator[tuple[Array, Array]]:
    """The places of curves that have the same number of rows, the same ties and the same `marks`; and the first's x."""
    rows = stack.rows
    ties = map(np.ndarray.tobytes, np.diff(rows.x) > 0)
    kinds = zip(rows.n[:, 0].tolist(), ties, *(one.tolist() for one in marks), strict=True)
    for (n, *_), own in positions_by(kinds).items():
        yield own if len(rows.x) > 1 else np.arange(stack.size), rows.x[own[0], :n]
