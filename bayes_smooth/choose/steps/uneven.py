"""Noise whose size changes with a predictor, which calls for a curve for log σ."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.noise_curve import NoiseCurve, NoiseFit, fit_noise_curve, has_run_away
from bayes_smooth.choose.noise_of_all_rows import fit_noise_curve_by_sums
from bayes_smooth.choose.noise_test import is_tied, noise_formula, uneven_along
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.choose.stated import with_noise_curve
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.size import grown
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.nearby import mode_near


class UnevenNoise(Step):
    def is_open(self, schema: Schema, settings: Settings) -> bool:
        """With no `sigma`, it is open to least squares, and to any local fit, where it moves only the band."""
        if schema.formula.has_local_terms:
            is_default = settings.noise != "plain"
        else:
            is_default = settings.is_noise_open and schema.family.is_least_squares
        return settings.sigma == "auto" or (settings.sigma is None and is_default)

    def detect(self, choice: Choice) -> Formula | None:
        """A formula for log σ in the predictors along which the noise clearly changes."""
        mode, model, frame = choice.mode, choice.model, choice.model.frame
        if frame.n < thresholds.FEWEST_ROWS_FOR_NOISE or model.is_rounding_error(mode.dispersion() * model.n):
            return None
        if _has_used_up_a_surface(mode):
            return None
        if frame.n > 2 * thresholds.SCREENED_ROWS:
            rows = np.random.default_rng(0).integers(frame.n, size=thresholds.SCREENED_ROWS)
            columns = {key: values[rows] for key, values in frame.columns.items()}
            residuals = mode.residuals[rows] if frame.whitener is not None else _residuals_at(mode, rows, columns)
            if not uneven_along(frame.schema.formula, columns, residuals, least=0.025):
                return None
        is_even = model.is_diagonal or frame.n > thresholds.EVEN_LEVERAGE_PER_COEFFICIENT * len(mode.coefficients)
        room = 1 if is_even or isinstance(choice.serial, SharedErrors) else np.maximum(1 - mode.leverage, 0.01)
        variables = uneven_along(frame.schema.formula, frame.columns, mode.residuals / np.sqrt(room))
        is_open = variables and not is_tied(frame.response)
        return noise_formula(variables, frame.columns, frame.schema.formula) if is_open else None

    def amend(self, choice: Choice, evidence: Formula) -> Choice:
        """The bases may then grow. The curve is held meanwhile, unless it is for the innovations of stated AR(1)."""
        tolerance, errors = choice.settings.noise_tolerance, choice.serial
        if isinstance(errors, SharedErrors):
            even = replace(choice, mode=mode_near(choice.mode, errors.plain), serial=None, fitters=())
            # Whitened residuals are nearly independent, as the fit of the curve takes them to be.
            noise = _fitted(even.mode if errors.cells.are_bins else choice.mode, evidence, tolerance)
            uneven = replace(even.fitted_by(partial(_held, noise)), serial=errors).fitted_by(*choice.fitters)
        elif not choice.model.is_in_memory:
            uneven = choice.fitted_by(partial(_held, _fitted(choice.mode, evidence, tolerance)))
        else:
            uneven = with_noise_curve(choice, evidence)
            assert uneven.noise is not None
            uneven = uneven if errors else replace(uneven, fitters=(partial(_held, uneven.noise),))
        assert uneven.noise is not None
        if has_run_away(np.array(uneven.noise.curve.limits), choice.mode.residuals, uneven.mode.dispersion()):
            return choice
        return grown(uneven)

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        frame, family = residuals.frame, residuals.frame.schema.family
        if residuals.follows_uneven_noise or not (family.is_least_squares or family.has_heavy_tails):
            return
        variables = is_plainly_uneven(residuals)
        if formula := noise_formula(variables, frame.columns, frame.schema.formula):
            x = variables[0].evaluate(frame.columns)
            is_factor = variables[0].operation == "factor"
            cells = x.astype(int) if is_factor else np.quantile(x, [0.2, 0.4, 0.6, 0.8]).searchsorted(x)
            counts = np.bincount(cells)
            sizes = np.bincount(cells, abs(residuals.values))[counts > 0] / counts[counts > 0]
            ratio = sizes.max() / max(sizes.min(), 1e-3 * sizes.max())
            statement = (
                f"The noise changes about {ratio:.2g}-fold with {variables[0].label}, so the band is too narrow "
                "where the noise is high, and too wide where it is low."
            )
            remedy = 'sigma="auto"' if residuals.model is None else f'sigma="{formula.text}"'
            yield Finding("uneven noise", ratio > 1.5, statement, remedy)


def is_plainly_uneven(residuals: Residuals) -> list[Expression]:
    """The predictors along which a finished fit's noise changes by enough to be worth a word."""
    frame = residuals.frame
    return uneven_along(frame.schema.formula, frame.columns, residuals.values, least=0.1, doubt=1.5)


def _has_used_up_a_surface(mode: Mode) -> bool:
    """Whether a surface is all but unpenalized on its largest basis. Its residuals are then the basis's own error."""
    model = mode.model
    terms = model.terms_at(model.sizes)
    surfaces = [term for term in terms if len(term.source.variables) > 1]
    return any(mode.term_edf(term) > 0.9 * term.penalties.shape[1] for term in surfaces)


def _held(noise: NoiseFit, choice: Choice) -> Choice:
    """Under a noise curve that has already been fitted."""
    mode = mode_near(choice.mode, choice.model.on(choice.model.rows.changed(partial(_weighted, noise.curve))))
    return replace(choice, mode=mode, noise=replace(noise, even=choice.model))


def _weighted(curve: NoiseCurve, frame: Frame) -> Frame:
    return frame.weighted(frame.weights / curve.variances(frame.columns, frame.n))


def _fitted(mode: Mode, formula: Formula, tolerance: float) -> NoiseFit:
    if mode.model.is_in_memory:
        return fit_noise_curve(mode, formula, tolerance)[1]
    return fit_noise_curve_by_sums(mode, formula, tolerance)


def _residuals_at(mode: Mode, rows: Array, columns: Columns) -> Array:
    frame = mode.model.frame
    fitted = mode.model.layout.times(columns, len(rows), mode.coefficients) + frame.schema.offset(columns)
    return (frame.response[rows] - fitted) * (1 if frame.used.weights is None else np.sqrt(frame.used.weights[rows]))
