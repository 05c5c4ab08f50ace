"""`predict` for a Dask frame."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayes_smooth.data.partitioned.passes import run, shipped
from bayes_smooth.data.schema import Schema
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.fitted_model import SAVED
from bayes_smooth.results.prediction import band_at, needed_keys
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.tables import band_table


def predict_lazily(schema: Schema, smoother: Smoother, data: Any, asked: BandRequest) -> Any:
    """A Dask frame with the partitions and the index of `data`. Workers get a spline fit without its rows."""
    import pandas as pd

    schema.read(data._meta, needed_keys(schema, smoother, asked.quantity, asked.band))
    if isinstance(smoother, SplineSmoother):
        quantity = asked.quantity.on_link_scale()
        kept = {quantity: smoother.largest_deviations(quantity)} if asked.band == "simultaneous" else {}
        smoother = replace(smoother, origin=SAVED, deviations=kept, kept_law=smoother.residual_law)
    names = {schema.weights_name, *(predictor.name for predictor in schema.known_columns.values())}
    meta = pd.DataFrame(columns=list(Band._fields), index=data._meta.index, dtype=float)
    data = data[[key for key in data.columns if str(key) in names]]
    return data.map_partitions(_predicted, shipped(partial(_table, schema, smoother, asked)), meta=meta)


def _table(schema: Schema, smoother: Smoother, asked: BandRequest, data: Any) -> Any:
    return band_table(*band_at(Answer(schema, smoother, asked.quantity), data, asked))


def _predicted(table: Any, shared: Any) -> Any:
    return run(shared, table)
