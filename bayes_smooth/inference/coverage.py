"""How often the bands hold, on the user's own design."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, SmoothWarning, checked_seed, whole_number
from bayes_smooth.core.progress import working
from bayes_smooth.data.frame import Frame
from bayes_smooth.engines import settings_of, smoother_for
from bayes_smooth.families import Cox
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.replicates import FittedNoise
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import Smoother, fitted_shape, mean_variances
from bayes_smooth.results.spline_smoother import SplineSmoother


@dataclass(frozen=True, repr=False)
class Coverage:
    """Shares of `repeats` refits whose band held the truth, which is the original fit at the rows used.

    `pointwise` is the mean over the rows of `by_row`, and `whole_curve` is that of the simultaneous band.
    `unconverged` counts the refits that did not converge; they are included.
    """

    level: float
    repeats: int
    pointwise: float
    whole_curve: float
    by_row: Array
    unconverged: int

    def __repr__(self) -> str:
        margin = 1.96 * (self.level * (1 - self.level) / self.repeats) ** 0.5
        return (
            f"In {self.repeats:,} refits, the {100 * self.level:g}% pointwise band held the curve "
            f"{self.pointwise:.1%} of the time ({np.nanmin(self.by_row):.1%} at the worst row), and the simultaneous "
            f"band held all of it {self.whole_curve:.1%} of the time. "
            f"Chance alone moves the last two by about {margin:.1%}."
        ) + f" {self.unconverged} refits did not converge." * bool(self.unconverged)


class Refit(NamedTuple):
    """One refit: its pointwise `band` at the rows, where that `held` the truth, and if the simultaneous one did."""

    name: str
    smoother: Smoother
    band: Band
    held: Array
    held_whole: bool


def trials(
    frame: Frame,
    smoother: Smoother,
    refit: Callable[[Frame], dict[str, Smoother]],
    truth: Array,
    sigma: float,
    repeats: int,
    level: float,
    seed: int,
) -> Iterator[Refit]:
    """New responses about `truth`, with the noise that `smoother` found, at the level `sigma`.

    A joint family's are drawn from the fit's own predictors, whose mean is the truth.
    """
    if isinstance(smoother.family, Cox):
        raise SmoothError("Cox's model has no law for the times or their censoring, so none can be simulated.")
    fitted = cast(SplineSmoother, smoother).at_rows if smoother.family.is_joint else truth
    rng = np.random.default_rng(checked_seed(seed))
    weights = frame.weights / mean_variances(smoother, frame.used)
    noise, serial = FittedNoise.of(frame, smoother), smoother.serial
    shape = fitted_shape(smoother, noise.family, sigma + 1e-300)
    with working("Refitting", "fits", whole_number("repeats", repeats, 2, 1_000_000)) as progress:
        while progress.done < progress.total:
            response = noise.new_response(fitted, weights, shape, serial and serial.number, rng)
            with warnings.catch_warnings(action="ignore", category=SmoothWarning):
                refits = refit(replace(frame, response=response))
            for name, again in refits.items():
                each, whole = (
                    again.band(frame.used, BandRequest(Quantity(scale="response"), level=level, band=band))
                    for band in ("pointwise", "simultaneous")
                )
                held, held_whole = ((band.lower <= truth) & (truth <= band.upper) for band in (each, whole))
                yield Refit(name, again, each, held, bool(held_whole.all()))
            progress.done += 1


def own_truth(frame: Frame, smoother: Smoother) -> Array:
    """The mean of the responses that `trials` draws from a fit."""
    family = smoother.family
    return family.mean(cast(SplineSmoother, smoother).at_rows) if family.is_joint else smoother.mean(frame.used)


def coverage(frame: Frame, smoother: Smoother, repeats: int, level: float, seed: int) -> Coverage:
    settings, held, whole, unconverged = settings_of(smoother), np.zeros(frame.n), 0, 0

    def refit(rows: Frame) -> dict[str, Smoother]:
        return {"": smoother_for(rows, settings)}

    for trial in trials(frame, smoother, refit, own_truth(frame, smoother), smoother.sigma, repeats, level, seed):
        held += trial.held
        whole += trial.held_whole
        unconverged += not trial.smoother.converged
    return Coverage(
        level=level,
        repeats=repeats,
        pointwise=float(held.mean() / repeats),
        whole_curve=whole / repeats,
        by_row=frame.used.spread(held / repeats),
        unconverged=unconverged,
    )
