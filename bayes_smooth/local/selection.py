"""Choosing a span or a bandwidth by a criterion, and the path of every criterion."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayes_smooth.core.criteria import CRITERIA, Evidence, valleys
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.likelihood import Likelihood, NotConverged
from bayes_smooth.local.sample import Sample
from bayes_smooth.local.windows import Window

STEP = 1.35
THOROUGH_ROWS = 2000


class Search:
    """Fits of one sample along the span of `window`, or along its bandwidth if it has one."""

    def __init__(self, sample: Sample, window: Window, likelihood: Likelihood) -> None:
        self.sample, self.window, self.likelihood = sample, window, likelihood
        self.along = "span" if window.bandwidth is None else "bandwidth"
        self.records: dict[float, dict[str, float]] = {}

    def at(self, value: float) -> Window:
        return replace(self.window, span=value) if self.along == "span" else replace(self.window, bandwidth=value)

    def record(self, value: float) -> dict[str, float]:
        if value not in self.records:
            self.records[value] = _measure(LocalFit.of(self.sample, self.at(value), self.likelihood))
        return self.records[value]

    def table(self, values: Iterable[float]) -> dict[str, np.ndarray]:
        """Every criterion at each value. Cp takes its σ² from the value with the least GCV."""
        values = list(values)
        records = [self.record(value) for value in values]
        table = {self.along: np.array(values)} | {key: np.array([one[key] for one in records]) for key in records[0]}
        n, known = len(self.sample), not self.likelihood.family.has_dispersion
        dispersion = table["dispersion"][CRITERIA["gcv"](Evidence(table["rss"], table["edf"], n)).argmin()]
        evidence = Evidence(np.maximum(table["rss"], 1e-300), table["edf"], n, dispersion, known)
        table |= {name: criterion(evidence) for name, criterion in CRITERIA.items()}
        return table | {"gcv_squared": CRITERIA["gcv"](Evidence(table["squared_error"], table["edf"], n))}

    def ladder(self, criterion: str) -> list[float]:
        """Values from the widest window down to one that holds only a few rows for each term.

        On a large sample it stops once the criterion has long been rising and the residuals show no pattern.
        """
        sample, predictors = self.sample, self.sample.x[0].size
        narrowest = (2 * math.comb(predictors + self.window.degree, predictors) + 2) / len(sample)
        unit = 1.0
        if self.along == "bandwidth":
            unit = float(np.ptp(sample.x, axis=0).max())
            narrowest *= float(np.ptp(np.quantile(sample.distinct, [0.25, 0.75], axis=0), axis=0).max()) / unit / 2
            narrowest **= 1 / predictors
        values: list[float] = []
        for rung in range(max(3, min(200, 1 + int(math.log(1 / narrowest, STEP))))):
            try:
                record = self.record(value := unit / STEP**rung)
            except NotConverged:
                if values:
                    break
                raise
            values.append(value)
            is_large = len(sample) * predictors**3 > THOROUGH_ROWS
            if is_large and record["pattern"] < 2 and self.table(values)[criterion].argmin() < rung - 3:
                break
            if record["edf"] > len(sample) / 2 or (record["edf"] > len(sample.firsts) - 1e-6 and self.along == "span"):
                break
        return values

    def best(self, criterion: str) -> Window:
        """The best rung of the ladder, refined."""
        values = self.ladder(criterion)
        for factor in (STEP ** (1 / 2), STEP ** (1 / 4), STEP ** (1 / 8)):
            scores = self._scores(values, criterion)
            centres = [
                values[index]
                for index in valleys(scores)[:2]
                if scores[index] <= 1.002 * scores.min() or index == scores.argmin()
            ]
            nearby = [value for centre in centres for value in (centre * factor, centre / factor)]
            values = sorted({*values, *(value for value in nearby if values[-1] < value < values[0])}, reverse=True)
        return self.at(values[int(self._scores(values, criterion).argmin())])

    def _scores(self, values: list[float], criterion: str) -> np.ndarray:
        table = self.table(values)
        # An exact fit leaves only rounding error to compare, and the widest one wins.
        return np.where(
            table["squared_error"] <= 1e-22 * self.sample.weights @ self.sample.y**2, -1e300, table[criterion]
        )


def _measure(fit: LocalFit) -> dict[str, float]:
    sample, likelihood, leverage = fit.sample, fit.likelihood, fit.leverage
    residuals = fit.working[0] - fit.eta
    # Exact for least squares, and one Newton step from the full fit otherwise.
    left_out = fit.eta - residuals * leverage / np.maximum(1 - leverage, 1e-8)
    standard = residuals * np.sqrt(fit.working[1])
    return {
        "edf": fit.edf,
        "df_residual": fit.df_residual,
        "rss": fit.deviance,
        "cv": likelihood.deviance(sample.y, left_out, sample.weights) / len(sample)
        if leverage.max() < 1 - 1e-8
        else np.inf,
        "dispersion": fit.dispersion,
        "squared_error": float(sample.weights @ np.square(sample.y - likelihood.family.mean(fit.eta))),
        "pattern": float(standard[1:] @ standard[:-1] * math.sqrt(len(sample)) / (standard @ standard + 1e-300)),
    }
