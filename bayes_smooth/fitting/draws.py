"""A Bayesian fit's draws, under the names and in the units of the user."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import whole_number
from bayes_smooth.fitting.curve import Curve
from bayes_smooth.fitting.mixed_form import check_size
from bayes_smooth.fitting.spline_smoother import SplineSmoother
from bayes_smooth.model.frame import Points
from bayes_smooth.model.layout import PARAMETRIC
from bayes_smooth.model.parts import effect_rows, part_rows
from bayes_smooth.posterior.priors import draw_log_lam
from bayes_smooth.posterior.types import CHAINS


def smoothness(smoother: SplineSmoother) -> Any:
    import pandas as pd

    layout, draws, edf = smoother.layout, smoother.posterior.draws, smoother.posterior.edf_draws()
    table = {"edf": edf.sum(1), **_shapes(smoother)}
    table |= {f"edf {term.label}": edf[:, layout.places[term.label]].sum(1) for term in layout.owners}
    table |= {
        f"lam {label}": np.exp(values) for label, values in zip(layout.penalty_labels, draws.log_lam.T, strict=True)
    }
    return pd.DataFrame(table)


def prior_curves(smoother: SplineSmoother, curve: Curve, x: Any, count: int, seed: int) -> Array:
    layout, rng, rows = smoother.layout, np.random.default_rng(whole_number("seed", seed, 0, 2**63)), curve.rows(x)
    log_lam = np.tile(smoother.posterior.log_lam, (count, 1))
    for at, (term, prior) in enumerate(zip(layout.owners, smoother.training.priors, strict=True)):
        if term.lam is None and term.df is None:
            log_lam[:, at] = draw_log_lam(prior, count, rng)
    matrix = part_rows(smoother.schema, layout, curve.part, rows.columns, rows.count)
    precision = np.exp(log_lam) @ layout.penalties[:, : matrix.shape[1]]
    coefficients = rng.standard_normal(precision.shape) / np.sqrt(np.where(precision > 0, precision, np.inf))
    return rows.spread(matrix @ coefficients.T).T


def for_arviz(smoother: SplineSmoother) -> Any:
    """Each curve is given at eleven points across its range, and each surface at eleven of the observed rows."""
    from bayes_smooth.integrations.arviz import Variable, to_arviz

    schema, layout, draws, model = smoother.schema, smoother.layout, smoother.posterior.draws, smoother.training.model
    family, frame, count = schema.family, model.frame, len(draws.coefficients)
    check_size("The log-likelihood", count, model.n, "Fit with fewer draws, as in method=Bayes(draws=1000).")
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
    if free := [at for at, term in enumerate(layout.owners) if term.lam is None and term.df is None]:
        posterior["log_lam"] = Variable(draws.log_lam[:, free], "term", [layout.penalty_labels[at] for at in free])

    eta, shape = smoother.draws(frame.used, None), draws.shape.T[..., None]
    rows = np.arange(model.n) if frame.used.present is None else np.flatnonzero(frame.used.present)
    rng, response = (
        np.random.default_rng([getattr(smoother.posterior, "seed", 0), 1]),
        str(schema.formula.response and schema.formula.response.label),
    )
    log_likelihood = family.log_density(frame.response, eta, model.weights, shape)
    replicates = family.simulate(family.mean(eta), model.weights, shape, rng)
    chains = smoother.sampling.chains if smoother.sampling else CHAINS
    return to_arviz(posterior, response, rows, frame.response, log_likelihood, replicates, chains)


def _shapes(smoother: SplineSmoother) -> dict[str, Array]:
    values = np.exp(smoother.posterior.draws.shape.T)
    return {shape.name: row for shape, row in zip(smoother.schema.family.shapes, values, strict=True)}
