"""A curve for log σ over rows in partitions: the sample's, brought to all the rows by one step of Fisher scoring."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.choose.noise_curve import (
    NoiseFit,
    fit_noise_curve,
    noise_fit,
)
from bayes_smooth.choose.noise_scoring import Rules, Scoring, chooser_for, trust_in
from bayes_smooth.formula.calls import Formula
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.building import model_from, rotated
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.terms.predictors import plan_beside


def fit_noise_curve_by_sums(even: Mode, formula: Formula, tolerance: float) -> NoiseFit:
    """One pass, over the residuals of the `even` fit. The sample is so large that one step leaves next to nothing."""
    start = fit_noise_curve(best_mode(model_from(even.model.frame, even.model.layout)), formula, tolerance)[1]
    rules = Rules(tolerance, is_cautious=True)
    curve, fitted, inverse, dispersion = start.curve, even.coefficients, even.inverse, even.dispersion()
    frame: Any = replace(even.model.rows, schema=start.model.frame.schema)  # type: ignore[type-var]
    raw, positions = plan_beside(frame, even.model.layout)

    def sums(rows: Batch) -> tuple[Any, ...]:
        design, variances = (
            raw.raw_design(rows.frame.columns, rows.frame.n),
            curve.variances(rows.frame.columns, rows.frame.n),
        )
        squares = rows.weights * rows.residuals(fitted) ** 2 / (dispersion * variances)
        room = np.maximum(1 - rows.weights * rows.design.quadratic(inverse), 0)
        totals = np.array([one.sum() for one in (room, squares, squares**2, variances)])
        score, before = design.transpose_times(squares - room), design.transpose_times(np.log(variances) / 2)
        return design.gram(np.ones(rows.frame.n)), score, before, totals

    raw_gram, score, before, totals = even.model.summed(sums)
    room, second, fourth, variance = totals / frame.n
    layout, gram = rotated(raw, raw_gram, True)
    zeros, trust = np.zeros(len(gram.corner)), trust_in(second, fourth)
    sample = start.model.frame
    model = Model(
        sample, Batch(sample, layout), Sums(gram, zeros, 0.0, zeros), {}, positions, curve.formula.is_lone_smooth
    )
    state = Scoring(zeros, zeros, None, np.array([2 * trust * room]))
    cross = (trust * score + state.strength * before) @ layout.transform
    log_lam, _, solve = chooser_for(model, rules.tolerance)(state, cross, 0)
    # σ is the root mean square over all the rows, and the sample tells how much the step changes that.
    coefficients = solve(cross)
    change = np.exp(2 * model.sample.design.times(coefficients)) - curve.variances(sample.columns, sample.n)
    coefficients[0] -= np.log(variance + change.mean()) / 2
    state = Scoring(coefficients, rules.floored(model.sample.design.times(coefficients)), log_lam, state.strength)
    return noise_fit(model, state, start.even, curve.converged)
