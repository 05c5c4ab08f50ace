"""The rows that a model is fitted to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, added
from bayes_smooth.core.columns import NUMBER, TRUTH, Column, at_rows, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import index_of, read_table
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.responses import evaluated, times_at_risk, trials
from bayes_smooth.data.schema import LARGEST_VALUE, Points, Predictor, Schema, coded, complete_rows, read_weights
from bayes_smooth.families import Binomial, Family, Gaussian, Student
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import Columns, Expression, factor_key, keys_of

# A `by` column of whole numbers with at most this many values may well be the codes of groups.
_FEW_CODES = 10
# A response with more categories than this is taken for a column of numbers that was read wrongly.
_FEW_CATEGORIES = 20


@dataclass(frozen=True)
class Frame:
    """`Rows` in memory: the `used` rows with their `response`, and every row of the `input` that can be predicted.

    With a `whitener` L, the response is L (y − offset).
    """

    schema: Schema
    used: Points
    response: Array
    input: Points
    whitener: Any = None

    @property
    def columns(self) -> Columns:
        return self.used.columns

    @property
    def n(self) -> int:
        return self.used.count

    @property
    def dropped(self) -> int:
        return self.used.given_count - self.n

    @property
    def weights(self) -> Array:
        return np.ones(self.used.count) if self.used.weights is None else self.used.weights

    @property
    def is_binary(self) -> bool:
        """Whether the family is binomial, and every response is 0 or 1."""
        return isinstance(self.schema.family, Binomial) and bool(np.isin(self.response, (0, 1)).all())

    @property
    def sample(self) -> "Frame":
        return self

    def summed(self, work: Callable[["Frame"], Any], width: int) -> Any:
        if self.n < 2 * thresholds.ROWS_IN_A_PIECE or self.whitener is not None:
            return work(self)

        def of_piece(start: int) -> Any:
            return work(self.at(slice(start, start + thresholds.ROWS_IN_A_PIECE)))

        return reduce(added, in_parallel(of_piece, range(0, self.n, thresholds.ROWS_IN_A_PIECE)))

    def at(self, rows: slice | Array) -> "Frame":
        """Some of the rows, which must not be whitened: a slice, or an array of row numbers."""
        used = self.used.at(rows)
        return replace(self, used=used, response=self.response[rows], input=used)

    def weighted(self, weights: Array | None) -> "Frame":
        """The same rows under other weights."""
        return replace(self, used=replace(self.used, weights=weights))

    def whitened(self, whitener: Any) -> "Frame":
        """The frame whose response has independent errors. A model built on it whitens its columns in the same way."""
        response = whitener @ (self.response - self.schema.offset(self.columns))
        return replace(self.weighted(None), response=response, whitener=whitener)

    def under(self, **changes: Any) -> "Frame":
        """The same rows, with these fields of the schema changed."""
        return replace(self, schema=replace(self.schema, **changes))

    def changed(self, change: Callable[["Frame"], "Frame"]) -> "Frame":
        return change(self)

    def values(self, *variables: Expression) -> Array:
        """Those among which knots are placed, as points if there are several variables. Repeats do not matter."""
        found = [variable.evaluate(self.columns) for variable in variables]
        return found[0] if len(found) == 1 else np.column_stack(found)


def read_frame(
    formula: Formula,
    data: Any,
    family: Family,
    weights: Any = None,
    noise: Formula | None = None,
    serial: tuple[Expression, ...] = (),
) -> Frame:
    """Read the columns that the formula names, and drop rows with a missing value or a zero weight."""
    response = formula.response
    if response is None:
        raise SmoothError(f'{formula.text!r} has no response. Name it before the "~", as in "y ~ s(x)".')
    weights_name = weights if isinstance(weights, str) else None
    others = [*(noise.variables() if noise else ()), *serial, *formula.strata]
    names = [name for variable in (response, *formula.variables(), *others) for name in variable.names]
    given, index = read_table(data, tuple(dict.fromkeys([*names, weights_name] if weights_name else names)))
    count = len(given[names[0]].values)
    w = (
        None
        if weights is None
        else read_weights(given[weights_name] if weights_name else read_column(weights, "weights"))
    )
    if w is not None and len(w) != count:
        raise SmoothError(f"There are {len(w):,} weights for {count:,} rows. Give one for each row.")
    if index is not None and index_of(weights) is not None and not index.equals(weights.index):
        raise SmoothError("The weights' index differs from the data's. Align them, or pass weights.to_numpy().")
    if response.operation == "cbind":
        w = trials(response, given) * (1 if w is None else w)
    kept = _usable_rows(given, w, count)
    used = given if kept is None else at_rows(given, kept)
    used_weights = w if w is None or kept is None else w[kept]

    formula = _with_factors(formula, given)
    predictors, columns = _predictors(formula.variables(), formula.fixed_variables(), used)
    extras: dict[str, Predictor] = {}
    if others:
        noise = noise and _with_factors(noise, given)
        variables, fixed = (noise.variables(), noise.fixed_variables()) if noise else ([], [])
        extras, more = _predictors([*variables, *serial, *formula.strata], [*fixed, *formula.strata], used)
        columns |= more
    _ask_about_categories(response, target := evaluated(response, used), family)
    name = (response.operands[-1] if response.operation == "Surv" else response).label
    family = family.for_response(target, name)
    y = family.read(target, name, used_weights)
    columns |= times_at_risk(response, used) if response.operation == "Surv" else {}
    _extent(y, response.label)
    mean_weight = 1.0 if used_weights is None else used_weights.mean()
    family = family.for_weights(mean_weight)
    schema = Schema(formula, family, predictors, weights_name, mean_weight, noise, keys_of(serial), extras)
    rows = Points(columns, len(y), kept, index, used_weights)
    if kept is None:
        return Frame(schema, rows, y, rows)
    needed = {key: extras[key] for key in schema.noise_keys} | predictors
    every = {key: coded(given[predictor.name], predictor, refuse=False) for key, predictor in needed.items()}
    return Frame(schema, rows, y, complete_rows(every, count, index, w))


def _usable_rows(given: dict[str, Column], weights: Array | None, count: int) -> Array | None:
    if count == 0:
        raise SmoothError("The data have no rows. Pass at least a few observations.")
    kept = None if weights is None else weights > 0
    for name, column in given.items():
        if math.isnan(column.values.min()):
            present = ~np.isnan(column.values)
            if not present.any():
                raise SmoothError(f"Every value of {name} is missing. Check the column.")
            kept = present if kept is None else kept & present
    if kept is not None and not kept.any():
        raise SmoothError("Every row has a missing value or a zero weight. Check the columns and the weights.")
    return None if kept is None or kept.all() else kept


def _with_factors(formula: Formula, given: dict[str, Column]) -> Formula:
    def marked(variable: Any) -> Any:
        is_factor = variable and variable.operation == "column" and given[variable.label].is_labels(variable.label)
        return Expression(variable.label, "factor", variable.operands) if is_factor else variable

    random = tuple(
        replace(effect, slope=marked(effect.slope), beside=tuple(tuple(map(marked, term)) for term in effect.beside))
        for effect in formula.random
    )
    others = tuple((name, _with_factors(other, given)) for name, other in formula.others)
    formula = replace(formula, random=random, others=others) if random or others else formula
    if not formula.parametric and not any(call.by for call in formula.smooths):
        return formula
    smooths = tuple(replace(call, by=marked(call.by)) for call in formula.smooths)
    for call in smooths:
        _ask_about_codes(call, smooths, given)
    parametric = tuple(tuple(map(marked, term)) for term in formula.parametric)
    return _with_levels_of_curves(replace(formula, smooths=smooths, parametric=parametric), given)


def _ask_about_codes(call: SmoothCall, smooths: tuple[SmoothCall, ...], given: dict[str, Column]) -> None:
    """Beside a shared curve, zeros and ones give each group its own curve whichever they are taken for."""
    if call.by is None or call.by.operation != "column" or (by := given[call.by.label]).kind != NUMBER:
        return
    values = by.values[~np.isnan(by.values)]
    if len(np.unique(values[:1000])) > _FEW_CODES or (values != values.round()).any():
        return
    codes, name = np.unique(values), call.by.code
    is_shared = any(other.by is None and other.variables == call.variables for other in smooths)
    if 1 < len(codes) <= _FEW_CODES and not (is_shared and codes.tolist() == [0, 1]):
        raise SmoothError(
            f"{name} holds only {', '.join(f'{code:g}' for code in codes)}, so {call.label} with by={name} may mean "
            f"two things. For a curve in each group, write by=C({name}), or give the column as text. For one curve "
            f"that is multiplied by those numbers, write by=I({name})."
        )


def _ask_about_categories(response: Expression, column: Column, family: Family) -> None:
    levels = column.kind.levels
    is_few = column.kind != TRUTH and 0 < len(levels) <= _FEW_CATEGORIES
    if isinstance(family, Gaussian | Student) and is_few and column.is_labels(response.label):
        are_text = isinstance(levels[0], str)
        as_numbers = "convert it to numbers" if are_text else f'write "I({response.code}) ~"'
        raise SmoothError(
            f"{response.label} holds categories{' as text' * are_text}, such as {', '.join(map(repr, levels[:5]))}, "
            f'and the {family.name} family needs numbers. Use family="ordinal" for ordered categories, or "binomial" '
            f"for two. If they are measurements, {as_numbers}."
        )


def _with_levels_of_curves(formula: Formula, given: dict[str, Column]) -> Formula:
    """A factor's curves are centred, so the factor comes in as a term unless one already gives each level a height."""
    intercepts = [*formula.parametric, *(effect.factors for effect in formula.random if effect.slope is None)]
    present = {term[0].key for term in intercepts if len(term) == 1}
    present |= {
        one.key for term in formula.parametric if all(one.operation == "factor" for one in term) for one in term
    }
    present |= {factor.key for factor in formula.strata}
    factors = {by.key: by for call in formula.smooths if (by := call.by_factor)}
    absent = (by for key, by in factors.items() if key not in present)
    added = tuple((by,) for by in absent if np.nanmin(codes := given[by.names[0]].values) < np.nanmax(codes))
    return replace(formula, parametric=tuple(sorted(formula.parametric + added, key=len)))


def _predictors(
    variables: list[Expression], fixed: list[Expression], used: dict[str, Column]
) -> tuple[dict[str, Predictor], dict[str, Array]]:
    predictors, columns = {}, {}
    for variable in variables:
        for name in variable.names:
            key = factor_key(name) if variable.operation == "factor" else name
            if key not in columns:
                column = used[name]
                if variable.operation == "factor":
                    column = column.as_factor()
                elif column.kind.name == "factor":
                    column = Column(column.numbers(name), NUMBER)
                columns[key] = column.values
                predictors[key] = Predictor(name, column.kind, *_extent(column.values, name), variable in fixed)
    return predictors, columns


def _extent(values: Array, name: str) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if math.isinf(low) or math.isinf(high):
        raise SmoothError(f"{name} holds an infinite value. Drop that row, or set the value to NaN.")
    if max(-low, high) > LARGEST_VALUE or 0 < high - low < 1 / LARGEST_VALUE:
        raise SmoothError(f"{name} runs from {low:g} to {high:g}, which is too extreme to compute with. Rescale it.")
    return low, high
