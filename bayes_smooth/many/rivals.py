"""What a stack holds of its curves' correlated errors."""

from dataclasses import dataclass
from typing import NamedTuple

from bayes_smooth.choose.periodogram import Verdict
from bayes_smooth.choose.rival_fits import RivalFits
from bayes_smooth.choose.shared_errors import Rivals
from bayes_smooth.core.arrays import Array


class CurveRivals(NamedTuple):
    """One curve's `rivals`, from the rough `verdict`. If it `is_certain`, no finer basis can contest them."""

    rivals: Rivals
    verdict: Verdict
    is_certain: bool


@dataclass(frozen=True)
class Pairs:
    """The `fits` of some curves under their rivals, which stay whole when curves are taken from the stack."""

    evidence: dict[int, CurveRivals]
    fits: RivalFits
    log_priors: Array
    weights: Array


class StackErrors(NamedTuple):
    """Each curve has the rows of the `pairs` from its start up to its end.

    `residuals` are whitened, and `log_jacobians` and `misfits` are as in `RivalFits`, under each curve's median rival.
    """

    pairs: Pairs
    starts: Array
    ends: Array
    residuals: Array
    log_jacobians: Array
    misfits: Array

    def log_weights(self, row: int) -> Array:
        """The log prior and restricted likelihood of each of one curve's rivals, against that of its median rival."""
        own = slice(self.starts[row], self.ends[row])
        return self.pairs.log_priors[own] - (self.pairs.fits.misfits[own] - self.misfits[row]) / 2
