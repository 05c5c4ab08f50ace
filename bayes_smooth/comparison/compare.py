"""Would another method have said something else?"""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayes_smooth.api.engines import settings_of
from bayes_smooth.api.fit import Fit
from bayes_smooth.api.fitting import read_call
from bayes_smooth.choose.settings import Settings
from bayes_smooth.comparison import simulation, views
from bayes_smooth.comparison.anova import check_same_rows
from bayes_smooth.comparison.methods import METHODS, Fits, fit_methods
from bayes_smooth.comparison.table import table_of
from bayes_smooth.core.errors import SmoothError, checks_keywords
from bayes_smooth.core.threads import one_thread
from bayes_smooth.families import Family
from bayes_smooth.plots.comparison import View, draw_views
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.summary import Summary, text_table


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Fits to the same rows, by name. The first is the one that the others are measured against.

    In the `table`, `loo` is the mean deviance of each row predicted from the others, `loo_diff` its excess over the
    best method's, and `loo_se` the standard error of that. `width` is the mean width of the 95% pointwise band, and
    `outside` the share of rows at which the estimate leaves the first fit's band.
    """

    fits: Mapping[str, Fit]
    table: Any
    notes: tuple[str, ...] = ()

    @property
    def terms(self) -> Any:
        """Every fit's `terms`, indexed by method and label."""
        import pandas as pd

        return pd.concat({name: fit.terms for name, fit in self.fits.items()})

    @property
    def departures(self) -> Any:
        """The stretches of each curve, from `start` to `end`, where a method's estimate leaves the first one's band."""
        import pandas as pd

        rows = [row for view in self._views for row in views.departures(view)]
        return pd.DataFrame(rows, columns=["term", "method", "start", "end"])

    @property
    def verdict(self) -> str:
        """Whether the methods disagree by more than the band, and where."""
        first, *others = self.fits
        sentences = []
        for name in others:
            places = [f"at {math.ceil(100 * share)}% of the rows"] if (share := self.table["outside"][name]) else []
            places += filter(None, (views.where(view, name, len(self._views) > 1) for view in self._views))
            sentences += [f"{name} leaves the 95% band of {first} {', '.join(places)}."] if places else []
        return "\n".join(sentences) or f"The methods agree: every estimate stays inside the 95% band of {first}."

    @property
    def remarks(self) -> list[str]:
        """The verdict, then whatever else the table could hide."""
        found = self.verdict.splitlines()
        found += [self._noise_models and f"The noise models differ, and so do the bands: {self._noise_models}."]
        found += [f"{view.term}: " * (len(self._views) > 1) + view.remark for view in self._views if view.remark]
        found += [
            f"The penalty of {name} varies along the curve." for name, fit in self.fits.items() if _is_adaptive(fit)
        ]
        found += [f"{name} did not converge." for name, fit in self.fits.items() if not fit.converged]
        return [remark for remark in (*found, *self.notes) if remark]

    def plot_data(self) -> list[View]:
        """The numbers that `plot` draws."""
        return list(self._views)

    @checks_keywords
    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure: the curves with their bands, and below each the posterior of edf and the criteria.

        `ax` is a figure, or the axes in order: each term's curve, then its edf.
        """
        return draw_views(self._views, list(self.fits), ax)

    @one_thread
    @checks_keywords
    def simulate(self, truth: Any = None, sigma: float | None = None, repeats: int = 200, seed: int = 0) -> Any:
        """Refit every method to new responses at the same predictors, and tabulate its error, coverage and edf.

        `truth` is the mean response: its value at each row, or a function of the one predictor. It and `sigma` are by
        default those of the first fit, whose pattern of uneven or correlated noise is kept.
        """
        return simulation.simulate(self.fits, truth, sigma, repeats, seed)

    def report(self, path: Any = None) -> str:
        """The page of `Fit.report` for the first fit, with this comparison."""
        from bayes_smooth.report.page import report

        return report(next(iter(self.fits.values())), path, self)

    def summary(self) -> Summary:
        table = self.table.dropna(axis=1, how="all")
        remarks = "\n".join(textwrap.fill(remark, 100) for remark in self.remarks)
        return Summary(f"{text_table(['method', *table], table.itertuples())}\n\n{remarks}")

    def __repr__(self) -> str:
        return self.summary()

    @property
    def _noise_models(self) -> str:
        """Empty if the fits have the same one."""
        groups = self.table.groupby("noise", sort=False).groups
        return "; ".join(f"{kind} for {', '.join(names)}" for kind, names in groups.items()) * (len(groups) > 1)

    @cached_property
    @one_thread
    def _views(self) -> list[View]:
        return views.views(self.fits, self._noise_models and f"Noise: {self._noise_models}")


@one_thread
@checks_keywords
def compare(
    formula: str | Fit | Mapping[str, Fit],
    data: Any = None,
    family: str | Family = "gaussian",
    weights: Any = None,
    sigma: str | None = None,
    ar: str | None = None,
    seed: int = 0,
    backend: str = "auto",
    methods: Any = METHODS,
) -> Comparison:
    """Fit a formula by Bayes, REML, GCV, CV and loess, or by other `methods`. The other arguments are those of `fit`.

    In place of a formula and data, pass one fit to set the other methods beside it, or a mapping of names to fits.
    """
    if isinstance(formula, Fit | Mapping) and data is not None:
        raise SmoothError("Fits already have their data. Pass them alone, or pass a formula with the data.")
    if isinstance(formula, Mapping):
        fits = {str(name): fit for name, fit in formula.items()}
        if len(fits) < 2:
            raise SmoothError('A comparison needs at least two fits, as in {"first": one, "second": other}.')
        check_same_rows(fits)
        return Comparison(fits, table_of(Fits(fits, {}, ())))
    methods = tuple(dict.fromkeys(methods)) if isinstance(methods, list | tuple) else ()
    if len(methods) < 2:
        raise SmoothError('methods must list at least two, as in ["bayes", "gcv", "loess"].')
    given: dict[str, Fit] = {}
    if isinstance(formula, Fit):
        is_spline = isinstance(formula.smoother, SplineSmoother)
        frame, settings = formula.frame, settings_of(formula.smoother) if is_spline else Settings(seed=seed)
        given[formula.method if is_spline else "loess"] = formula
    else:
        frame, settings = read_call(formula, data, family, None, weights, sigma, ar, seed, backend)
    found = fit_methods(frame, settings, tuple(name for name in methods if name not in given))
    found = found._replace(fits=given | found.fits)
    return Comparison(found.fits, table_of(found), found.notes)


def _is_adaptive(fit: Fit) -> bool:
    return isinstance(fit.smoother, SplineSmoother) and any(t.profile is not None for t in fit.smoother.layout.terms)
