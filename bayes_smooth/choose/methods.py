"""Methods that carry options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from bayes_smooth.core.errors import SmoothError, checks_keywords, whole_number

MOST_DRAWS, USUAL_DRAWS = 1_000_000, 4000


def check_draws(count: int, coefficients: int) -> None:
    """The draws of the coefficients are held whole. Up to the usual number, they get the room a vast factor needs."""
    if count * coefficients > (limit := 10**8 if count > USUAL_DRAWS else 10**9):
        most = max(10**8 // coefficients, min(10**9 // coefficients, USUAL_DRAWS))
        raise SmoothError(
            f"{count:,} draws of {coefficients:,} coefficients are past the limit of {limit:,} entries. "
            f"Fit with method=Bayes(draws={most}) or fewer, or use a smaller model."
        )


@dataclass(frozen=True, init=False)
class Bayes:
    """Integrate λ out: by weighted nodes, or by the collapsed sampler where they fail their check of accuracy.

    `draws` is the total kept, in four chains. `priors` maps a term's label to a NumPyro distribution on its λ, or to
    an `EdfPrior`.
    """

    draws: int
    priors: Mapping[str, Any]

    name: ClassVar[str] = "bayes"

    @checks_keywords
    def __init__(self, draws: int = USUAL_DRAWS, priors: Mapping[str, Any] | None = None) -> None:
        if not isinstance(priors, Mapping | None):
            raise SmoothError('priors must map terms to distributions, as in {"s(x)": LogNormal(0, 3)}.')
        object.__setattr__(self, "draws", whole_number("draws", draws, 40, MOST_DRAWS))
        object.__setattr__(self, "priors", dict(priors or {}))


@dataclass(frozen=True, init=False)
class MCMC(Bayes):
    """The same posterior as `Bayes`, always by the collapsed sampler, which runs in JAX."""

    name = "mcmc"


@dataclass(frozen=True, init=False)
class NUTS(Bayes):
    """The same posterior as `Bayes`, by NumPyro's No-U-Turn sampler. `draws` is the total over all `chains`."""

    chains: int

    name = "nuts"

    @checks_keywords
    def __init__(self, draws: int = USUAL_DRAWS, priors: Mapping[str, Any] | None = None, chains: int = 4) -> None:
        super().__init__(draws, priors)
        object.__setattr__(self, "chains", whole_number("chains", chains, 1, self.draws // 10))


BAYESIAN = {"bayes": Bayes(), "mcmc": MCMC(), "nuts": NUTS()}
