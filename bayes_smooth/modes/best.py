"""From a model to its mode by REML, on the quickest of three routes."""

from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.general import laplace_mode
from bayes_smooth.modes.least_squares import restricted_mode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.modes.spectrum import spectrum_of


def best_mode(model: Model, may_be_rough: bool = False) -> Mode:
    """Least squares with one λ is diagonalised once. Any other model is factored at each λ that is tried.

    A mode from which a posterior only sets out `may_be_rough`, as in `Mode.polished`.
    """
    spectrum = spectrum_of(model)
    return factored_mode(model, may_be_rough) if spectrum is None else SpectrumMode(model, spectrum)


def factored_mode(model: Model, may_be_rough: bool = False) -> FactoredMode:
    """By the restricted likelihood itself for least squares, and otherwise by Laplace's approximation to it."""
    import scipy.linalg  # noqa: F401 (loaded now, so that its BLAS is held to one thread too)

    with one_thread:
        return restricted_mode(model) if model.family.is_least_squares else laplace_mode(model, may_be_rough)


def as_factored(mode: Mode) -> FactoredMode:
    """A mode by REML, in the form that has a Cholesky factor and can move to other λ."""
    return mode if isinstance(mode, FactoredMode) else factored_mode(mode.model)
