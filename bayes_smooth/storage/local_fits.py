"""The records of a model with lo(), which predicts from its rows and so keeps them."""

from typing import Any

import numpy as np

from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.local.additive import Additive, LocalTerm
from bayes_smooth.local.additive_smoother import AdditiveSmoother
from bayes_smooth.local.backfitting import Backfit
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.lone_smoother import LoneSmoother
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.request import LocalRequest
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.surface import LocalSurface, polynomial_kind
from bayes_smooth.local.windows import Window
from bayes_smooth.storage.record import ARRAY_KINDS, record


def _plain_index(rows: Points) -> Any:
    """None for the default index, or else its names and labels. A label of an unusual type becomes text."""

    def plain(label: Any) -> Any:
        if isinstance(label, tuple):
            return tuple(map(plain, label))
        return label if label is None or isinstance(label, str | int | float) else str(label)

    if (index := rows.index) is None or (index.name is None and getattr(index, "step", 0) == 1 and index.start == 0):
        return None
    is_array = isinstance(index.dtype, np.dtype) and index.dtype.kind in ARRAY_KINDS
    return plain(tuple(index.names)), index.to_numpy() if is_array else plain(tuple(index))


def _rows(index: Any, **same: Any) -> Points:
    if index is not None:
        import pandas as pd

        names, labels = index
        index = pd.Index(labels, tupleize_cols=len(names) > 1).set_names(names)
    return Points(index=index, **same)


def _polynomial(sample: SortedRows, window: Window, **same: Any) -> LocalPolynomial:
    return polynomial_kind(sample, window)(sample, window, **same)


_SMOOTHER = "frame method seed follows_noise is_noise_open scatter noise_notes fit"
LOCAL_FITS = [
    record("lone_local_fit", LoneSmoother, f"{_SMOOTHER} request"),
    record("additive_local_fit", AdditiveSmoother, _SMOOTHER),
    record("frame", Frame, "schema used response input whitener"),
    record("rows", Points, "columns count present weights", _rows, index=_plain_index),
    record("sorted_rows", SortedRows, "x y weights order"),
    record("nodes", CondensedRows, "x y weights starts block"),
    record("local_request", LocalRequest, "call window choice robust scales"),
    record("window", Window, "span bandwidth degree kernel distance profile"),
    record("local_likelihood", LocalLikelihood, "family shape anchor limits errors"),
    record("correlated_rows", CorrelatedRows, "share length places times series most_edf"),
    record(
        "local_polynomial",
        (LocalPolynomial, LocalSurface),
        "sample window likelihood nodes degree robustness noise",
        _polynomial,
    ),
    record("local_solution", LocalFit, "sample likelihood robustness polynomial"),
    record("local_term", LocalTerm, "request sample starts source transform free"),
    record("additive_model", Additive, "frame others layout terms"),
    record("backfit", Backfit, "sample likelihood robustness model windows lam weights gram cross operator"),
]
