"""The result of every method."""

import html
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.comparison.scores import scores_of
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import read_numbers
from bayes_smooth.core.errors import SmoothError, checks_keywords, number, one_of, whole_number
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.tables import is_partitioned
from bayes_smooth.core.writing import check_writable
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Cox
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.inference.checks import Checks, check
from bayes_smooth.inference.coverage import Coverage, coverage
from bayes_smooth.inference.terms import p_value_table
from bayes_smooth.inference.twin import reml_twin
from bayes_smooth.results import centiles, draws, effects, family_tables, panels
from bayes_smooth.results.accuracy import Accuracy, accuracy
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.arviz_draws import for_arviz
from bayes_smooth.results.components import component_table
from bayes_smooth.results.curve import Curve
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.inverse import inverse_table
from bayes_smooth.results.mixed_form import MixedForm, mixed_form
from bayes_smooth.results.noise_band import noise_band
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.prediction import band_at, read_rows
from bayes_smooth.results.quantity import SCALES, difference_quantity, prediction_quantity
from bayes_smooth.results.request import BandRequest, request
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.summary import Summary, summary
from bayes_smooth.results.tables import band_table, coefficient_table, term_table


@shows_progress
@dataclass(frozen=True, repr=False, eq=False)
class Fit(FittedModel):
    """A fitted model. `n` rows were used, and `dropped` had a missing value or a zero weight."""

    @property
    def _input(self) -> Any:
        """What `predict` is for by default."""
        return self.frame.input if self.rows.input is None else self.rows.input

    # Predictions and curves

    @checks_keywords
    def predict(
        self,
        new: Any = None,
        level: float = 0.95,
        band: str = "pointwise",
        scale: str = "response",
        bias: str = "allow",
        exclude: Any = None,
    ) -> Any:
        """A frame of `estimate`, `se`, `lower` and `upper` for each row of `new`, by default the input.

        A "pointwise" band holds the curve at each point with probability `level`, a "simultaneous" one holds the whole
        curve, and a "prediction" band holds a new observation. With one predictor, `new` may be an array.
        `bias="ignore"` gives a local fit's classical interval. A Dask frame gives a Dask frame, not yet computed.

        `exclude` is "random", or a list of terms' labels. Those terms are zero, and their columns are not needed.
        With correlated errors, a prediction band past the end of a series is a forecast, from its last residuals.
        """
        asked = self._request(scale, level, band, exclude, bias)
        if is_partitioned(table := self._input if new is None else new):
            from bayes_smooth.api.partitioned_prediction import predict_lazily

            return predict_lazily(self.schema, self.smoother, table, asked)
        return band_table(*band_at(Answer(self.schema, self.smoother, asked.quantity, self.sample), table, asked))

    @checks_keywords
    def draws(self, new: Any = None, scale: str = "response", exclude: Any = None) -> Array:
        """Posterior draws of the mean at each row of `new`, of shape (draws, rows). Draw i is always the same curve."""
        scale = one_of("scale", scale, SCALES)
        quantity = prediction_quantity(self.schema, layout_of(self.smoother), scale, exclude)
        answer, rows = read_rows(Answer(self.schema, self.smoother, quantity), self._input if new is None else new)
        return answer.draws(rows)

    @checks_keywords
    def effect(
        self,
        name: str,
        at: Any = None,
        reference: Any = None,
        contrast: str = "difference",
        derivative: int = 0,
        scale: str = "response",
        exclude: Any = None,
    ) -> Curve:
        """The mean response along one predictor, numeric or a factor, with all its terms and interactions.

        Other predictors are held `at` values, as in {"sex": "f"}, or else averaged over the rows. `at` may also be a
        table of rows to average over. With a `reference` value of the predictor, the curve is the "difference",
        "ratio" or "odds_ratio" against that value. `exclude` is as in `predict`.
        """
        return effects.effect_of(self, name, at, reference, contrast, derivative, scale, exclude)

    @checks_keywords
    def average_slopes(self, at: Any = None, exclude: Any = None, level: float = 0.95) -> Any:
        """For each numeric predictor, the slope of the mean response, averaged over the rows, with its interval.

        `at` and `exclude` are as in `effect`. A slope is per unit of the predictor, or per day for dates.
        """
        names, band = effects.average_slopes(self, at, exclude, level)
        return band_table(band, names=names)

    @checks_keywords
    def inverse(
        self,
        y: Any,
        name: str | None = None,
        at: Any = None,
        level: float = 0.95,
        replicates: int = 1,
        within: Any = None,
    ) -> Any:
        """For each newly observed y, the value of a predictor that gave it: its `estimate`, `lower` and `upper`.

        Each y is the mean of so many `replicates`. With several predictors, `name` is the unknown one, and `at` gives
        the others. The interval has every value, `within` (start, end), whose prediction band holds y. It is infinite
        on a side where it reaches the end of that range.
        """
        return inverse_table(self, y, name, at, number("level", level, 0, 1), replicates, within)

    @checks_keywords
    def quantile(self, share: float) -> Curve:
        """The curve below which this share of new responses lie. With several predictors, its `predict` takes rows.

        It follows the family's law and the noise as they were fitted, so the curves of two shares never cross.
        """
        return centiles.quantile_curve(self, share)

    @checks_keywords
    def centile(self, new: Any, y: Any = None, level: float = 0.95) -> Any:
        """For each row of `new` and its response `y`: the `centile` from 0 to 100, and the `z`-score with its interval.

        Without `y`, the response is read from `new`. Half of the ties in a count or a category count as below it.
        """
        return centiles.centile_table(self, new, y, number("level", level, 0, 1))

    @checks_keywords
    def probabilities(self, new: Any = None, level: float = 0.95, band: str = "pointwise", exclude: Any = None) -> Any:
        """For an ordinal fit, each category's probability with its band, indexed by row and category."""
        asked = self._request("response", level, band, exclude)
        return family_tables.probability_table(self, self._input if new is None else new, asked)

    @checks_keywords
    def survival(self, new: Any = None, times: Any = None, level: float = 0.95, exclude: Any = None) -> Any:
        """For a Cox fit, the chance of no event by each of the `times`, with its pointwise band.

        It is indexed by the row of `new` and the time, and is NaN past the end of the follow-up.
        """
        asked = self._request("link", level, "pointwise", exclude)
        return family_tables.survival_table(self, self.frame.used if new is None else new, times, asked)

    @checks_keywords
    def parameter(
        self, name: str, new: Any = None, level: float = 0.95, band: str = "pointwise", exclude: Any = None
    ) -> Any:
        """One of a family's several parameters at each row of `new`, with its band.

        "zero" is the probability of an extra zero, and "count" the mean without those. The sinh_arcsinh family has
        "median", "sigma", "skew" and "tails".
        """
        asked = self._request("link", level, band, exclude)
        return family_tables.parameter_table(self, name, self._input if new is None else new, asked)

    def _request(self, scale: str, level: float, band: str, exclude: Any, bias: str = "allow") -> BandRequest:
        quantity = prediction_quantity(self.schema, layout_of(self.smoother), scale, exclude)
        return request(self.schema, quantity, level, band, bias)

    @checks_keywords
    def noise(self, new: Any = None, level: float = 0.95) -> Any:
        """The noise's sd at unit weight, with its band at each row of `new`. Only `sigma` makes it vary."""
        smoother = self._splines("noise()")
        if "sigma" in smoother.family.predictors:
            return self.parameter("sigma", new, level)
        keys = None if smoother.noise is None else keys_of(smoother.noise.formula.variables())
        table = self._input if new is None else new
        rows = table if isinstance(table, Points) else self.schema.read(table, keys)
        return band_table(noise_band(smoother, rows, number("level", level, 0, 1)), rows=rows)

    @checks_keywords
    def curve(self, term: str | None = None, derivative: int = 0, scale: str | None = None) -> Curve:
        """One centred term, or the whole of a fit with one predictor, without offsets and random effects.

        `scale` is by default "response" for the whole fit, as in `predict`, and "link" for a term. On the response
        scale, a term's curve is the `effect` of its predictor, in its own group and without random effects.
        """
        return effects.curve_of(self, term, derivative, scale)

    @checks_keywords
    def difference(self, factor: str, first: Any, second: Any, derivative: int = 0) -> Curve:
        """The prediction for level `first` of a factor less that for `second`, on the link scale, with all else equal.

        It has every term, random effect and offset that reads the factor.
        """
        quantity = difference_quantity(self.schema, factor, first, second, whole_number("derivative", derivative, 0, 9))
        return Curve(self, quantity)

    # Numbers

    @property
    def method(self) -> str:
        return self.smoother.method

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, with the intercept: the trace of the smoother matrix."""
        return self.smoother.edf

    @property
    def df_residual(self) -> float:
        """The residual degrees of freedom, n − 2 tr S + tr SSᵀ, where S is the smoother matrix."""
        return self.smoother.df_residual

    @property
    def sigma(self) -> float:
        """The sd of the noise at unit weight. Outside the Gaussian family, the root of the dispersion."""
        return self.smoother.sigma

    @property
    def shapes(self) -> dict[str, float]:
        """The family's other parameters, such as "theta" or "nu", and "rho" for AR(1) errors."""
        return dict(self.smoother.shapes)

    @property
    def deviance(self) -> float:
        return self.smoother.deviance

    @property
    def converged(self) -> bool:
        return self.smoother.converged

    @cached_property
    def fitted(self) -> Array:
        """The estimate on the response scale for each input row, and NaN where the row was dropped."""
        return self._by_row(self.smoother.mean(self.frame.used))

    @cached_property
    def residuals(self) -> Array:
        """The response less `fitted`. In a Cox fit it is the event less the row's cumulative hazard."""
        if isinstance(self.schema.family, Cox):
            return self._by_row(self.frame.response - np.exp(self._splines("residuals").at_rows))
        return self._by_row(self.frame.response - self.fitted[~np.isnan(self.fitted)])

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the smoother matrix."""
        return self._by_row(self.smoother.leverage())

    # Tables

    @property
    def terms(self) -> Any:
        """Each smooth or random term's `edf`, and its `lam`, `sd` (σ_b), `span` and `bandwidth` as they apply.

        Under `select`, a Bayesian fit also has each term's probabilities: `p_nothing`, `p_line` and `p_curve`.
        """
        return term_table(self.smoother)

    @property
    def coefficients(self) -> Any:
        """The parametric terms, with 95% intervals."""
        return coefficient_table(self.smoother)

    @checks_keywords
    def random_effects(self, term: str, level: float = 0.95) -> Any:
        """Each group's effect in a term such as "(1|id)", indexed by group, and by effect if it has several."""
        one_of("random effect", term, self.schema.formula.random_labels)
        names, band = self._splines("random_effects()").effects(term, number("level", level, 0, 1))
        return band_table(band, names=names)

    @checks_keywords
    def variance_components(self, level: float = 0.95) -> Any:
        """The sds and correlations of the random effects, with their intervals, indexed by term and name."""
        names, band = component_table(self._splines("variance_components()"), number("level", level, 0, 1))
        return band_table(band, names=names)

    @checks_keywords
    def path(self, term: str | None = None, lam: Any = None, span: Any = None, bandwidth: Any = None) -> Any:
        """Every criterion along one term's λ, span or bandwidth, with the other terms' held as fitted."""
        import pandas as pd

        given = {
            name: values
            for name, values in (("lam", lam), ("span", span), ("bandwidth", bandwidth))
            if values is not None
        }
        if not given:
            return pd.DataFrame(self.smoother.path(term, None, None))
        along, values = given.popitem()
        values = read_numbers(values, along)
        if given or not len(values) or not (values >= 0).all():
            raise SmoothError("Give one of lam, span and bandwidth, as a list of values that are not negative.")
        return pd.DataFrame(self.smoother.path(term, along, values))

    def tests(self) -> Any:
        """For each term, the p-values of "any effect?" and "more than a line?". Every method reports those of REML."""
        return p_value_table(reml_twin(self.frame, self.smoother))

    def smoothness_draws(self) -> Any:
        """A row for each posterior draw: the total edf, σ or other shapes, and each term's edf and λ."""
        return draws.smoothness(self._bayesian("smoothness_draws()"))

    @checks_keywords
    def prior_curves(self, x: Any = None, term: str | None = None, count: int = 100, seed: int = 0) -> Array:
        """Draws from the prior of a term's penalized part, in units of σ: shape (count, points)."""
        smoother = self._bayesian("prior_curves()")
        curve = self.curve(term if term is not None or len(smoother.curves) != 1 else next(iter(smoother.curves)))
        return draws.prior_curves(smoother, curve, x, whole_number("count", count, 1, 100_000), seed)

    # The fit as a linear smoother and as a mixed model

    def smoother_matrix(self, new: Any = None) -> Array:
        """S, with a row and a column for each row used; or the weights l_i(x) at each row of `new`."""
        rows = self.frame.used if new is None else self.schema.read(new)
        check_size("The smoother matrix", rows.count, self.n, "Ask for some of its rows, with smoother_matrix(new).")
        matrix = self.smoother.smoother_matrix(rows)
        return matrix if new is None else rows.spread(matrix)

    def eigenvalues(self) -> Array:
        """The smoother matrix's eigenvalues, largest first, without those that are zero by construction."""
        return self.smoother.eigenvalues()

    @property
    def rank(self) -> int:
        """The number of the smoother matrix's eigenvalues that are not zero, to within rounding."""
        return int((abs(self.eigenvalues()) > 1e-12).sum())

    @checks_keywords
    def accuracy(self, truth: Any, sigma: float | None = None, at: Any = None) -> Accuracy:
        """The exact bias, variance and MSE of this smoother, were `truth` the curve and `sigma` the noise."""
        sigma = self.sigma if sigma is None else number("sigma", sigma, above=-1e-300)
        return accuracy(self.frame, self.smoother, truth, sigma, at)

    def mixed_model(self) -> MixedForm:
        """The fixed columns X, the random columns Z, the BLUPs b, σ, σ_b and λ."""
        if not self.schema.family.is_simple:
            raise SmoothError(
                f"The {self.schema.family.title} family has no X and Z of its own. Use terms, or draws()."
            )
        return mixed_form(self._splines("mixed_model()"))

    # For people and other programs

    def summary(self) -> Summary:
        """The fit in words and figures, with each term's p-values and any serious finding of `check`."""
        return summary(self, self.scores, self.serious_findings)

    @cached_property
    def scores(self) -> Scores | None:
        """The share of the deviance that is `explained`, in the rows used and `held_out`. None for a Dask frame."""
        return scores_of(self)

    def check(self) -> Checks:
        """Basis size, uneven noise, outliers, autocorrelation, overdispersion, concurvity and sampler health.

        Each finding says what it does to the band, and gives the argument that mends it. `.plot()` draws the residuals.
        """
        return self._checks

    @cached_property
    def _checks(self) -> Checks:
        return check(self.frame, self.smoother)

    @property
    def serious_findings(self) -> tuple[str, ...]:
        """The serious findings of `check`, as sentences. A fit without its rows has them among its notes instead."""
        return () if isinstance(self.rows, NoRows) else tuple(str(one) for one in self.check() if one.serious)

    @checks_keywords
    def coverage(self, repeats: int = 200, level: float = 0.95, seed: int = 0) -> Coverage:
        """Simulate responses from this fit at its rows, fit each in the same way, and count the bands that hold."""
        return coverage(self.frame, self.smoother, repeats, number("level", level, 0, 1), seed)

    @checks_keywords
    def plot_data(
        self,
        term: str | None = None,
        level: float = 0.95,
        band: str = "pointwise",
        scale: str | None = None,
        data: str | None = None,
    ) -> list[Any]:
        """The numbers that `plot` draws: a `Panel` of tables for each picture."""
        return panels.panels(self, term, level, band, scale, data)

    @checks_keywords
    def plot(
        self,
        term: str | None = None,
        level: float = 0.95,
        band: str = "pointwise",
        scale: str | None = None,
        ax: Any = None,
        data: str | None = None,
    ) -> Any:
        """A Matplotlib figure: the data, curve and band; with several predictors, each term.

        `ax` is one axes for each panel. Terms are drawn on the link scale unless `scale` is "response", and groups'
        curves together, in the response's units. `data` is "points", "bins", "rug" or "none".
        """
        from bayes_smooth.plots.panels import draw_panels

        return draw_panels(self.plot_data(term, level, band, scale, data), ax)

    @checks_keywords
    def plot_centiles(
        self,
        shares: Any = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
        at: Any = None,
        level: float | None = 0.95,
        ax: Any = None,
    ) -> Any:
        """A centile chart along one predictor, with any others held `at` values. With `level=None` it has no bands."""
        return centiles.centile_chart(self, shares, at, level, ax)

    @checks_keywords
    def report(self, path: Any = None, compare: bool = True) -> str:
        """One self-contained page of HTML, which is also written to `path`. `compare` adds the other methods."""
        from bayes_smooth.report.page import report

        return report(self, path, compare)

    def to_arviz(self) -> Any:
        """The draws, with log-likelihood and posterior predictive draws, for ArviZ."""
        return for_arviz(self.frame, self._bayesian("to_arviz()"))

    def save(self, path: Any) -> None:
        """Write a file for `load`, whole or not at all. Only a fit with `lo()` takes its training rows along."""
        from bayes_smooth.storage.archive import write_model

        check_writable(path)
        if isinstance(self.smoother, SplineSmoother):
            write_model(replace(self, kept_scores=self.scores), self.serious_findings, path)
        else:
            write_model(self, (), path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def _by_row(self, values: Array) -> Array:
        values = self.frame.used.spread(values)
        values.flags.writeable = False
        return values

    def _splines(self, what: str) -> SplineSmoother:
        if not isinstance(self.smoother, SplineSmoother):
            raise SmoothError(f"{what} needs a model without local terms. Use s() in place of lo().")
        return self.smoother

    def _bayesian(self, what: str) -> SplineSmoother:
        if self._splines(what).method not in BAYESIAN:
            raise SmoothError(f'{what} needs a posterior, and {self.method} picks one λ. Fit with method="bayes".')
        return self._splines(what)


def as_fit(model: FittedModel) -> Fit:
    """A fitted model, given the methods that a user calls."""
    if isinstance(model, Fit):
        return model
    return Fit(model.schema, model.smoother, model.n, model.dropped, model.rows, model.kept_scores)
