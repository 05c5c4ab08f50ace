"""Responses that take several columns: successes with their failures, and times to an event."""

from collections.abc import Mapping

import numpy as np

from bayes_smooth.algebra.risk_sets import RiskSets
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, at_rows
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.runs import kinds_of
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns, Expression

# Where a Cox model's rows keep their times, among the predictors' columns.
START, STOP = "Surv:start", "Surv:stop"


def evaluated(variable: Expression, given: Mapping[str, Column]) -> Column:
    """A variable at complete rows. `cbind` gives the share of successes, and `Surv` the event."""
    if variable.operation == "cbind":
        return Column(evaluated(variable.operands[0], given).numbers(variable.label) / trials(variable, given))
    if variable.operation == "Surv":
        return evaluated(variable.operands[-1], given)
    if variable.key:
        return given[variable.names[0]]
    return Column(variable.evaluate({name: given[name].numbers(name) for name in variable.names}))


def trials(response: Expression, given: Mapping[str, Column]) -> Array:
    """The sum of the two counts of `cbind`, which is zero where one is missing."""
    is_complete = ~np.any([np.isnan(given[name].values) for name in response.names], 0)
    complete = at_rows({name: given[name] for name in response.names}, is_complete)
    total = np.zeros(len(is_complete))
    for part in response.operands:
        counts = evaluated(part, complete).numbers(part.label)
        if (is_bad := ~np.isfinite(counts) | (counts < 0)).any():
            raise SmoothError(
                f"{response.label} needs counts of successes and of failures, but {part.label} holds "
                f"{counts[is_bad][0]:g}. The second is the trials less the successes."
            )
        total[is_complete] += counts
    return total


def times_at_risk(response: Expression, given: Mapping[str, Column]) -> dict[str, Array]:
    """The `STOP` of each row, and its `START` if `Surv` has one."""
    parts = response.operands[:-1]
    columns = [evaluated(part, given) for part in parts]
    *start, stop = times = [column.numbers(part.label) for column, part in zip(columns, parts, strict=True)]
    if np.isinf(times).any():
        raise SmoothError(f"{response.label} has an infinite time. Censor that row at the end of the study.")
    if not start and (columns[0].kind.name == "date" or stop.min() < 0):
        held = "dates" if columns[0].kind.name == "date" else f"{stop.min():g}"
        raise SmoothError(
            f"{response.label} needs times of zero or more, but {parts[0].label} holds {held}. Give the time since "
            "each row's start, or write Surv(start, stop, event)."
        )
    *start, stop = _with_ties(np.array(times))
    if start and (is_empty := stop <= start[0]).any():
        raise SmoothError(
            f"{response.label} needs each stop after its start, but {is_empty.sum():,} rows have none: the first "
            f"starts at {start[0][is_empty][0]:g} and stops at {stop[is_empty][0]:g}. Correct or drop them."
        )
    return {STOP: stop} | ({START: start[0]} if start else {})


def _with_ties(times: Array) -> Array:
    """Times that differ only by rounding, as differences of ages do, all take the least of them."""
    distinct, places = np.unique(times, return_inverse=True)
    sizes = np.maximum(abs(distinct), np.median(abs(times)))
    is_first = np.diff(distinct, prepend=-np.inf) > 1e-11 * sizes
    return distinct[is_first][is_first.cumsum() - 1][places].reshape(times.shape)


def risk_sets(formula: Formula, columns: Columns, event: Array, weights: Array) -> RiskSets:
    strata = kinds_of((factor.evaluate(columns).astype(np.int64) for factor in formula.strata), len(event))
    return RiskSets.of(columns.get(START), columns[STOP], event, strata, weights)
