"""How much more a proportion varies than its number of trials allows."""

from typing import Any, NamedTuple

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows


class Scatter(NamedTuple):
    """The variance of a proportion of w trials is the binomial one times factor · (1 + (w − 1) · correlation).

    The `correlation` is that between the trials of one row. The `factor` is for the sampling weights of a survey.
    """

    correlation: float = 0.0
    factor: float = 1.0

    def variances(self, weights: Any) -> Any:
        return self.factor * (1 + (weights - 1) * (weights > 1) * self.correlation)

    def of_new_rows(self, weights: Any) -> Any:
        """The `variances` of new observations. One from a survey is a single case, whatever its weight."""
        return self.variances(weights) if self.factor == 1 else weights

    @property
    def is_beta(self) -> bool:
        """Whether each row's own chance has a beta law, which makes its count beta-binomial."""
        return 0 < self.correlation < 1

    def beta_shapes(self, mean: Array) -> tuple[Array, Array]:
        """Those of that law, about this mean."""
        size = 1 / self.correlation - 1
        return size * mean.clip(1e-12), size * (1 - mean).clip(1e-12)

    def applied_to(self, rows: Rows) -> Rows:
        """The rows with the number of independent trials that each is worth."""
        return rows.changed(self._discounted)

    def _discounted(self, frame: Frame) -> Frame:
        mean_weight = frame.schema.mean_weight / self.variances(frame.schema.mean_weight)
        frame = frame.under(mean_weight=mean_weight)
        return frame.weighted(frame.weights / self.variances(frame.weights))
