"""From the arguments of `curve`, `effect` and `average_slopes` to their curves and tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, number, one_of, unknown, whole_number
from bayes_smooth.core.tables import column_names, is_table, read_table
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.formula.expression import Expression, factor_key
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.averages import RowAverage, distinct_rows
from bayes_smooth.results.curve import Curve
from bayes_smooth.results.drawn import Drawn
from bayes_smooth.results.extrapolation import warn_if_far
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.parts import excluded_labels, keys_read, layout_of
from bayes_smooth.results.quantity import SCALES, Quantity, curve_quantity, level_code
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.wording import value_label

# A lone local fit's slope is averaged over at most this many runs of neighbouring rows.
_RUNS = 256
_STEPPED = ("floor", "ceil", "Mod", "FloorDiv", "Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")


def curve_of(fit: FittedModel, term: str | None, derivative: int, scale: str | None) -> Curve:
    """A term has no response scale by itself, so there it is the effect of its predictors, in its own group."""
    quantity = curve_quantity(fit.schema, fit.smoother.curves, term, whole_number("derivative", derivative, 0, 9))
    scale = one_of("scale", ("link" if term else "response") if scale is None else scale, SCALES)
    if term is not None and (terms := layout_of(fit.smoother)) is not None and fit.smoother.family.is_joint:
        quantity = replace(quantity, predictor=terms.term(term).predictor * (scale == "link"))
    if term is None or scale == "link":
        return Curve(fit, replace(quantity, scale=scale))
    layout, at = layout_of(fit.smoother), {}
    if layout is not None and (own := layout.term(term)).by is not None and own.level is not None:
        factor = fit.schema.predictors[str(own.by.key)]
        at[factor.name] = factor.kind.levels[own.level]
    return averaged(fit, replace(quantity, term=None, scale=scale), at, "random")


def effect_of(
    fit: FittedModel,
    name: str,
    at: Any = None,
    reference: Any = None,
    contrast: str = "difference",
    derivative: int = 0,
    scale: str = "response",
    exclude: Any = None,
) -> Curve:
    schema, family = fit.schema, fit.smoother.family
    name = one_of("predictor called", name, dict.fromkeys(one.name for one in schema.predictors.values()))
    as_factor = schema.predictors.get(factor_key(name))
    key = factor_key(name) if as_factor and (as_factor.fixed or name not in schema.predictors) else name
    quantity = Quantity(
        (key,),
        derivative=whole_number("derivative", derivative, 0, 9),
        scale=one_of("scale", scale, SCALES),
        reference=None if reference is None else _one_value(schema, key, reference),
        comparison=one_of("contrast", contrast, ("difference", "ratio", "odds_ratio")),
    )
    if derivative and key != name:
        raise SmoothError(f"{name} is a factor, so it has no derivative. Compare its levels, with reference.")
    if contrast != "difference" and reference is None:
        raise SmoothError(f"The {contrast} needs a value of {name} to compare with. Give it as reference.")
    if contrast != "difference" and scale == "link" and family.link != "identity":
        raise SmoothError(f'The {contrast} compares means. Use scale="response", or contrast="difference".')
    if contrast == "odds_ratio" and tuple(family.support) != (0, 1):
        raise SmoothError(f'Only a probability has odds, and this fit is {family.name}. Use contrast="ratio".')
    if derivative and contrast == "difference":
        quantity = replace(quantity, reference=None)
    return averaged(fit, quantity, at, exclude)


def averaged(fit: FittedModel, quantity: Quantity, at: Any, exclude: Any, is_relative: bool = False) -> Curve:
    """The quantity, with the predictors other than its own columns held `at` values, or else averaged over the rows."""
    schema, layout, (key, *_) = fit.schema, layout_of(fit.smoother), quantity.columns
    excluded, own = excluded_labels(schema, layout, exclude), schema.predictors[key]
    read = keys_read(schema, layout, excluded)
    if key not in read or own.low == own.high:
        raise SmoothError(f"Nothing that is left in the fit varies with {own.name}. Choose another predictor.")
    along = tuple(dict.fromkeys([*quantity.columns, *[own.name] * (own.name in read)]))
    rows, note = _rows(fit, at, tuple(other for other in read if is_relative or other not in along))
    if layout is not None:
        quantity = replace(quantity, over=RowAverage(schema, layout, along, excluded, rows, is_relative))
    elif len(read) > len(along):
        if rows.count > 1 or quantity.derivative:
            others = ", ".join(other for other in read if other not in along)
            raise SmoothError(
                f"A lone lo() cannot be averaged over {others}, and has no slope with that held. Give one value in at, "
                "with no derivative, or use s() or te()."
            )
        quantity = replace(quantity, held=tuple((other, float(values[0])) for other, values in rows.columns.items()))
    without = "random effects" if exclude == "random" else ", ".join(excluded)
    return Curve(fit, quantity, ", ".join(filter(None, [note, f"without {without}" * bool(excluded)])))


@one_thread
def average_slopes(fit: FittedModel, at: Any, exclude: Any, level: float, only: Any = None) -> tuple[list[str], Band]:
    """For each numeric predictor of the fixed terms, or `only` those named. One with a step in its terms has NaN."""
    schema, layout = fit.schema, layout_of(fit.smoother)
    read = keys_read(schema, layout, excluded_labels(schema, layout, exclude))
    names = [key for key, one in schema.predictors.items() if key in read and one.fixed and one.kind.name != "factor"]
    names = names if only is None else [one_of("numeric predictor called", name, names) for name in only]
    asked, found = BandRequest(level=number("level", level, 0, 1)), np.full((4, len(names)), np.nan)
    for place, name in enumerate(names):
        if any(_has_steps(variable, name) for variable in schema.formula.variables()):
            continue
        curve = averaged(fit, Quantity((name,), derivative=1, scale="response"), at, exclude, is_relative=True)
        drawn = Drawn(schema, fit.smoother, curve.quantity, lambda: fit.frame.used)
        if layout is not None:
            values = drawn.values(Points({name: np.zeros(1)}, 1))
        else:
            rows = _rows(fit, at, (name,))[0]
            runs, weights = np.arange(rows.count) * min(rows.count, _RUNS) // rows.count, schema.weights_at(rows)
            shares = np.bincount(runs, weights)
            centres = np.bincount(runs, weights * rows.columns[name]) / shares
            values = drawn.values(Points({name: centres}, len(centres))) @ shares[:, None]
        # A vast y over a tiny x has a slope whose square would overflow.
        unit = abs(values).max() or 1.0
        found[:, place : place + 1] = np.multiply(drawn.band_of(values / unit, asked), unit)
    return names, Band(*found)


def _rows(fit: FittedModel, at: Any, keys: tuple[str, ...]) -> tuple[Points, str]:
    """The distinct rows of these columns, with weights that sum to one, and what they are in words."""
    schema, given = fit.schema, _given(fit.schema, at, keys)
    held = tuple(key for key in keys if schema.predictors[key].name in given)
    rows = schema.read(given, held, with_weights=True) if held else Points({}, 1)
    if not rows.count:
        raise SmoothError(f"at has no row with a value for each of {', '.join(given)}. Fill them in.")
    warn_if_far(schema, rows.columns)
    words = [f"{schema.predictors[key].name} = {value_label(schema, key, rows.columns[key][0])}" for key in held]
    words = [f"at {', '.join(dict.fromkeys(words))}"] * (rows.count == 1 and bool(words))
    if lacking := [schema.predictors[key].name for key in keys if key not in held]:
        if rows.count > 1 or fit.sample is None:
            reason = "at has several rows, but not" if rows.count > 1 else "A saved model has no rows in which to find"
            raise SmoothError(
                f"{reason} {', '.join(lacking)}. Give at one value of each predictor to hold, or a table of rows to "
                "average over with every predictor."
            )
        repeated = {key: rows.columns[key].repeat(fit.sample.count) for key in held}
        rows = replace(fit.sample, columns={**fit.sample.columns, **repeated})
    words += [f"averaged over {rows.count:,} rows"] * (rows.count > 1)
    # A binomial row stands for so many cases.
    weights = np.nan_to_num(rows.weights) if schema.family.name == "binomial" and rows.weights is not None else None
    if weights is not None and not weights.all():
        rows = rows.at(np.flatnonzero(weights)) if weights.any() else rows
        weights = rows.weights if weights.any() else None
    first, kinds = distinct_rows((rows.columns[key] for key in keys), rows.count)
    shares = np.bincount(kinds, weights).astype(float)
    columns = {key: rows.columns[key][first] for key in keys}
    return Points(columns, len(first), weights=shares / shares.sum()), ", ".join(words)


def _given(schema: Schema, at: Any, keys: tuple[str, ...]) -> dict[str, Column]:
    """The columns of `at` that are needed. In a mapping, a single value stands for every row."""
    at = {} if at is None else at.to_dict() if hasattr(at, "iloc") and not is_table(at) else at
    if not is_table(at):
        raise SmoothError(f'at must be a mapping such as {{"sex": "f"}}, or a table of rows, not {type(at).__name__}.')
    names, present = [schema.predictors[key].name for key in keys], list(map(str, column_names(at)))
    if isinstance(at, Mapping):
        known = [one.name for one in schema.predictors.values()]
        if set(names) - set(present) and (odd := [name for name in present if name not in known]):
            raise unknown("predictor in at called", odd[0], dict.fromkeys(known))
        count = max((len(value) for value in at.values() if np.ndim(value)), default=1)
        at = {name: one if np.ndim(one) or isinstance(one, Column) else [one] * count for name, one in at.items()}
    wanted = (*names, schema.weights_name, *schema.formula.trial_names)
    return read_table(at, tuple(dict.fromkeys(name for name in wanted if name in present)))[0]


def _one_value(schema: Schema, key: str, given: Any) -> float:
    predictor = schema.predictors[key]
    if predictor.kind.name == "factor" and not isinstance(given, Column):
        return float(level_code(given, predictor.kind.levels, predictor.name))
    rows = schema.read({predictor.name: given} if isinstance(given, Column) else given, (key,))
    if rows.count != 1:
        raise SmoothError(f"reference must be one value of {predictor.name}, not {given!r}.")
    warn_if_far(schema, rows.columns)
    return float(rows.columns[key][0])


def _has_steps(variable: Expression, name: str) -> bool:
    parts = (part for part in variable.operands if isinstance(part, Expression))
    return name in variable.names and (variable.operation in _STEPPED or any(_has_steps(one, name) for one in parts))
