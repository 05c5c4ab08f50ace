"""Counts and proportions that vary more than their family allows."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Binomial, NegativeBinomial, Poisson
from bayes_smooth.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Batch
from bayes_smooth.terms.layout import Layout


class Excess(NamedTuple):
    """Pearson's statistic over its degrees of freedom, and the z-score of that `ratio`'s excess over one."""

    ratio: float
    z: float

    @classmethod
    def of(cls, squares: Array, dof: float) -> "Excess":
        if dof < 1:
            return cls(1.0, 0.0)
        # A few tiny means would otherwise make the statistic heavy-tailed.
        ratio = np.minimum(squares, 30 * max(np.median(squares), 1)).sum() / dof + 1e-300
        return cls(ratio, (ratio - 1) / math.sqrt(max(2, (squares / ratio).clip(0, 10).var()) / dof))

    @property
    def is_worth_a_model(self) -> bool:
        """The bar is low, since a model for dispersion that is not there widens a band very little."""
        return (self.ratio > 1.15 and self.z > 2) or (self.ratio > 2 and self.z > 1)


class Overdispersion(Step):
    """Poisson counts become negative binomial. A proportion's trials are discounted, as `Scatter` says."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return settings.is_noise_open and type(schema.family) in (Poisson, ZeroInflatedPoisson, Binomial)

    def detect(self, choice: Choice) -> Rows | None:
        """The rows as they were given, if they vary too much, or if the curve follows counts too closely to tell."""
        rows, counts = choice.rows, choice.rows.sample.response * choice.rows.sample.weights
        is_hidden = isinstance(choice.family, Poisson) and rows.n > 5 and counts.max() > 3
        is_hidden = is_hidden and 2 * choice.mode.edf > rows.n * np.mean(counts > 0)
        return rows if is_hidden or _is_too_wide(rows, choice.mode) else None

    def amend(self, choice: Choice, evidence: Rows) -> Choice:
        if isinstance(evidence.schema.family, ZeroInflatedPoisson):
            return replace(choice, rows=evidence.changed(_as_negative_binomial)).resized(choice.sizes)
        if isinstance(evidence.schema.family, Poisson):
            rows = evidence.changed(_as_negative_binomial)
            return replace(choice, rows=rows, mode=best_mode(choice.model.on(rows)))
        # The first fit has followed the extra noise, so the estimate from its residuals is made again.
        return _discounted(_discounted(choice, evidence), evidence)

    def settled(self, amended: Choice, evidence: Rows, without: Callable[[], Choice]) -> Choice:
        """What a first, small basis could not fit may have passed for dispersion."""
        if amended.linearised is not None:
            return amended
        if not _is_too_wide(evidence, amended.mode):
            return without()
        if amended.scatter is None or amended.profiles:
            return amended
        weight = evidence.schema.mean_weight
        change = _scatter(evidence, amended.mode).variances(weight) / amended.scatter.variances(weight)
        return amended if 0.8 < change < 1.25 else _discounted(amended, evidence)

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        frame, family = residuals.frame, residuals.frame.schema.family
        is_counted = not family.shapes and (family.is_simple or type(family) is ZeroInflatedPoisson)
        if residuals.follows_correlation or not is_counted or (family.name == "binomial" and frame.weights.max() < 2):
            return
        values = residuals.values
        if frame.is_binary and residuals.eta is not None:
            values = _pooled(frame, residuals.eta, values)
        ratio, z = Excess.of(values**2, len(values) - residuals.edf)
        if ratio > 1.15 and z > 3:
            statement = (
                f"The response varies {ratio:.3g} times as much as the {family.name} family allows. "
                f"The curve follows that noise, and its band is about {math.sqrt(ratio):.2g} times too narrow."
            )
            remedies = {"poisson": 'family="negative_binomial"', "binomial": 'noise="auto"'}
            remedy = remedies.get(family.name, "a family that has a dispersion")
            yield Finding("overdispersion", ratio > 1.4, statement, remedy)


def _as_negative_binomial(frame: Frame) -> Frame:
    kind = ZeroInflatedNegativeBinomial if frame.schema.family.is_joint else NegativeBinomial
    family = kind(frame.schema.family.link).for_weights(frame.schema.mean_weight)
    return frame.under(family=family)


def _discounted(choice: Choice, given: Rows) -> Choice:
    scatter = _scatter(given, choice.mode)
    rows = scatter.applied_to(given)
    return replace(choice, rows=rows, mode=best_mode(choice.model.on(rows)), scatter=scatter)


def _is_too_wide(given: Rows, fit: Mode) -> bool:
    """Whether the `given` rows vary too much about a fit, which may have been made under another model."""
    frame = given.sample
    if not frame.is_binary:
        return Excess.of(*_squares(frame, fit)).is_worth_a_model
    return frame.used.weights is not None and _scatter(given, fit) != Scatter()


def _squares(frame: Frame, fit: Mode) -> tuple[Array, float]:
    """The squares of Pearson's residuals under the frame's own family and weights, and their degrees of freedom."""
    residuals = Batch(frame, fit.model.layout, fit.model.sample.design).pearson(fit.coefficients, np.zeros(0))
    return residuals**2, frame.n * (1 - fit.edf / fit.model.n)


def _scatter(given: Rows, fit: Mode) -> Scatter:
    if given.sample.is_binary:
        return Scatter(factor=_design_effect(given, fit))
    from scipy.optimize import brentq

    (squares, dof), weights = _squares(given.sample, fit), given.sample.weights

    def excess(correlation: float) -> float:
        return Excess.of(squares / Scatter(correlation).variances(weights), dof).ratio - 1

    # Williams (1982): the correlation at which Pearson's statistic is its degrees of freedom.
    return Scatter(0.0 if excess(0) <= 0 else 1.0 if excess(1) >= 0 else brentq(excess, 0, 1, xtol=1e-12))


def _design_effect(given: Rows, fit: Mode) -> float:
    """What to divide the weights of a 0/1 outcome by: one for a frequency table, and Kish's Σw² / Σw for a survey.

    In a table, the rows with the same predictors add up to a binomial count. In a survey they vary far more, or their
    weights are not whole numbers at all.
    """
    weights = given.sample.weights
    kish = float(weights @ weights / weights.sum())
    if abs(weights - weights.round()).max() > 1e-6:
        return kish
    if weights.max() <= 1:
        return 1.0
    pooled = partial(_pooled_sums, fit.model.layout, fit.coefficients, is_whole := given is given.sample)
    sums = pooled(given.sample) if is_whole else given.summed(pooled, 1)
    squares = sums[0, sums[1] > 0] ** 2 / sums[1, sums[1] > 0]
    ratio, z = Excess.of(squares, len(squares) - fit.edf)
    # A survey's squares are so skewed that their mean is a better guide than their z-score.
    is_wide = ratio > 1.3 and (z > 3 or (ratio > 3 and len(squares) > fit.edf + 10))
    # Scatter far short of Kish's factor is that of a table with some extra dispersion.
    return 1.0 if not is_wide else kish if ratio > kish / 3 else float(ratio)


def _pooled_sums(layout: Layout, coefficients: Array, is_whole: bool, frame: Frame) -> Array:
    """The excess of events and its binomial variance, over rows with the same η. Partitions hash η into a few bins."""
    eta = layout.predictor_at(frame, coefficients)
    chance, places = (
        frame.schema.family.mean(eta),
        _alike(eta) if is_whole else (eta * 1e6 // 1).astype(int) % thresholds.BINS,
    )
    columns = frame.weights * (frame.response - chance), frame.weights * chance * (1 - chance)
    return np.array([np.bincount(places, column, thresholds.BINS) for column in columns])


def _pooled(frame: Frame, eta: Array, residuals: Array) -> Array:
    """Pearson's residuals of the rows with the same η, taken together."""
    places = _alike(eta)
    return np.bincount(places, residuals * np.sqrt(frame.weights)) / np.sqrt(np.bincount(places, frame.weights))


def _alike(eta: Array) -> Array:
    return np.unique(eta.round(8), return_inverse=True)[1]
