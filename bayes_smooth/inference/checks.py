"""What could make a band wrong, read off the residuals. Clean data set off each check about once in a hundred."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.patterns import leftover_pattern
from bayes_smooth.choose.uneven import noise_formula, uneven_along
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.series import groupings, in_order
from bayes_smooth.formula.expression import Expression
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.marginals import student_quantile
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.sources import Levels, Spline, Tensor


class Finding(NamedTuple):
    """`statement` says what was found and what it does to the band. A `serious` one appears in the summary."""

    name: str
    serious: bool
    statement: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.statement} Remedy: {self.remedy}."


def basis_size(frame: Frame, term: Term, residuals: Array, edf: float) -> Iterator[Finding]:
    """A term whose smoothness is the user's is told so, since a larger basis would not help it."""
    size, pattern = term.penalties.shape[1] + 1, leftover_pattern(frame, term, residuals)
    is_fixed = not term.is_free
    distinct = len(np.unique(term.source.variables[0].evaluate(frame.columns)[:10_000]))
    is_crowded = not is_fixed and edf > 0.85 * (size - 1) and edf > 2
    if (pattern > 3.3 or is_crowded) and (is_fixed or size < distinct or not isinstance(term.source, Spline)):
        k: object = 2 * size + 4
        if isinstance(term.source, Tensor):
            k = tuple(basis.splines.size * 3 // 2 for basis in term.source.bases)
        used = f"uses {edf:.1f} of its {size - 1} degrees of freedom"
        found = "leaves a pattern in the residuals" if pattern > 3.3 else used
        statement = f"{term.label} {found}, so the curve may be too stiff, and its band misses what it cannot follow."
        remedy = f"leave lam and df out of {term.label}" if is_fixed else f"k={k} in {term.label}"
        yield Finding("basis size", pattern > 5, statement, remedy)


def uneven_noise(frame: Frame, residuals: Array) -> Iterator[Finding]:
    variables = uneven_along(frame.schema.formula, frame.columns, residuals, least=0.1, doubt=1.5)
    if formula := noise_formula(variables, frame.columns):
        x = variables[0].evaluate(frame.columns)
        is_factor = variables[0].operation == "factor"
        cells = x.astype(int) if is_factor else np.quantile(x, [0.2, 0.4, 0.6, 0.8]).searchsorted(x)
        counts = np.bincount(cells)
        sizes = np.bincount(cells, abs(residuals))[counts > 0] / counts[counts > 0]
        ratio = sizes.max() / max(sizes.min(), 1e-3 * sizes.max())
        statement = (
            f"The noise changes about {ratio:.2g}-fold with {variables[0].label}, so the band is too narrow where the "
            "noise is high, and too wide where it is low."
        )
        yield Finding("uneven noise", ratio > 1.5, statement, f'sigma="{formula.text}"')


def outliers(residuals: Array, df_residual: float, remedy: str, slack: float) -> Iterator[Finding]:
    """Against the median size of the residuals, which is worth about 0.37 of their degrees of freedom."""
    sizes, n = abs(residuals), len(residuals)
    scale = np.median(sizes) / 0.6745
    limit = slack * scale * student_quantile(max(0.37 * df_residual, 1), 1 - 0.004 / n)
    if scale > 1e-3 * sizes.mean() and (count := int((sizes > limit).sum())):
        inflation = math.sqrt(sizes @ sizes / n) / scale
        statement = (
            f"{count:,} of the residuals {'is' if count == 1 else 'are'} far too large for Gaussian noise (up to "
            f"{sizes.max() / scale:,.0f} times the typical sd). That pulls the curve, and widens the band elsewhere."
        )
        yield Finding("outliers", inflation > 1.3, statement, remedy)


def autocorrelation(frame: Frame, residuals: Array, edf: Mapping[str, float], is_spline: bool) -> Iterator[Finding]:
    """The lag-one correlation in the order of each predictor, and of the rows.

    A curve in that order takes about one degree of freedom's worth of correlation out of the residuals for each of
    its own, and so does a random intercept for its group. That is put back.
    """
    formula, total, found = frame.schema.formula, residuals @ residuals, []
    plain = [variable for variable in formula.fixed_variables() if variable.operation == "column"]
    orders: dict[Expression | None, Array] = {variable: variable.evaluate(frame.columns) for variable in plain}
    # Rows that were sorted by the response are alike for that reason alone.
    steps = np.sign(np.diff(frame.response))
    if abs(steps.sum()) < 0.9 * np.count_nonzero(steps):
        orders[None] = np.arange(frame.n, dtype=float)
    for variable, time in orders.items():
        series = next(filter(None, (in_order(frame, time, groups) for groups in groupings(frame))), None)
        if series is None:
            continue
        pairs, product = len(series.gaps), residuals[series.earlier] @ residuals[series.later]
        taken = 1 + sum(edf[effect.label] for effect in formula.random) * pairs / frame.n
        for call in formula.smooths:
            x = call.variables[0].evaluate(frame.columns)
            is_along = np.mean(abs(x[series.later] - x[series.earlier])) < 0.5 * x.std()
            taken += is_along * sum(value for label, value in edf.items() if label.startswith(call.label))
        taken = min(taken, frame.n / 2)
        rho = (frame.n * product / total + taken * (1 - taken / frame.n)) / pairs
        if rho * math.sqrt(pairs) > 2.6 + 0.2 * math.log(len(orders)) and rho > 0.1:
            found.append((min(round(rho, 6), 0.99), variable is not None, variable.label if variable else ""))
    if found:
        rho, _, name = max(found)
        statement = (
            f"Neighbouring residuals in the order of {name or 'the rows'} have a correlation of about {rho:.2f}. "
            "The curve follows such noise, and its band is too narrow."
        )
        remedy = f'ar="{name}"' if name else 'ar="time", where time is a column that holds that order'
        if not frame.schema.family.is_least_squares:
            remedy = "a random effect (1|group) for neighbouring rows, such as those of one place or one week"
        elif not is_spline:
            remedy += ", with s() in place of lo()"
        yield Finding("autocorrelation", rho > 0.2, statement, remedy)


def overdispersion(frame: Frame, residuals: Array, edf: float) -> Iterator[Finding]:
    family, squares = frame.schema.family, residuals**2
    if family.shapes or (family.name == "binomial" and frame.weights.max() < 2) or frame.n - edf < 5:
        return
    # A few tiny means would otherwise make the statistic heavy-tailed.
    ratio = np.minimum(squares, 30 * max(np.median(squares), 1)).sum() / (frame.n - edf)
    if ratio > 1.15 and (ratio - 1) / math.sqrt(max(2, (squares / ratio).clip(0, 10).var()) / (frame.n - edf)) > 3:
        statement = (
            f"The response varies {ratio:.3g} times as much as the {family.name} family allows. The curve follows that "
            f"noise, and its band is about {math.sqrt(ratio):.2g} times too narrow."
        )
        remedy = 'family="negative_binomial"' if family.name == "poisson" else "(1|row), where row numbers the rows"
        yield Finding("overdispersion", ratio > 1.4, statement, remedy)


def concurvity(model: Model, coefficients: Array) -> Iterator[Finding]:
    """The share of a fitted term that the other terms' columns could reproduce, adjusted for their number."""
    layout, gram = model.layout, model.sums.gram.corner
    sizes = np.sqrt(gram.diagonal() + 1e-300)
    fixed = [term for term in layout.dense if not isinstance(term.source, Levels)]
    for term in fixed[1:] if len(fixed) > 2 or fixed[0].source.width > 1 else ():
        own = layout.places[term.label]
        others = np.concatenate([np.arange(len(gram))[layout.places[one.label]] for one in fixed if one is not term])
        total = coefficients[own] @ gram[own, own] @ coefficients[own]
        if total > 0 and 0 < len(others) < model.n / 2:
            overlap = gram[others, own] @ coefficients[own] / sizes[others]
            correlations = gram[others][:, others] / np.outer(sizes[others], sizes[others])
            explained = overlap @ np.linalg.solve(correlations + 1e-8 * np.eye(len(others)), overlap) / total
            if (share := 1 - (1 - explained) * model.n / (model.n - len(others))) > 0.85:
                statement = (
                    f"The other terms could reproduce {share:.0%} of {term.label}. Predictions are sound, but that "
                    "term's own curve is poorly pinned down, and its band is wide."
                )
                remedy = f"a smaller k in the term that {term.label} overlaps, or remove one of the two"
                yield Finding("concurvity", False, statement, remedy)
