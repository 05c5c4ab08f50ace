"""A model with `lo()` among other terms, as columns: each local term is held in a spline much finer than its window."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.expression import Columns
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.request import LocalRequest
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.windows import Window
from bayes_smooth.modes.building import build_model
from bayes_smooth.modes.model import Model
from bayes_smooth.splines.basis import Style, make_basis
from bayes_smooth.splines.surfaces import thin_plate
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.plate import Plate
from bayes_smooth.terms.spline import Spline

MOST_COEFFICIENTS, MOST_CENTRES = 3000, 400


@dataclass(frozen=True)
class LocalTerm:
    """`transform` takes the source's columns to the term's functions: first the `free` ones, 1 and x, then the rest."""

    request: LocalRequest
    sample: SortedRows
    starts: np.ndarray
    """The blocks of rows that make the nodes."""
    source: Spline | Plate
    transform: np.ndarray
    free: int

    def operators(
        self, window: Window, weights: np.ndarray, corrected: bool
    ) -> Callable[[float], tuple[np.ndarray, np.ndarray]]:
        """For any size of the window, the matrices A and M without the free functions.

        M is the weighted smoother in the basis B, and A = M (BᵀWB)⁻¹.
        """
        sample = replace(self.sample, weights=weights.take(self.sample.order) + 1e-200)
        nodes, own = CondensedRows.of(sample, self.starts), slice(self.free, None)
        basis = _raw_columns(self.source, nodes.x * self.request.scales) @ self.transform
        weighted = basis.T * nodes.weights
        gram = weighted @ basis
        inverse = np.linalg.inv(gram + 1e-13 * np.trace(gram) * np.eye(len(gram)))
        projection = inverse[own] @ weighted

        @cache
        def at(size: float) -> tuple[np.ndarray, np.ndarray]:
            plain = LocalPolynomial(
                self.sample, window.resized(size), LocalLikelihood.least_squares(), nodes, window.degree
            )
            smoothing = projection @ (plain.corrected() if corrected else plain).smooth(nodes.x, basis)
            return smoothing @ inverse[:, own], smoothing[:, own]

        return at


@dataclass(frozen=True)
class Additive:
    """`others` is the layout without the local `terms`."""

    frame: Frame
    others: Layout
    layout: Layout
    terms: tuple[LocalTerm, ...]

    @cached_property
    def design(self) -> Design:
        return self.layout.design(self.frame.columns, self.frame.n)

    @cached_property
    def offset(self) -> np.ndarray:
        return self.frame.schema.offset(self.frame.columns)

    @cached_property
    def sample(self) -> SortedRows:
        """The rows as they stand."""
        frame = self.frame
        return SortedRows(self.predictors(frame.columns), frame.response, frame.weights, np.arange(frame.n))

    def predictors(self, columns: Columns) -> np.ndarray:
        """Those along which the noise may vary."""
        variables = dict.fromkeys(self.frame.schema.formula.fixed_variables())
        return np.column_stack([variable.evaluate(columns) for variable in variables])

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return self.design.gram(weights).times(np.eye(self.layout.penalty.size))

    @cached_property
    def plain_gram(self) -> np.ndarray:
        """At the prior weights."""
        return self.gram(self.sample.weights)

    def smoothed(self, term: LocalTerm) -> slice:
        """The place of the coefficients that the term's smoother gives. Least squares gives those of its line."""
        end = self.layout.places[term.request.label].stop
        return slice(end - term.transform.shape[1] + term.free, end)


def quadratic_forms(design: Design, matrix: np.ndarray) -> np.ndarray:
    """xᵀ A x for each row x of the design, and a full matrix A."""
    matrix, dense = (matrix + matrix.T) / 2, slice(design.width)
    if design.level is None:
        return design.quadratic(Arrow(matrix[dense, dense]))
    own = np.arange(design.width, len(matrix)).reshape(len(design.levels), -1)
    return design.quadratic(Arrow(matrix[dense, dense], matrix[own, dense], matrix[own[..., None], own[:, None]]))


def other_terms(frame: Frame, sizes: Mapping[int, int]) -> Model:
    """The model without its local terms."""
    formula = frame.schema.formula
    if not formula.intercept:
        raise SmoothError("A model with lo() needs an intercept, because each curve is centred. Remove the 0 or -1.")
    formula = replace(formula, smooths=tuple(call for call in formula.smooths if call.kind != "lo"))
    return build_model(frame.under(formula=formula), sizes)


def additive_model(frame: Frame, others: Layout, terms: tuple[LocalTerm, ...]) -> Additive:
    """The local terms joined to the others. A line that an earlier term already holds stays with that term."""

    def joined(kept: list[np.ndarray]) -> Additive:
        local = [
            Term(term.request.label, term.source, transform=term.transform[:, own], penalties=np.zeros((0, own.sum())))
            for term, own in zip(terms, kept, strict=True)
        ]
        return Additive(frame, others, Layout((*others.dense, *local), others.grouped), terms)

    kept = [np.arange(term.transform.shape[1]) > 0 for term in terms]
    model = joined(kept)
    is_free = model.layout.unpenalized.copy()
    if len(is_free) > MOST_COEFFICIENTS:
        raise SmoothError(
            f"A model with lo() may have {MOST_COEFFICIENTS:,} coefficients, and this has {len(is_free):,}. "
            "Use wider windows or fewer groups, or s() in place of lo()."
        )
    for term in terms:
        is_free[model.smoothed(term)] = False
    gram = model.plain_gram[np.ix_(is_free, is_free)]
    is_lost = is_free.copy()
    is_lost[is_free] = ~independent_columns(gram, gram.diagonal())
    for term, own in zip(terms, kept, strict=True):
        own[1:] = ~is_lost[model.layout.places[term.request.label]]
    return joined(kept) if is_lost.any() else model


def local_term(request: LocalRequest, sample: SortedRows, finest: Window, fineness: int) -> LocalTerm:
    """A basis for `finest` and any wider window, with `fineness` knots to a bandwidth, orthonormal over the rows."""
    starts = finest.blocks(sample)
    source = _source(request, sample, starts, finest, fineness)
    # Only the penalty's split into lines and the rest is wanted, and that has no units.
    if isinstance(source, Spline):
        breaks = source.basis.splines.breaks
        penalty = make_basis((breaks - breaks[0]) / (breaks[-1] - breaks[0]), source.basis.style).penalty()
    else:
        penalty = replace(source.plate, length=1.0).penalty()
    space, nodes = np.hstack([penalty.free, penalty.rest]), CondensedRows.of(sample, starts)
    root = np.sqrt(nodes.weights / nodes.weights.sum())[:, None]
    columns = root * _raw_columns(source, nodes.x * request.scales) @ space
    # The first columns of `space` are 1 and x, and a QR decomposition keeps them first.
    triangle: Any = np.linalg.qr(columns, "r")
    usable = np.abs(triangle.diagonal()) > 1e-7 * np.linalg.norm(columns, axis=0)
    transform = space[:, usable] @ np.linalg.inv(triangle if usable.all() else np.linalg.qr(columns[:, usable], "r"))
    free = int(usable[: penalty.free.shape[1]].sum()) if finest.degree else 1
    return LocalTerm(request, sample, starts, source, transform, free)


def _source(
    request: LocalRequest, sample: SortedRows, starts: np.ndarray, window: Window, fineness: int
) -> Spline | Plate:
    x, variables = sample.distinct, request.call.variables
    if len(x) < len(variables) + 2:
        raise SmoothError(
            f"Beside other terms, {request.label} needs at least {len(variables) + 2} distinct values, and has "
            f"{len(x)}. Use its predictors as plain terms."
        )
    if x.ndim > 1:
        edf = LocalFit.of(sample, window, LocalLikelihood.least_squares()).edf
        plate = thin_plate(x, int(min(len(x), MOST_CENTRES, 30 + fineness * edf)))
        return Plate(
            variables, replace(plate, origin=plate.origin * request.scales, length=plate.length * request.scales)
        )
    # No knot needs finer placing than a small part of a block.
    x = np.union1d(x[:: len(x) // 20_000 + 1], sample.x[np.append(starts, -1)])
    radius = np.minimum(window.radius(sample, x), x[-1] - x[0])
    # The work grows as the cube of the knots, so a very narrow window makes do with six to a bandwidth.
    steps = np.maximum(radius / fineness, np.minimum(radius / 6, (x[-1] - x[0]) / 400))
    # A natural spline is straight at its ends, so the knots close up there.
    steps = np.minimum(steps, steps / 4 + np.minimum(x - x[0], x[-1] - x))
    chosen = [0]
    while (following := max(chosen[-1] + 1, int(x.searchsorted(x[chosen[-1]] + steps[chosen[-1]])))) < len(x) - 1:
        chosen.append(following)
        if len(chosen) > MOST_COEFFICIENTS:
            raise SmoothError(f"The window of {request.label} is too narrow to fit beside other terms. Widen it.")
    if len(chosen) > 2 and x[-1] - x[chosen[-1]] < steps[chosen[-1]] / 2:
        chosen.pop()
    breaks = x[[*(chosen if len(chosen) > 1 else [0, len(x) // 2]), -1]]
    return Spline((variables[0],), make_basis(breaks, Style("natural")))


def _raw_columns(source: Spline | Plate, x: np.ndarray) -> np.ndarray:
    return source.basis.splines.evaluate(x) if isinstance(source, Spline) else source.plate.evaluate(x)
