"""What a spline fit's summary says in words, and what it warns of."""

import math
from typing import Any

import numpy as np

from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.results.spline_smoother import SplineSmoother


def remarks(smoother: SplineSmoother, was_noise_asked: bool) -> tuple[str, ...]:
    said, pilot, noise = [], smoother.training.pilot, smoother.noise
    if smoother.sampling is not None:
        said.append(str(smoother.sampling))
    elif smoother.method == "bayes":
        is_blend = isinstance(smoother.posterior, Blend) and smoother.serial is None
        orders = is_blend and all(term.profile is None for term in smoother.layout.dense)
        said.append(f"The posterior is averaged over λ{' and the order of the penalty' * orders}, with no sampling.")
    elif smoother.layout.owners:
        said.append("The bands take λ as known, so they are somewhat too narrow.")
    if noise is not None:
        low, high = (smoother.sigma * math.exp(end) for end in pilot.noise.curve.limits)
        lead = "The noise is modelled" if was_noise_asked else "The noise is uneven, so it is modelled"
        held = " The bands take that fit as known." * (smoother.method in BAYESIAN and not noise.is_sampled)
        said.append(f"{lead} as log σ {noise.formula.text}: its sd runs from {low:.3g} to {high:.3g}.{held}")
    if (serial := smoother.serial) is not None:
        time, series = smoother.schema.serial[0], pilot.serial.series
        interval = "" if np.isnan(serial.lower) else f" (95% interval {serial.lower:.3g} to {serial.upper:.3g})"
        within = f", within {' and '.join(_name(smoother, key) for key in series.groups)}" if series.groups else ""
        said.append(f"The errors are AR(1) in {time}{within}, with ρ = {serial.rho:.3g}{interval}.")
        if not math.isclose(series.unit, 1):
            unit = "unit" if smoother.schema.extras[time].kind.name == "number" else "day"
            near = float(series.correlation(serial.number, 1.0))
            said[-1] += (
                f" That is across one {unit}. Rows {series.unit:.3g} {unit}s apart have a correlation of {near:.2f}."
            )
    for term in smoother.layout.dense:
        if term.profile is not None:
            is_averaged = isinstance(smoother.posterior, Blend) and serial is None
            said.append(
                f"{term.label} is adaptive: its penalty varies {math.exp(np.ptp(term.profile)):,.0f}-fold along the "
                f"curve. The bands {'average over that profile' if is_averaged else 'take that profile as known'}."
            )
    return tuple(said)


def doubts(smoother: SplineSmoother) -> tuple[str, ...]:
    found, pilot = [], smoother.training.pilot
    if smoother.sampling is not None and smoother.sampling.trouble:
        found.append(
            f"The sampler did not converge: {smoother.sampling.trouble}. The data may say little about that term. "
            "Give it a tighter prior or a smaller k, or remove it."
        )
    elif smoother.noise is not None and not smoother.noise.converged:
        found.append('The model for the noise did not converge. Give it a smaller k, or use sigma="constant".')
    elif not smoother.converged:
        found.append(f'The search for λ by {smoother.method} did not converge. Use fewer terms, or method="bayes".')
    if separated := pilot.likelihood[1]:
        found.append(
            f"The unpenalized terms predict {separated:,} rows perfectly (separation), so a weak prior keeps their "
            "coefficients finite. Those coefficients' sizes reflect that prior: only their direction is evidence."
        )
    elif pilot.likelihood[0] and pilot.solution.point.likelihood is not pilot.likelihood[0]:
        found.append(
            "The curves predict every outcome perfectly (separation), so a weak prior keeps them finite. Their height "
            "reflects that prior: only their sign is evidence."
        )
    could_interpolate = smoother.method not in (*BAYESIAN, "reml") and len(smoother.posterior.mean) >= smoother.n - 1
    if could_interpolate and smoother.layout.has_free_lam and smoother.edf > smoother.n - 1:
        found.append(f'{smoother.method} chose to pass through every point. Lower k, or use method="bayes".')
    return tuple(found)


def _name(smoother: Any, key: str) -> str:
    return (smoother.schema.extras | smoother.schema.predictors)[key].name
