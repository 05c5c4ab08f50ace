"""A Bayesian fit's draws, under the names and in the units of the user."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import checked_seed
from bayes_smooth.core.sizes import check_size
from bayes_smooth.posterior.priors import draw_log_lam
from bayes_smooth.results.components import correlated_draws
from bayes_smooth.results.curve import Curve
from bayes_smooth.results.curve_rows import curve_rows
from bayes_smooth.results.spline_smoother import SplineSmoother


def smoothness(smoother: SplineSmoother) -> Any:
    """A row for each draw: the total edf, the shapes, and each term's edf and λ."""
    import pandas as pd

    layout, log_lam = smoother.layout, smoother.posterior.without_levels.draws.log_lam
    labels = list(dict.fromkeys(term.label for term in layout.owners))
    membership = np.zeros((layout.penalty.size, 1 + len(labels)))
    for at, place in enumerate([slice(None), *map(layout.places.get, labels)]):
        membership[place, at] = 1
    total, *each = smoother.posterior.edf_draws(membership).T
    table = {"edf": total, **shape_draws(smoother)} | {
        f"edf {label}": edf for label, edf in zip(labels, each, strict=True)
    }
    table |= {
        f"lam {layout.penalty_labels[at]}": np.exp(log_lam[:, at]) for at in np.flatnonzero(~layout.penalty.is_tilt)
    }
    table |= {" ".join(name): values for name, values in correlated_draws(smoother).items()}
    return pd.DataFrame(table)


def prior_curves(smoother: SplineSmoother, curve: Curve, x: Any, count: int, seed: int) -> Array:
    """Draws from the prior of a curve's penalized part, in units of σ: shape (count, points)."""
    layout, rng, rows = smoother.layout, np.random.default_rng(checked_seed(seed)), curve.rows(x)
    width = layout.transform.shape[1]
    check_size("The curves", count, rows.given_count, "Ask for fewer curves or points.")
    check_size("The curves' coefficients", count, width, "Ask for fewer curves.")
    log_lam = np.tile(smoother.posterior.log_lam, (count, 1))
    for at, (term, prior) in enumerate(zip(layout.owners, smoother.priors, strict=True)):
        if term.is_free:
            log_lam[:, at] = draw_log_lam(prior, count, rng)
    precision = np.exp(log_lam) @ layout.penalty.diagonals[:, :width]
    coefficients = rng.standard_normal(precision.shape) / np.sqrt(np.where(precision > 0, precision, np.inf))
    matrices = (
        curve_rows(smoother.schema, layout, curve.quantity, some.columns, some.count) for some in rows.batches(width)
    )
    return rows.spread(np.vstack([matrix @ coefficients.T for matrix in matrices])).T


def shape_draws(smoother: SplineSmoother) -> dict[str, Array]:
    """The draws of σ or the family's other shapes, and of an AR(1) correlation, by name."""
    draws = smoother.posterior.without_levels.draws
    found = smoother.family.constrained(draws.shape.T)
    if draws.serial is None or (serial := smoother.serial) is None:
        return found
    return found | {"rho": np.interp(draws.serial, serial.numbers, serial.rhos)}
