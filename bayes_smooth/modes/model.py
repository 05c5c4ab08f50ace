"""The mixed model: unpenalized columns, and penalized ones whose coefficients are independent random effects."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.algebra.risk_sets import RiskSets
from bayes_smooth.core.arrays import Array, refusing_overflow
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.responses import risk_sets
from bayes_smooth.data.rows import Rows, Total
from bayes_smooth.families import Family
from bayes_smooth.families.cox import Cox
from bayes_smooth.families.joint import Joint
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.penalty import MOST_TILT
from bayes_smooth.terms.source import Size


@dataclass(frozen=True)
class Batch:
    """Some rows in memory, under a model's columns. The design is built when it is first needed.

    Where there are several linear predictors, the `design`, the `offset` and the `predictor` are those of the first.
    """

    frame: Frame
    layout: Layout
    built_design: Design | None = None

    @cached_property
    def design(self) -> Design:
        if self.built_design is not None:
            return self.built_design
        design = self.layout.design(self.frame.columns, self.frame.n)
        return design if self.frame.whitener is None else design.combined(self.frame.whitener)

    @cached_property
    def weights(self) -> Array:
        return self.frame.weights

    @cached_property
    def offset(self) -> Any:
        return self.frame.schema.offset(self.frame.columns) if self.frame.whitener is None else 0.0

    @cached_property
    def predictors(self) -> Predictors:
        first, *others = self.layout.predictors
        own = self.design._replace(transform=first.transform)
        return Predictors(own, tuple(layout.design(self.frame.columns, self.frame.n) for layout in others))

    @cached_property
    def offsets(self) -> Array:
        """A row for each of the `predictors`."""
        offsets = np.zeros((len(self.layout.predictors), self.frame.n))
        offsets[0] = self.offset
        return offsets

    @cached_property
    def risk_sets(self) -> RiskSets:
        return risk_sets(self.frame.schema.formula, self.frame.columns, self.frame.response, self.weights)

    def rows(self, chosen: slice) -> "Batch":
        used = self.frame.used.at(chosen)
        frame = replace(self.frame, used=used, response=self.frame.response[chosen], input=used)
        return Batch(frame, self.layout, self.design.rows(chosen))

    def fitted(self, coefficients: Array) -> Array:
        """η as the family takes it: every linear predictor, or in Cox's model the log of the cumulative hazard."""
        if (family := self.frame.schema.family).is_joint:
            return self.predictors.times(coefficients) + self.offsets
        if not isinstance(family, Cox):
            return self.predictor(coefficients)
        return np.log(np.maximum(self.risk_sets.at(self.predictor(coefficients)).hazards / self.weights, 1e-300))

    def predictor(self, coefficients: Array) -> Array:
        """η at each row."""
        if self.built_design is None and self.frame.schema.family.is_least_squares:
            eta = self.layout.times(self.frame.columns, self.frame.n, coefficients)
            return eta + self.offset if self.frame.whitener is None else self.frame.whitener @ eta
        return self.design.times(coefficients) + self.offset

    def residuals(self, coefficients: Array) -> Array:
        """The response less η, which is the residual of least squares."""
        return self.frame.response - self.predictor(coefficients)

    def cross_and_total(self, coefficients: Array) -> tuple[Array, float]:
        """XᵀWr and rᵀWr, for the `residuals` r."""
        return self.design.cross_and_total(self.residuals(coefficients), self.weights)

    def pearson(self, coefficients: Array, shape: Array) -> Array:
        """Pearson's residuals, whose variance is the dispersion."""
        frame, family = self.frame, self.frame.schema.family
        if not family.is_least_squares:
            return family.pearson(frame.response, self.fitted(coefficients), self.weights, shape)
        return self.residuals(coefficients) * (1 if frame.used.weights is None else np.sqrt(self.weights))

    def deviance(self, coefficients: Array, shape: Array) -> float:
        return self.deviance_at(self.fitted(coefficients), shape)

    def deviance_at(self, eta: Array, shape: Array) -> float:
        return float(self.frame.schema.family.deviance(self.frame.response, eta, self.weights, shape).sum())

    def gram_and_deviance(self, coefficients: Array, shape: Array) -> tuple[Arrow, float]:
        """XᵀWX with the expected information, and the deviance."""
        family, eta = self.frame.schema.family, self.predictor(coefficients)
        gram = self.design.gram(family.working_weights(eta, self.weights, shape))
        return gram, self.deviance_at(eta, shape)


@dataclass(frozen=True)
class Model:
    """`sums` are those of least squares over all the `rows`, at their prior weights.

    `sample` has the rows that are in memory, which are all of them unless they lie in partitions. For a lone spline
    the Gram matrix `is_diagonal`. `sizes` are those of the smooths whose size is left to the data, by their place in
    the formula, and `positions` gives that place for each smooth term's label. If its errors are correlated between
    bins of rows, it still `has_correlated_residuals` within those, so a pattern in them shows nothing.

    If the family is not simple, a search sets out from the coefficients `start`, and each linear predictor has the
    sums that it would have alone.
    """

    rows: Rows
    sample: Batch
    sums: Sums
    sizes: dict[int, Size] = field(default_factory=dict)
    positions: dict[str, int] = field(default_factory=dict)
    is_diagonal: bool = False
    has_correlated_residuals: bool = False
    start: Any = None

    @property
    def layout(self) -> Layout:
        return self.sample.layout

    @property
    def frame(self) -> Frame:
        """The sample's rows."""
        return self.sample.frame

    @property
    def family(self) -> Family:
        return self.rows.schema.family

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def is_in_memory(self) -> bool:
        return self.rows is self.frame

    def call_of(self, term: Term) -> SmoothCall:
        """The `s()` or `te()` that a smooth term came from."""
        return self.rows.schema.formula.smooths[self.positions[term.label]]

    def terms_at(self, positions: Container[int]) -> list[Term]:
        """The smooth terms that came from these places in the formula. A factor `by` gives one for each level."""
        return [self.layout.term(label) for label, position in self.positions.items() if position in positions]

    def summed(self, work: Callable[[Batch], Total]) -> Total:
        """The total over all the rows of `work`, which gives sums over a batch of them."""
        return work(self.sample) if self.is_in_memory else self.summed_in_pieces(work)

    def summed_in_pieces(self, work: Callable[[Batch], Total]) -> Total:
        """The total of `work` over pieces of the rows, each of which builds its own design."""
        return self.rows.summed(partial(_on_batch, work, self.layout), self.layout.entries_per_row(self.frame.columns))

    @property
    def residual_dof(self) -> int:
        """The rows less the unpenalized coefficients."""
        free = int(self.layout.unpenalized.sum())
        if self.n <= free and self.family.has_dispersion:
            raise SmoothError(
                f"The model has {free} unpenalized coefficients and only {self.n} rows, so nothing is left to estimate "
                "the noise from. Use fewer terms, or more rows."
            )
        return self.n - free

    @property
    def typical_response(self) -> float:
        """The mean response, kept off the edge of the family's support."""
        family = self.family
        # Only the weights of counts have a unit.
        total = self.n * (self.rows.schema.mean_weight if family.has_atoms else 1)
        mean = family.location(self.frame.response, self.sample.weights)
        if family.support[0] == 0 and not family.has_dispersion:
            return float(np.clip(mean, 0.5 / (total + 1), family.support[1] - 0.5 / (total + 1)))
        if mean <= 0 and family.link != "identity":
            raise SmoothError(f"The {family.link} link needs a response with a positive mean. Choose another link.")
        return float(mean)

    @cached_property
    def information(self) -> Array:
        """What the data say about each coefficient alone, in the units of λ, when the mean is constant."""
        if self.family.is_least_squares:
            return self.sums.gram.diagonal()
        if not self.family.is_simple:
            return self.sums.gram.diagonal() * self._information_at_start()
        eta, weight = self.family.predictor(np.array([self.typical_response])), self.rows.schema.mean_weight
        shape = self.family.typical_shape(self.frame.response, eta, self.sample.weights)
        return self.sums.gram.diagonal() * (self.family.working_weights(eta, weight, shape) / weight)

    def _information_at_start(self) -> Any:
        """For each coefficient, what a unit of weight says about its predictor."""
        family, weights = self.family, self.sample.weights
        if not isinstance(family, Joint):
            return np.average(self.frame.response, weights=weights)
        some = self.sample.rows(slice(0, None, 1 + self.n // 2000))
        each = family.information(some.fitted(self.start), some.weights).sum(-1).diagonal() / some.weights.sum()
        return each.take(self.layout.predictor_of_each, mode="clip")

    @refusing_overflow
    def half_points(self, penalty: int) -> Array:
        """For each coefficient that the data inform, the λ at which this penalty alone would halve it."""
        row = self.layout.penalty.diagonals[penalty]
        information = self.information[row > 0]
        if not information.any():
            raise SmoothError(
                f"The data say nothing about the shape of {self.layout.owners[penalty].label}, since they fall into "
                "too few clusters. Use a plain term, or transform the predictor."
            )
        return (information / row[row > 0])[information > 1e-12 * information.max()]

    @cached_property
    def log_lam_range(self) -> tuple[Array, Array]:
        """Beyond these values each penalty is as good as absent, or as good as infinite."""
        is_tilt = self.layout.penalty.is_tilt
        halves = [self.half_points(penalty) for penalty in np.flatnonzero(~is_tilt).tolist()]
        # The more closely the sums' centre fits, the smaller a λ can still matter.
        closeness = np.log(1e34 * self.smallest_rss) - np.log(abs(self.sums.total) + 1e-250)
        below = max(25, closeness) if self.sums.centre[1:].any() else 25
        low, high = np.full(len(is_tilt), -MOST_TILT), np.full(len(is_tilt), MOST_TILT)
        low[~is_tilt] = np.log([half.min() for half in halves]) - below
        high[~is_tilt] = np.log([half.max() for half in halves]) + 16
        for effects in self.layout.penalty.correlated:
            # A vast λ on a sheared coordinate would cancel away the digits of the others.
            high[effects.lams] -= 5
        return low, high

    @cached_property
    def smallest_rss(self) -> float:
        """The sum of squares that rounding alone leaves."""
        size = self.sums.total + self.sums.gram.diagonal() @ self.sums.centre**2
        return float(1e-31 * size + 1e-250)

    def rss_at(self, coefficients: Array) -> float:
        """The residual sum of squares, from the `sums` alone."""
        return max(float(self.sums.at(coefficients)), self.smallest_rss)

    def is_rounding_error(self, rss: float) -> bool:
        """Whether a fit that leaves this sum of squares is as good as exact."""
        return rss < 1e4 * self.smallest_rss

    def log_jacobian(self, restricted: bool) -> float:
        """What the weights and the whitening add to the log-likelihood. The sample stands for rows in partitions."""
        frame, total = self.frame, 0.0
        if frame.used.weights is not None and self.family.is_least_squares:
            total += np.log(frame.used.weights).sum() / 2 * (self.n / frame.n)
        if frame.whitener is not None:
            total += np.log(frame.whitener.diagonal()).sum()
        return float(total - (log_determinant(self.sums.gram, self.layout.unpenalized) / 2 if restricted else 0))

    def on(self, rows: Rows) -> "Model":
        """The same columns and centre, for the same rows under other weights, or whitened."""
        frame, design = rows.sample, self.sample.design
        if frame.whitener is not self.frame.whitener:
            design = design.combined(frame.whitener)
        moved = replace(self, rows=rows, sample=Batch(frame, self.layout, design), is_diagonal=False)
        return replace(moved, sums=moved.summed(partial(_sums_about, self.sums.centre)))

    def centred_on(self, coefficients: Array) -> "Model":
        """The same model with its sums taken about a close fit, so that a tiny residual does not cancel away."""

        cross, total = self.summed(lambda batch: batch.cross_and_total(coefficients))
        return replace(self, sums=Sums(self.sums.gram, cross, total + self.smallest_rss, coefficients))


def _on_batch(work: Callable[[Batch], Total], layout: Layout, frame: Frame) -> Total:
    return work(Batch(frame, layout))


def _sums_about(centre: Array, batch: Batch) -> Sums:
    return batch.design.sums(batch.residuals(centre), batch.weights, centre)


def log_determinant(gram: Arrow, chosen: Array) -> float:
    """The log determinant of the `chosen` rows and columns of a Gram matrix."""
    own = gram.select(chosen)
    blocks = 0.0 if own.blocks is None else np.log(own.blocks).sum()
    return float(np.linalg.slogdet(own.without_blocks())[1] + blocks)
