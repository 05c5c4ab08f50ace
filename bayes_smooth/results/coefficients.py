"""A fit's coefficients and each term's share of the edf, by name and in the user's units."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Cox
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.level_curves import LevelCurves
from bayes_smooth.terms.parametric import Parametric


def terms_table(layout: Layout, edf: Array, lam: Array, sigma: float) -> dict[str, dict[str, float]]:
    """For each penalized term: its share of the coefficients' `edf`; and if it has one penalty, its λ and σ_b."""
    table = {term.label: {"edf": max(float(edf[layout.places[term.label]].sum()), 0.0)} for term in layout.owners}
    for term, own in zip(layout.owners, lam.tolist(), strict=True):
        if len(term.penalties) == 1 or (getattr(term.source, "is_gained", False) and "lam" not in table[term.label]):
            table[term.label] |= {"lam": own, "sd": sigma / math.sqrt(own) if own else math.inf}
    for term in layout.dense:
        if term.siblings[1:] == (term.label,):
            # The second of two departures is minus the first, so they share its figures.
            first = table[term.siblings[0]]
            first["edf"] /= 2
            table[term.label] = dict(first)
    return {term.label: table[term.label] for term in layout.terms if term.label in table}


def selection_table(layout: Layout, priors: Sequence[Prior], log_lam: Array) -> dict[str, dict[str, float]]:
    """For each selected term, the shares of these draws in which it is nothing, a line and a curve."""
    table = {}
    for term in (term for term in layout.dense if term.is_selected and len(term.penalties)):
        own = layout.penalties_of(term)
        acts = log_lam[:, own] < [getattr(priors[at], "edge", np.inf) for at in own]
        is_curve = acts[:, : len(term.source.penalty_names)].any(1)
        nothing, curve = float(1 - acts.any(1).mean()), float(is_curve.mean())
        table[term.label] = {"p_nothing": nothing, "p_line": float((acts.any(1) & ~is_curve).mean()), "p_curve": curve}
    return table


def fixed_effects(layout: Layout, effects: Callable[[str], tuple[list[Any], Band]]) -> tuple[list[str], Band]:
    """The `effects` of the parametric terms and of a large fixed factor, together."""
    labels = [term.label for term in layout.parametric] + [
        term.label for term in layout.grouped if not len(term.penalties)
    ]
    names, found = zip(*map(effects, labels), strict=True)
    return [name for quantity in names for name in quantity], Band(*joined(found))


def effect_rows(schema: Schema, layout: Layout, label: str) -> tuple[list[Any], Design]:
    """Names and rows for the parametric coefficients or for the effects of a factor's levels, in the user's units.

    A level with correlated effects has a row for each of them, named by the level and the effect.
    """
    term = layout.term(label)
    source: Any = term.source
    if isinstance(source, Parametric):
        own = slice(isinstance(schema.family, Cox), None)
        return list(source.names[own]), Design(layout.rows_of(term, source.mixing[own]))
    names, values = level_names(schema, term), np.ones((1, 1))
    level = np.arange(len(names))
    if isinstance(source, LevelCurves) and source.is_gained:
        values = np.eye(1, source.each)
    elif isinstance(source, LevelCurves):
        values = np.pad(source.reported_mixing(schema), ((0, 0), (0, len(source.roughness))))
        names = [(*(name if len(source.factors) > 1 else [name]), one) for name in names for one in source.lines.names]
    return names, level_rows(layout, term, level.repeat(len(values)), np.tile(values, (len(level), 1)))


def level_rows(layout: Layout, term: Term, level: Array, values: Array) -> Design:
    """Rows that have these `values` in the columns of a `level` of a factor's term, and zeros elsewhere."""
    n, source = len(level), term.levels
    if term.transform is None:
        each = [values if other is term else np.zeros((n, other.levels.each)) for other in layout.grouped]
        return Design(np.zeros((n, layout.transform.shape[1])), None, level, np.hstack(each), np.arange(source.count))
    own = np.zeros((n, source.count, source.each))
    own[np.arange(n), level] = values
    return Design(layout.rows_of(term, own.reshape(n, source.width)))


def level_names(schema: Schema, term: Term) -> list[Any]:
    """Of the levels that the rows had. Those of crossed factors are tuples, and a fixed factor's first has none."""
    source = term.levels
    levels = [schema.kind_of(factor).levels for factor in source.factors]
    codes = np.unravel_index(source.seen, [count + 1 for count in source.counts])
    each = [[own[code] for code in column] for own, column in zip(levels, codes, strict=True)]
    names = each[0] if len(each) == 1 else list(zip(*each, strict=True))
    return names if source.random else [f"{term.label}[T.{name}]" for name in names[1:]]
