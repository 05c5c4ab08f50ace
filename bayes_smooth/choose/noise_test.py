"""The test for noise whose size changes with a predictor."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.formula.parameters import one_sided

_CELLS = 32


def is_tied(y: Array) -> bool:
    """Where y is a floor, a zero count or coarsely rounded, σ(x) would collapse onto the ties, and drag the fit."""
    return bool(np.unique(y, return_counts=True)[1].max() > 0.2 * len(y))


def noise_formula(variables: list[Expression], columns: Columns, beside: Formula) -> Formula | None:
    """A curve in each of the `variables` that can have one, and a term for each of the others."""
    curved = [one for one in variables if one.operation != "factor" and len(np.unique(one.evaluate(columns))) > 2]
    return one_sided(curved, [one for one in variables if one not in curved], beside) if variables else None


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
    scores.ravel()[abs(residuals).argsort() + np.arange(0, scores.size, n).reshape(*scores.shape[:-1], 1)] = ordered
    for variable in variables:
        x, is_factor = variable.evaluate(columns), variable.operation == "factor"
        x = x.take(order := x.argsort())
        firsts = np.unique(x) if is_factor else x[n * np.arange(_CELLS) // _CELLS]
        edges = np.array([*dict.fromkeys(x.searchsorted(firsts).tolist()), n])
        counts = edges[1:] - edges[:-1]
        if len(counts) < 2 or (is_factor and (len(counts) > _CELLS or counts.min() < 5)):
            continue
        sums = np.add.reduceat(scores.take(order, -1), edges[:-1], -1)
        standard = sums / np.sqrt(counts * (ordered @ ordered / n))
        if is_factor:
            statistics = (standard**2).sum(-1, keepdims=True)
            allowance: Any = len(counts) + 2.5 * math.sqrt(len(counts) - 1)
        else:
            statistics = ((standard @ _trends(tuple(counts.tolist()))) ** 2).cumsum(-1)
            allowance = 3.5 * np.arange(1, statistics.shape[-1] + 1)
        yield variable, (statistics - allowance).max(-1) > max(3 + doubt + 2 * math.log(len(variables)), n * least**2)


@lru_cache(maxsize=64)
def _trends(counts: tuple[int, ...]) -> Array:
    """Orthonormal polynomials in the ranks of cells with these counts, from a line up to degree eight."""
    ranks = (np.cumsum(counts) - np.divide(counts, 2)) / sum(counts) - 0.5
    return np.linalg.qr(np.sqrt(counts)[:, None] * ranks[:, None] ** np.arange(min(len(counts), 9)))[0][:, 1:]
