"""A fit written out as the mixed model that it is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.sizes import check_size
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.splines.basis import truncated_powers
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline


@dataclass(frozen=True)
class MixedForm:
    """η = Xβ + Zb over the rows used, where the b_k are independent with mean zero and the `variances` given.

    `b` holds the BLUPs (for a Bayesian fit, the posterior means), and `blocks` says which belong to each term. Under
    the ridge penalty Z holds the truncated powers (x − κ_k)₊ᵖ. Under the others its columns run from smooth to rough,
    scaled so that the penalty is Σ b_k². `lam` = σ² / σ_b² and `sigma_b` are numbers if the model has one λ, and
    otherwise dictionaries by label. Of a group's correlated effects, each b is the part that those before it do not
    explain.
    """

    X: Array
    Z: Array
    beta: Array
    b: Array
    variances: Array
    blocks: dict[str, slice]
    sigma: float
    sigma_b: float | dict[str, float]
    lam: float | dict[str, float]


def mixed_form(smoother: SplineSmoother) -> MixedForm:
    model, layout, mean, sigma = smoother.training.model, smoother.layout, smoother.posterior.mean, smoother.sigma
    check_size("The mixed model's columns", len(model.frame.response), len(mean), "Inspect a fit to fewer rows.")
    matrix = layout.design(model.frame.columns, model.n).transposed_matrix().T
    penalty, log_lam = layout.penalty, smoother.posterior.log_lam
    precision, mean = penalty.at(log_lam).diagonal, mean.copy()
    for effects in penalty.correlated:
        # In the sheared coordinates a level's effects are independent.
        shear = effects.shear(log_lam)
        matrix[:, effects.places] = matrix[:, effects.places] @ np.linalg.inv(shear)
        mean[effects.places] = mean[effects.places] @ shear.T
    parametric: Any = layout.dense[0].source
    fixed, random, blocks, done = [parametric.plain(model.frame.columns, model.n).T], [], {}, 0
    for term in layout.terms[1:]:
        place = layout.places[term.label]
        rough = term.penalties.any(0)
        columns, b, variances = matrix[:, place][:, rough], mean[place][rough], sigma**2 / precision[place][rough]
        if len(term.penalties) == 1:
            root = np.sqrt(term.penalties[0, rough])
            columns, b, variances = columns / root, b * root, variances * root**2
        free = matrix[:, place][:, ~rough]
        if isinstance(term.source, Spline) and term.by is None and term.profile is None:
            x = term.source.axis(model.frame.columns)
            free, columns, b = _textbook(term, x, mean[place], free, columns, b)
        fixed.append(free)
        if len(b):
            random.append((columns, b, variances))
            blocks[term.label], done = slice(done, done + len(b)), done + len(b)
    X = np.hstack(fixed)
    Z, b, variances = (np.concatenate(part, -1) for part in zip(*random or [(matrix[:, :0], [], [])], strict=True))
    sizes = np.linalg.norm(X, axis=0)
    beta = np.linalg.lstsq(X / sizes, matrix @ mean - Z @ b)[0] / sizes
    each = zip(layout.penalty_labels, smoother.lam.tolist(), penalty.is_tilt, strict=True)
    lam = {label: value for label, value, is_tilt in each if not is_tilt}
    sigma_b = {label: sigma / math.sqrt(value) if value else math.inf for label, value in lam.items()}
    return MixedForm(
        X=X,
        Z=Z,
        beta=beta,
        b=b,
        variances=variances,
        blocks=blocks,
        sigma=sigma,
        sigma_b=_bare(sigma_b),
        lam=_bare(lam),
    )


def _bare(by_label: dict[str, float]) -> float | dict[str, float]:
    """The one value, if there is only one."""
    return next(iter(by_label.values())) if len(by_label) == 1 else by_label


def _textbook(term: Term, x: Array, coefficients: Array, free: Array, columns: Array, b: Array) -> Any:
    """Plain powers of x for the unpenalized part, and truncated powers under a ridge penalty."""
    basis = term.basis
    style = basis.style
    if style.penalty != "difference" and free.shape[1] == style.free_functions - 1:
        free = x[:, None] ** np.arange(1, style.free_functions)
        if style.penalty == "ridge" and style.basis in ("bspline", "truncated"):
            penalty = basis.penalty()
            b = math.sqrt(penalty.unit) * penalty.root @ (term.transform @ coefficients)
            columns = truncated_powers(x, basis.knots, style.degree)
    return free, columns, b
