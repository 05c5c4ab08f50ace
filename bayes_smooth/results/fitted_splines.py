"""A spline fit from start to end: choose the model, infer its coefficients, and put the result into words."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.methods import check_draws
from bayes_smooth.choose.policy import choose
from bayes_smooth.choose.quantiles import quantile_choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.arrays import using_backend
from bayes_smooth.core.errors import SmoothError, warn
from bayes_smooth.data.rows import Rows
from bayes_smooth.families import Quantile
from bayes_smooth.modes.model import Batch
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import Posterior
from bayes_smooth.posterior.marginals import weighted_quantiles
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.routes import infer
from bayes_smooth.posterior.shaped import Constraint, across_gaps, constraints_of, shaped
from bayes_smooth.results.null_model import constant_predictor, null_predictors
from bayes_smooth.results.remarks import doubts, remarks
from bayes_smooth.results.series_ends import series_ends
from bayes_smooth.results.spline_smoother import Correlation, SplineSmoother
from bayes_smooth.results.training import Training


def fit_splines(rows: Rows, settings: Settings, earlier: Iterable[Choice] = ()) -> SplineSmoother:
    """`earlier` are choices for the same rows by other methods, as in `choose`."""
    settings = settings.for_splines(rows.schema.family)
    with using_backend(settings.backend):
        is_quantile = isinstance(rows.schema.family, Quantile)
        choice = quantile_choice(rows, settings) if is_quantile else choose(rows, settings, earlier)
        constraints = constraints_of(choice.model)
        inferred = infer(choice)
    free = inferred.posterior
    if constraints:
        check_draws(free.count, len(free.mean))
        constraints = tuple(across_gaps(choice.mode, one, free) for one in constraints)
    noise = inferred.noise or (None if choice.noise is None else choice.noise.curve)
    smoother = SplineSmoother(
        schema=rows.schema if choice.family is rows.schema.family else replace(rows.schema, family=choice.family),
        layout=choice.model.layout,
        posterior=shaped(free, constraints, choice.model.sums.gram.block_counts) if constraints else free,
        method=getattr(settings.method, "name", settings.method),
        n=rows.n,
        deviance=inferred.deviance,
        priors=inferred.priors,
        origin=Training(choice, inferred),
        converged=all(part is None or part.converged for part in (inferred, noise, choice.linearised)),
        sampling=inferred.sampling,
        noise=noise,
        scatter=choice.scatter,
        serial=None if choice.serial is None else _correlation(choice.serial, free),
    )
    if constraints:
        smoother = replace(smoother, deviance=_deviance(choice, smoother.posterior))
        _check_shapes(choice, smoother, constraints)
    for doubt in (found := doubts(smoother)):
        warn(doubt)
    ends = None if is_quantile else series_ends(rows.sample, smoother)
    return replace(smoother, notes=remarks(smoother, rows.schema) + found, ends=ends)


@np.errstate(over="ignore", invalid="ignore")
def _check_shapes(choice: Choice, smoother: SplineSmoother, constraints: tuple[Constraint, ...]) -> None:
    """A constant has every shape, so the nearest curve that has one must not fit far worse than that.

    It can outside least squares, if the free curve is far from the shape; and anywhere if x has lost its digits.
    """
    frame, family, shape = (choice.linearised or choice).rows.sample, choice.family, smoother.posterior.shape
    if not frame.schema.formula.intercept:
        return
    if family.is_least_squares:
        gram, cross, _, centre = choice.model.sums
        level = (cross[0] + gram.times(centre)[0]) / gram.corner[0, 0]
        null, dispersion = choice.model.rss_at(level * np.eye(1, len(cross))[0]), choice.mode.dispersion()
    else:
        constant = constant_predictor(frame, family, shape) if family.is_simple else null_predictors(smoother)
        null = Batch(frame, smoother.layout).deviance_at(constant, shape) * smoother.n / frame.n
        dispersion = family.dispersion(shape)
    if not smoother.deviance <= 2 * null + 4 * dispersion and not choice.model.is_rounding_error(smoother.deviance):
        raise SmoothError(
            f"The data are too far from the shape of {' and '.join(one.label for one in constraints)}: the nearest "
            "curve that has it fits far worse than a constant. Leave shape out and look at the free curve, or if the "
            "predictor has extreme values, transform it."
        )


@np.errstate(over="ignore", invalid="ignore")
def _deviance(choice: Choice, posterior: Posterior) -> float:
    mean, shape = posterior.mean, posterior.shape
    if choice.linearised is not None:
        return choice.linearised.deviance(choice.model.layout, mean)
    return choice.model.summed(lambda batch: batch.deviance(mean, shape))


def _correlation(serial: SerialFit | SharedErrors, posterior: Posterior) -> Correlation:
    middle, ends, levels = serial.estimate, [], [0.5, 0.025, 0.975]
    numbers = np.zeros(0)
    if isinstance(posterior, Draws):
        middle, *ends = np.quantile(posterior.draws.serial, levels)
        numbers = np.unique(posterior.draws.serial)
    elif isinstance(posterior, Mixture) and posterior.serial is not None:
        middle, *ends = weighted_quantiles(posterior.serial, posterior.shares, levels)
        numbers = np.unique(posterior.serial)
    lower, upper = sorted(float(serial.rho(end)) for end in ends) or (np.nan, np.nan)
    return Correlation(float(middle), float(serial.rho(middle)), lower, upper, numbers, serial.rho(numbers))
