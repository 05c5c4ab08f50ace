"""The comparisons that a report makes unasked: one for each number, and one for each level of a factor."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_smooth.core.columns import Column
from bayes_smooth.results.effects import effect_of
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.parts import keys_read, layout_of
from bayes_smooth.results.summary import shown
from bayes_smooth.results.wording import value_label

_MOST_PREDICTORS, _MOST_LEVELS = 12, 20


def effect_names(fit: FittedModel) -> list[str]:
    """The first predictors of the fixed terms, less any factor with many levels."""
    each = (fit.schema.predictors[key] for key in keys_read(fit.schema, layout_of(fit.smoother)))
    names = (one.name for one in each if one.fixed and one.low < one.high and len(one.kind.levels) <= _MOST_LEVELS)
    return list(dict.fromkeys(names))[:_MOST_PREDICTORS]


def contrast_table(fit: FittedModel, names: list[str]) -> Any:
    """Differences in the mean response; and its ratios, if it is positive; and odds ratios, if it is a probability."""
    support, table = tuple(fit.smoother.family.support), dict[str, dict[str, str]]()
    contrasts = ["difference"] + ["ratio"] * (support[0] == 0) + ["odds_ratio"] * (support == (0, 1))
    for name in names:
        (key,) = effect_of(fit, name).quantity.columns
        kind, x = fit.schema.predictors[key].kind, fit.frame.columns[key]
        values = (
            np.arange(len(kind.levels), dtype=float) if kind.levels else np.quantile(x, [0.25, 0.75], method="nearest")
        )
        values = values if values[0] < values[-1] else np.array([x.min(), x.max()])
        first, *others = (value_label(fit.schema, key, value) for value in values)
        for contrast in contrasts:
            found = effect_of(fit, name, None, Column(values[:1], kind), contrast).predict(
                {name: Column(values[1:], kind)}
            )
            for other, (estimate, _, lower, upper) in zip(others, found.to_numpy(), strict=True):
                row = table.setdefault(f"{name}: {other} against {first}", {})
                row[contrast.replace("_", " ")] = f"{shown(estimate, 3)} ({shown(lower, 3)} to {shown(upper, 3)})"
    return pd.DataFrame(list(table.values()), list(table))
