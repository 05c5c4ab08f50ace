"""From a formula and its rows to the terms of a model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Expression
from bayes_smooth.splines.placement import Placement
from bayes_smooth.terms import options
from bayes_smooth.terms.layout import PARAMETRIC, Layout, Term
from bayes_smooth.terms.level_curves import level_effects
from bayes_smooth.terms.levels import levels_of
from bayes_smooth.terms.overlap import is_departure
from bayes_smooth.terms.parametric import INTERCEPT, parametric
from bayes_smooth.terms.plate import PLATE
from bayes_smooth.terms.source import Size, SmoothKind, Source
from bayes_smooth.terms.spline import SPLINE, Spline
from bayes_smooth.terms.tensor import INTERACTION, TENSOR

SMOOTH_KINDS = (SPLINE, PLATE, TENSOR, INTERACTION)

MOST_COLUMNS = 5000
# Below these counts of levels, dense columns are faster than blocks. Levels with several columns gain sooner.
_BLOCKED_RANDOM, _BLOCKED_FIXED = 24, 100
# Sparse products pay once a dense elimination takes this many operations, if a level meets less than this share.
_SPARSE_WORK, _SPARSE_SHARE = 5e7, 0.1


def plan(
    rows: Rows,
    sizes: Mapping[int, int],
    share: float = 1.0,
    blocks: bool = True,
    placements: Mapping[int, Placement] | None = None,
) -> tuple[Layout, dict[int, Size], dict[str, int]]:
    """The terms before their change of basis, the open sizes by position in the formula, and each term's position.

    An open size is taken from `sizes`, or else from the data; it uses at most `share` of the rows' degrees of freedom.
    The positions of random effects follow those of the smooths.
    Without `blocks`, even a large factor has dense columns. `placements` are those of some splines, by position.
    """
    formula, open_sizes = rows.schema.formula, {}
    smooths: list[Term] = []
    positions: dict[str, int] = {}

    def built(position: int) -> tuple[dict[str, Any], Source, Size | None]:
        call = formula.smooths[position]
        kind = kind_of(call)
        given = options.given_options(call.label, call.options, kind.keywords)
        return given, *kind.build(rows, call, given, sizes.get(position), share)

    each = (in_parallel if rows.n > thresholds.PARALLEL_KNOTS else map)(built, range(len(formula.smooths)))
    for position, (call, (given, source, size)) in enumerate(zip(formula.smooths, each, strict=True)):
        if placements and position in placements and isinstance(source, Spline):
            source = source.placed(placements[position])
        if size is not None:
            open_sizes[position] = size
        lam, df = options.fixed_smoothness(call.label, given, len(source.penalty_names))
        is_selected = options.truth(f"select in {call.label}", given.get("select", False)) and lam is df is None
        terms = _by_level(rows, Term(call.label, source, call.by, None, lam, df, is_selected=is_selected))
        siblings = tuple(term.label for term in terms) if is_departure(formula, call) else ()
        smooths += [replace(term, siblings=siblings) for term in terms] if siblings else terms
        positions |= {term.label: position for term in terms}
    if formula.is_lone_smooth:
        return Layout((Term(PARAMETRIC, INTERCEPT), smooths[0])), open_sizes, positions
    random, warps = [], {term.source.variables: term.warp for term in smooths if term.warp}
    for position, effect in enumerate(formula.random, len(formula.smooths)):
        source, size = level_effects(rows, effect, sizes.get(position), warps)
        random.append(Term(effect.label, source))
        if size is not None:
            open_sizes[position] = size
    grouped, plain = _largest_factor(rows, random) if blocks else ([], list(formula.parametric))
    others = _beside_largest([term for term in random if not any(term is one for one in grouped)], grouped, rows.n)
    dense = (Term(PARAMETRIC, parametric(rows.sample, plain, formula.intercept)), *smooths, *others)
    width = sum(term.source.width for term in dense)
    if not 0 < width <= MOST_COLUMNS:
        raise SmoothError(
            f"A model needs from 1 to {MOST_COLUMNS:,} coefficients besides those of its largest factor, and "
            f"this has {width:,}. Change the terms, or their k."
        )
    return Layout(dense, tuple(grouped)), open_sizes, positions


def kind_of(call: SmoothCall) -> SmoothKind:
    """The kind of smooth that has the call's name and its number of predictors."""
    # A lo() term is tested as the s() that stands in for it, with any number of predictors.
    named = [kind for kind in SMOOTH_KINDS if kind.name == ("s" if call.kind == "lo" else call.kind)]
    for kind in named:
        if len(call.variables) in kind.predictors:
            return kind
    if call.kind == "lo":
        return named[-1]
    others = {f"{kind.name}()" for kind in SMOOTH_KINDS if len(call.variables) in kind.predictors}
    raise SmoothError(
        f"{call.kind}() takes from {named[0].predictors[0]} to {named[-1].predictors[-1]} predictors, and {call.label} "
        f"has {len(call.variables)}. Use {' or '.join([*sorted(others), 'lo()'])}."
    )


def _by_level(rows: Rows, term: Term) -> list[Term]:
    if term.by is None:
        return [term]
    if term.by.operation != "factor":
        terms = [replace(term, label=f"{term.label}:{term.by.label}")]
    else:
        levels = rows.schema.kind_of(term.by).levels
        if len(levels) * term.source.width > MOST_COLUMNS:
            raise SmoothError(
                f"{term.label} with by={term.by.label} makes {len(levels):,} curves, and more than "
                f"{MOST_COLUMNS:,} coefficients. Lower k, or use ({term.label}|{term.by.label})."
            )
        rivals = [call for call in rows.schema.formula.smooths if call.label == term.label and call.by_factor]
        prefix = f"{term.by.label}=" if len(rivals) > 1 else ""
        terms = [replace(term, label=f"{term.label}:{prefix}{level}", level=code) for code, level in enumerate(levels)]
    for one in terms:
        own = one.multiplier(rows.sample.columns) != 0
        for variable in one.source.variables:
            values = variable.evaluate(rows.sample.columns)[own]
            if len(np.unique(values[:100])) < 3 and (distinct := len(np.unique(values))) < 3:
                raise SmoothError(
                    f"{one.label} needs at least 3 distinct values of {variable.label}, and has {distinct}. "
                    "Drop or merge that group."
                )
    return terms


def _beside_largest(others: list[Term], grouped: list[Term], n: int) -> list[Term]:
    """The other random effects, marked as sparse if that makes the largest factor quicker to eliminate."""
    width = sum(term.source.width for term in others)
    if not grouped or sum(term.source.width for term in grouped) * width**2 < _SPARSE_WORK:
        return others
    met = sum(min(n / grouped[0].levels.count, term.levels.count) * term.levels.each for term in others)
    return [replace(term, source=replace(term.levels, is_sparse=met < _SPARSE_SHARE * width)) for term in others]


def _largest_factor(rows: Rows, random: list[Term]) -> tuple[list[Term], list[tuple[Expression, ...]]]:
    """The terms to keep in blocks, and the parametric terms that are left."""
    formula = rows.schema.formula
    plain = list(formula.parametric)
    candidates = [
        [other for other in random if other.levels.factors == term.levels.factors]
        for term in random
        if term.levels.count * math.sqrt(term.levels.each) > _BLOCKED_RANDOM
    ]
    for term in plain if formula.intercept else []:
        if len(term) == 1 and term[0].operation == "factor" and sum(term[0] in other for other in plain) == 1:
            source = levels_of(rows, term, random=False)
            candidates += [[Term(term[0].label, source)]] if source.width > _BLOCKED_FIXED else []
    grouped = max(candidates, key=lambda terms: sum(term.source.width for term in terms), default=[])
    return grouped, [term for term in plain if not (grouped and len(term) == 1 and term[0].label == grouped[0].label)]
