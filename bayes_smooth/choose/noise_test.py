"""The test for noise whose size changes with a predictor."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import Columns, Expression

_CELLS = 32


def is_tied(y: Array) -> bool:
    """Where y is a floor, a zero count or coarsely rounded, σ(x) would collapse onto the ties, and drag the fit."""
    return bool(np.unique(y, return_counts=True)[1].max() > 0.2 * len(y))


def noise_formula(variables: list[Expression], columns: Columns) -> Formula | None:
    curved = [one for one in variables if one.operation != "factor" and len(np.unique(one.evaluate(columns))) > 2]
    smooths = tuple(SmoothCall("s", (one,), {}) for one in curved)
    plain = [one for one in variables if one not in curved]
    text = " + ".join([f"s({one.code})" for one in curved] + [one.code for one in plain])
    return Formula(f"~ {text}", None, smooths, tuple((one,) for one in plain)) if variables else None


def uneven_along(
    formula: Formula, columns: Columns, residuals: Array, least: float = 0.05, doubt: float = 0
) -> list[Expression]:
    """The predictors that the size of the residuals depends on. Even noise gives one about 2 times in 100."""
    return [variable for variable, is_uneven in noise_tests(formula, columns, residuals, least, doubt) if is_uneven]


def noise_tests(
    formula: Formula, columns: Columns, residuals: Array, least: float = 0.05, doubt: float = 0
) -> Iterator[tuple[Expression, Any]]:
    """Each predictor that can be tested, and its verdict: one for each row, if `residuals` are of many responses.

    This is Neyman's smooth test on exponential scores of the ranks of |r|, so outliers and heavy tails do not set it
    off. A change of less than `least` in the scores' root mean square, about 3.5% in σ, is not worth a model. `doubt`
    raises the evidence needed.
    """
    n, variables = residuals.shape[-1], list(dict.fromkeys(formula.fixed_variables()))
    ordered, scores = -np.log(np.arange(n, 0, -1) / (n + 1)), np.empty(residuals.shape)
    ordered -= ordered.sum() / n
    np.put_along_axis(scores, abs(residuals).argsort(), ordered, -1)
    for variable in variables:
        x = variable.evaluate(columns)
        is_factor = variable.operation == "factor"
        cell = (
            x.astype(np.intp) if is_factor else np.sort(x)[n * np.arange(1, _CELLS) // _CELLS].searchsorted(x, "right")
        )
        counts = np.bincount(cell)
        counts, sums = counts[counts > 0], sum_by(cell, scores.T, len(counts))[counts > 0].T
        standard = sums / np.sqrt(counts * (ordered @ ordered / n))
        if len(counts) < 2 or (is_factor and (len(counts) > _CELLS or counts.min() < 5)):
            continue
        if is_factor:
            statistics = (standard**2).sum(-1, keepdims=True)
            allowance: Any = len(counts) + 2.5 * math.sqrt(len(counts) - 1)
        else:
            ranks = (counts.cumsum() - counts / 2) / n - 0.5
            trends = np.linalg.qr(np.sqrt(counts)[:, None] * ranks[:, None] ** np.arange(min(len(counts), 9)))[0]
            statistics = ((standard @ trends[:, 1:]) ** 2).cumsum(-1)
            allowance = 3.5 * np.arange(1, statistics.shape[-1] + 1)
        yield variable, (statistics - allowance).max(-1) > max(3 + doubt + 2 * math.log(len(variables)), n * least**2)
