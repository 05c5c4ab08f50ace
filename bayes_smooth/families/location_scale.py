"""A family with a second linear predictor, for log σ."""

from dataclasses import dataclass, field
from typing import Any

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.families.family import Family
from bayes_smooth.families.gaussian import Gaussian


@dataclass(frozen=True)
class LocationScale(Family):
    """Each observation has two rows in turn: one for its mean, and one for log σ less the first shape.

    The sampler needs only gradients, and a curvature for each row alone, so it treats the pair as it does any rows.
    """

    base: Family = field(default_factory=Gaussian)

    name = "location-scale"
    links = ("identity",)

    @property
    def shapes(self) -> Any:  # type: ignore[override]
        return self.base.shapes

    @property
    def has_heavy_tails(self) -> bool:  # type: ignore[override]
        return self.base.has_heavy_tails

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        xp, y, mean, log_sd = namespace(t), y[::2], t[..., ::2], t[..., 1::2]
        own = self.base.loss(y, mean, w[::2] * xp.exp(-2 * log_sd), shape, max(order, 1))
        pull = own[1] * (mean - y)
        scale = log_sd, 1 - pull, pull + (mean - y) ** 2 * own[-1]
        return [xp.stack(pair, axis=-1).reshape(t.shape) for pair in zip(own, scale, strict=False)]

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return self.base.normaliser(y, w, shape) / 2

    def log_shape_prior(self, shape: Any) -> Any:
        return self.base.log_shape_prior(shape)
