"""Choosing the smoothness of every term in a backfitted model, one term at a time."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_smooth.data.frame import Frame
from bayes_smooth.local.additive import Additive, additive_model, local_term, other_terms
from bayes_smooth.local.backfitting import Backfit, WorkingEquations, converged_fit
from bayes_smooth.local.likelihood import LocalLikelihood, NotConverged
from bayes_smooth.local.request import LocalRequest
from bayes_smooth.local.selection import Search, choose_window, ladder
from bayes_smooth.local.windows import Window
from bayes_smooth.modes.model import Model

SWEEPS, FIRST_RUNGS, MOST_RUNGS = 6, 8, 14
COARSE, FINE = 3, 12  # Knots to a bandwidth.
ROUGHLY = 3e-3  # Enough for a fit that candidates are a scoring step away from.


def backfit(frame: Frame, requests: list[LocalRequest], criterion: str, likelihood: LocalLikelihood) -> Backfit:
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
    others = other_terms(frame, sizes)
    if not any(request.choice for request in requests) and not others.layout.owners:
        windows = tuple(request.window for request in requests)
        return converged_fit(model_for(windows, FINE), likelihood, windows, np.zeros(0))
    while True:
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
            try:
                return converged_fit(model_for(windows, FINE), likelihood, windows, fit.lam, fit)
            except NotConverged:
                # Near separation, what converged in a coarse basis may not in a fine one. Wider windows are tried.
                pairs = zip(ladders, fit.windows, strict=True)
                ladders = lower = [[size for size in own if size > window.size] or own[:1] for own, window in pairs]
                if lower == rungs:
                    raise
        rungs, sizes = lower, sizes | larger
        others = other_terms(frame, sizes) if larger else others


def _select(
    model: Additive, others: Model, likelihood: LocalLikelihood, rungs: list[list[float]], criterion: str
) -> Backfit:
    """Sweeps from the smoothest fit, until they come back to a smoothness that has been tried."""
    windows = tuple(term.request.window.resized(values[0]) for term, values in zip(model.terms, rungs, strict=True))
    halves = map(others.half_points, range(len(others.layout.owners)))
    lam_rungs = [np.geomspace(1e4 * half.max(), half.min() / 30, 12).tolist() for half in halves]
    lam = others.layout.with_given([own[3] for own in lam_rungs])
    fit = converged_fit(model, likelihood, windows, lam, None, ROUGHLY)
    rungs, scoring, tried = rungs + lam_rungs, _scoring_at(fit), [fit.smoothness]
    while len(tried) <= SWEEPS and (proposed := _sweep(scoring, fit, rungs, criterion)).smoothness not in tried:
        if likelihood.family.is_least_squares and not any(term.request.robust for term in model.terms):
            fit = proposed
        else:
            try:
                fit = converged_fit(model, likelihood, proposed.windows, proposed.lam, fit, ROUGHLY)
            except NotConverged:
                # The search goes on among the rungs above those that failed. With none to give up, it is refused.
                moves = zip(rungs, fit.smoothness, proposed.smoothness, strict=True)
                safer = [[value for value in own if value > new or new >= old] for own, old, new in moves]
                if safer == rungs or any(term.df is not None for term in others.layout.owners):
                    raise
                rungs = safer
                continue
            scoring = _scoring_at(fit)
        tried.append(fit.smoothness)
    return fit


def _sweep(scoring: WorkingEquations, fit: Backfit, rungs: list[list[float]], criterion: str) -> Backfit:
    """`rungs` are those of each window and then each λ. A candidate is one scoring step away."""
    splines = [None] * len(fit.windows) + list(fit.model.others.owners)
    for index, (term, values) in enumerate(zip(splines, rungs, strict=True)):
        at = partial(scoring.step, fit, index)
        if term is not None and term.df is not None:
            fit = _with_df(at, term.label, term.df, values)
        elif len(values) > 1 and (term is None or term.lam is None):
            search = Search(at, criterion)
            fit = at(search.best(search.descend(values), 1 if term is None else 3))
    return fit


def _scoring_at(fit: Backfit) -> WorkingEquations:
    """A robust fit is judged as the least-squares fit to its pseudo-values."""
    if fit.robustness is None:
        return WorkingEquations(fit)
    model, sample = fit.model, replace(fit.sample, y=fit.pseudo_values())
    cross = model.design.transpose_times(sample.weights * (sample.y - model.offset))
    plain = replace(fit, sample=sample, robustness=None, weights=sample.weights, gram=model.plain_gram, cross=cross)
    return WorkingEquations(plain)


def _with_df(fit_at: Callable[[float], Backfit], label: str, df: float, rungs: list[float]) -> Backfit:
    """The nearest to `df` on a fine grid, so that the sweeps can come back to the same λ."""
    grid = np.geomspace(rungs[0], rungs[-1] / 1e4, 2**16).tolist()
    return fit_at(grid[bisect(grid, df, hi=len(grid) - 1, key=lambda lam: fit_at(lam).term_edf(label))])


def _settled(fit: Backfit, index: int, criterion: str) -> Window:
    """A plug-in or local bandwidth, from the term's partial residuals."""
    term, model = fit.model.terms[index], fit.model
    if term.request.choice not in ("plugin", "local"):
        return fit.windows[index]
    own, order = model.layout.term(term.request.label), term.sample.order
    curve = own.times(model.frame.columns, model.frame.n, fit.coefficients[model.layout.places[own.label]])
    sample = replace(term.sample, y=(fit.working[0] - fit.eta + curve)[order], weights=fit.working[1][order])
    likelihood = replace(LocalLikelihood.least_squares(), errors=fit.likelihood.errors)
    return choose_window(sample, term.request.window, likelihood, term.request.choice, criterion)
