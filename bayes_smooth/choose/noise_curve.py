"""A smooth model for log σ, fitted by REML (Smyth 2002)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.choose.noise_scoring import MOST_SWEEPS, Rules, Scoring, chooser_for, noise_sweep
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Gaussian
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns
from bayes_smooth.formula.parameters import checked_for
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.building import model_from
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.nearby import mode_near
from bayes_smooth.terms.layout import Layout
from bayes_smooth.terms.predictors import NOISE_SHARE as NOISE_SHARE
from bayes_smooth.terms.predictors import noise_knots as noise_knots
from bayes_smooth.terms.predictors import plan_beside

# The root mean square change in log σ at which its fit stops: for a posterior or a test, and for a reported estimate.
ROUGH_TOLERANCE, FINE_TOLERANCE = 0.03, 0.001
# The greatest σ(x) that the data can support, as a multiple of their largest residual.
_LOUDEST = 3.0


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
    model: Model
    log_lam: Array
    even: Model


def fit_noise_curve(mode: Mode, formula: Formula, tolerance: float) -> tuple[Mode, NoiseFit]:
    """Alternate between the mean, with the noise as weights, and Fisher scoring for log σ on the residuals.

    Allowing for each row's leverage makes the fixed point that of the restricted likelihood.
    """
    even, model = mode.model, noise_model(mode.model.frame, formula, mode.model.layout)
    weights, choose, failures = even.sample.weights, chooser_for(model, tolerance), 0
    state = Scoring(np.zeros(model.layout.penalty.size), np.zeros(even.n))
    for sweep in range(MOST_SWEEPS):
        nu = math.exp(mode.shape[1]) if even.family.has_heavy_tails else None
        rules, room = Rules(tolerance, even.frame.schema.noise is None, nu), np.maximum(1 - mode.leverage, 0)
        if not room.sum() > 1e-6:
            raise SmoothError(
                "The curve passes through every row, which leaves nothing to model the noise from. "
                'Add rows, lower k, or use sigma="constant".'
            )
        state = noise_sweep(sweep, state, _squares(mode), room, model.sample.design, choose, rules)
        reweighted = even.on(even.frame.weighted(weights * np.exp(-2 * state.log_sd)))
        mode = mode_near(mode, reweighted) if sweep else best_mode(reweighted)
        # Each search for a Student mean that fails is slow, and after a few the sweeps will not settle.
        failures += even.family.has_heavy_tails and not mode.converged
        if (converged := bool(state.moved < tolerance)) or failures > 4:
            break
    return mode, noise_fit(model, state, even, converged)


def has_run_away(log_sd: Array, even_residuals: Array, dispersion: Any) -> Any:
    """Whether a noise curve is somewhere far louder than any residual of the fit with even noise.

    That happens when the residuals are a basis's own error and not noise: the less weight a row gets, the worse it is
    fitted. `dispersion` is σ² under the curve. Leading axes are curves.
    """
    return (np.exp(2 * log_sd) * dispersion).max(-1) > _LOUDEST**2 * (even_residuals**2).max(-1)


def noise_fit(model: Model, state: Scoring, even: Model, converged: bool) -> NoiseFit:
    precision = model.layout.penalty.at(state.log_lam)
    factor = model.sums.gram.scaled(state.strength.item()).plus_penalty(precision).factor()
    spread = factor.colour(np.eye(len(state.coefficients)))
    formula, limits = model.frame.schema.formula, (float(state.log_sd.min()), float(state.log_sd.max()))
    curve = NoiseCurve(formula, model.layout, state.coefficients, spread, limits, converged=converged)
    return NoiseFit(curve, model, state.log_lam, even)


def _squares(mode: Mode) -> Array:
    """Each row's squared error, over its variance."""
    sample = mode.model.sample
    if mode.model.family.is_least_squares:
        return mode.residuals**2 / mode.dispersion()
    return sample.weights * sample.residuals(mode.coefficients) ** 2 / mode.dispersion()


def noise_model(frame: Frame, formula: Formula, mean: Layout) -> Model:
    """The columns and penalties of log σ at these rows, beside those of the `mean`."""
    if any(call.options.get("df") for call in checked_for("sigma", formula).smooths):
        raise SmoothError("A formula for sigma takes no df. Remove that.")
    schema = replace(frame.schema, formula=formula, family=Gaussian(), predictors=frame.schema.known_columns)
    rows = Points(frame.columns, frame.n)
    own = Frame(schema, rows, np.zeros(frame.n), rows)
    layout, positions = plan_beside(own, mean)
    return replace(model_from(own, layout), positions=positions)
