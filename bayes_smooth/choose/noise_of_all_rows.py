"""Uneven noise: the sample's curve for log σ, brought to all the rows by one step of Fisher scoring."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.choose.noise_curve import NOISE_SHARE, NoiseFit, noise_fit, noise_knots
from bayes_smooth.choose.noise_scoring import Rules, Scoring, chooser_for, trust_in
from bayes_smooth.modes.building import rotated
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.terms.planning import plan


def on_all_rows(start: NoiseFit, even: Pilot, tolerance: float) -> NoiseFit:
    """One pass, over the residuals of the `even` fit. The sample is so large that one step leaves next to nothing."""
    curve, fitted, inverse, dispersion = start.curve, even.coefficients, even.inverse, even.dispersion
    frame, rules = replace(even.model.frame, schema=start.model.frame.schema), Rules(tolerance, is_cautious=True)
    sizes = dict.fromkeys(range(len(curve.formula.smooths)), noise_knots(frame.n))
    raw, _, positions = plan(frame, sizes, NOISE_SHARE, blocks=False)

    def sums(rows: Model) -> tuple[Any, ...]:
        design, variances = raw.raw_design(rows.frame.columns, rows.n), curve.variances(rows.frame.columns, rows.n)
        squares = rows.weights * (rows.frame.response - rows.predictor(fitted)) ** 2 / (dispersion * variances)
        room = np.maximum(1 - rows.weights * rows.design.quadratic(inverse), 0)
        totals = np.array([one.sum() for one in (room, squares, squares**2, variances)])
        score, before = design.transpose_times(squares - room), design.transpose_times(np.log(variances) / 2)
        return design.gram(np.ones(rows.n)), score, before, totals

    raw_gram, score, before, totals = even.model.summed(sums)
    room, second, fourth, variance = totals / frame.n
    layout, gram = rotated(raw, raw_gram, True, even.backend)
    zeros, trust = np.zeros(len(gram.corner)), trust_in(second, fourth)
    sample = start.model.frame
    model = Model(sample, layout, Sums(gram, zeros, 0.0, zeros), {}, positions, None, curve.formula.is_lone_smooth)
    state = Scoring(zeros, zeros, None, np.array([2 * trust * room]))
    cross = (trust * score + state.strength * before) @ layout.transform
    log_lam, _, solve = chooser_for(model, tolerance)(state, cross, 0)
    # σ is the root mean square over all the rows, and the sample tells how much the step changes that.
    coefficients = solve(cross)
    change = np.exp(2 * model.design.times(coefficients)) - curve.variances(sample.columns, sample.n)
    coefficients[0] -= np.log(variance + change.mean()) / 2
    state = Scoring(coefficients, rules.floored(model.design.times(coefficients)), log_lam, state.strength)
    return noise_fit(model, state, start.even, curve.converged)
