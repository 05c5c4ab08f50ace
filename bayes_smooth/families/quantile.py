"""One quantile of the response, with no distribution assumed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, number
from bayes_smooth.families.family import Family


@dataclass(frozen=True)
class Quantile(Family):
    """The curve that has this `share` of y below it. Its loss is Koenker and Bassett's, and is no likelihood."""

    share: float = 0.5
    link: str = field(default="", kw_only=True)

    name = "quantile"
    links = ("identity",)
    has_heavy_tails = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "share", number("A quantile's share", self.share, 0, 1))

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        slope = w**0.5 * ((y < t) - self.share)
        return [slope * (t - y), slope, *[0 * slope] * 3]

    def _information(self, t: Array, shape: Any) -> Array:
        return np.ones_like(t)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return np.zeros_like(y)

    def location(self, y: Array, w: Array) -> float:
        return float(np.quantile(y, self.share))

    def distribution(self, fitted: Array, w: Any, shape: Any) -> Any:
        raise SmoothError(
            "A quantile curve assumes no distribution, so it says nothing of new observations. Fit a curve for each "
            'share, or use family="sinh_arcsinh".'
        )
