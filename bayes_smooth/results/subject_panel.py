"""The picture of a random effect with slopes or curves: how some groups depart, within the spread of them all."""

from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.runs import even_places
from bayes_smooth.core.threads import one_thread
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.plots.panels import Panel
from bayes_smooth.results.coefficients import level_names, level_rows
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.wording import axis_label, link_suffix

_MOST_SHOWN, _POINTS = 60, 60


@one_thread
def subject_panel(fit: FittedModel, label: str, level: float) -> Panel:
    """Along the term's first variable, with any others in the middle of their range, or at their first level.

    The band is that of a new group. Each group shown is drawn over the range of its own rows, if those are at hand.
    """
    import pandas as pd

    smoother: Any = fit.smoother
    schema, term = fit.schema, smoother.layout.term(label)
    source, (key, *others) = term.source, keys_of(term.source.within)
    along, known = schema.predictors[key], schema.predictors
    held = {name: 0.0 if known[name].kind.levels else (known[name].low + known[name].high) / 2 for name in others}

    def rows(group: int, x: Any) -> Design:
        values = source.values({key: x} | {name: np.full(len(x), value) for name, value in held.items()}, len(x))
        return level_rows(smoother.layout, term, np.full(len(x), group), values)

    grid, names, curves = np.linspace(along.low, along.high, _POINTS), level_names(schema, term), []
    groups = None if fit.sample is None else source.level_of(fit.sample.columns)
    for group in even_places(len(names), _MOST_SHOWN):
        own = grid if fit.sample is None else fit.sample.columns[key][groups == group]
        x = np.unique(grid.clip(own.min(), own.max()))
        y = rows(group, x).times(smoother.posterior.mean)
        curves.append(pd.DataFrame({"x": along.kind.restore(x), "y": y, "group": str(names[group])}))
    table = band_table(smoother.posterior.marginals(rows(len(names), grid)).band(level))
    scale = link_suffix(smoother.family.link)
    shown = f"{len(curves)} of {len(names):,}" if len(curves) < len(names) else "all"
    return Panel(
        "curve",
        axis_label(schema, key),
        f"departure in {label}{scale}",
        f"Lines: {shown} groups. Band: {100 * level:g}% of new groups",
        table.assign(x=along.kind.restore(grid)),
        subjects=pd.concat(curves, ignore_index=True),
    )
