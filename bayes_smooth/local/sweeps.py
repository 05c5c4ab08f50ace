"""Choosing the smoothness of every term in a backfitted model, one term at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_smooth.local.additive import Additive, additive_model, local_term, other_terms
from bayes_smooth.local.backfitting import Backfit, Scoring, converged_fit, replaced
from bayes_smooth.local.likelihood import Likelihood, NotConverged
from bayes_smooth.local.request import Request
from bayes_smooth.local.selection import Search, choose_window, ladder
from bayes_smooth.local.windows import Window
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.mixed import MixedModel

SWEEPS, FIRST_RUNGS, MOST_RUNGS = 3, 8, 14
COARSE, FINE = 3, 12  # Knots to a bandwidth.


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
            return converged_fit(model_for(windows, FINE), likelihood, windows, fit.lam)
        rungs, sizes = lower, sizes | larger


def _select(
    model: Additive, others: MixedModel, likelihood: Likelihood, rungs: list[list[float]], criterion: str
) -> Backfit:
    """Sweeps from the smoothest fit, until nothing changes or the next fit does not converge."""
    windows = tuple(term.request.window.resized(values[0]) for term, values in zip(model.terms, rungs, strict=True))
    halves = map(others.half_points, range(len(others.layout.owners)))
    lam_rungs = [np.geomspace(1e4 * half.max(), half.min() / 30, 12).tolist() for half in halves]
    given = [value for term in others.layout.terms for value in term.lam or [np.nan] * len(term.penalties)]
    fit = converged_fit(model, likelihood, windows, np.where(np.isnan(given), [own[3] for own in lam_rungs], given))
    for _ in range(SWEEPS):
        try:
            windows, lam = _sweep(fit, rungs, lam_rungs, criterion)
            if [one.size for one in windows] == [one.size for one in fit.windows] and (lam == fit.lam).all():
                break
            fit = converged_fit(model, likelihood, windows, lam)
        except NotConverged:
            if any(term.df is not None for term in others.layout.owners):
                raise
            break
    return fit


def _sweep(
    fit: Backfit, rungs: list[list[float]], lam_rungs: list[list[float]], criterion: str
) -> tuple[tuple[Window, ...], np.ndarray]:
    """Each candidate is one scoring step from `fit`."""
    scoring, windows, lam = _scoring_at(fit), fit.windows, fit.lam
    for index, values in enumerate(rungs):
        if len(values) > 1:
            search = Search(partial(_with_size, scoring, windows, lam, index), criterion)
            windows = replaced(windows, index, windows[index].resized(search.best(search.descend(values), 1)))
    for index, (term, values) in enumerate(zip(fit.model.others.owners, lam_rungs, strict=True)):
        at = partial(_with_lam, scoring, windows, lam, index)
        if term.df is not None:
            lam = at(_matching_df(at, term.label, term.df, values[0], values[-1] / 1e4)).lam
        elif term.lam is None:
            search = Search(at, criterion)
            lam = at(search.best(search.descend(values), 3)).lam
    return windows, lam


def _scoring_at(fit: Backfit) -> Scoring:
    if fit.robustness is not None:
        sample = replace(fit.sample, y=fit.pseudo_values())
        fit = replace(fit, sample=sample, robustness=None, weights=sample.weights, gram=fit.model.gram(sample.weights))
        return Scoring(fit, fit.model.design.transpose_times(sample.weights * (sample.y - fit.model.offset)))
    return Scoring(fit, fit.cross)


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
