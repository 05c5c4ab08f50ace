"""The tables behind a comparison's picture, and what they show."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.minima import valleys
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.core.columns import in_words
from bayes_smooth.core.criteria import IN_SQUARES
from bayes_smooth.core.runs import stretches
from bayes_smooth.plots.comparison import View
from bayes_smooth.plots.panels import Panel
from bayes_smooth.results.draws import smoothness
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.panels import panels
from bayes_smooth.results.spline_smoother import SplineSmoother


def views(fits: Mapping[str, FittedModel], title: str) -> list[View]:
    """One view for a model of one predictor, and otherwise one for each smooth term, be it s(), te() or lo()."""
    import pandas as pd

    predictors = {key for fit in fits.values() for key in fit.schema.predictors}
    are_lone = (len(fit.smoother.curves) < 2 and fit.schema.predictors for fit in fits.values())
    is_whole = len(predictors) == 1 and all(are_lone)
    labels: dict[str, dict[str, Any]] = {}
    for name, fit in fits.items():
        for label in [next(iter(fit.smoother.curves), None)] if is_whole else fit.smoother.curves:
            labels.setdefault("" if is_whole else str(label).partition("(")[2], {})[name] = label
    splines = {name: fit.smoother for name, fit in fits.items() if isinstance(fit.smoother, SplineSmoother)}
    draws = {name: smoothness(one) for name, one in splines.items() if one.method in BAYESIAN}
    found = []
    for own in labels.values():
        term, paths = next(filter(None, own.values()), ""), list(_paths(fits, own, is_whole))
        columns = {name: "edf" if is_whole else f"edf {label}" for name, label in own.items() if name in draws}
        found.append(
            View(
                term,
                f"edf of {'the fit' if is_whole else term}",
                _curves(fits, own, is_whole, title),
                {name: _edf(fits[name], label, is_whole) for name, label in own.items()},
                pd.DataFrame({name: draws[name][column] for name, column in columns.items()}),
                pd.concat(paths) if paths else pd.DataFrame(columns=["method", "criterion", "edf", "excess"]),
                " ".join(_gcv_remark(path) for path in paths if path["criterion"].iloc[0] == "gcv").strip(),
            )
        )
    return found


def departures(view: View) -> Iterator[tuple[str, str, Any, Any]]:
    """(term, method, start, end) for each stretch where an estimate is outside the first method's band."""
    if view.curves is None or view.curves.kind != "curve":
        return
    (_, first), *others = view.curves.table.groupby("group", sort=False)
    x = first["x"]
    slack = 1e-9 * first["estimate"].abs().max()
    for name, table in others:
        grids = (np.asarray((values - x.iloc[0]) / (x.iloc[-1] - x.iloc[0]), float) for values in (x, table["x"]))
        estimate = np.interp(next(grids), next(grids), table["estimate"])
        for start, end in stretches((estimate < first["lower"] - slack) | (estimate > first["upper"] + slack)):
            yield view.term, name, x.iloc[start], x.iloc[end]


def where(view: View, name: str, with_term: bool) -> str:
    """A method's three longest departures, in words. Dates lose their hours if they span months."""
    ends = [(start, end) for _, method, start, end in departures(view) if method == name]
    if not ends or view.curves is None:
        return ""
    x = view.curves.table["x"]
    length = 10 if x.dtype.kind == "M" and (x.max() - x.min()).days > 60 else None
    digits = 3 + max(0, math.ceil(math.log10(abs(x).max() / np.ptp(x)))) if x.dtype.kind == "f" else 0
    longest = sorted(sorted(ends, key=lambda pair: pair[0] - pair[1])[:3])
    listed = " or ".join(" to ".join(dict.fromkeys(in_words(end, digits)[:length] for end in pair)) for pair in longest)
    more = f" (the longest of {len(ends)} stretches)" * (len(ends) > 3)
    return f"in {view.term} " * with_term + f"where {view.curves.x_label} is {listed}{more}"


def _curves(fits: Mapping[str, FittedModel], labels: Mapping[str, Any], is_whole: bool, title: str) -> Panel | None:
    """Each fit's curve in one panel. A surface is the first fit's alone, and more than two predictors give None."""
    import pandas as pd

    if any(len(fits[name].smoother.curves.get(label, ())) > 2 for name, label in labels.items()):
        return None
    each = {}
    for name, label in labels.items():
        each[name] = panel = panels(fits[name], None if is_whole else label)[0]
        if panel.kind != "curve":
            return replace(panel, title=f"{panel.title} by {name}") if panel.kind == "surface" else None
    table = pd.concat([panel.table.assign(group=name) for name, panel in each.items()], ignore_index=True)
    return replace(next(iter(each.values())), table=table, title=title)


def _edf(fit: FittedModel, label: str, is_whole: bool) -> float:
    return fit.smoother.edf if is_whole else fit.smoother.terms()[label]["edf"]


def _paths(fits: Mapping[str, FittedModel], labels: Mapping[str, Any], is_whole: bool) -> Iterator[Any]:
    """Each spline's own criterion above its least value, on the scale of −2 log-likelihood."""
    import pandas as pd

    known: dict[int, Any] = {}
    for name, label in labels.items():
        fit, smoother = fits[name], fits[name].smoother
        is_chosen = fit.smoother.method not in BAYESIAN
        if not (is_chosen and isinstance(smoother, SplineSmoother) and label in smoother.layout.penalty_labels):
            continue
        # With one λ, fits of the same model have the same path.
        key = id(smoother.training.choice.model if len(smoother.lam) == 1 else smoother)
        if key not in known:
            known[key] = pd.DataFrame(smoother.path(label, None, None)).replace(np.inf, np.nan)
        path = known[key]
        score = path.get(fit.smoother.method, path.get("gcv"))
        if fit.smoother.method in IN_SQUARES:
            score = (
                score / (fit.smoother.sigma**2 + 1e-300)
                if not fit.schema.family.has_dispersion
                else np.log(score + 1e-300)
            )
        edf, excess = path["edf"] - fit.smoother.edf + _edf(fit, label, is_whole), fit.n * (score - score.min())
        table = pd.DataFrame({"method": name, "criterion": fit.smoother.method, "edf": edf, "excess": excess}).dropna()
        if len(table):
            yield table


def _gcv_remark(path: Any) -> str:
    """Valleys count if they are within 4 of the least and behind a ridge; flat means within 1 over a twofold range."""
    edf, excess = path["edf"].to_numpy(), path["excess"].to_numpy()
    best, *others = valleys(excess)
    for other in others:
        if excess[other] < 4 and excess[min(best, other) : max(best, other)].max() > excess[other] + 0.1:
            return f"GCV has two valleys, at edf {edf[best]:.1f} and {edf[other]:.1f}."
    low, high = edf[excess < 1].min(), edf[excess < 1].max()
    return f"GCV is flat from edf {low:.1f} to {high:.1f}." if high > max(2 * low, low + 3) else ""
