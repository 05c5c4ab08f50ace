"""A quantile curve as weighted least squares, on working rows whose variance is that of the estimating equation.

A row's working response is η + (c − Φ(−u / h)) / f, in the units of its noise, where u is its standardised residual,
h a bandwidth, and f the density of u at zero. So λ is learned, and the band calibrated, as for any least squares.
"""

import math
from dataclasses import replace

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.linearised import Linearised
from bayes_smooth.choose.policy import choose
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.steps.autocorrelation import Autocorrelation
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.families import Gaussian, Quantile
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.nearby import mode_near

# The fit of the mean, which only serves for the scale and the basis, sees no residual beyond this many robust sds.
_WILD = 10.0
# The steps end when the curve moves by this share of its standard error, and will do at the next.
_MOST_STEPS, _SETTLED, _TOLERATED = 60, 0.03, 0.3
# The fewest rows that must be expected beyond the curve.
_FEWEST_BEYOND = 2
_MOST_WIDENING = 5.0


def quantile_choice(rows: Rows, settings: Settings) -> Choice:
    """The bases, the noise's scale and any curves of subjects are those that the data choose for their mean."""
    frame, family = rows.sample, rows.schema.family
    assert isinstance(family, Quantile)
    if frame.n * min(family.share, 1 - family.share) < _FEWEST_BEYOND:
        raise SmoothError(
            f"Of {frame.n:,} rows, fewer than {_FEWEST_BEYOND} are expected beyond the {family.share:g} quantile. "
            'Use a share nearer to one half, or family="sinh_arcsinh" and its quantile().'
        )
    gaussian = frame.under(family=Gaussian())
    is_uneven = settings.sigma is None and settings.noise != "plain"
    pilot = choose(_tamed(gaussian, settings), settings._replace(sigma="auto") if is_uneven else settings).unadapted
    model = pilot.model if pilot.serial is None else pilot.serial.plain
    mode, converged, widening = _scored(model, frame.response, pilot.mode, family.share)
    choice = Choice(mode.model.rows, settings, mode, is_sized=True, placements=pilot.placements)
    if pilot.serial is not None and (evidence := (step := Autocorrelation()).detect(choice)):
        choice = step.amend(choice, evidence)
    return replace(choice, linearised=Linearised(rows, np.zeros(0), converged, widening))


def _tamed(frame: Frame, settings: Settings) -> Frame:
    """With its gross outliers drawn in. A tail with no variance would leave a fit of the mean with nothing to say."""
    y, roots = frame.response, np.sqrt(frame.weights)
    lower, middle, upper = np.quantile(y, [0.05, 0.5, 0.95])
    if abs(y - middle).max() <= 3 * (upper - lower):
        return frame
    for _ in range(5):
        mode = Choice.first(frame, settings, {}).mode
        fitted = frame.response - mode.residuals / roots
        low, centre, high = np.quantile(residuals := (y - fitted) * roots, [0.16, 0.5, 0.84])
        if not high > low:
            break
        reach = _WILD * (high - low) / 2
        frame = replace(frame, response=fitted + residuals.clip(centre - reach, centre + reach) / roots)
    return frame


def _scored(model: Model, y: Array, pilot: Mode, share: float) -> tuple[Mode, bool, float]:
    """Fisher scoring from the mean's curve, with λ chosen anew at each step. The steps shorten when they turn back.

    It gives the mode, whether it converged, and the factor that widens its band. Smoothing makes the working noise less
    than a quantile's own, but only by borrowing from the quantiles nearby. The band does not count on that, and it
    allows for the doubt in a density that rests on the few rows beyond the curve.
    """
    from scipy.special import ndtr

    frame, sample = model.frame, model.sample
    roots, eta = np.sqrt(sample.weights), sample.predictor(pilot.coefficients)
    residuals, edf = (y - eta) * roots, max(pilot.edf, 2)
    # A fit leans towards its own rows, which draws an outer quantile in by about (share − ½) · edf / n of them.
    aim = np.clip(share + (share - 0.5) * edf / frame.n, share / 4, (3 + share) / 4)
    level, width = np.quantile(residuals, aim), _bandwidth(residuals, share, frame.n / edf)
    # Smoothing moves a quantile by an amount that depends on the noise's shape, and this undoes that.
    target = ndtr((level - residuals) / width).mean()
    mode, eta, length, last = pilot, eta + level / roots, 1.0, np.zeros(frame.n)
    failures = 0
    for _ in range(_MOST_STEPS):
        scores = (eta - y) * roots / width
        # With no row near the curve, the next step would be without bound.
        density = max(np.exp(-scores * scores / 2).sum(), 1) / (frame.n * width * math.sqrt(2 * math.pi))
        working = replace(frame, response=eta + (target - ndtr(scores)) / (density * roots))
        mode = mode_near(mode, _on_response(model, working))
        step = mode.model.sample.predictor(mode.coefficients) - eta
        size = math.sqrt(sample.weights @ step**2 / (edf * mode.dispersion()))
        # A search for λ that fails is slow, and one that fails again will not recover.
        if size < _SETTLED or (failures := failures + (not mode.converged)) > 1:
            break
        length = length * 0.6 if step @ (sample.weights * last) < 0 else min(length * 1.2, 1)
        eta, last = eta + length * step, step
    widening = (
        math.sqrt(share * (1 - share)) / (ndtr(scores).std() + 1e-9) * (1 + 2 / (frame.n * min(share, 1 - share)))
    )
    return mode, size < _TOLERATED, min(widening, _MOST_WIDENING)


def _on_response(model: Model, frame: Frame) -> Model:
    """The model of the same rows and weights, whose XᵀWX need not be summed again."""
    sample = replace(model.sample, frame=frame, built_design=model.sample.design)
    cross, total = sample.cross_and_total(model.sums.centre)
    return replace(model, rows=frame, sample=sample, sums=model.sums._replace(cross=cross, total=total))


def _bandwidth(residuals: Array, share: float, rows_each: float) -> float:
    """That of Hall and Sheather (1988) for so many rows to each degree of freedom, as the sd of a normal kernel."""
    from scipy.special import ndtri

    score = ndtri(share)
    reach = (0.917 * math.exp(-(score**2)) / (2 * score**2 + 1) / rows_each) ** (1 / 3)
    reach = min(reach, 0.9 * min(share, 1 - share))
    spread = np.ptp(np.quantile(residuals, [share - reach, share + reach]))
    if not spread > 1e-9 * (abs(residuals).max() + 1e-300):
        raise SmoothError(
            f"The response is tied, or fitted exactly, around its {share:g} quantile, so that has no band. For counts, "
            "use their family and its quantile()."
        )
    return float(spread / (2 * math.sqrt(3)))
