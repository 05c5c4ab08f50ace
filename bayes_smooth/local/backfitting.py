"""Backfitting and local scoring. The fixed point is solved for directly, which also gives exact standard errors.

With e the working residuals and θ the coefficients, a parametric or spline term satisfies XᵀWe = λDθ. A local term's
curve is the smooth of its partial residuals, which is A XᵀWe = (I − M)θ. As in Hastie and Tibshirani's modified
backfitting, the local terms' straight lines are fitted with the parametric terms.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.local.additive import Additive, quadratic_forms
from bayes_smooth.local.fit import Inflation, RowFit, reweighted
from bayes_smooth.local.likelihood import LocalLikelihood, NotConverged
from bayes_smooth.local.sample import SortedRows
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
    def df_residual(self) -> float:
        gram = self.gram if self.robustness is None else self.model.plain_gram
        return max(len(self.sample) - 2 * self.edf + float(np.vdot(self.independent_sandwich, gram)), 0.0)

    @cached_property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.abs(quadratic_forms(self.model.design, self.independent_sandwich)))

    @cached_property
    def influence(self) -> np.ndarray:
        return quadratic_forms(self.model.design, self.operator) * self.working[1] / self.sample.weights

    @property
    def smoothness(self) -> tuple[float, ...]:
        """The size of each window, and then each λ."""
        return (*(window.size for window in self.windows), *self.lam.tolist())

    def term_edf(self, label: str) -> float:
        return float(self.shares[self.model.layout.places[label]].sum())

    def sandwich(self, noise: np.ndarray | None, prior: bool = False) -> np.ndarray:
        """The covariance of θ over σ². With `prior`, spline terms allow for their bias as a spline fit does."""
        meat = self.meat if noise is None else self._meat(noise, self.likelihood.errors)
        if prior:
            # A λ that was chosen under correlated errors is set against their larger variance.
            meat = meat + np.diag(_precision(self.model, self.lam, self.gram)) * self.inflation.optimism
        return self.operator @ meat @ self.operator.T

    @cached_property
    def independent_sandwich(self) -> np.ndarray:
        """The covariance of θ over σ², were the errors even and independent."""
        return self.operator @ self._meat(None, None) @ self.operator.T

    @cached_property
    def meat(self) -> np.ndarray:
        """The covariance of XᵀWz over σ², under even noise."""
        return self._meat(None, self.likelihood.errors)

    def correlated_inflation(self) -> Inflation:
        independent = self._meat(None, None)
        spread = self.operator.T @ self.gram @ self.operator
        return Inflation(
            optimism=max(float(np.vdot(self.operator, self.meat) / np.vdot(self.operator, independent)), 1.0),
            variance=float(np.vdot(spread, self.meat) / np.vdot(spread, independent)),
        )

    def _meat(self, noise: np.ndarray | None, errors: CorrelatedRows | None) -> np.ndarray:
        factors = [factor for factor in (noise, self.robustness) if factor is not None]
        weights = self.weights * np.prod(factors, axis=0) if factors else self.weights
        independent = self.model.gram(weights) if factors else self.gram
        if errors is None:
            return independent
        design, roots, identity = self.model.design, np.sqrt(weights), np.eye(len(self.gram))
        shared = [
            design.transpose_times(errors.shared_times((design.times(identity[some]) * roots).T).T * roots)
            for some in chunks(len(identity), len(roots), least=8)
        ]
        return (1 - errors.share) * independent + np.vstack(shared)


@dataclass(frozen=True)
class _Step(Backfit):
    """One scoring step from `start`."""

    start: Backfit

    @cached_property
    def meat(self) -> np.ndarray:
        return self.start.meat

    @cached_property
    def deviance(self) -> float:
        """That of least squares needs no pass over the rows, unless the fit is so close that it would cancel away."""
        start = self.start
        if self.likelihood.family.is_least_squares and self.robustness is None:
            move, pull = self.coefficients - start.coefficients, self.cross - self.gram @ start.coefficients
            if (deviance := start.deviance + move @ (self.gram @ move - 2 * pull)) > 1e-6 * start.deviance:
                return float(deviance)
        return self.likelihood.deviance(self.sample.y, self.eta, self.sample.weights)


class WorkingEquations:
    """The linear equations at the working weights and responses of `base`, for any smoothness."""

    def __init__(self, base: Backfit, corrected: bool = False) -> None:
        """If `corrected`, each local polynomial is raised in degree, to take out its leading bias."""
        self.base, self.corrected = base, corrected
        pairs = zip(base.model.terms, base.windows, strict=True)
        self._operators = [term.operators(window, base.weights, corrected) for term, window in pairs]

    def solve(self) -> Backfit:
        """At the smoothness of `base`, whose own operator is not used."""
        return self._checked(replace(self.base, operator=self._operator(self.base.windows, self.base.lam)))

    def step(self, fit: Backfit, index: int, value: float) -> Backfit:
        """At the smoothness of `fit`, with one entry changed."""
        base, smoothness = self.base, replaced(fit.smoothness, index, value)
        windows = tuple(window.resized(size) for window, size in zip(base.windows, smoothness, strict=False))
        lam = np.array(smoothness[len(windows) :])
        common = base.sample, base.likelihood, base.robustness, base.model
        sums = base.weights, base.gram, base.cross
        return self._checked(_Step(*common, windows, lam, *sums, self._operator(windows, lam), base))

    def _operator(self, windows: tuple[Window, ...], lam: np.ndarray) -> np.ndarray:
        model, gram = self.base.model, self.base.gram
        precision = _precision(model, lam, gram)
        left = np.diag(1 / (gram.diagonal() + precision + 1e-300))
        right = left * precision
        for term, operators, window in zip(model.terms, self._operators, windows, strict=True):
            own, (pull, smoothing) = model.smoothed(term), operators(window.size)
            left[own, own], right[own, own] = pull, np.eye(len(smoothing)) - smoothing
        # The ridge shares a curve out between terms that could each hold it.
        return np.linalg.solve(left @ gram + right + 1e-11 * np.eye(len(left)), left)

    def _checked(self, fit: Backfit) -> Backfit:
        if not self.corrected and not 0.999 < fit.edf < len(fit.sample) + 0.001:
            raise NotConverged(
                "Backfitting has no stable solution, because the terms can stand in for each other in these rows. "
                "Use wider windows or fewer terms."
            )
        return fit


def _precision(model: Additive, lam: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return np.minimum(np.minimum(lam, 1e200) @ model.layout.penalty.diagonals, 1e12 * gram.diagonal().max())


def replaced(items: tuple[Item, ...], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def converged_fit(
    model: Additive,
    likelihood: LocalLikelihood,
    windows: tuple[Window, ...],
    lam: np.ndarray,
    near: Backfit | None = None,
    tolerance: float = 1e-5,
) -> Backfit:
    """The fit at a given smoothness, with robust iterations if any local term asks for them.

    Local scoring starts from the fit `near`, if there is one, and ends when η moves by less than `tolerance`.
    """
    sample, family = model.sample, likelihood.family

    def solved(weights: np.ndarray, response: np.ndarray, robustness: np.ndarray | None = None) -> Backfit:
        gram = model.plain_gram if weights is sample.weights else model.gram(weights)
        cross = model.design.transpose_times(weights * (response - model.offset))
        return WorkingEquations(
            Backfit(sample, likelihood, robustness, model, windows, lam, weights, gram, cross, gram)
        ).solve()

    if family.is_least_squares:
        fit = solved(sample.weights, sample.y)
        if any(term.request.robust for term in model.terms):
            return reweighted(fit, lambda robustness: solved(sample.weights * robustness, sample.y, robustness))
        return fit
    try:
        return _local_scoring(solved, sample, likelihood, near, tolerance, 0)
    except NotConverged:
        if family.has_dispersion:
            raise
        # Under separation there is no finite fit, until each term gains an event at the overall mean.
        return _local_scoring(solved, sample, likelihood, None, tolerance, len(model.layout.terms))


def _local_scoring(
    solved: Callable[[np.ndarray, np.ndarray], Backfit],
    sample: SortedRows,
    likelihood: LocalLikelihood,
    near: Backfit | None,
    tolerance: float,
    events: int,
) -> Backfit:
    family = likelihood.family
    y = likelihood.shrunk(sample.y, sample.weights.sum(), events) if events else sample.y
    eta = family.predictor((y.clip(min=0) + likelihood.anchor) / 2) if near is None else near.eta
    rate, previous, is_last_try = 1.0, 0 * y, events or family.has_dispersion
    for count in range(ITERATIONS * (4 if is_last_try else 1)):
        response, information = likelihood.working(y, eta)
        fit = solved(weights := information * sample.weights, response)
        step, unit = fit.eta - eta, 1 if family.link not in ("identity", "inverse") else np.abs(eta).max()
        if (size := np.abs(step).max() / unit) < tolerance:
            return fit
        # Separated outcomes drift by about one at every step.
        if count >= 15 and size > 0.3 and not is_last_try:
            break
        # A step that turns back on the last one is damped, and so is a long one.
        rate = rate / 2 if weights @ (step * (previous + 0.6 * step)) < 0 else min(1.3 * rate, 1)
        eta, previous = eta + step * rate / max(1, np.sqrt(weights @ step**2 / weights.sum()) / unit), step
    raise NotConverged(
        f"Local scoring found no {family.name} fit. Use wider windows, fewer terms, or s() in place of lo()."
    )
