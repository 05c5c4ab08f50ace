"""What a spline fit's summary says in words, and what it warns of."""

import math
from collections import defaultdict

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.choose.policy import step_remarks
from bayes_smooth.choose.profiles import is_penalty_open
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Quantile
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.posterior.shaped import Shaped
from bayes_smooth.results.noise_remarks import noise_remarks
from bayes_smooth.results.spline_smoother import SplineSmoother


def remarks(smoother: SplineSmoother, stated: Schema) -> tuple[str, ...]:
    """How the fit was made, what was left to the data, and what they called for. `stated` is the call's schema."""
    choice, average, noise = smoother.training.choice, smoother.training.inferred.average, smoother.noise
    said, was_noise_asked = [], smoother.schema.noise is not None
    if smoother.sampling is not None:
        said.append(str(smoother.sampling))
    elif smoother.method == "bayes":
        over = ["λ"] * smoother.layout.has_free_lam + ([average.over] if average and average.over else [])
        over += ["the correlation"] * (average is None and smoother.serial is not None)
        listed = " and ".join(over)
        listed = listed.replace(" and ", ", ", listed.count(" and ") - 1)
        said += [f"The posterior is averaged over {listed}, with no sampling."] * bool(over)
    elif smoother.layout.owners:
        said.append("The bands take λ as known, so they are somewhat too narrow.")
    said += _left_to_the_data(choice)
    said += step_remarks(choice)
    for one in smoother.posterior.constraints if isinstance(smoother.posterior, Shaped) else ():
        said.append(f"{one.label} is {' and '.join(one.cone.shapes)}, in the estimate and in every draw.")
    if noise is not None:
        low, high = (smoother.sigma * math.exp(end) for end in (choice.noise.curve if choice.noise else noise).limits)
        lead = "The noise is modelled" if was_noise_asked else "The noise is uneven, so it is modelled"
        held = " The bands take that fit as known." * (smoother.method in BAYESIAN and not noise.is_sampled)
        said.append(f"{lead} as log σ {noise.formula.text}: its sd runs from {low:.3g} to {high:.3g}.{held}")
    serial = choice.serial
    said += noise_remarks(smoother, stated)
    for term in smoother.layout.dense:
        if term.profile is not None:
            is_averaged = average is not None and len(average.integrals) > 1 and serial is None
            said.append(
                f"{term.label} is adaptive: its penalty varies {math.exp(np.ptp(term.profile)):,.0f}-fold along the "
                f"curve. The bands {'average over that profile' if is_averaged else 'take that profile as known'}."
            )
    return tuple(said)


def _left_to_the_data(choice: Choice) -> list[str]:
    """One sentence on what the call did not settle about each smooth."""
    model, settings, alike = choice.model, choice.settings, defaultdict[str, dict[str, None]](dict)
    for term in map(model.layout.term, model.positions):
        call = model.call_of(term)
        is_open = is_penalty_open(model, term, settings)
        left = ["λ"] * term.is_free + ["the size of the basis"] * (model.positions[term.label] in model.sizes)
        left += ["whether the penalty varies"] * (is_open and call.options.get("adaptive") is None)
        alike[", ".join(left) or "nothing"][call.label] = None
    each = [f"in {', '.join(labels)}: {left}" for left, labels in alike.items()]
    return [f"Left to the data {'; '.join(each)}."] * bool(each)


def doubts(smoother: SplineSmoother) -> tuple[str, ...]:
    """What the fit warns of."""
    found, mode = [], smoother.training.choice.mode
    if smoother.sampling is not None and smoother.sampling.trouble:
        found.append(
            f"The sampler did not converge: {smoother.sampling.trouble}. The data may say little about that term. "
            "Give it a tighter prior or a smaller k, remove it, or ask for more draws."
        )
    elif smoother.noise is not None and not smoother.noise.converged:
        found.append('The model for the noise did not converge. Give it a smaller k, or use sigma="constant".')
    elif (linearised := smoother.training.choice.linearised) is not None and not linearised.converged:
        if isinstance(smoother.family, Quantile):
            found.append("The quantile curve did not converge. Use a less extreme share, or fewer terms.")
        else:
            found.append("The fit under correlated errors did not converge. Leave ar out, or transform the response.")
    elif not smoother.converged:
        found.append(f'The search for λ by {smoother.method} did not converge. Use fewer terms, or method="bayes".')
    if isinstance(mode, LaplaceMode) and (separated := mode.separated):
        found.append(
            f"The unpenalized terms predict {separated:,} rows perfectly (separation), so a weak prior keeps their "
            "coefficients finite. Those coefficients' sizes reflect that prior: only their direction is evidence."
        )
    elif isinstance(mode, LaplaceMode) and mode.is_softened:
        found.append(
            "The curves predict every outcome perfectly (separation), so a weak prior keeps them finite. Their height "
            "reflects that prior: only their sign is evidence."
        )
    could_interpolate = smoother.method not in (*BAYESIAN, "reml") and len(smoother.posterior.mean) >= smoother.n - 1
    if could_interpolate and smoother.layout.has_free_lam and smoother.edf > smoother.n - 1:
        found.append(f'{smoother.method} chose to pass through every point. Lower k, or use method="bayes".')
    return tuple(found)
