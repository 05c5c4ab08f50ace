"""A Bayesian fit's draws, under the names and in the units of the user."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.errors import SmoothError, whole_number
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.posterior.interface import CHAINS
from bayes_smooth.posterior.marginals import Band, student_quantile
from bayes_smooth.posterior.priors import draw_log_lam
from bayes_smooth.results.curve import Curve, given_count
from bayes_smooth.results.mixed_form import check_size
from bayes_smooth.results.parts import effect_rows, part_rows
from bayes_smooth.results.replicates import log_likelihood, new_response
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.terms.layout import PARAMETRIC


def smoothness(smoother: SplineSmoother) -> Any:
    import pandas as pd

    layout, draws, edf = smoother.layout, smoother.parameter_draws, smoother.posterior.edf_draws()
    table = {"edf": edf.sum(1), **_shapes(smoother)}
    table |= {f"edf {term.label}": edf[:, layout.places[term.label]].sum(1) for term in layout.owners}
    table |= {
        f"lam {label}": np.exp(values) for label, values in zip(layout.penalty_labels, draws.log_lam.T, strict=True)
    }
    return pd.DataFrame(table)


def prior_curves(smoother: SplineSmoother, curve: Curve, x: Any, count: int, seed: int) -> Array:
    layout, rng, rows = smoother.layout, np.random.default_rng(whole_number("seed", seed, 0, 2**63)), curve.rows(x)
    width = layout.transform.shape[1]
    check_size("The curves", count, given_count(rows), "Ask for fewer curves or points.")
    check_size("The curves' coefficients", count, width, "Ask for fewer curves.")
    log_lam = np.tile(smoother.posterior.log_lam, (count, 1))
    for at, (term, prior) in enumerate(zip(layout.owners, smoother.priors, strict=True)):
        if term.is_free:
            log_lam[:, at] = draw_log_lam(prior, count, rng)
    precision = np.exp(log_lam) @ layout.penalty.diagonals[:, :width]
    coefficients = rng.standard_normal(precision.shape) / np.sqrt(np.where(precision > 0, precision, np.inf))
    matrices = (
        part_rows(smoother.schema, layout, curve.part, some.columns, some.count) for some in rows.batches(width)
    )
    return rows.spread(np.vstack([matrix @ coefficients.T for matrix in matrices])).T


def for_arviz(frame: Frame, smoother: SplineSmoother) -> Any:
    """Each curve is given at eleven points across its range, and each surface at eleven of the observed rows."""
    from bayes_smooth.integrations.arviz import Variable, to_arviz

    schema, layout, model, count = smoother.schema, smoother.layout, smoother.training.model, smoother.draw_count
    check_size("The log-likelihood", count, model.n, "Fit with fewer draws, as in method=Bayes(draws=1000).")
    family, draws = schema.family, smoother.parameter_draws
    posterior = {name: Variable(values) for name, values in _shapes(smoother).items()}
    for label in [PARAMETRIC] + [term.label for term in layout.terms[1:] if term.label not in smoother.curves]:
        names, rows = effect_rows(schema, layout, label)
        name, dimension = ("coefficients", "coefficient") if label == PARAMETRIC else (label, f"{label} level")
        if names:
            posterior[name] = Variable(rows.times(draws.coefficients), dimension, [str(one) for one in names])
    for label, keys in smoother.curves.items():
        chosen = np.unique(np.linspace(0, model.n - 1, 11).astype(int))
        columns, labels = {key: frame.columns[key][chosen] for key in keys}, chosen
        if len(keys) == 1:
            predictor = schema.predictors[keys[0]]
            columns = {keys[0]: np.linspace(predictor.low, predictor.high, 11)}
            labels = predictor.kind.restore(columns[keys[0]])
        points = Points(columns, len(labels))
        matrix = layout.part(layout.term(label), points.columns, points.count)
        posterior[label] = Variable(draws.coefficients[:, : matrix.shape[1]] @ matrix.T, f"{label} at", labels)
    if free := [at for at, term in enumerate(layout.owners) if term.is_free]:
        posterior["log_lam"] = Variable(draws.log_lam[:, free], "term", [layout.penalty_labels[at] for at in free])

    eta, shape = smoother.draws(frame.used, None), draws.shape.T[..., None]
    used = np.arange(model.n) if frame.used.present is None else np.flatnonzero(frame.used.present)
    rng = np.random.default_rng([smoother.posterior.seed, 1])
    response = str(schema.formula.response and schema.formula.response.label)
    weights = np.broadcast_to(frame.weights / smoother.noise_variances(frame.used), eta.shape)
    densities, replicates = np.empty((2, *eta.shape))
    for some in chunks(count, model.n):
        noise = weights[some], shape[:, some], None if draws.serial is None else draws.serial[some]
        densities[some] = log_likelihood(frame, eta[some], *noise)
        replicates[some] = new_response(frame, family.mean(eta[some]), *noise, rng)
    chains = smoother.sampling.chains if smoother.sampling else CHAINS
    return to_arviz(posterior, response, used, frame.response, densities, replicates, chains)


def noise_band(smoother: SplineSmoother, rows: Points, level: float) -> Band:
    """Log-normal, with the spread of the noise curve and that of σ itself."""
    if not smoother.schema.family.has_dispersion:
        raise SmoothError(f"The {smoother.schema.family.name} family has no noise level apart from its mean.")
    noise = smoother.noise
    if noise is None:
        log_ratio, se = np.zeros((2, rows.count))
    else:
        log_ratio, se = joined(noise.log_ratio(some.columns, some.count) for some in rows.batches(16))
    # A fitted curve's intercept already carries the doubt about σ.
    if noise is None or noise.is_sampled:
        se = np.hypot(se, smoother.parameter_draws.shape[:, 0].std())
    estimate = smoother.sigma * np.exp(log_ratio)
    reach = np.exp(np.minimum(student_quantile(np.inf, (1 + level) / 2) * se, 50))
    return Band(estimate, estimate * se, estimate / reach, estimate * reach)


def _shapes(smoother: SplineSmoother) -> dict[str, Array]:
    draws = smoother.posterior.draws
    found = {shape.name: np.exp(row) for shape, row in zip(smoother.schema.family.shapes, draws.shape.T, strict=True)}
    serial = None if draws.serial is None else smoother.training.choice.serial
    return found if serial is None else found | {"rho": serial.series.rho(draws.serial)}
