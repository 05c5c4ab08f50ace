"""The records that say how to read new rows."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayes_smooth.core.columns import Kind, read_column
from bayes_smooth.data.schema import Predictor, Schema
from bayes_smooth.families import FAMILIES, Family, Quantile
from bayes_smooth.families.gamma_scale import GammaScale
from bayes_smooth.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from bayes_smooth.formula.calls import Formula, RandomEffect, SmoothCall
from bayes_smooth.formula.expression import Expression
from bayes_smooth.storage.record import record

_UNNAMED = Quantile(), GammaScale(), ZeroInflatedPoisson(), ZeroInflatedNegativeBinomial()
_FAMILIES = {family.title: type(family) for family in (*FAMILIES.values(), *_UNNAMED)}


def _family(name: str, keywords: dict[str, Any]) -> Family:
    return _FAMILIES[name](**keywords)


def _predictor(kind: str, levels: tuple[Any, ...], zone: str | None, **same: Any) -> Predictor:
    return Predictor(kind=Kind(name=kind, levels=levels, zone=zone), **same)


def _plain_options(call: SmoothCall) -> dict[str, Any]:
    """`smooth()` takes its knots in any container. Dates are kept as days, which it takes too."""

    def plain(option: Any) -> Any:
        if option is None or isinstance(option, str | int | float | np.number | np.bool_):
            return option
        if isinstance(option, list | tuple) and any(one is None or np.ndim(one) for one in option):
            return list(map(plain, option))
        column = read_column(option if np.ndim(option) else [np.asarray(option).item()], "an option")
        return list(column.kind.restore(column.values) if column.kind.name == "factor" else column.values)

    return {key: plain(option) for key, option in call.options.items()}


INPUTS = [
    record("inputs", Schema, "formula family predictors weights_name mean_weight noise serial extras"),
    record("family", tuple(_FAMILIES.values()), "", _family, name="title", keywords=asdict),
    record(
        "predictor",
        Predictor,
        "name low high fixed",
        _predictor,
        kind="kind.name",
        levels="kind.levels",
        zone="kind.zone",
    ),
    record("formula", Formula, "text response smooths parametric random offsets intercept strata others"),
    record("smooth", SmoothCall, "kind variables by", options=_plain_options),
    record("random_effect", RandomEffect, "factors slope beside curve written gained"),
    record("expression", Expression, "label operation operands"),
]
