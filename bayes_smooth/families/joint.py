"""Families with several linear predictors, one for each of their parameters."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.families.family import Family

_FEW_ROWS = 256


class Parameter(NamedTuple):
    """One of a joint family's parameters, and the `link` from it to its predictor.

    `bend` is about the most that the log of a row's information changes over one unit of that predictor. Where the
    likelihood can level off, each unpenalized coefficient b, in units of its column's root mean square, has the log
    prior −strength · [softplus(b − reach) + softplus(−b − reach)], which is nearly level within ± `reach`. For a
    constant, b is measured from `centre`.
    Where the likelihood can grow without end, steep walls keep the predictor's mean within `limits`.
    """

    name: str
    link: str
    bend: float = 0.0
    strength: float = 0.0
    reach: float = 0.0
    centre: float = 0.0
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Joint(Family):
    """It has no shapes. A parameter without a formula is a predictor that has only an intercept.

    So every parameter is among the coefficients, and their posterior has all that ties one to another. `distribution`
    takes η itself. `link`, `working_weights` and `pearson` speak of the first predictor.
    """

    is_simple = False
    is_joint = True
    # Whether the deviance is measured against a fitted scale, so that it cannot compare two fits.
    has_own_scale: ClassVar[bool] = False

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def information(self, eta: Array, w: Any) -> Array:
        """The expected second derivatives of the loss, for η of shape (K, rows). They have shape (K, K, rows)."""

    @abstractmethod
    def rough(self, y: Array) -> Array:
        """A response whose fit by least squares is a start for the first predictor."""

    @abstractmethod
    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        """A start for each of the other predictors, given that of the `first`."""

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def _information(self, t: Array, shape: Any) -> Array:
        return self.working_weights(t, 1.0, shape)

    def working_weights(self, eta: Array, w: Any, shape: Any) -> Array:
        return self.information(eta, w)[0, 0]

    def pearson(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return -self.loss(y, eta, w, shape, 1)[1][0] / np.sqrt(self.working_weights(eta, w, shape) + 1e-300)


def vector(*entries: Array) -> Array:
    """A value for each predictor, in the shape (..., K, rows)."""
    return namespace(entries[0]).stack(entries, axis=-2)


def symmetric(*rows: list[Array]) -> Array:
    """A matrix for each row, of shape (..., K, K, rows), from its lower triangle."""
    count, first = len(rows), rows[0][0]
    entries = [rows[max(k, j)][min(k, j)] for k in range(count) for j in range(count)]
    return vector(*entries).reshape(*first.shape[:-1], count, count, -1)


def on_a_grid(function: Callable[..., Array], *arguments: Array) -> Array:
    """A slow, smooth function of each row's arguments. Those of many rows are rounded to 1 / 128, so few differ."""
    values = [np.clip(np.nan_to_num(one), -60, 60) for one in arguments]
    if all(np.ptp(one) < 1e-9 for one in values):
        found = function(*(one[:1] for one in values))
        return np.broadcast_to(found, (*found.shape[:-1], len(values[0])))
    if len(values[0]) <= _FEW_ROWS:
        return function(*values)
    keys = [np.round(one * 128).astype(np.int64) for one in values]
    _, first, kinds = np.unique(sum(key << 15 * at for at, key in enumerate(keys)), True, True)
    return function(*(key[first] / 128 for key in keys))[..., kinds]
