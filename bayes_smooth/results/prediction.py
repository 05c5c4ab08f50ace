"""From a user's rows to their band. Fits, curves, Dask partitions and the command all take these steps."""

from typing import Any

from bayes_smooth.core.tables import column_names, is_table
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.extrapolation import warn_if_far
from bayes_smooth.results.quantity import Quantity, crossed_keys
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import Smoother


def band_at(answer: Answer, new: Any, asked: BandRequest) -> tuple[Band, Points]:
    """The band at the complete rows of `new`, and those rows. `new` is a table, an array, or rows already read."""
    answer, rows = read_rows(answer, new, asked.band)
    return answer.band(rows, asked), rows


def read_rows(answer: Answer, new: Any, band: str = "pointwise") -> tuple[Answer, Points]:
    """The rows of `new`, and the answer for them.

    A contrast also follows the groups that a random effect crosses with its factor, and a prediction band the time
    and groups of correlated errors, if `new` has them.
    """
    if isinstance(new, Points):
        return answer, new
    schema, smoother, quantity = answer.schema, answer.smoother, answer.quantity
    names, known = list(map(str, column_names(new))) if is_table(new) else [], schema.known_columns
    if quantity.contrast is not None:
        crossed = [key for key in crossed_keys(schema, quantity) if known[key].name in names]
        answer = Answer(schema, smoother, quantity.also_along(crossed), answer.sample)
    series = [key for key in series_keys(smoother, band) if known[key].name in names]
    keys = (*needed_keys(schema, smoother, answer.quantity, band), *series)
    rows = schema.read(new, keys, with_weights=band == "prediction" or quantity.outcome.reads_rows)
    warn_if_far(schema, rows.columns)
    return answer, rows


def needed_keys(schema: Schema, smoother: Smoother, quantity: Quantity, band: str) -> tuple[str, ...]:
    """The columns that the band reads. That of a new observation also reads those along which the noise varies."""
    keys = tuple(schema.predictors) if quantity.is_prediction else quantity.columns
    if band != "prediction" or smoother.noise is None:
        return keys
    if formula := getattr(smoother.noise, "formula", None):
        return (*keys, *keys_of(formula.variables()))
    return (*keys, *keys_of(one for call in schema.formula.smooths for one in call.variables))


def series_keys(smoother: Smoother, band: str) -> tuple[str, ...]:
    """The columns that make a prediction band a forecast."""
    ends = getattr(smoother, "ends", None)
    return ends.keys if band == "prediction" and ends is not None else ()
