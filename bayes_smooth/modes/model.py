"""The mixed model: unpenalized columns, and penalized ones whose coefficients are independent random effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Family
from bayes_smooth.terms.layout import Layout
from bayes_smooth.terms.planning import Size


@dataclass(frozen=True)
class Model:
    """`sums` are those of least squares at the prior weights. For a lone spline their Gram matrix is diagonal.

    `sizes` are the smooths whose size is left to the data, and `positions` their terms' places in the formula.
    """

    frame: Frame
    layout: Layout
    sums: Sums
    sizes: dict[int, Size]
    positions: dict[str, int]
    built_design: Design | None = None
    is_diagonal: bool = False

    @property
    def family(self) -> Family:
        return self.frame.schema.family

    @property
    def n(self) -> int:
        return self.frame.n

    @cached_property
    def weights(self) -> Array:
        return self.frame.weights

    @cached_property
    def offset(self) -> Any:
        return self.frame.schema.offset(self.frame.columns) if self.frame.whitener is None else 0.0

    @cached_property
    def design(self) -> Design:
        return self.built_design or self.layout.design(self.frame.columns, self.n)

    def summed(self, work: Callable[["Model"], Any]) -> Any:
        """`work` gives sums over a model's rows. If those lie in partitions, its results for each are added."""
        return work(self)

    def predictor(self, coefficients: Array) -> Array:
        """η at the training rows."""
        if self.built_design is None and self.family.is_least_squares:
            return self.layout.times(self.frame.columns, self.n, coefficients) + self.offset
        return self.design.times(coefficients) + self.offset

    @cached_property
    def information(self) -> Array:
        """What the data say about each coefficient alone, in the units of λ, when the mean is constant."""
        if self.family.is_least_squares:
            return self.sums.gram.diagonal()
        eta = self.family.predictor(np.array([typical_response(self.frame)]))
        return self.sums.gram.diagonal() * self.family.working_weights(eta, 1.0, np.zeros(len(self.family.shapes)))

    def half_points(self, penalty: int) -> Array:
        """For each coefficient that the data inform, the λ at which this penalty alone would halve it."""
        row = self.layout.penalties[penalty]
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
        halves = [self.half_points(penalty) for penalty in range(len(self.layout.owners))]
        # The more closely the sums' centre fits, the smaller a λ can still matter.
        below = (
            max(25, np.log(1e34 * self.smallest_rss / (self.sums.total + 1e-250))) if self.sums.centre[1:].any() else 25
        )
        return np.log([half.min() for half in halves]) - below, np.log([half.max() for half in halves]) + 16

    @cached_property
    def smallest_rss(self) -> float:
        """The sum of squares that rounding alone leaves."""
        size = self.sums.total + self.sums.gram.diagonal() @ self.sums.centre**2
        return float(1e-31 * size + 1e-250)

    def log_jacobian(self, restricted: bool) -> float:
        """What the weights and the whitening add to the log-likelihood."""
        frame = self.frame
        total = (
            0.0
            if frame.used.weights is None or not self.family.is_least_squares
            else np.log(frame.used.weights).sum() / 2
        )
        total += 0.0 if frame.whitener is None else np.log(frame.whitener.diagonal()).sum()
        return float(total - (log_determinant(self.sums.gram, self.layout.unpenalized) / 2 if restricted else 0))

    def gram_and_deviance(self, coefficients: Array, shape: Array) -> tuple[Arrow, float]:
        """XᵀWX has the expected information."""
        family, eta = self.family, self.predictor(coefficients)
        gram = self.design.gram(family.working_weights(eta, self.weights, shape))
        return gram, float(family.deviance(self.frame.response, eta, self.weights, shape).sum())

    def on(self, frame: Frame) -> "Model":
        """The same columns and centre, for the same rows under other weights, or whitened."""
        design = self.design
        if frame.whitener is not self.frame.whitener:
            design = design.combined(frame.whitener)
        moved, centre = replace(self, frame=frame, built_design=design, is_diagonal=False), self.sums.centre
        return replace(moved, sums=design.sums(frame.response - moved.predictor(centre), frame.weights, centre))

    def centred_on(self, coefficients: Array) -> "Model":
        """The same model with its sums taken about a close fit, so that a tiny residual does not cancel away."""

        def about(rows: Model) -> tuple[Array, float]:
            residuals = rows.frame.response - rows.predictor(coefficients)
            weighted = rows.weights * residuals
            return rows.design.transpose_times(weighted), weighted @ residuals

        cross, total = self.summed(about)
        return replace(self, sums=Sums(self.sums.gram, cross, total + self.smallest_rss, coefficients))


def log_determinant(gram: Arrow, chosen: Array) -> float:
    """Of the `chosen` rows and columns."""
    own = gram.select(chosen)
    blocks = 0.0 if own.blocks is None else np.log(own.blocks).sum()
    return float(np.linalg.slogdet(own.without_blocks())[1] + blocks)


def typical_response(frame: Frame) -> float:
    """The mean response, kept off the edge of the family's support."""
    family, total, mean = frame.schema.family, frame.n * frame.schema.mean_weight, frame.location
    if family.support[0] == 0 and not family.has_dispersion:
        return float(np.clip(mean, 0.5 / (total + 1), family.support[1] - 0.5 / (total + 1)))
    if mean <= 0 and family.link != "identity":
        raise SmoothError(f"The {family.link} link needs a response with a positive mean. Choose another link.")
    return float(mean)
