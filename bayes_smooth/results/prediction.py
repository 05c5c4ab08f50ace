"""From a user's rows to their band. Fits, curves, Dask partitions and the command all take these steps."""

from dataclasses import replace
from typing import Any

from bayes_smooth.core.tables import column_names, is_table
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.quantity import Quantity, crossed_keys
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import Smoother


def band_at(schema: Schema, smoother: Smoother, new: Any, asked: BandRequest) -> tuple[Band, Points]:
    """The band at the complete rows of `new`, and those rows. `new` is a table, an array, or rows already read."""
    if isinstance(new, Points):
        return smoother.band(new, asked), new
    if (quantity := quantity_at(schema, asked.quantity, new)) is not asked.quantity:
        asked = replace(asked, quantity=quantity)
    rows = schema.read(new, needed_keys(schema, smoother, asked), with_weights=asked.band == "prediction")
    return smoother.band(rows, asked), rows


def needed_keys(schema: Schema, smoother: Smoother, asked: BandRequest) -> tuple[str, ...]:
    """The columns that the band reads. That of a new observation also reads those along which the noise varies."""
    keys = tuple(schema.predictors) if asked.quantity.is_prediction else asked.quantity.columns
    if asked.band != "prediction" or smoother.noise is None:
        return keys
    if formula := getattr(smoother.noise, "formula", None):
        return (*keys, *keys_of(formula.variables()))
    return (*keys, *keys_of(one for call in schema.formula.smooths for one in call.variables))


def quantity_at(schema: Schema, quantity: Quantity, new: Any) -> Quantity:
    """A contrast also follows the groups that a random effect crosses with its factor, if the table has them."""
    if quantity.contrast is None or not is_table(new):
        return quantity
    names = column_names(new)
    return quantity.also_along([key for key in crossed_keys(schema, quantity) if schema.predictors[key].name in names])
