"""`predict` for a Dask frame."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayes_smooth.api.fit import Fit
from bayes_smooth.data.partitioned.passes import run, shipped
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.training import SAVED


def predict_lazily(fit: Fit, data: Any, keywords: dict[str, Any]) -> Any:
    """A Dask frame with the partitions and the index of `data`. Workers get the fit without its rows."""
    import pandas as pd

    fit.schema.read(data._meta, with_noise=keywords["band"] == "prediction")
    if isinstance(smoother := fit.smoother, SplineSmoother):
        kept: Any = {None: smoother.largest_deviations(None)} if keywords["band"] == "simultaneous" else {}
        fit = replace(fit, smoother=replace(smoother, origin=SAVED, deviations=kept), rows=SAVED)
    known = [*fit.schema.predictors.values(), *fit.schema.extras.values()]
    names = {fit.schema.weights_name, *(predictor.name for predictor in known)}
    meta = pd.DataFrame(columns=list(Band._fields), index=data._meta.index, dtype=float)
    data = data[[key for key in data.columns if str(key) in names]]
    return data.map_partitions(_predicted, shipped(partial(Fit.predict, fit, **keywords)), meta=meta)


def _predicted(table: Any, shared: Any) -> Any:
    return run(shared, table)
