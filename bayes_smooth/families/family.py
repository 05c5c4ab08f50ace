"""What every family provides, and all that follows from it."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families.links import LINKS, REROUTES, compose


class Shape(NamedTuple):
    """A positive parameter besides the mean, handled through its log, which stays between `low` and `high`."""

    name: str
    low: float
    high: float


SIGMA = Shape("sigma", -250.0, 250.0)


@dataclass(frozen=True)
class Family:
    """A distribution for y, given a linear predictor η, prior weights w and the logs of its `shapes`.

    A subclass is written in the predictor t of its first link, and other links follow by the chain rule. `shape`
    arguments have the parameters along their first axis. A first shape called "sigma" is the root of the dispersion.
    """

    link: str = ""

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    shapes: ClassVar[tuple[Shape, ...]] = ()
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # Whether gross outliers are expected, so that moments of y are no guide.
    has_heavy_tails: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", one_of(f"{self.name} link", self.link or self.links[0], self.links))

    # What a subclass provides.

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """The part of −log p(y) that depends on t, and at least its first `order` derivatives in t."""
        raise NotImplementedError

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Any:
        """That part for a perfect fit."""
        return 0.0

    def _information(self, t: Array, shape: Any) -> Array:
        """The expected second derivative for a unit weight, times the dispersion."""
        raise NotImplementedError

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        """The rest of −log p(y)."""
        raise NotImplementedError

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        """The SciPy distribution of y times `self.multiple(w)`."""
        raise NotImplementedError

    def multiple(self, w: Any) -> Any:
        return 1.0

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        """The response as numbers, or a refusal if it lies outside the family."""
        return column.numbers(name)

    def location(self, y: Array, w: Array) -> float:
        """The fit of a constant."""
        return float(w @ y / w.sum())

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        if not self.shapes:
            return np.zeros(0)
        return np.array([np.log(np.mean(self.pearson(y, eta, w, np.zeros(1)) ** 2) + 1e-200) / 2])

    def log_shape_prior(self, shape: Any) -> Any:
        """The prior density of the shapes' logs. It is flat in log σ."""
        return 0.0

    # What follows.

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is weighted least squares."""
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether the observed and the expected information agree, with no shape to scale them."""
        return not self.shapes and self.link == self.links[0]

    @property
    def has_dispersion(self) -> bool:
        return self.shapes[:1] == (SIGMA,)

    @property
    def shape_limits(self) -> tuple[Array, Array]:
        return np.array([shape.low for shape in self.shapes]), np.array([shape.high for shape in self.shapes])

    def dispersion(self, shape: Any) -> Any:
        return namespace(shape).exp(2 * shape[0]) if self.has_dispersion else 1.0

    def named(self, shape: Array) -> dict[str, float]:
        """The shapes other than σ, from their logs."""
        return {one.name: math.exp(value) for one, value in zip(self.shapes, shape, strict=True) if one != SIGMA}

    def predictor(self, mean: Any) -> Array:
        return LINKS[self.link][0](mean)

    def mean(self, eta: Array) -> Array:
        mean = LINKS[self.link][1](eta)
        return namespace(eta).maximum(mean, 0) if self.link == "identity" and self.support[0] == 0 else mean

    def mean_slope(self, eta: Array) -> Array:
        """dμ/dη."""
        mean, own = self.mean(eta), self.links[0]
        slope = mean * (1 - mean) if own == "logit" else mean if own == "log" else np.ones_like(mean)
        return slope if self.link == own else slope * REROUTES[own, self.link](eta)[1]

    def loss(self, y: Array, eta: Array, w: Array, shape: Any, order: int = 0) -> list[Array]:
        """The part of −log p(y) that depends on η, and its first `order` derivatives, for each row."""
        if self.link == self.links[0]:
            return self._loss(y, eta, w, shape, order)[: order + 1]
        route = REROUTES[self.links[0], self.link](eta)
        return compose(self._loss(y, route[0], w, shape, order)[: order + 1], route)

    def log_density(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return -self.loss(y, eta, w, shape)[0] - self.normaliser(y, w, shape)

    def deviance(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        """Each row's deviance, which for Gaussian noise is w r²."""
        excess = self.loss(y, eta, w, shape)[0] - self._least_loss(y, w, shape)
        return 2 * self.dispersion(shape) * np.maximum(excess, 0)

    def working_weights(self, eta: Array, w: Any, shape: Any) -> Array:
        """The expected information about η, times the dispersion."""
        if self.link == self.links[0]:
            return w * self._information(eta, shape)
        t, slope, *_ = REROUTES[self.links[0], self.link](eta)
        return w * self._information(t, shape) * slope**2

    def pearson(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        """Residuals whose variance is the dispersion. They have the sign of the working residuals."""
        score = -self.loss(y, eta, w, shape, 1)[1] * self.dispersion(shape)
        return score / np.sqrt(self.working_weights(eta, w, shape) + 1e-300)

    def simulate(self, mean: Array, w: Any, shape: Any, rng: np.random.Generator) -> Array:
        return self.distribution(mean, w, shape).rvs(size=np.shape(mean), random_state=rng) / self.multiple(w)

    def _require(self, holds: Array, y: Array, name: str, needs: str, remedy: str) -> None:
        if not holds.all():
            raise SmoothError(f"The {self.name} family needs {needs}, but {name} holds {y[~holds][0]:g}. {remedy}")


def tally(y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct responses, their weight and their counts; or if the weights differ, every row once.

    A normaliser's log-gamma functions are slow, and most data repeat their arguments.
    """
    if (weights != weights[0]).any():
        return y, weights, np.ones(len(y))
    distinct, counts = np.unique(y, return_counts=True)
    return distinct, weights[:1], counts
