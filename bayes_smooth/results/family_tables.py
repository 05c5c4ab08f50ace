"""The answers that only some families have: categories' probabilities, survival curves and further parameters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.columns import read_numbers
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Family, Ordinal
from bayes_smooth.families.joint import Joint
from bayes_smooth.families.links import LINKS
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.baseline import stratum_codes
from bayes_smooth.results.extrapolation import warn_if_far
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.outcomes import Outcome
from bayes_smooth.results.prediction import needed_keys, read_rows
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.tables import band_table


@dataclass(frozen=True)
class Category(Outcome):
    """The probability of an ordinal response's category with this `code`."""

    code: int

    def of(self, family: Family, eta: Array) -> Array:
        return family.distribution(eta, 1.0, None).chance(self.code)

    def support(self, family: Family) -> tuple[float, float]:
        return 0, 1

    def name(self, family: Family, response: str) -> str:
        return f"probability of each {response}"


def probability_table(fit: FittedModel, new: Any, asked: BandRequest) -> Any:
    if not isinstance(family := fit.smoother.family, Ordinal):
        raise SmoothError(f"probabilities() is for the ordinal family, not {family.name}. Use predict().")
    if asked.band == "prediction":
        raise SmoothError("A probability has no prediction band. Use predict() for that.")
    rows = read_rows(Answer(fit.schema, fit.smoother, asked.quantity), new)[1]
    each = (replace(asked.quantity, outcome=Category(code)) for code in range(len(family.categories)))
    bands = [Answer(fit.schema, fit.smoother, one, fit.sample).band(rows, asked) for one in each]
    return _long_table(np.moveaxis(np.array(bands), 0, -1), rows, family.categories, "category")


@one_thread
def survival_table(fit: FittedModel, new: Any, times: Any, asked: BandRequest) -> Any:
    schema, smoother = fit.schema, fit.smoother
    if (baseline := getattr(smoother, "baseline", None)) is None:
        raise SmoothError(f"survival() is for the cox family, not {smoother.family.name}. Use predict().")
    if times is None:
        times = np.linspace(min(baseline.times.min(), 0), baseline.ends.max(), 101)
    values = read_numbers(times, "times")
    if not len(values) or not np.isfinite(values).all():
        raise SmoothError("times must be one or more finite times. Give some, or none for a grid over the follow-up.")
    keys = (*needed_keys(schema, smoother, asked.quantity, asked.band), *keys_of(schema.formula.strata))
    rows = new if isinstance(new, Points) else schema.read(new, tuple(dict.fromkeys(keys)))
    warn_if_far(schema, {key: one for key, one in rows.columns.items() if key in schema.predictors})
    check_size("The survival curves", rows.count, 4 * len(values), "Ask for fewer rows or times.")

    def batch(pairs: slice) -> Band:
        which, when = np.divmod(np.arange(*pairs.indices(rows.count * len(values))), len(values))
        some = rows.at(which)
        ((design, offset),) = smoother.designs(some, asked.quantity)  # type: ignore[attr-defined]
        strata = stratum_codes(schema, some.columns, some.count)
        return baseline.survival(smoother.posterior, design, offset, strata, values[when], asked.level)  # type: ignore[attr-defined]

    found = joined(map(batch, chunks(rows.count * len(values), 1, 4096))) if rows.count else ()
    return _long_table(np.reshape(found, (4, rows.count, len(values))), rows, np.atleast_1d(times), "time")


def parameter_table(fit: FittedModel, name: str, new: Any, asked: BandRequest) -> Any:
    """The band of the parameter's own predictor, carried through its link."""
    if not isinstance(family := fit.smoother.family, Joint):
        raise SmoothError(f"The {family.name} family has one linear predictor. Use predict(), noise() or shapes.")
    if asked.band == "prediction":
        raise SmoothError("A parameter has no prediction band. Use predict() for that.")
    at = family.predictors.index(one_of("parameter called", name, family.predictors))
    answer, rows = read_rows(Answer(fit.schema, fit.smoother, replace(asked.quantity, predictor=at), fit.sample), new)
    band, inverse = answer.band(rows, asked), LINKS[family.parameters[at].link].inverse
    step = 1e-4 * band.se
    se = (
        band.se
        if family.parameters[at].link == "identity"
        else (inverse(band.estimate + step) - inverse(band.estimate - step)) / 2e-4
    )
    return band_table(Band(inverse(band.estimate), se, inverse(band.lower), inverse(band.upper)), rows)


def _long_table(values: Array, rows: Points, labels: Any, name: str) -> Any:
    """From values of shape (4, rows, labels): a frame that is indexed by row and then by label."""
    import pandas as pd

    spread = rows.spread(np.moveaxis(values, 0, -1))
    outer = pd.RangeIndex(len(spread)) if rows.index is None else pd.Index(rows.index).to_flat_index()
    inner = pd.CategoricalIndex(labels, labels, ordered=True) if name == "category" else pd.Index(labels)
    index = pd.MultiIndex.from_product([outer, inner], names=[outer.name or "row", name])
    return pd.DataFrame(spread.reshape(-1, 4), index, list(Band._fields))
