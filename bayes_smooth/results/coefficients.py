"""A fit's coefficients and each term's share of the edf, by name and in the user's units."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.data.schema import Schema
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.terms.layout import PARAMETRIC, Layout


def terms_table(layout: Layout, edf: Array, lam: Array, sigma: float) -> dict[str, dict[str, float]]:
    """For each penalized term: its share of the coefficients' `edf`; and if it has one penalty, its λ and σ_b."""
    table = {term.label: {"edf": max(float(edf[layout.places[term.label]].sum()), 0.0)} for term in layout.owners}
    for term, own in zip(layout.owners, lam.tolist(), strict=True):
        if len(term.penalties) == 1:
            table[term.label] |= {"lam": own, "sd": sigma / math.sqrt(own) if own else math.inf}
    return table


def fixed_effects(layout: Layout, effects: Callable[[str], tuple[list[Any], Band]]) -> tuple[list[str], Band]:
    """The `effects` of the parametric terms and of a large fixed factor, together."""
    labels = [PARAMETRIC] + [term.label for term in layout.grouped if not len(term.penalties)]
    names, found = zip(*map(effects, labels), strict=True)
    return [name for quantity in names for name in quantity], Band(*joined(found))


def effect_rows(schema: Schema, layout: Layout, label: str) -> tuple[list[Any], Design]:
    """Names and rows for the parametric coefficients, in the user's units, or for the levels of one factor."""
    term, width = layout.term(label), layout.transform.shape[1]
    source: Any = term.source
    if label == PARAMETRIC:
        names, own = list(source.names), source.mixing
    else:
        levels = [schema.predictors[factor.key].kind.levels for factor in source.factors]
        codes = np.column_stack(
            np.unravel_index(source.seen, [count + 1 for count in source.counts]) if len(levels) > 1 else [source.seen]
        )
        names = [tuple(own[code] for own, code in zip(levels, row, strict=True)) for row in codes]
        names = [name[0] if len(name) == 1 else name for name in names]
        names = names if source.random else [f"{label}[T.{name}]" for name in names[1:]]
        if term.transform is None:
            values = np.tile([float(other is term) for other in layout.grouped], (len(names), 1))
            return names, Design(
                np.zeros((len(names), width)), None, np.arange(len(names)), values, np.arange(source.width)
            )
        own = np.eye(len(names), source.width)
    rows = np.zeros((len(names), width))
    rows[:, layout.places[label]] = own @ term.transform
    return names, Design(rows)
