"""Backfitting and local scoring. The fixed point is solved for directly, which also gives exact standard errors.

With e the working residuals and θ the coefficients, a parametric or spline term satisfies XᵀWe = λDθ. A local term's
curve is the smooth of its partial residuals, which is A XᵀWe = (I − M)θ. As in Hastie and Tibshirani's modified
backfitting, the local terms' straight lines are fitted with the parametric terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.local.additive import Additive, additive_model, local_term, other_terms
from bayes_smooth.local.fit import REWEIGHTINGS, RowFit
from bayes_smooth.local.likelihood import Likelihood, NotConverged
from bayes_smooth.local.request import Request
from bayes_smooth.local.selection import Search, choose_window, ladder
from bayes_smooth.local.windows import Window
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.mixed import MixedModel

Item = TypeVar("Item")

SWEEPS, ITERATIONS = 3, 40
FIRST_RUNGS, MOST_RUNGS = 8, 14
COARSE, FINE = 3, 8  # Knots to a bandwidth.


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


def local_scoring(
    model: Additive,
    likelihood: Likelihood,
    windows: tuple[Window, ...],
    lam: np.ndarray,
    robustness: np.ndarray | None = None,
) -> Backfit:
    """The converged fit. If there is none, as under separation, each term gains an event at the overall mean."""
    sample, family = model.sample, likelihood.family
    prior_weights = sample.weights if robustness is None else sample.weights * robustness
    for events in (0, len(model.layout.terms)):
        y = likelihood.shrunk(sample.y, sample.weights.sum(), events) if events else sample.y
        eta = y if family.is_linear else family.predictor((y.clip(min=0) + likelihood.anchor) / 2)
        rate, previous = 1.0, 0 * y
        for _ in range(ITERATIONS * (3 if events else 1)):
            response, information = likelihood.working(y, eta)
            weights = information * prior_weights
            gram, cross = model.gram(weights), model.design.transpose_times(weights * (response - model.offset))
            base = Backfit(sample, likelihood, robustness, model, windows, lam, weights, gram, cross, gram)
            fit = Scoring(base, cross).solve(windows, lam)
            step = fit.eta - eta
            size, unit = np.abs(step).max(), 1 if family.link not in ("identity", "inverse") else np.abs(eta).max()
            if family.is_linear or size < 1e-5 * unit:
                return fit
            rate = rate / 2 if weights @ (step * (previous + 0.6 * step)) < 0 else min(1.3 * rate, 1)
            eta, previous = eta + step * rate / max(1, np.sqrt(np.average(step**2, weights=weights)) / unit), step
    raise NotConverged(
        f"Local scoring found no {family.name} fit. Use wider windows, fewer terms, or s() in place of lo()."
    )


def backfit(frame: Frame, requests: list[Request], likelihood: Likelihood, criterion: str) -> Backfit:
    """Choose the smoothness in coarse bases, which grow while they limit a term; then fit in fine ones."""
    samples = [request.sample(frame.columns, frame.response, frame.used.weights) for request in requests]

    def model_for(windows: Sequence[Window], fineness: int) -> Additive:
        terms = tuple(local_term(*each, fineness) for each in zip(requests, samples, windows, strict=True))
        return additive_model(frame, others.layout, terms)

    ladders = [
        ladder(sample, request.window)[: MOST_RUNGS if sample.x.ndim == 1 else FIRST_RUNGS]
        if request.choice
        else [request.window.size]
        for sample, request in zip(samples, requests, strict=True)
    ]
    rungs = [values[:FIRST_RUNGS] for values in ladders]
    sizes: dict[int, int] = {}
    while True:
        others = other_terms(frame, sizes)
        finest = [request.window.resized(values[-1]) for request, values in zip(requests, rungs, strict=True)]
        fit = _select(model_for(finest, COARSE), others, likelihood, rungs, criterion)
        lower = [
            whole[whole.index(tried[-3]) :][:6] if tried[-1] > whole[-1] and window.size < tried[-2] else tried
            for whole, tried, window in zip(ladders, rungs, fit.windows, strict=True)
        ]
        larger = {}
        for label, position in others.positions.items():
            shares, size = fit.shares[fit.model.layout.places[label]], others.sizes.get(position)
            if size and size.now < size.most and shares.mean() > 0.75:
                larger[position] = min(2 * size.now, size.most)
        if lower == rungs and not larger:
            windows = tuple(_settled(fit, index, criterion) for index in range(len(requests)))
            return robust_scoring(model_for(windows, FINE), likelihood, windows, fit.lam)
        rungs, sizes = lower, sizes | larger


def robust_scoring(model: Additive, likelihood: Likelihood, windows: tuple[Window, ...], lam: np.ndarray) -> Backfit:
    fit = local_scoring(model, likelihood, windows, lam)
    for _ in range(REWEIGHTINGS * any(term.request.robust for term in model.terms)):
        if (robustness := fit.bisquare()) is None:
            break
        fit = local_scoring(model, likelihood, windows, lam, robustness)
    return fit


def _select(
    model: Additive, others: MixedModel, likelihood: Likelihood, rungs: list[list[float]], criterion: str
) -> Backfit:
    """Sweeps over the terms. Each candidate is one scoring step from the last converged fit."""
    windows = tuple(
        term.request.window.resized(values[min(2, len(values) - 1)])
        for term, values in zip(model.terms, rungs, strict=True)
    )
    owners, halves = others.layout.owners, [others.half_points(index) for index in range(len(others.layout.owners))]
    fixed = [value for term in others.layout.terms for value in term.lam or [0] * len(term.penalties)]
    lam = np.array(
        [value if term.lam else np.quantile(half, 0.8) for term, value, half in zip(owners, fixed, halves, strict=True)]
    )
    fit = robust_scoring(model, likelihood, windows, lam)
    for _ in range(SWEEPS):
        scoring = _scoring_at(fit)
        for index, values in enumerate(rungs):
            if len(values) > 1:
                search = Search(partial(_with_size, scoring, windows, lam, index), criterion)
                windows = replaced(windows, index, windows[index].resized(search.best(search.descend(values), 1)))
        for index, (term, half) in enumerate(zip(owners, halves, strict=True)):
            at = partial(_with_lam, scoring, windows, lam, index)
            values = np.geomspace(1e4 * half.max(), half.min() / 30, 12).tolist()
            if term.df is not None:
                lam = at(_matching_df(at, term.label, term.df, values[0], values[-1] / 1e4)).lam
            elif term.lam is None:
                search = Search(at, criterion)
                lam = at(search.best(search.descend(values), 3)).lam
        if [window.size for window in windows] == [window.size for window in fit.windows] and (lam == fit.lam).all():
            break
        fit = robust_scoring(model, likelihood, windows, lam)
    return fit


def _scoring_at(fit: Backfit) -> Scoring:
    if fit.robustness is not None:
        sample = replace(fit.sample, y=fit.pseudo_values())
        fit = replace(fit, sample=sample, robustness=None, weights=sample.weights, gram=fit.model.gram(sample.weights))
        return Scoring(fit, fit.model.design.transpose_times(sample.weights * (sample.y - fit.model.offset)))
    return Scoring(fit, fit.cross)


def replaced(items: tuple[Item, ...], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def _with_size(scoring: Scoring, windows: tuple[Window, ...], lam: np.ndarray, index: int, size: float) -> Backfit:
    return scoring.solve(replaced(windows, index, windows[index].resized(size)), lam)


def _with_lam(scoring: Scoring, windows: tuple[Window, ...], lam: np.ndarray, index: int, value: float) -> Backfit:
    return scoring.solve(windows, np.where(np.arange(len(lam)) == index, value, lam))


def _matching_df(fit_at: Callable[[float], Backfit], label: str, df: float, high: float, low: float) -> float:
    for _ in range(24):
        fit = fit_at(middle := float(np.sqrt(high) * np.sqrt(low)))
        high, low = (high, middle) if fit.term_edf(label) > df else (middle, low)
    return middle


def _settled(fit: Backfit, index: int, criterion: str) -> Window:
    """A plug-in or local bandwidth, from the term's partial residuals."""
    term, model = fit.model.terms[index], fit.model
    if term.request.choice not in ("plugin", "local"):
        return fit.windows[index]
    own, order = model.layout.term(term.request.label), term.sample.order
    curve = own.times(model.frame.columns, model.frame.n, fit.coefficients[model.layout.places[own.label]])
    sample = replace(term.sample, y=(fit.working[0] - fit.eta + curve)[order], weights=fit.working[1][order])
    return choose_window(sample, term.request.window, Likelihood.least_squares(), term.request.choice, criterion)
