"""The terms of a model whose family is not simple, which may have several linear predictors."""

from collections.abc import Mapping
from dataclasses import replace

from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.families import Gaussian
from bayes_smooth.formula.calls import Formula
from bayes_smooth.splines.placement import Placement
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric
from bayes_smooth.terms.planning import plan
from bayes_smooth.terms.source import Size

_CONSTANT = Formula("~ 1", None)
# The most of the rows' degrees of freedom that a smooth for a parameter other than the mean may take.
NOISE_SHARE = 0.5
# Cox's information is exact for dense columns, so frailties have those up to this many.
_DENSE_FRAILTIES = 100


def predictor_rows(frame: Frame, at: int) -> Frame:
    """The rows under one predictor's own formula, as if for least squares."""
    formula, name = frame.schema.formula, frame.schema.family.predictors[at]
    own = dict(formula.others).get(name, _CONSTANT) if at else replace(formula, others=())
    return frame.under(formula=own, family=Gaussian())


def plan_predictors(
    rows: Rows, sizes: Mapping[int, int], share: float, placements: Mapping[int, Placement] | None
) -> tuple[Layout, dict[int, Size], dict[str, int]]:
    """As `plan`, whose sizes and positions are those of the first predictor.

    The others' terms have their parameter's name in their labels, and a size that the number of rows sets.
    """
    frame, family = rows.sample, rows.schema.family
    own = frame.under(formula=replace(frame.schema.formula, others=()))
    first, open_sizes, positions = plan(own, sizes, share, placements=placements)
    is_small = not family.is_joint and sum(term.source.width for term in first.grouped) <= _DENSE_FRAILTIES
    if first.grouped and (is_small or not first.grouped[0].levels.random):
        first, open_sizes, positions = plan(own, sizes, share, blocks=False, placements=placements)
    dense = [
        replace(term, source=replace(term.source, is_sparse=False)) if isinstance(term.source, Levels) else term
        for term in first.dense
    ]
    for at, name in enumerate(family.predictors[1:], 1):
        terms = plan_beside(predictor_rows(frame, at), first)[0].dense
        dense += [_named(term, name, at) for term in terms]
    return Layout(tuple(dense), first.grouped), open_sizes, positions


def plan_beside(frame: Frame, mean: Layout) -> tuple[Layout, dict[str, int]]:
    """The terms of a parameter other than the `mean`, and their positions.

    A spline that has no options takes the warp that the mean has for the same variable.
    """
    calls, warps = frame.schema.formula.smooths, {term.source.variables: term.warp for term in mean.dense if term.warp}
    sizes = {at: noise_knots(frame.n) for at, call in enumerate(calls) if len(call.variables) == 1}
    plain = [(at, call.variables) for at, call in enumerate(calls) if not call.options]
    placements = {at: Placement(warps[variables]) for at, variables in plain if variables in warps}
    layout, _, positions = plan(frame, sizes, NOISE_SHARE, blocks=False, placements=placements)
    return layout, positions


def noise_knots(n: int) -> int:
    return min(int(n**0.4), 40)


def _named(term: Term, name: str, at: int) -> Term:
    source = term.source
    if isinstance(source, Parametric):
        source = replace(source, names=tuple(f"{name}: {one}" for one in source.names))
    siblings = tuple(f"{name}: {label}" for label in term.siblings)
    return replace(term, label=f"{name}: {term.label}", source=source, siblings=siblings, predictor=at)
