"""Backfitting and local scoring. The fixed point is solved for directly, which also gives exact standard errors.

With e the working residuals and θ the coefficients, a parametric or spline term satisfies XᵀWe = λDθ. A local term's
curve is the smooth of its partial residuals, which is A XᵀWe = (I − M)θ. As in Hastie and Tibshirani's modified
backfitting, the local terms' straight lines are fitted with the parametric terms.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.local.additive import Additive
from bayes_smooth.local.fit import REWEIGHTINGS, RowFit
from bayes_smooth.local.likelihood import Likelihood, NotConverged
from bayes_smooth.local.windows import Window

Item = TypeVar("Item")

ITERATIONS = 40


@dataclass(frozen=True)
class Backfit(RowFit):
    """`operator` is H, with θ = H XᵀWz for the working responses z and the `weights` W; `gram` is XᵀWX."""

    model: Additive
    windows: tuple[Window, ...]
    lam: np.ndarray
    weights: np.ndarray
    gram: np.ndarray
    cross: np.ndarray
    operator: np.ndarray

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self.operator @ self.cross

    @cached_property
    def eta(self) -> np.ndarray:
        return self.model.design.times(self.coefficients) + self.model.offset

    @cached_property
    def shares(self) -> np.ndarray:
        """Each coefficient's part of the edf."""
        return np.vecdot(self.operator, self.gram)

    @cached_property
    def edf(self) -> float:
        return float(self.shares.sum())

    @cached_property
    def rows(self) -> np.ndarray:
        spread, values = self.sandwich(None), np.empty((2, len(self.sample)))
        for rows in chunks(len(self.sample), len(self.cross)):
            x = self.model.design.rows(rows).transposed_matrix().T
            values[:, rows] = np.vecdot(x @ spread, x), np.vecdot(x @ self.operator, x)
        return np.stack([self.eta, np.sqrt(np.abs(values[0])), values[1] * self.working[1] / self.sample.weights])

    def term_edf(self, label: str) -> float:
        return float(self.shares[self.model.layout.places[label]].sum())

    def sandwich(self, noise: np.ndarray | None, prior: bool = False) -> np.ndarray:
        """The covariance of θ over σ². With `prior`, spline terms allow for their bias as a spline fit does."""
        factors = [factor for factor in (noise, self.robustness) if factor is not None]
        meat = self.model.gram(self.weights * np.prod(factors, axis=0)) if factors else self.gram
        if prior:
            meat = meat + np.diag(_precision(self.model, self.lam, self.gram))
        return self.operator @ meat @ self.operator.T

    def corrected(self) -> "Backfit":
        """One scoring step with each local polynomial raised in degree, to take out its leading bias."""
        return Scoring(self, self.cross).solve(self.windows, self.lam, corrected=True)


class Scoring:
    """The linear equations at one fit's working weights, for any smoothness."""

    def __init__(self, base: Backfit, cross: np.ndarray) -> None:
        self.base, self.cross = base, cross
        self.blocks: dict[tuple[int, float], tuple[np.ndarray, np.ndarray]] = {}

    def solve(self, windows: tuple[Window, ...], lam: np.ndarray, corrected: bool = False) -> Backfit:
        base, model = self.base, self.base.model
        precision = _precision(model, lam, base.gram)
        left = np.diag(1 / (base.gram.diagonal() + precision + 1e-300))
        right = left * precision
        for index, (term, window) in enumerate(zip(model.terms, windows, strict=True)):
            if (key := (index, window.size)) not in self.blocks:
                self.blocks[key] = term.operators(window, base.weights, corrected)
            own = model.smoothed(term)
            left[own, own], right[own, own] = self.blocks[key][0], np.eye(own.stop - own.start) - self.blocks[key][1]
        # The ridge shares a curve out between terms that could each hold it.
        operator = np.linalg.solve(left @ base.gram + right + 1e-11 * np.eye(len(left)), left)
        fit = replace(base, windows=windows, lam=lam, cross=self.cross, operator=operator)
        if not corrected and not 0.999 < fit.edf < len(fit.sample) + 0.001:
            raise NotConverged(
                "Backfitting has no stable solution, because the terms can stand in for each other in these rows. "
                "Use wider windows or fewer terms."
            )
        return fit


def _precision(model: Additive, lam: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return np.minimum(np.minimum(lam, 1e200) @ model.layout.penalties, 1e12 * gram.diagonal().max())


def replaced(items: tuple[Item, ...], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def converged_fit(model: Additive, likelihood: Likelihood, windows: tuple[Window, ...], lam: np.ndarray) -> Backfit:
    """The fit at a given smoothness, with robust iterations if any local term asks for them."""
    try:
        fit = _local_scoring(model, likelihood, windows, lam, None, 0)
    except NotConverged:
        if likelihood.family.has_dispersion:
            raise
        # Under separation there is no finite fit, until each term gains an event at the overall mean.
        return _local_scoring(model, likelihood, windows, lam, None, len(model.layout.terms))
    for _ in range(REWEIGHTINGS * any(term.request.robust for term in model.terms)):
        if (robustness := fit.bisquare()) is None:
            break
        fit = _local_scoring(model, likelihood, windows, lam, robustness, 0)
    return fit


def _local_scoring(
    model: Additive,
    likelihood: Likelihood,
    windows: tuple[Window, ...],
    lam: np.ndarray,
    robustness: np.ndarray | None,
    events: int,
) -> Backfit:
    sample, family = model.sample, likelihood.family
    prior_weights = sample.weights if robustness is None else sample.weights * robustness
    y = likelihood.shrunk(sample.y, sample.weights.sum(), events) if events else sample.y
    eta = y if family.is_linear else family.predictor((y.clip(min=0) + likelihood.anchor) / 2)
    rate, previous = 1.0, 0 * y
    for _ in range(ITERATIONS * (4 if events or family.has_dispersion else 1)):
        response, information = likelihood.working(y, eta)
        weights = information * prior_weights
        gram, cross = model.gram(weights), model.design.transpose_times(weights * (response - model.offset))
        base = Backfit(sample, likelihood, robustness, model, windows, lam, weights, gram, cross, operator=gram)
        fit = Scoring(base, cross).solve(windows, lam)
        step, unit = fit.eta - eta, 1 if family.link not in ("identity", "inverse") else np.abs(eta).max()
        if family.is_linear or np.abs(step).max() < 1e-5 * unit:
            return fit
        # A step that turns back on the last one is damped, and so is a long one.
        rate = rate / 2 if weights @ (step * (previous + 0.6 * step)) < 0 else min(1.3 * rate, 1)
        eta, previous = eta + step * rate / max(1, np.sqrt(np.average(step**2, weights=weights)) / unit), step
    raise NotConverged(
        f"Local scoring found no {family.name} fit. Use wider windows, fewer terms, or s() in place of lo()."
    )
