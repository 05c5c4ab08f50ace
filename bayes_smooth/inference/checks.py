"""`Fit.check`: which checks apply to a fit, and their result."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.choose import policy
from bayes_smooth.choose.step import Finding, Residuals
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Cox, Quantile
from bayes_smooth.local.smoother import LocalSmoother
from bayes_smooth.posterior.shaped import Shaped
from bayes_smooth.results.quantile_residuals import quantile_residuals
from bayes_smooth.results.smoother import Smoother, fitted_shape
from bayes_smooth.results.spline_smoother import SplineSmoother

# Not a small number, which simulated data may have been drawn from too.
_SEED = 0x5EED_D155


@dataclass(frozen=True, repr=False)
class Checks:
    """The `findings`, serious ones first. There are none if all is well, and then this is false, like an empty list."""

    findings: tuple[Finding, ...]
    frame: Frame
    smoother: Smoother

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(str(one), 100, subsequent_indent="  ") for one in self) or "No problems found."

    @property
    def table(self) -> Any:
        import pandas as pd

        return pd.DataFrame(list(self.findings), columns=list(Finding._fields))

    @property
    def residuals(self) -> Any:
        """The numbers of `plot`: each row's fitted value, residual, normal score, and the envelope at that score.

        Outside least squares they are quantile residuals, which for counts are randomised, with a fixed seed. If the
        model is right, all of them lie between `lower` and `upper` about 95% of the time.
        """
        import pandas as pd
        from scipy.special import ndtri

        frame, smoother = self.frame, self.smoother
        if smoother.family.is_least_squares:
            residuals = standardised(frame, smoother)
        elif isinstance(smoother.family, Quantile):
            residuals = frame.response - smoother.mean(frame.used)
            residuals /= residuals.std() + 1e-300
        else:
            places = np.empty(frame.n)
            places[np.lexsort([frame.response, *frame.columns.values()])] = np.random.default_rng(_SEED).random(frame.n)
            residuals = quantile_residuals(frame, smoother, places)
        scores = ndtri((residuals.argsort().argsort() + 0.5) / frame.n)
        index = pd.RangeIndex(frame.n + frame.dropped) if frame.used.index is None else frame.used.index
        columns = {"fitted": self.smoother.mean(frame.used), "residual": residuals, "normal score": scores}
        columns["lower"], columns["upper"] = _envelope(scores)
        return pd.DataFrame(columns, index if frame.used.present is None else index[frame.used.present])

    def plot(self, ax: Any = None) -> Any:
        """The residuals against the fitted values, against the first smooth's predictor, and against normal scores."""
        from bayes_smooth.plots.residuals import draw_residuals

        frame, keys = self.frame, next(iter(self.smoother.curves.values()), ())
        x = frame.schema.predictors[keys[0]].kind.restore(frame.columns[keys[0]]) if keys else np.arange(frame.n)
        name = (
            "standardised residual"
            if self.smoother.family.name in ("gaussian", "quantile") and self.smoother.family.link == "identity"
            else "quantile residual"
        )
        return draw_residuals(self.residuals, x, keys[0] if keys else "row", name, ax)


def _envelope(scores: Array) -> tuple[Array, Array]:
    """Bounds for each of the normal order statistics, all at one level, which falls with n as Berk and Jones's does."""
    from scipy.special import betaincinv, ndtr, ndtri

    n = len(scores)
    tail = 0.0075 / (np.log(max(n, 8)) * np.log(np.log(max(n, 8))))
    grid = np.linspace(scores.min(), scores.max(), 200)
    ranks = n * ndtr(grid) + 0.5
    lower = ndtri(betaincinv(ranks, n + 1 - ranks, tail))
    return np.interp(scores, grid, lower), -np.interp(-scores, grid, lower)


def check(frame: Frame, smoother: Smoother) -> Checks:
    return Checks(findings=findings(frame, smoother), frame=frame, smoother=smoother)


def standardised(frame: Frame, smoother: Smoother) -> Array:
    """Pearson residuals over σ, after whatever the fit knows of uneven or autocorrelated noise."""
    errors = None
    if isinstance(smoother, SplineSmoother):
        choice, model = smoother.training.choice, smoother.training.model
        if choice.linearised is not None:
            return model.sample.pearson(smoother.posterior.mean, np.zeros(1)) / np.sqrt(choice.mode.dispersion())
        frame, family, eta = model.frame, model.family, smoother.at_rows
        if not family.is_simple or len(family.shapes) > family.has_dispersion + family.has_heavy_tails:
            shape = smoother.posterior.shape
            return family.pearson(frame.response, eta, frame.weights, shape) / np.sqrt(family.dispersion(shape))
    else:
        assert isinstance(smoother, LocalSmoother)
        frame, family, errors = smoother.frame, smoother.frame.schema.family, smoother.fit.likelihood.errors
        eta = family.predictor(np.clip(smoother.mean(frame.used), *np.add(family.support, [1e-12, -1e-12])))
    if family.has_heavy_tails:
        return (frame.response - eta) * np.sqrt(frame.weights) / smoother.sigma
    shape = fitted_shape(smoother, family, sigma=1.0)
    residuals = family.pearson(frame.response, eta, frame.weights, shape) / (smoother.sigma + 1e-300)
    return residuals if errors is None else errors.whitener(np.ones(frame.n)) @ residuals


@one_thread
def findings(frame: Frame, smoother: Smoother) -> tuple[Finding, ...]:
    found = [*_sampler_health(smoother), *_contradicted_shapes(smoother)]
    is_exact = (
        frame.schema.family.is_least_squares
        and smoother.sigma**2 < 1e-22 * np.mean(frame.weights * frame.response**2) + 1e-240
    )
    # Outcomes that are predicted almost perfectly leave no residuals to judge.
    is_exact |= (
        not frame.schema.family.shapes and not isinstance(smoother.family, Cox) and smoother.deviance < 0.1 * frame.n
    )
    if smoother.df_residual >= thresholds.FEWEST_ROWS_FOR_CHECKS and not is_exact:
        # A quantile's working residuals have two clumps, and no law to depart from.
        is_quantile = isinstance(smoother.family, Quantile)
        each = policy.findings(_residuals(frame, smoother))
        found += [one for one in each if not is_quantile or one.name in ("basis size", "concurvity")]
    if not smoother.family.is_simple:
        # These families take no ar. Rows in order of their times have residuals that are alike whatever the model.
        grouped = {"remedy": "a random effect, as in (1|g), for the rows that share their errors"}
        is_timed = isinstance(smoother.family, Cox)
        found = [one for one in found if not (is_timed and one.name == "autocorrelation")]
        found = [one._replace(**grouped) if one.name == "autocorrelation" else one for one in found]  # type: ignore[arg-type]
    found = [finding._replace(serious=bool(finding.serious)) for finding in found]
    return tuple(sorted(found, key=lambda finding: not finding.serious))


def _contradicted_shapes(smoother: Smoother) -> Iterator[Finding]:
    if isinstance(posterior := getattr(smoother, "posterior", None), Shaped):
        for one, p in zip(posterior.constraints, posterior.p_values().values(), strict=True):
            if p < 0.01:
                statement = (
                    f"The data contradict the shape of {one.label}: it is not {' and '.join(one.cone.shapes)} "
                    f"(p = {p:.1g} or less). Its band then misses the true curve."
                )
                yield Finding("shape", p < 0.002, statement, f"leave shape out of {one.label}, and compare")


def _sampler_health(smoother: Smoother) -> Iterator[Finding]:
    if not smoother.converged:
        trouble = smoother.sampling and smoother.sampling.trouble
        statement = trouble or "The search for the smoothness stopped short"
        statement += ", so neither the curve nor its band can be trusted."
        remedy = (
            'a smaller k, method="nuts", or a tighter prior in Bayes(priors=)'
            if trouble
            else "fewer terms, or a smaller k"
        )
        yield Finding("sampler health" if trouble else "convergence", False, statement, remedy)


def _residuals(frame: Frame, smoother: Smoother) -> Residuals:
    term_edf = {label: values["edf"] for label, values in smoother.terms().items()}
    common = standardised(frame, smoother), smoother.edf, smoother.df_residual, term_edf
    if isinstance(smoother, LocalSmoother):
        return Residuals(
            smoother.frame,
            *common,
            follows_uneven_noise=smoother.follows_noise,
            resists_outliers=smoother.fit.robustness is not None,
            follows_correlation=smoother.serial is not None,
            is_noise_open=smoother.is_noise_open,
        )
    assert isinstance(smoother, SplineSmoother)
    choice, mean = smoother.training.choice, smoother.posterior.mean
    return Residuals(
        (choice.linearised or choice).rows.sample,
        *common,
        follows_uneven_noise=smoother.noise is not None,
        resists_outliers=False,
        follows_correlation=choice.serial is not None,
        eta=None if choice.model.family.is_least_squares else smoother.at_rows,
        shape=smoother.posterior.shape,
        model=choice.model,
        coefficients=mean,
        covariance=lambda: smoother.posterior.influence.inverse,
    )
