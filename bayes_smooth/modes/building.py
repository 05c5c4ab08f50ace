"""One pass over the rows, which gives a model its sums and each term its change of basis."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design, Sums, transformed
from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.families.joint import Joint
from bayes_smooth.modes.least_squares import restricted_mode
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.risk_rows import checked_risks
from bayes_smooth.splines.placement import Placement
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.overlap import with_lines_penalized
from bayes_smooth.terms.parametric import INTERCEPT
from bayes_smooth.terms.planning import plan
from bayes_smooth.terms.predictors import plan_predictors, predictor_rows
from bayes_smooth.terms.source import rotate
from bayes_smooth.terms.spline import Spline


def build_model(
    rows: Rows, sizes: Mapping[int, int], share: float = 1.0, placements: Mapping[int, Placement] | None = None
) -> Model:
    """The model that the formula asks for. `sizes`, `share` and `placements` are as in `plan`."""
    planner = plan if rows.schema.family.is_simple else plan_predictors
    layout, open_sizes, positions = planner(rows, sizes, share, placements=placements)
    return replace(model_from(rows, layout), sizes=open_sizes, positions=positions)


def model_from(rows: Rows, layout: Layout) -> Model:
    """The model with these terms, each of which is given its change of basis here."""
    frame, has_intercept = rows.sample, rows.schema.formula.intercept
    if not rows.schema.family.is_simple:
        return _side_by_side(frame, layout)
    if frame.whitener is not None:
        return model_from(replace(frame, whitener=None, response=0 * frame.response), layout).on(frame)
    # Taken about the mean, the sums stay small however far y is from zero.
    y, weights = _less_offsets(frame), frame.used.weights
    mean = 0.0 if not has_intercept else y.sum() / len(y) if weights is None else weights @ y / weights.sum()
    if _suits_power_sums(layout):
        return _lone_spline(rows, layout, mean)

    if rows is frame:
        design = layout.raw_design(frame.columns, frame.n)
        raw_gram, raw_cross, total = _raw_sums(layout, mean, frame, design)
    else:
        design, width = None, layout.entries_per_row(frame.columns)
        raw_gram, raw_cross, total = rows.summed(partial(_raw_sums, layout, mean), width)
    layout, gram = rotated(layout, raw_gram, has_intercept)
    transform = layout.transform
    cross = np.append(raw_cross[: len(transform)] @ transform, raw_cross[len(transform) :])
    sample = Batch(frame, layout, design and design._replace(transform=transform))
    return Model(rows, sample, Sums(gram, cross, total, mean * (np.arange(len(cross)) == 0)))


def _side_by_side(frame: Frame, layout: Layout) -> Model:
    """For a family that is not simple: each linear predictor is built as for least squares, and they are joined."""
    from scipy.linalg import block_diag

    family, nothing = frame.schema.family, np.zeros(frame.n)
    rough = family.rough(frame.response) if isinstance(family, Joint) else nothing
    first, *others = (
        model_from(replace(predictor_rows(frame, at), response=nothing if at else rough), own)
        for at, own in enumerate(layout.predictors)
    )
    width, (_, border, blocks) = len(first.sums.gram.corner), first.sums.gram
    corner = block_diag(*(one.sums.gram.corner for one in (first, *others)))
    border = None if blocks is None else np.pad(border, ((0, 0), (0, 0), (0, len(corner) - width)))
    dense, start = (
        [replace(term, predictor=at) for at, one in enumerate((first, *others)) for term in one.layout.dense],
        0 * first.sums.centre,
    )
    if isinstance(family, Joint):
        start = restricted_mode(first).coefficients if np.ptp(rough) else first.sums.centre
        constants = family.starts(frame.response, first.sample.predictor(start), frame.weights)
        own = (value * np.eye(1, len(one.sums.cross))[0] for value, one in zip(constants, others, strict=True))
        start = np.concatenate([start[:width], *own, start[width:]])
    else:
        # A baseline hazard takes the place of the intercept. The other columns are centred, so the average η is zero.
        dense[0] = replace(dense[0], transform=dense[0].transform * (np.arange(dense[0].transform.shape[1]) > 0))
    layout = Layout(tuple(dense), first.layout.grouped)
    sample = Batch(frame, layout, first.sample.design._replace(transform=layout.transform_of(0)))
    model = Model(frame, sample, Sums(Arrow(corner, border, blocks), 0 * start, 0.0, 0 * start), start=start)
    return model if isinstance(family, Joint) else checked_risks(model)


def _less_offsets(frame: Frame) -> Array:
    return frame.response - frame.schema.offset(frame.columns) if frame.schema.formula.offsets else frame.response


def _raw_sums(layout: Layout, mean: float, frame: Frame, design: Design | None = None) -> tuple[Arrow, Array, float]:
    """XᵀWX, XᵀWy and yᵀWy before any change of basis, with y less its `mean`."""
    design, weights = design or layout.raw_design(frame.columns, frame.n), frame.weights
    return design.gram(weights), *design.cross_and_total(_less_offsets(frame) - mean, weights)


def _suits_power_sums(layout: Layout) -> bool:
    if layout.terms[-1].is_selected:
        return False
    if len(layout.terms) != 2 or layout.dense[0].source is not INTERCEPT or layout.terms[1].by is not None:
        return False
    return isinstance(source := layout.terms[1].source, Spline) and bool(source.basis.splines.are_even())


def _lone_spline(rows: Rows, layout: Layout, mean: float) -> Model:
    """Power sums give the normal equations with no design matrix, and the term's rotation makes them diagonal."""
    intercept, term = layout.dense
    spline, splines = term.spline, term.basis.splines

    def power_sums(frame: Frame) -> Array:
        return splines.power_sums(spline.axis(frame.columns), _less_offsets(frame) - mean, frame.used.weights)

    sums = rows.summed(power_sums, splines.degree + 1)
    gram, raw_cross = splines.normal_equations(sums)
    transform, seen, roughness = rotate(term.basis.penalty(), gram)
    cross, seen, centre = raw_cross @ transform, seen.copy(), np.zeros(len(seen))
    # The mean is moved into the centre, since rounding error would give the intercept's draws an arbitrary sign.
    weight, rest = sums[0].sum(), raw_cross.sum()
    cross[0], seen[0], centre[0] = 0, weight, mean + rest / weight
    terms = (
        replace(intercept, transform=np.ones((1, 1)), penalties=np.zeros((0, 1))),
        replace(term, transform=transform[:, 1:], penalties=roughness[None, 1:]),
    )
    diagonal = Sums(Arrow(np.diag(seen)), cross, sums[-1].sum() - rest**2 / weight, centre)
    return Model(rows, Batch(rows.sample, Layout(terms)), diagonal, is_diagonal=True)


def rotated(layout: Layout, raw_gram: Arrow, intercept: bool) -> tuple[Layout, Arrow]:
    """Give each term its own change of basis, and drop unpenalized columns that other terms already hold."""
    # Of two new terms, the smaller keeps what they share, or else the first by name. Fitted terms keep their order.
    in_order = sorted(layout.dense[1:], key=lambda t: (len(t.source.variables), t.label) if t.transform is None else ())
    dense = [_rotated_term(term, layout, raw_gram.corner, intercept) for term in layout.dense]
    grouped = tuple(replace(term, penalties=term.levels.penalties()) for term in layout.grouped)
    layout = Layout(tuple(dense), grouped)
    gram = transformed(raw_gram, layout.transform)
    unpenalized = gram.select(layout.unpenalized)
    keep = np.ones(len(layout.unpenalized), bool)
    independent = independent_columns(unpenalized.without_blocks(), unpenalized.corner.diagonal())
    if independent.all():
        return layout, gram
    rank = np.zeros(len(keep))
    for at, term in enumerate(in_order, 1):
        rank[layout.places[term.label]] = at
    places = layout.unpenalized.nonzero()[0][: len(independent)]
    order = rank[places].argsort(kind="stable")
    gram_in_order, sizes = unpenalized.without_blocks()[order][:, order], unpenalized.corner.diagonal()[order]
    keep[places[order]] = independent_columns(gram_in_order, sizes)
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


def _rotated_term(term: Term, layout: Layout, raw_gram: Array, intercept: bool) -> Term:
    """The departures of a factor's levels have one change of basis, which centres them over all the rows."""
    places = [layout.raw_places[label] for label in term.siblings or [term.label] if label in layout.raw_places]
    gram: Any = sum(raw_gram[own, own] for own in places)
    transform, penalties = term.source.rotation(gram, term.level is not None or (intercept and term.by is None))
    if term.siblings[1:] == (term.label,):
        # The second of two departures is minus the first.
        transform, penalties = transform[:, :0], np.zeros((0, 0))
    elif term.siblings and len(penalties):
        penalties = with_lines_penalized(penalties)
    elif term.is_selected and len(penalties) and (free := ~penalties.any(0)).any():
        penalties = np.vstack([penalties, free * (transform * (gram @ transform)).sum(0)])
    return replace(term, transform=transform, penalties=penalties)
