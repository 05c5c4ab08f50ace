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
from bayes_smooth.penalized.pilot import Pilot
from bayes_smooth.penalized.restricted import Restricted
from bayes_smooth.penalized.selection import search_range

# The least log(σ(x) / σ), which holds even where the data have no noise at all.
_QUIETEST, _QUIETEST_UNASKED = -6.0, -3.5
_CELLS, FEWEST_ROWS, _SCREENED_ROWS = 32, 20, 40_000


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

    A model that was not asked for is more cautious. Heavy tails make its curve smoother, since they would otherwise
    give most weight to the stretches that happened to have no large error, and its floor is higher.
    """
    is_cautious = pilot.model.frame.schema.noise is None
    quietest = _QUIETEST_UNASKED if is_cautious else _QUIETEST
    even, model = pilot.model, _noise_model(pilot.model.frame, formula)
    design, penalties, (low, high, log_lam) = model.design, model.layout.penalties, search_range(model)
    coefficients, log_sd, zeros = np.zeros(penalties.shape[1]), np.zeros(even.n), np.zeros(penalties.shape[1])
    for sweep in range(40):
        squares, room = _squares(pilot), np.maximum(1 - pilot.leverage, 0)
        nu = math.exp(pilot.solution.shape[1]) if even.family.is_robust else 1e12
        # A squared residual has twice its squared mean for a variance if the noise is normal, and more if not.
        is_tempered = is_cautious and sweep > 0 and not even.family.is_robust
        trust = min(1, 2 * squares.mean() ** 2 / (squares.var() + 1e-300)) if is_tempered else 1
        gram, before = model.sums.gram.scaled(2 * trust * room.mean() * nu / (nu + 3)), log_sd
        for step in range(6):
            ratios = squares * np.exp(2 * (before - log_sd))
            cross = trust * design.transpose_times(ratios * (nu + 1) / (nu + ratios) - room)
            if step == 0:
                point = Restricted.at(
                    model.sums._replace(gram=gram, cross=cross + gram.times(coefficients), total=0.0),
                    penalties,
                    None,
                    log_lam,
                )
                point = point.leap(low, high) if sweep < 2 else point.descend(low, high, tolerance / 10)[0]
                log_lam, precision = point.position, point.parts.sum(0) + zeros
            move = point.factor.solve(cross - precision * coefficients)
            change = design.times(move)
            # Scoring overshoots where the noise was much underrated.
            share = 1 / (1 + max(change.max(), -change.min() / 3))
            coefficients, log_sd = coefficients + share * move, np.maximum(log_sd + share * change, quietest)
            if abs(change).max() < max(tolerance, abs(log_sd - before).max() / 10):
                break
        level = math.log(np.mean(np.exp(2 * log_sd))) / 2
        coefficients[0] -= level
        log_sd = np.maximum(design.times(coefficients), quietest)
        weights = even.weights * np.exp(-2 * log_sd)
        pilot = pilot.with_model(even.on(replace(even.frame, used=replace(even.frame.used, weights=weights))))
        if converged := bool(np.sqrt(np.mean((log_sd - before) ** 2)) < tolerance):
            break
    spread, limits = point.factor.colour(np.eye(len(coefficients))), (float(log_sd.min()), float(log_sd.max()))
    curve = NoiseCurve(formula, model.layout, coefficients, spread, limits, converged=converged)
    return replace(pilot, noise=NoiseFit(curve, model, log_lam, even))


def with_noise_of(fitted: Pilot, pilot: Pilot) -> Pilot:
    """`pilot`, under the noise that was fitted on another basis."""
    return replace(pilot.with_model(pilot.model.on(fitted.model.frame)), noise=replace(fitted.noise, even=pilot.model))


def _squares(pilot: Pilot) -> Array:
    model = pilot.model
    if model.family.is_linear:
        return pilot.residuals**2 / pilot.dispersion
    return model.weights * (model.frame.response - pilot.solution.eta) ** 2 / pilot.dispersion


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
    knots = min(int(frame.n**0.4), 40)
    sizes = {at: knots for at, call in enumerate(formula.smooths) if len(call.variables) == 1}
    layout, _, positions = plan(own, sizes, 0.5, blocks=False)
    return replace(model_from(own, layout), positions=positions)


def formula_if_uneven(pilot: Pilot) -> Formula | None:
    """A formula for log σ in the predictors along which the noise clearly changes, or None if there are none."""
    model, frame = pilot.model, pilot.model.frame
    if frame.n < FEWEST_ROWS or pilot.dispersion * frame.n < 1e4 * model.smallest_rss:
        return None
    if frame.n > 2 * _SCREENED_ROWS and frame.whitener is None:
        # Any unevenness that matters is plain in a sample, and most data have none.
        rows = np.random.default_rng(0).integers(frame.n, size=_SCREENED_ROWS)
        columns = {key: values[rows] for key, values in frame.columns.items()}
        fitted = model.layout.times(columns, len(rows), pilot.coefficients) + frame.schema.offset(columns)
        residuals = (frame.response[rows] - fitted) * (
            1 if frame.used.weights is None else np.sqrt(model.weights[rows])
        )
        if not uneven_along(frame.schema.formula, columns, residuals, least=0.025):
            return None
    residuals = (
        pilot.residuals if model.is_diagonal else pilot.residuals / np.sqrt(np.maximum(1 - pilot.leverage, 0.01))
    )
    variables = uneven_along(frame.schema.formula, frame.columns, residuals)
    # Where y is a floor, a zero count or coarsely rounded, σ(x) would collapse onto the ties and drag the curve there.
    is_tied = bool(variables) and np.unique(frame.response, return_counts=True)[1].max() > 0.2 * frame.n
    return None if is_tied else noise_formula(variables, frame.columns)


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
