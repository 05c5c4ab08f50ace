"""The calls that set fits beside one another."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayes_smooth.api.arguments import read_call
from bayes_smooth.api.fit import Fit, as_fit
from bayes_smooth.comparison import simulation
from bayes_smooth.comparison.methods import METHODS, TimedFits, fit_beside, fit_methods
from bayes_smooth.comparison.side_by_side import SideBySide
from bayes_smooth.comparison.table import table_of
from bayes_smooth.core.errors import SmoothError, checks_keywords
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.threads import one_thread
from bayes_smooth.families import Family
from bayes_smooth.inference.anova import Anova, check_same_rows, nested_test
from bayes_smooth.plots.comparison import draw_views
from bayes_smooth.results.summary import Summary, text_table


@shows_progress
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(SideBySide):
    """Fits to the same rows, by name. The first is the one that the others are measured against.

    In the `table`, `loo` is the mean deviance of each row predicted from the others, `loo_diff` its excess over the
    best method's, and `loo_se` the standard error of that. `width` is the mean width of the 95% pointwise band, and
    `outside` the share of rows at which the estimate leaves the first fit's band.
    """

    fits: Mapping[str, Fit]

    @property
    def terms(self) -> Any:
        """Every fit's `terms`, indexed by method and label."""
        import pandas as pd

        return pd.concat({name: fit.terms for name, fit in self.fits.items()})

    @checks_keywords
    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure: the curves with their bands, and below each the posterior of edf and the criteria.

        `ax` is a figure, or the axes in order: each term's curve, then its edf.
        """
        return draw_views(self.plot_data(), list(self.fits), ax)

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
        table = self.table.drop(columns="lam").dropna(axis=1, how="all")
        remarks = "\n".join(textwrap.fill(remark, 100) for remark in self.remarks)
        return Summary(f"{text_table(['method', *table], table.itertuples())}\n\n{remarks}")

    def __repr__(self) -> str:
        return self.summary()


@shows_progress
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
    noise: str | None = None,
    zero: str | None = None,
    skew: str | None = None,
    tails: str | None = None,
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
        _check_comparable(fits)
        return Comparison(fits, table_of(TimedFits(fits, {}, ())))
    methods = tuple(dict.fromkeys(methods)) if isinstance(methods, list | tuple) else ()
    if len(methods) < 2:
        raise SmoothError('methods must list at least two, as in ["bayes", "gcv", "loess"].')
    if isinstance(formula, Fit):
        found = fit_beside(formula, seed, methods)
    else:
        others = {"zero": zero, "skew": skew, "tails": tails}
        call = read_call(formula, data, family, None, weights, sigma, ar, seed, backend, noise, **others)
        found = fit_methods(*call, methods)
    return Comparison({name: as_fit(one) for name, one in found.fits.items()}, table_of(found), found.notes)


@shows_progress
@one_thread
def anova(smaller: Fit, larger: Fit) -> Anova:
    """Test whether `larger` adds anything to `smaller`: more terms, a curve for a line, or more flexible curves."""
    _check_comparable({"smaller": smaller, "larger": larger})
    return nested_test(smaller, larger)


def _check_comparable(fits: Mapping[str, Any]) -> None:
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise SmoothError(f"{name} is a {type(fit).__name__}, not a fit. Pass the result of fit() or smooth().")
    check_same_rows(fits)
