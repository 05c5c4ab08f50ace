"""The warning that rows lie far beyond the data."""

import numpy as np

from bayes_smooth.core.errors import warn
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.results.wording import value_label

# How far past either end of a predictor's range is far, as a share of that range.
FAR = 0.5


def warn_if_far(schema: Schema, columns: Columns) -> None:
    """Offsets are known beyond the data, and so is whatever is periodic."""
    for key, x in columns.items():
        if (one := schema.predictors.get(key)) is None or one.kind.name == "factor" or not len(x):
            continue
        margin = FAR * (one.high - one.low)
        if x.min() >= one.low - margin and x.max() <= one.high + margin:
            continue
        if margin and any(_runs_on(variable, key) for variable in _without_period(schema.formula)):
            excess = np.maximum(one.low - x, x - one.high)
            low, high, farthest = (value_label(schema, key, end) for end in (one.low, one.high, x[excess.argmax()]))
            count = int((excess > margin).sum())
            warn(
                f"{one.name} is far beyond the data in {count:,} row{'s' * (count > 1)}: it reaches {farthest}, and "
                f"the fit saw {low} to {high}. There the curve only carries on as it ended, and its band does not "
                "allow for a change of course."
            )


def _without_period(formula: Formula) -> list[Expression]:
    found = [variable for product in formula.parametric for variable in product]
    for call in formula.smooths:
        found += [one for one in call.variables if one not in call.periods]
        found += filter(None, [call.by])
    return found


def _runs_on(variable: Expression, name: str) -> bool:
    if variable.operation in ("sin", "cos", "Mod", "factor") or name not in variable.names:
        return False
    return variable.key == name or any(
        _runs_on(part, name) for part in variable.operands if isinstance(part, Expression)
    )
