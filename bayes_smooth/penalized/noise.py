"""Uneven noise: the test for it, and a smooth model for log σ fitted by REML (Smyth 2002)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families import Gaussian
from bayes_smooth.model.expression import Columns, Expression
from bayes_smooth.model.formula import Formula, SmoothCall
from bayes_smooth.model.frame import Frame, Points
from bayes_smooth.model.layout import Layout
from bayes_smooth.model.mixed import MixedModel, model_from
from bayes_smooth.model.terms import plan
from bayes_smooth.penalized.noise_scoring import MOST_SWEEPS, Rules, Scoring, chooser_for, noise_sweep
from bayes_smooth.penalized.pilot import Pilot

_CELLS, FEWEST_ROWS, _SCREENED_ROWS = 32, 20, 40_000
# The most of the rows' degrees of freedom that a smooth for log σ may take.
NOISE_SHARE = 0.5


@dataclass(frozen=True)
class NoiseCurve:
    """log(σ(x) / σ) = columns @ `mean`, kept within `limits`, where σ is the noise's root mean square.

    The coefficients' covariance is spreadᵀ spread. If `is_sampled`, its rows are the draws less `mean`, over the root
    of their number, in step with the fit's own draws.
    """

    formula: Formula
    layout: Layout
    mean: Array
    spread: Array
    limits: tuple[float, float]
    is_sampled: bool = False
    converged: bool = True

    def log_ratio(self, columns: Columns, n: int) -> tuple[Array, Array]:
        """Its estimate and standard error."""
        design = self.layout.design(columns, n).dense().raw
        variance = np.einsum("nk,nk->n", design @ (self.spread.T @ self.spread), design)
        return np.clip(design @ self.mean, *self.limits), np.sqrt(np.maximum(variance, 0))

    def variances(self, columns: Columns, n: int) -> Array:
        """σ²(x) / σ² for each row, and for each draw if there are draws."""
        coefficients = self.mean + self.spread * math.sqrt(len(self.spread)) if self.is_sampled else self.mean
        return np.exp(2 * np.clip(self.layout.design(columns, n).times(coefficients), *self.limits))


@dataclass(frozen=True)
class NoiseFit:
    """A `curve` with what it was fitted from: its own model, its log λ, and the mean's model under even noise."""

    curve: NoiseCurve
    model: MixedModel
    log_lam: Array
    even: MixedModel


def with_noise(pilot: Pilot, formula: Formula, tolerance: float) -> Pilot:
    """Alternate between the mean, with the noise as weights, and Fisher scoring for log σ on the residuals.

    Allowing for each row's leverage makes the fixed point that of the restricted likelihood.
    """
    even, model = pilot.model, _noise_model(pilot.model.frame, formula)
    penalties, choose = model.layout.penalties, chooser_for(model, tolerance)
    state = Scoring(np.zeros(penalties.shape[1]), np.zeros(even.n))
    for sweep in range(MOST_SWEEPS):
        nu = math.exp(pilot.solution.shape[1]) if even.family.is_robust else None
        rules, room = Rules(tolerance, even.frame.schema.noise is None, nu), np.maximum(1 - pilot.leverage, 0)
        state = noise_sweep(sweep, state, _squares(pilot), room, model.design, choose, rules)
        weights = even.weights * np.exp(-2 * state.log_sd)
        pilot = pilot.with_model(even.on(replace(even.frame, used=replace(even.frame.used, weights=weights))))
        if converged := bool(state.moved < tolerance):
            break
    return replace(pilot, noise=noise_fit(model, state, even, converged))


def noise_fit(model: MixedModel, state: Scoring, even: MixedModel, converged: bool) -> NoiseFit:
    precision = np.exp(state.log_lam) @ model.layout.penalties
    spread = (
        model.sums.gram.scaled(state.strength.item()).plus_diagonal(precision).factor().colour(np.eye(len(precision)))
    )
    formula, limits = model.frame.schema.formula, (float(state.log_sd.min()), float(state.log_sd.max()))
    curve = NoiseCurve(formula, model.layout, state.coefficients, spread, limits, converged=converged)
    return NoiseFit(curve, model, state.log_lam, even)


def with_noise_of(fitted: Pilot, pilot: Pilot) -> Pilot:
    """`pilot`, under the noise that was fitted on another basis."""
    return replace(pilot.with_model(pilot.model.on(fitted.model.frame)), noise=replace(fitted.noise, even=pilot.model))


def _squares(pilot: Pilot) -> Array:
    model = pilot.model
    if model.family.is_linear:
        return pilot.residuals**2 / pilot.dispersion
    return model.weights * (model.frame.response - pilot.solution.eta) ** 2 / pilot.dispersion


def noise_knots(n: int) -> int:
    return min(int(n**0.4), 40)


def _noise_model(frame: Frame, formula: Formula) -> MixedModel:
    if (
        not formula.intercept
        or formula.offsets
        or any(call.kind == "lo" or call.options.get("df") for call in formula.smooths)
    ):
        raise SmoothError("A formula for sigma keeps its intercept, and takes no offset, lo() or df. Remove that.")
    schema = replace(
        frame.schema, formula=formula, family=Gaussian(), predictors=frame.schema.extras | frame.schema.predictors
    )
    rows = Points(frame.columns, frame.n)
    own = Frame(schema, rows, np.zeros(frame.n), rows)
    sizes = {at: noise_knots(frame.n) for at, call in enumerate(formula.smooths) if len(call.variables) == 1}
    layout, _, positions = plan(own, sizes, NOISE_SHARE, blocks=False)
    return replace(model_from(own, layout), positions=positions)


def formula_if_uneven(pilot: Pilot) -> Formula | None:
    """A formula for log σ in the predictors along which the noise clearly changes, or None if there are none."""
    model, frame = pilot.model, pilot.model.frame
    if frame.n < FEWEST_ROWS or pilot.dispersion * frame.n < 1e4 * model.smallest_rss:
        return None
    if frame.n > 2 * _SCREENED_ROWS:
        # Any unevenness that matters is plain in a sample, and most data have none.
        rows = np.random.default_rng(0).integers(frame.n, size=_SCREENED_ROWS)
        columns = {key: values[rows] for key, values in frame.columns.items()}
        residuals = pilot.residuals[rows] if frame.whitener is not None else _residuals_at(pilot, rows, columns)
        if not uneven_along(frame.schema.formula, columns, residuals, least=0.025):
            return None
    residuals = (
        pilot.residuals if model.is_diagonal else pilot.residuals / np.sqrt(np.maximum(1 - pilot.leverage, 0.01))
    )
    variables = uneven_along(frame.schema.formula, frame.columns, residuals)
    return None if not variables or is_tied(frame.response) else noise_formula(variables, frame.columns)


def _residuals_at(pilot: Pilot, rows: Array, columns: Columns) -> Array:
    frame = pilot.model.frame
    fitted = pilot.model.layout.times(columns, len(rows), pilot.coefficients) + frame.schema.offset(columns)
    return (frame.response[rows] - fitted) * (1 if frame.used.weights is None else np.sqrt(frame.used.weights[rows]))


def is_tied(y: Array) -> bool:
    """Where y is a floor, a zero count or coarsely rounded, σ(x) would collapse onto the ties, and drag the fit."""
    return bool(np.unique(y, return_counts=True)[1].max() > 0.2 * len(y))


def noise_formula(variables: list[Expression], columns: Columns) -> Formula | None:
    curved = [one for one in variables if one.operation != "factor" and len(np.unique(one.evaluate(columns))) > 2]
    smooths, plain = (
        tuple(SmoothCall("s", (one,), {}) for one in curved),
        [one for one in variables if one not in curved],
    )
    text = " + ".join([f"s({one.code})" for one in curved] + [one.code for one in plain])
    return Formula(f"~ {text}", None, smooths, tuple((one,) for one in plain)) if variables else None


def uneven_along(
    formula: Formula, columns: Columns, residuals: Array, least: float = 0.05, doubt: float = 0
) -> list[Expression]:
    """The predictors that the size of the residuals depends on. Even noise gives one about 2 times in 100."""
    return [variable for variable, is_uneven in noise_tests(formula, columns, residuals, least, doubt) if is_uneven]


def noise_tests(
    formula: Formula, columns: Columns, residuals: Array, least: float = 0.05, doubt: float = 0
) -> Iterator[tuple[Expression, Any]]:
    """Each predictor that can be tested, and its verdict: one for each row, if `residuals` are of many responses.

    This is Neyman's smooth test on exponential scores of the ranks of |r|, so outliers and heavy tails do not set it
    off. A change of less than `least` in the scores' root mean square, about 3.5% in σ, is not worth a model. `doubt`
    raises the evidence needed.
    """
    n, variables = residuals.shape[-1], list(dict.fromkeys(formula.fixed_variables()))
    ordered, scores = -np.log(np.arange(n, 0, -1) / (n + 1)), np.empty(residuals.shape)
    ordered -= ordered.sum() / n
    np.put_along_axis(scores, abs(residuals).argsort(), ordered, -1)
    for variable in variables:
        x = variable.evaluate(columns)
        is_factor = variable.operation == "factor"
        cell = (
            x.astype(np.intp) if is_factor else np.sort(x)[n * np.arange(1, _CELLS) // _CELLS].searchsorted(x, "right")
        )
        counts = np.bincount(cell)
        counts, sums = counts[counts > 0], sum_by(cell, scores.T, len(counts))[counts > 0].T
        standard = sums / np.sqrt(counts * (ordered @ ordered / n))
        if len(counts) < 2 or (is_factor and (len(counts) > _CELLS or counts.min() < 5)):
            continue
        if is_factor:
            statistics = (standard**2).sum(-1, keepdims=True)
            allowance: Any = len(counts) + 2.5 * math.sqrt(len(counts) - 1)
        else:
            ranks = (counts.cumsum() - counts / 2) / n - 0.5
            trends = np.linalg.qr(np.sqrt(counts)[:, None] * ranks[:, None] ** np.arange(min(len(counts), 9)))[0]
            statistics = ((standard @ trends[:, 1:]) ** 2).cumsum(-1)
            allowance = 3.5 * np.arange(1, statistics.shape[-1] + 1)
        yield variable, (statistics - allowance).max(-1) > max(3 + doubt + 2 * math.log(len(variables)), n * least**2)
