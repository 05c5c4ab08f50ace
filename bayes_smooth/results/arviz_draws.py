"""A Bayesian fit's draws, log-likelihood and replicates, laid out for ArviZ."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.core.runs import even_places
from bayes_smooth.core.sizes import check_size
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Cox
from bayes_smooth.posterior.interface import CHAINS
from bayes_smooth.results.coefficients import effect_rows
from bayes_smooth.results.components import correlated_draws
from bayes_smooth.results.draws import shape_draws
from bayes_smooth.results.quantity import PREDICTION
from bayes_smooth.results.replicates import FittedNoise
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.wording import response_label
from bayes_smooth.terms.layout import PARAMETRIC


def for_arviz(frame: Frame, smoother: SplineSmoother) -> Any:
    """Each curve is given at eleven points across its range, and each surface at eleven of the observed rows."""
    from bayes_smooth.integrations.arviz import Variable, to_arviz

    schema, layout, model, count = smoother.schema, smoother.layout, smoother.training.model, smoother.draw_count
    check_size("The log-likelihood", count, model.n, "Fit with fewer draws, as in method=Bayes(draws=1000).")
    family, draws = schema.family, smoother.parameter_draws
    posterior = {name: Variable(values) for name, values in shape_draws(smoother).items()}
    for label in [term.label for term in layout.terms if term.label not in smoother.curves]:
        names, rows = effect_rows(schema, layout, label)
        name, dimension = ("coefficients", "coefficient") if label == PARAMETRIC else (label, f"{label} level")
        if names:
            posterior[name] = Variable(rows.times(draws.coefficients), dimension, [str(one) for one in names])
    for label, keys in smoother.curves.items():
        chosen = even_places(model.n, 11)
        columns, labels = {key: frame.columns[key][chosen] for key in keys}, chosen
        if len(keys) == 1:
            predictor = schema.predictors[keys[0]]
            columns = {keys[0]: np.linspace(predictor.low, predictor.high, 11)}
            labels = predictor.kind.restore(columns[keys[0]])
        points = Points(columns, len(labels))
        matrix = layout.part(layout.term(label), points.columns, points.count)
        posterior[label] = Variable(draws.coefficients[:, : matrix.shape[1]] @ matrix.T, f"{label} at", labels)
    posterior |= {" ".join(name): Variable(values) for name, values in correlated_draws(smoother).items()}
    if free := [at for at, term in enumerate(layout.owners) if term.is_free and not layout.penalty.is_tilt[at]]:
        posterior["log_lam"] = Variable(draws.log_lam[:, free], "term", [layout.penalty_labels[at] for at in free])

    eta, shape = smoother.predictors(frame.used, PREDICTION)[1:], draws.shape.T[..., None]
    used = np.arange(model.n) if frame.used.present is None else np.flatnonzero(frame.used.present)
    rng = np.random.default_rng([smoother.posterior.seed, 1])
    response = response_label(schema)
    weights = np.broadcast_to(frame.weights / smoother.noise_variances(frame.used), (count, model.n))
    (densities, replicates), fitted_noise = np.empty((2, count, model.n)), FittedNoise.of(frame, smoother)
    for some in chunks(count, model.n):
        noise = weights[some], shape[:, some], None if draws.serial is None else draws.serial[some]
        if isinstance(family, Cox):
            # Given the baseline hazard a row is a Poisson count. No law is assumed for new times.
            hazards = np.maximum(model.sample.risk_sets.at(eta[some]).hazards / frame.weights, 1e-300)
            densities[some] = frame.weights * (frame.response * np.log(hazards) - hazards)
            continue
        densities[some] = fitted_noise.log_likelihood(eta[some], *noise)
        replicates[some] = fitted_noise.new_response(family.inverse_link(eta[some]), *noise, rng)
    chains = smoother.sampling.chains if smoother.sampling else CHAINS
    return to_arviz(
        posterior, response, used, frame.response, densities, None if isinstance(family, Cox) else replicates, chains
    )
