"""Results as pandas frames. pandas is imported only when the first one is asked for."""

from functools import cache
from typing import Any

import numpy as np

from bayes_smooth.data.schema import Points
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.smoother import Smoother


def band_table(band: Band, rows: Points | None = None, names: Any = None) -> Any:
    """With `rows`, the table gets their index, and a row of NaN for each incomplete one. Otherwise `names` index it."""
    import pandas as pd

    values = np.array(band).T
    if rows is not None:
        values, names = rows.spread(values), rows.index
    elif names and isinstance(names[0], tuple):
        names = pd.MultiIndex.from_tuples(names)
    return pd.DataFrame(values, index=names, columns=_band_columns().copy(), copy=False)


def term_table(smoother: Smoother) -> Any:
    """A row for each smooth or random term, with its edf and smoothness."""
    import pandas as pd

    terms = smoother.terms()
    return pd.DataFrame(list(terms.values()), index=list(terms), columns=None if terms else ["edf"])


def coefficient_table(smoother: Smoother) -> Any:
    """A row for each parametric coefficient, with its 95% interval."""
    names, band = smoother.coefficients(0.95)
    return band_table(band, names=names)


@cache
def _band_columns() -> Any:
    import pandas as pd

    return pd.Index(Band._fields)
