"""The mixed model: unpenalized columns, and penalized ones whose coefficients are independent random effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.diagonal import independent_columns
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.linalg import Arrow
from bayes_smooth.families import Family
from bayes_smooth.model.design import Design, Sums, transformed
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.layout import Layout, Term
from bayes_smooth.model.parametric import INTERCEPT
from bayes_smooth.model.sources import Spline, rotate
from bayes_smooth.model.terms import Size, plan


@dataclass(frozen=True)
class MixedModel:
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

    def summed(self, work: Callable[["MixedModel"], Any]) -> Any:
        """`work` gives sums over a model's rows. If those lie in partitions, its results for each are added."""
        return work(self)

    def predictor(self, coefficients: Array) -> Array:
        """η at the training rows."""
        if self.built_design is None and self.family.is_linear:
            return self.layout.times(self.frame.columns, self.n, coefficients) + self.offset
        return self.design.times(coefficients) + self.offset

    @cached_property
    def information(self) -> Array:
        """What the data say about each coefficient alone, in the units of λ, when the mean is constant."""
        if self.family.is_linear:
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
        total = 0.0 if frame.used.weights is None or not self.family.is_linear else np.log(frame.used.weights).sum() / 2
        total += 0.0 if frame.whitener is None else np.log(frame.whitener.diagonal()).sum()
        return float(total - (log_determinant(self.sums.gram, self.layout.unpenalized) / 2 if restricted else 0))

    def gram_and_deviance(self, coefficients: Array, shape: Array) -> tuple[Arrow, float]:
        """XᵀWX has the expected information."""
        family, eta = self.family, self.predictor(coefficients)
        gram = self.design.gram(family.working_weights(eta, self.weights, shape))
        return gram, float(family.deviance(self.frame.response, eta, self.weights, shape).sum())

    def on(self, frame: Frame) -> "MixedModel":
        """The same columns and centre, for the same rows under other weights, or whitened."""
        design = self.design
        if frame.whitener is not self.frame.whitener:
            design = design.combined(frame.whitener)
        moved, centre = replace(self, frame=frame, built_design=design, is_diagonal=False), self.sums.centre
        return replace(moved, sums=design.sums(frame.response - moved.predictor(centre), frame.weights, centre))

    def centred_on(self, coefficients: Array) -> "MixedModel":
        """The same model with its sums taken about a close fit, so that a tiny residual does not cancel away."""

        def about(rows: MixedModel) -> tuple[Array, float]:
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


def build_model(frame: Frame, sizes: Mapping[int, int], share: float = 1.0, backend: str = "numpy") -> MixedModel:
    """One pass over the data. The arguments after `frame` are those of `terms.plan` and `arrays.run`."""
    layout, open_sizes, positions = plan(frame, sizes, share)
    model = model_from(frame, layout, backend)
    return replace(model, sizes=open_sizes, positions=positions)


def model_from(frame: Frame, layout: Layout, backend: str = "numpy") -> MixedModel:
    """The model with these terms, each of which is given its change of basis here."""
    if frame.whitener is not None:
        return model_from(replace(frame, whitener=None, response=0 * frame.response), layout, backend).on(frame)
    formula, weights = frame.schema.formula, frame.used.weights
    y = frame.response - frame.schema.offset(frame.columns) if formula.offsets else frame.response
    mean = 0.0 if not formula.intercept else y.sum() / len(y) if weights is None else weights @ y / weights.sum()
    design = None
    if is_lone := _suits_power_sums(layout):
        layout, gram, cross, total = _lone_spline(layout, frame, y - mean, backend)
    else:
        design = layout.raw_design(frame.columns, frame.n)
        layout, gram = rotated(layout, design.gram(frame.weights), formula.intercept, backend)
        design, weighted = design._replace(transform=layout.transform), frame.weights * (y - mean)
        cross, total = design.transpose_times(weighted), float(weighted @ (y - mean))
    centre = np.zeros(len(cross))
    centre[0] = mean
    return MixedModel(frame, layout, Sums(gram, cross, total, centre), {}, {}, design, is_lone)


def _suits_power_sums(layout: Layout) -> bool:
    if len(layout.terms) != 2 or layout.dense[0].source is not INTERCEPT or layout.terms[1].by is not None:
        return False
    return isinstance(source := layout.terms[1].source, Spline) and bool(source.basis.splines.are_even())


def _lone_spline(layout: Layout, frame: Frame, y: Array, backend: str) -> tuple[Layout, Arrow, Array, float]:
    """Power sums give the normal equations with no design matrix, and the term's rotation makes them diagonal."""
    intercept, term = layout.dense
    source: Any = term.source
    splines = source.basis.splines
    sums = splines.power_sums(source.variables[0].evaluate(frame.columns), y, frame.used.weights)
    gram, cross = splines.normal_equations(sums)
    transform, seen, roughness = rotate(source.basis.penalty(), gram, backend)
    cross, seen = cross @ transform, seen.copy()
    # y is centred. Rounding error would give the intercept's draws a sign that changes with the units.
    cross[0], seen[0] = 0, sums[0].sum()
    terms = (
        Term(intercept.label, intercept.source, transform=np.ones((1, 1)), penalties=np.zeros((0, 1))),
        Term(term.label, source, None, None, term.lam, term.df, transform[:, 1:], roughness[None, 1:]),
    )
    return Layout(terms), Arrow(np.diag(seen)), cross, sums[-1].sum()


def rotated(layout: Layout, raw_gram: Arrow, intercept: bool, backend: str) -> tuple[Layout, Arrow]:
    """Give each term its own change of basis, and drop unpenalized columns that earlier terms already hold."""
    dense, start = [], 0
    for term in layout.dense:
        own, start = slice(start, start + term.source.width), start + term.source.width
        centred = term.level is not None or (intercept and term.by is None)
        transform, penalties = term.source.rotation(raw_gram.corner[own, own], centred, backend)
        dense.append(replace(term, transform=transform, penalties=penalties))
    grouped = tuple(replace(term, penalties=term.source.penalties()) for term in layout.grouped)  # type: ignore[attr-defined]
    layout = Layout(tuple(dense), grouped)
    gram = transformed(raw_gram, layout.transform)
    unpenalized = gram.select(layout.unpenalized)
    keep = np.ones(len(layout.unpenalized), bool)
    independent = independent_columns(unpenalized.without_blocks(), unpenalized.corner.diagonal())
    if independent.all():
        return layout, gram
    keep[layout.unpenalized.nonzero()[0][: len(independent)]] = independent
    if not keep[layout.places[dense[0].label]].all():
        if not grouped:
            raise np.linalg.LinAlgError("The parametric columns are dependent to within rounding.")
        raise SmoothError(
            f"A parametric term is constant within each level of {grouped[0].label}, so their effects cannot be told "
            f"apart. Remove it, or use (1|{grouped[0].label})."
        )
    for at, term in enumerate(dense):
        kept = keep[layout.places[term.label]]
        dense[at] = replace(term, transform=term.transform[:, kept], penalties=term.penalties[:, kept])
    return Layout(tuple(dense), grouped), gram.select(keep)
