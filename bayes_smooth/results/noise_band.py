"""The noise's standard deviation at any rows, with its band."""

import numpy as np

from bayes_smooth.core.arrays import joined
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Points
from bayes_smooth.posterior.marginals import Band, student_quantile
from bayes_smooth.results.spline_smoother import SplineSmoother


def noise_band(smoother: SplineSmoother, rows: Points, level: float) -> Band:
    """The band is log-normal, with the spread of the noise curve and that of σ itself."""
    if not smoother.schema.family.has_dispersion:
        raise SmoothError(f"The {smoother.schema.family.name} family has no noise level apart from its mean.")
    noise = smoother.noise
    if noise is None:
        log_ratio, se = np.zeros((2, rows.count))
    else:
        log_ratio, se = joined(noise.log_ratio(some.columns, some.count) for some in rows.batches(16))
    # A fitted curve's intercept already carries the doubt about σ.
    if noise is None or noise.is_sampled:
        se = np.hypot(se, smoother.posterior.without_levels.draws.shape[:, 0].std())
    estimate = smoother.sigma * np.exp(log_ratio)
    reach = np.exp(np.minimum(student_quantile(np.inf, (1 + level) / 2) * se, 50))
    return Band(estimate, estimate * se, estimate / reach, estimate * reach)
