"""What every family provides, and all that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families.links import LINKS, REROUTES, compose
from bayes_smooth.families.shape import SIGMA, Shape


@dataclass(frozen=True)
class Family(ABC):
    """A distribution for y, given K linear `predictors` η, prior weights w and the named parameters in `shapes`.

    With one predictor, η and each derivative in it have shape (..., rows). With several, η and the first derivative
    have shape (..., K, rows), the second has (..., K, K, rows), and no higher one is needed.

    A family `is_simple` if each row's likelihood is set by that row's one predictor and the shapes. Cox's is not, and
    neither is one that `is_joint`, whose parameters are all predictors. Where a row can curve the wrong way, `bend` is
    about the most that the log of its information changes over one unit of η. Its law `has_atoms` if single values of
    y have a chance of their own, and `has_quick_quantiles` if they need no search.

    A subclass is written in the predictor t of its first link. With one predictor, other links follow by the chain
    rule. `shape` arguments hold the parameters' unconstrained values along their first axis. If the first is `SIGMA`,
    the family has a dispersion.
    """

    link: str = ""

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str | None] = None
    is_simple: ClassVar[bool] = True
    is_joint: ClassVar[bool] = False
    bend: ClassVar[float | None] = None
    has_atoms: ClassVar[bool] = False
    has_quick_quantiles: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", one_of(f"{self.name} link", self.link or self.links[0], self.links))

    # What a subclass provides.

    @abstractmethod
    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """The part of −log p(y) that depends on t, and at least its first `order` derivatives in t."""

    @abstractmethod
    def _information(self, t: Array, shape: Any) -> Array:
        """The expected second derivative of the loss for a unit weight, times the dispersion."""

    @abstractmethod
    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        """The part of −log p(y) that does not depend on η."""

    @abstractmethod
    def distribution(self, fitted: Array, w: Any, shape: Any, /) -> Any:
        """The SciPy distribution of y times `multiple(w)`, where `fitted` is `inverse_link(η)`."""

    # What a subclass may change.

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        return self.name

    @property
    def predictors(self) -> tuple[str, ...]:
        return ("mean",)

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return ()

    @property
    def has_heavy_tails(self) -> bool:
        """Whether gross outliers are expected, so that moments of y are no guide."""
        return False

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is weighted least squares."""
        return False

    def mean(self, eta: Array) -> Array:
        """The mean of y for each row."""
        return self.inverse_link(eta)

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Any:
        """The loss of a perfect fit, from which the deviance is measured."""
        return 0.0

    def multiple(self, w: Any) -> Any:
        """What turns y into the count of which it is a mean or a share. It is one for measurements."""
        return 1.0

    def for_response(self, column: Column, name: str) -> "Family":
        """With what it takes from the whole of a response before it can `read` any of it, such as its categories."""
        return self

    def for_weights(self, mean_weight: float) -> "Family":
        """For rows whose weights have this mean."""
        return self

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        """The response as numbers, or a refusal if it lies outside the family."""
        return column.numbers(name)

    def location(self, y: Array, w: Array) -> float:
        """The fit of a constant."""
        return float(w @ y / w.sum())

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        """The shapes from which a search sets out. This serves a family with none, or with σ alone."""
        if not self.shapes:
            return np.zeros(0)
        return np.array([np.log(np.mean(self.pearson(y, eta, w, np.zeros(1)) ** 2) + 1e-200) / 2])

    def typical_shape(self, y: Array, eta: Array, w: Array) -> Array:
        """The shapes at which the rows' information is gauged before any fit, where η is a constant."""
        return np.zeros(len(self.shapes))

    def fitting_loss(self, y: Array, eta: Array, w: Array, shape: Any, order: int = 0) -> list[Array]:
        """The `loss` of the rows that are fitted, which are the data's own unless others stand for them."""
        return self.loss(y, eta, w, shape, order)

    def tally(self, y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The distinct responses, their weight and their counts; or if the weights differ, every row once.

        A normaliser's log-gamma functions are slow, and most data repeat their arguments.
        """
        if (weights != weights[0]).any():
            return y, weights, np.ones(len(y))
        distinct, counts = np.unique(y, return_counts=True)
        return distinct, weights[:1], counts

    def constrained(self, shape: Any) -> dict[str, Any]:
        """Every shape by name, from its unconstrained value or its draws."""
        return {one.name: one.transform.constrain(value) for one, value in zip(self.shapes, shape, strict=True)}

    # What follows.

    @property
    def is_canonical(self) -> bool:
        """Whether the observed and the expected information agree, with no shape to scale them."""
        return self.link == self.canonical_link

    @property
    def has_dispersion(self) -> bool:
        return self.shapes[:1] == (SIGMA,)

    @property
    def shape_limits(self) -> tuple[Array, Array]:
        return np.array([shape.low for shape in self.shapes]), np.array([shape.high for shape in self.shapes])

    def dispersion(self, shape: Any) -> Any:
        return namespace(shape).exp(2 * shape[0]) if self.has_dispersion else 1.0

    def log_shape_prior(self, shape: Array) -> Any:
        """The log prior density of the shapes' unconstrained values, up to a constant."""
        return sum(one.log_prior(value) for one, value in zip(self.shapes, shape, strict=True))

    def named(self, shape: Array) -> dict[str, float]:
        """The parameters other than σ, from their unconstrained values."""
        return {name: float(value) for name, value in self.constrained(shape).items() if name != SIGMA.name}

    def unconstrained(self, named: Mapping[str, Any]) -> Array:
        """The `shape` argument that stands for these parameters."""
        return np.array([one.transform.unconstrain(named[one.name]) for one in self.shapes])

    def predictor(self, mean: Any) -> Array:
        return LINKS[self.link].forward(mean)

    def inverse_link(self, eta: Array) -> Array:
        """η on the scale of y, kept within the family's support."""
        fitted = LINKS[self.link].inverse(eta)
        return namespace(eta).maximum(fitted, 0) if self.link == "identity" and self.support[0] == 0 else fitted

    def mean_slope(self, eta: Array) -> Array:
        """The derivative of the inverse link."""
        mean, own = self.inverse_link(eta), self.links[0]
        slope = mean * (1 - mean) if own == "logit" else mean if own == "log" else np.ones_like(mean)
        return slope if self.link == own else slope * REROUTES[own, self.link](eta)[1]

    def loss(self, y: Array, eta: Array, w: Array, shape: Any, order: int = 0) -> list[Array]:
        """The part of −log p(y) that depends on η, and its first `order` derivatives, for each row."""
        if self.link == self.links[0]:
            return self._loss(y, eta, w, shape, order)[: order + 1]
        route = REROUTES[self.links[0], self.link](eta)
        return compose(self._loss(y, route[0], w, shape, order)[: order + 1], route)

    def own_curvatures(self, second: Array) -> Array:
        """From the loss's `second` derivatives, those in each predictor alone, in an array of the shape of η."""
        return second if len(self.predictors) == 1 else np.einsum("...kkn->...kn", second)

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

    def simulate(self, fitted: Array, w: Any, shape: Any, rng: np.random.Generator) -> Array:
        """A draw of y for each row, where `fitted` is `inverse_link(η)`."""
        # With two categories, the ordinal family is joint and has one predictor.
        size = np.shape(fitted[..., 0, :] if self.is_joint or len(self.predictors) > 1 else fitted)
        return self.distribution(fitted, w, shape).rvs(size=size, random_state=rng) / self.multiple(w)

    def _require(self, holds: Array, y: Array, name: str, needs: str, remedy: str) -> None:
        if not holds.all():
            raise SmoothError(f"The {self.name} family needs {needs}, but {name} holds {y[~holds][0]:g}. {remedy}")


@dataclass(frozen=True)
class PerWeight(Family):
    """A family with a parameter per unit of weight. It keeps their mean, so their unit changes no limit or prior."""

    mean_weight: float = field(default=1.0, kw_only=True, repr=False)

    def for_weights(self, mean_weight: float) -> "PerWeight":
        return replace(self, mean_weight=float(mean_weight))
