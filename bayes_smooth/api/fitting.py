"""The calls that fit a model."""

from typing import Any

import numpy as np

from bayes_smooth.api.arguments import read_call, read_model, read_settings, selected, stated_noise
from bayes_smooth.api.fit import Fit, as_fit
from bayes_smooth.choose.methods import Bayes
from bayes_smooth.core.columns import read_column
from bayes_smooth.core.errors import SmoothError, checks_keywords, unknown
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.tables import is_partitioned
from bayes_smooth.core.threads import one_thread
from bayes_smooth.engines import fit_frame
from bayes_smooth.families import Family
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import column
from bayes_smooth.local.request import LOCAL_KEYWORDS
from bayes_smooth.splines.basis import Basis
from bayes_smooth.terms.options import SPLINE_KEYWORDS, given_options, spline_options, truth
from bayes_smooth.terms.spline import spline_basis

FIT_KEYWORDS = ("family", "method", "weights", "sigma", "ar", "seed", "backend", "noise", "zero", "skew", "tails")
_X, _Y, _BY = column("x"), column("y"), column("by")


@shows_progress
@one_thread
@checks_keywords
def fit(
    formula: str | Formula,
    data: Any,
    family: str | Family = "gaussian",
    method: str | Bayes | None = None,
    weights: Any = None,
    sigma: str | None = None,
    ar: str | None = None,
    seed: int = 0,
    backend: str = "auto",
    noise: str | None = None,
    select: bool = False,
    zero: str | None = None,
    skew: str | None = None,
    tails: str | None = None,
) -> Fit:
    """Fit a formula such as "y ~ s(x) + g + (1|id)" to a table or a mapping of columns.

    `method` is "bayes" (the default for splines), "mcmc", "nuts", or a criterion that picks one λ: "reml", "ml",
    "gcv", "gcv_squared", "cv", "cp", "aic", "aicc" or "bic". `weights` are precision weights, or a binomial
    proportion's trials, as an array or a column name. Rows with a missing value or a zero weight are dropped.

    `noise="auto"` allows for correlated, extra and uneven noise as the data call for, and "plain" is exactly the
    model that is stated. It is "auto" by default, except for a criterion or with `sigma="constant"`. `sigma` is
    "constant", "auto", or a formula for log σ such as "~ s(x)". `ar` names the time column of AR(1) errors, as "day"
    or "day|subject".

    With `select`, each smooth may also shrink to nothing.

    For counts, `zero` is a formula for the log odds of an extra zero, such as "~ 1" or "~ s(x)". `skew` and `tails` are
    formulas for those parameters of the sinh_arcsinh family.

    A Dask frame stays in its partitions, and only sums over them are brought together.
    """
    if truth("select", select):
        formula = selected(formula)
    others = {"zero": zero, "skew": skew, "tails": tails}
    if is_partitioned(data):
        from bayes_smooth.api.partitioned_fit import fit_partitions

        formula, settings = read_settings(formula, method, sigma, ar, seed, backend, noise)
        formula, family, settings = read_model(formula, family, settings, **others)
        return fit_partitions(formula, data, family, weights, settings, stated_noise(settings.sigma))
    call = read_call(formula, data, family, method, weights, sigma, ar, seed, backend, noise, **others)
    return as_fit(fit_frame(*call))


def smooth(x: Any, y: Any, **keywords: Any) -> Fit:
    """Fit "y ~ s(x)". Takes the keywords of `s()`, such as `k` or `basis`, and those of `fit`."""
    return fit_one_term("s", SPLINE_KEYWORDS, x, y, keywords)


def loess(x: Any, y: Any, **keywords: Any) -> Fit:
    """Fit "y ~ lo(x)". Takes the keywords of `lo()`, such as `span` or `degree`, and those of `fit`."""
    return fit_one_term("lo", LOCAL_KEYWORDS, x, y, keywords)


def fit_one_term(kind: str, term_keywords: tuple[str, ...], x: Any, y: Any, keywords: dict[str, Any]) -> Fit:
    """Fit one smooth of arrays. The formula is built, not parsed, so that an option may be any object."""
    for name in keywords:
        if name not in term_keywords and name not in FIT_KEYWORDS:
            raise unknown("argument", name, (*term_keywords, *FIT_KEYWORDS))
    options = {name: keywords.pop(name) for name in term_keywords if name in keywords}
    if (by := options.pop("by", None)) is None:
        return fit(Formula(f"y ~ {kind}(x)", _Y, (SmoothCall(kind, (_X,), options),)), {"x": x, "y": y}, **keywords)
    formula = Formula(f"y ~ {kind}(x, by=by)", _Y, (SmoothCall(kind, (_X,), options, _BY),))
    return fit(formula, {"x": x, "y": y, "by": by}, **keywords)


def basis(x: Any, **keywords: Any) -> Basis:
    """The basis that `s()` would build for x, with its `knots`, `evaluate(x)` and `penalty_matrix()`.

    Takes the keywords of `s()` that shape a basis. With neither `knots` nor `k`, there are up to 24 knots.
    """
    values = read_column(x, "x")
    given = given_options("basis()", keywords, ("knots", "k", "basis", "degree", "penalty", "order", "period"))
    chosen, numbers = spline_options("basis()", given, values.kind), values.numbers("x")
    if isinstance(chosen.knots, str) or np.isinf(numbers).any():
        raise SmoothError("basis() needs finite x, and knots that are a list or a count. For a search, use smooth().")

    def count(distinct: int) -> int:
        return max(min(24, distinct - 2), chosen.style.least_knots) if chosen.knots is None else chosen.knots

    return spline_basis(numbers[~np.isnan(numbers)], "basis()", "x", chosen, count)
