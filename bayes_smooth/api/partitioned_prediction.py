"""`predict` for a Dask frame."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayes_smooth.data.partitioned.passes import run, shipped
from bayes_smooth.data.schema import Schema
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.smoother import Request, Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.training import SAVED


def predict_lazily(schema: Schema, smoother: Smoother, data: Any, asked: Request) -> Any:
    """A Dask frame with the partitions and the index of `data`. Workers get a spline fit without its rows."""
    import pandas as pd

    schema.read(data._meta, with_noise=asked.band == "prediction")
    if isinstance(smoother, SplineSmoother):
        kept: Any = {None: smoother.largest_deviations(None)} if asked.band == "simultaneous" else {}
        smoother = replace(smoother, origin=SAVED, deviations=kept)
    known = [*schema.predictors.values(), *schema.extras.values()]
    names = {schema.weights_name, *(predictor.name for predictor in known)}
    meta = pd.DataFrame(columns=list(Band._fields), index=data._meta.index, dtype=float)
    data = data[[key for key in data.columns if str(key) in names]]
    return data.map_partitions(_predicted, shipped(partial(_table, schema, smoother, asked)), meta=meta)


def _table(schema: Schema, smoother: Smoother, asked: Request, data: Any) -> Any:
    rows = schema.read(data, with_noise=asked.band == "prediction")
    return band_table(smoother.band(rows, asked), rows=rows)


def _predicted(table: Any, shared: Any) -> Any:
    return run(shared, table)
