"""`Fit.check`: which checks apply to a fit, and their result."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.inference import checks
from bayes_smooth.inference.checks import Finding
from bayes_smooth.local.smoother import LocalSmoother
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother

_FEWEST_ROWS = 12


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
        """The numbers of `plot`: each row's fitted value, standardised residual and normal score."""
        import pandas as pd
        from scipy.special import ndtri

        residuals, frame = standardised(self.frame, self.smoother), self.frame
        scores = ndtri((residuals.argsort().argsort() + 0.5) / frame.n)
        return pd.DataFrame({"fitted": self.smoother.mean(frame.used), "residual": residuals, "normal score": scores})

    def plot(self, ax: Any = None) -> Any:
        """The residuals against the fitted values, against the first smooth's predictor, and against normal scores."""
        from bayes_smooth.plots.residuals import draw_residuals

        frame, keys = self.frame, next(iter(self.smoother.curves.values()), ())
        x = frame.schema.predictors[keys[0]].kind.restore(frame.columns[keys[0]]) if keys else np.arange(frame.n)
        return draw_residuals(self.residuals, x, keys[0] if keys else "row", ax)


def standardised(frame: Frame, smoother: Smoother) -> Array:
    """Pearson residuals over σ, after whatever the fit knows of uneven or autocorrelated noise."""
    family = frame.schema.family
    if isinstance(smoother, SplineSmoother):
        frame, eta = smoother.training.model.frame, smoother.training.model.predictor(smoother.posterior.mean)
    else:
        eta = family.predictor(np.clip(smoother.mean(frame.used), *np.add(family.support, [1e-12, -1e-12])))
    shapes = {"sigma": 1.0, **smoother.shapes}
    if family.is_robust:
        return (frame.response - eta) * np.sqrt(frame.weights) / smoother.sigma
    shape = np.log([shapes[one.name] for one in family.shapes])
    return family.pearson(frame.response, eta, frame.weights, shape) / (smoother.sigma + 1e-300)


@one_thread
def findings(frame: Frame, smoother: Smoother) -> tuple[Finding, ...]:
    found = list(_sampler_health(smoother))
    is_exact = (
        frame.schema.family.is_least_squares
        and smoother.sigma**2 < 1e-22 * np.mean(frame.weights * frame.response**2) + 1e-240
    )
    # Outcomes that are predicted almost perfectly leave no residuals to judge.
    is_exact |= not frame.schema.family.shapes and smoother.deviance < 0.1 * frame.n
    if smoother.df_residual >= _FEWEST_ROWS and not is_exact:
        found += _from_residuals(frame, smoother, standardised(frame, smoother))
    found = [finding._replace(serious=bool(finding.serious)) for finding in found]
    return tuple(sorted(found, key=lambda finding: not finding.serious))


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


def _from_residuals(frame: Frame, smoother: Smoother, residuals: Array) -> Iterator[Finding]:
    family, local = frame.schema.family, smoother if isinstance(smoother, LocalSmoother) else None
    is_spline = local is None
    edf = {label: values["edf"] for label, values in smoother.terms().items()}
    if family.is_least_squares or family.is_robust:
        uneven = list(checks.uneven_noise(frame, residuals))
        if not (smoother.noise if local is None else local.follows_noise):
            yield from (one if is_spline else one._replace(remedy='sigma="auto"') for one in uneven)
        if family.is_least_squares and (local is None or local.fit.robustness is None):
            remedy = 'family="student"' if is_spline else "robust=True in lo()"
            yield from checks.outliers(residuals, smoother.df_residual, remedy, 3 if uneven else 1)
    # Clipping keeps one wild value from deciding any of the remaining checks.
    clipped = np.clip(residuals, *np.quantile(residuals, [0.002, 0.998]))
    is_open = not frame.schema.serial and clipped.any()
    serial = list(checks.autocorrelation(frame, clipped, edf, is_spline)) if is_open else []
    yield from (spread := list(checks.overdispersion(frame, residuals, smoother.edf)))
    if isinstance(smoother, SplineSmoother):
        model = smoother.training.model
        # A basis that was free to grow is not to blame for following noise that the family does not expect.
        for label in smoother.curves:
            if not ((serial or spread) and model.positions[label] in model.sizes):
                yield from checks.basis_size(frame, smoother.layout.term(label), clipped, edf[label])
        yield from checks.concurvity(model, smoother.posterior.mean)
    yield from serial
