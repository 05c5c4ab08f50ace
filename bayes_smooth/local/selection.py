"""Choosing smoothness by a criterion, and the path of every criterion."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.minima import valleys
from bayes_smooth.core import thresholds
from bayes_smooth.core.criteria import CRITERIA, IN_SQUARES, Evidence, left_out_predictors
from bayes_smooth.local.fit import REWEIGHTINGS, LocalFit, RowFit
from bayes_smooth.local.likelihood import LocalLikelihood, NotConverged
from bayes_smooth.local.neighbours import Neighbours
from bayes_smooth.local.plugin import plugin_bandwidth, varying_window
from bayes_smooth.local.request import LocalRequest
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.windows import Window

STEP = 1.35


class Search:
    """Fits along one positive parameter, which smooths more as it grows. `criterion` None asks for them all.

    A hasty search stops once the criterion has long been rising and the residuals show no pattern.
    """

    def __init__(self, fit_at: Callable[[float], RowFit], criterion: str | None, is_hasty: bool = False) -> None:
        self.fit_at, self.criterion, self.is_hasty = fit_at, criterion, is_hasty
        self.records: dict[float, dict[str, float]] = {}

    def table(self, values: Iterable[float]) -> dict[str, np.ndarray]:
        """The criteria at each value. Cp takes its σ² from the fit with the least GCV among all that were tried."""
        records = [self._record(value) for value in values]
        table = {key: np.array([one[key] for one in records]) for key in records[0]}
        pilot = min(self.records.values(), key=lambda one: one["rss"] / max(self.n - one["optimism"], 1e-8) ** 2)
        dispersion = pilot.get("dispersion", 1.0)
        evidence = Evidence(table["rss"] + 1e-300, table["optimism"], self.n, dispersion, self.is_known)
        table |= {name: score(evidence) for name, score in CRITERIA.items() if self.criterion in (name, None)}
        if "squared_error" in table:
            table["gcv_squared"] = CRITERIA["gcv"](evidence._replace(deviance=table["squared_error"]))
        return table

    def descend(self, ladder: Iterable[float]) -> list[float]:
        """The rungs, from the smoothest, down to one that uses half the freedom left or fails to converge."""
        values: list[float] = []
        for value in ladder:
            if not self._converges(value, must=not values):
                break
            if values and self._is_too_rough(self.records[value], self.records[values[0]]):
                break
            values.append(value)
            is_clean = self.is_hasty and self.records[value]["pattern"] < 2
            if is_clean and self._scores(values).argmin() < len(values) - 4:
                break
        return values

    def best(self, values: list[float], refinements: int) -> float:
        """The best of the descending `values`, after halving the steps around the two lowest valleys."""
        for _ in range(refinements):
            scores = self._scores(values)
            lowest = valleys(scores)[:2]
            gaps = {gap for at in lowest[scores[lowest] <= scores.min() + self._margin(scores)] for gap in (at - 1, at)}
            middles = [
                math.sqrt(values[gap]) * math.sqrt(values[gap + 1]) for gap in gaps if 0 <= gap < len(values) - 1
            ]
            values = sorted(values + [value for value in middles if self._converges(value)], reverse=True)
        return values[int(self._scores(values).argmin())]

    def _is_too_rough(self, record: dict[str, float], smoothest: dict[str, float]) -> bool:
        return record["optimism"] > (self.n + smoothest["optimism"]) / 2 or record["edf"] > self.most_edf

    def _margin(self, scores: np.ndarray) -> float:
        """About what half a degree of freedom costs."""
        return (abs(scores.min()) if self.criterion in IN_SQUARES else 1) / self.n

    def _scores(self, values: list[float]) -> np.ndarray:
        table = self.table(values)
        # Among fits that are the same but for rounding, exact ones included, the smoothest wins.
        scores = np.where(table["rss"] <= self.rounding, -1e300, np.minimum(table[self.criterion or "aicc"], 1e300))
        return scores + 1e-6 * self._margin(scores) * np.arange(len(values))

    def _converges(self, value: float, must: bool = False) -> bool:
        try:
            self._record(value)
        except NotConverged:
            if must:
                raise
        return value in self.records

    def _record(self, value: float) -> dict[str, float]:
        if value in self.records:
            return self.records[value]
        fit = self.fit_at(value)
        y, weights, family = fit.sample.y, fit.sample.weights, fit.likelihood.family
        if not self.records:
            self.n, self.is_known = len(y), not family.has_dispersion
            self.most_edf = math.inf if fit.likelihood.errors is None else fit.likelihood.errors.most_edf
            self.rounding = 1e-24 * (weights @ y**2 if family.name == "gaussian" else 1e8 * weights.sum())
        record = {"edf": fit.edf, "optimism": fit.optimism, "rss": fit.deviance, "pattern": 0.0}
        if fit.likelihood.errors is not None:
            # Correlated residuals always show a pattern. The search ends at the errors' `most_edf` instead.
            record["pattern"] = math.inf
        elif self.is_hasty and len(y) > thresholds.THOROUGH_SEARCH_ROWS:
            standard = (fit.working[0] - fit.eta) * np.sqrt(fit.working[1])
            record["pattern"] = standard[1:] @ standard[:-1] * math.sqrt(len(y)) / (standard @ standard + 1e-300)
        if self.criterion in ("cp", None):
            record |= {"df_residual": fit.df_residual, "dispersion": fit.dispersion}
        if self.criterion in ("gcv_squared", None):
            record["squared_error"] = weights @ np.square(y - family.mean(fit.eta))
        if self.criterion in ("cv", None):
            left_out = left_out_predictors(fit.eta, fit.working[0] - fit.eta, fit.leverage * fit.inflation.optimism)
            record["cv"] = fit.likelihood.deviance(y, left_out, weights) / len(y)
        return self.records.setdefault(value, record)


def ladder(sample: SortedRows, window: Window) -> list[float]:
    """Spans, or bandwidths, from the whole of the data down to a few rows for each term of the polynomial."""
    predictors = sample.x[0].size
    widest, narrowest = 1.0, (2 * math.comb(predictors + window.degree, predictors) + 2) / len(sample)
    if window.span is None:
        widest = float(np.ptp(sample.x, axis=0).max())
        middle = np.ptp(np.quantile(sample.distinct, [0.25, 0.75], axis=0), axis=0).max()
        narrowest = float(middle or widest) * min(narrowest, 0.2) ** (1 / predictors) / 2
    else:
        # Heavy ties make narrower spans all alike.
        narrowest = max(narrowest, 0.5 / sample.count)
    rungs = max(2, 1 + int(math.log(widest / narrowest, STEP)))
    return [widest / STEP**rung for rung in range(max(0, rungs - 100), rungs)]


def lone_search(sample: SortedRows, window: Window, likelihood: LocalLikelihood, criterion: str | None) -> Search:
    """The search along the window's span or bandwidth."""
    if criterion not in ("cp", None) and Neighbours.serves(sample, window, likelihood):
        return Search(Neighbours(sample, window, likelihood).fit, criterion)
    is_hasty = len(sample) * sample.x[0].size ** 2 > thresholds.THOROUGH_SEARCH_ROWS
    return Search(lambda value: LocalFit.of(sample, window.resized(value), likelihood), criterion, is_hasty)


def lone_fit(sample: SortedRows, request: LocalRequest, criterion: str, likelihood: LocalLikelihood) -> LocalFit:
    """A robust fit's window is chosen again on its pseudo-values."""
    window = request.window
    if request.choice is not None:
        window = choose_window(sample, request.window, likelihood, request.choice, criterion)
        for _ in range(REWEIGHTINGS * request.robust):
            fit = LocalFit.of(sample, window, likelihood, robust=True)
            cleaned = replace(sample, y=fit.pseudo_values())
            window = choose_window(cleaned, request.window, likelihood, request.choice, criterion)
            if window.profile is None and window.size == fit.polynomial.window.size:
                return fit
    return LocalFit.of(sample, window, likelihood, request.robust)


def choose_window(
    sample: SortedRows, window: Window, likelihood: LocalLikelihood, choice: str, criterion: str
) -> Window:
    """The window for a `lo()` that stands alone. `choice` is that of a `LocalRequest`."""
    # The plug-in's formulas are for independent errors, so under others the criterion chooses the bandwidth.
    if choice == "plugin" and likelihood.errors is None:
        return window.resized(plugin_bandwidth(sample, window.kernel, likelihood))
    if choice == "local":
        constant = choose_window(sample, replace(window, profile=None), likelihood, "auto", criterion)
        window = varying_window(LocalFit.of(sample, constant, likelihood))
    search = lone_search(sample, window, likelihood, criterion)
    values = search.descend(ladder(sample, window))
    return window.resized(search.best(values, refinements=2 if len(sample) > thresholds.THOROUGH_SEARCH_ROWS else 3))
