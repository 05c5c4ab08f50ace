"""One pass over the rows, which gives a model its sums and each term its change of basis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow
from bayes_smooth.algebra.design import Sums, transformed
from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.parametric import INTERCEPT
from bayes_smooth.terms.planning import plan
from bayes_smooth.terms.sources import Spline, rotate


def build_model(frame: Frame, sizes: Mapping[int, int], share: float = 1.0, backend: str = "numpy") -> Model:
    """One pass over the data. The arguments after `frame` are those of `terms.plan` and `arrays.run`."""
    layout, open_sizes, positions = plan(frame, sizes, share)
    model = model_from(frame, layout, backend)
    return replace(model, sizes=open_sizes, positions=positions)


def model_from(frame: Frame, layout: Layout, backend: str = "numpy") -> Model:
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
    return Model(frame, layout, Sums(gram, cross, total, centre), {}, {}, design, is_lone)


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
