"""The band and the draws of any quantity. Predictions, curves, effects and pictures all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families.links import LINKS
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.averages import RowAverage
from bayes_smooth.results.drawn import Drawn
from bayes_smooth.results.outcomes import MEAN
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.stencils import HIGHEST_ORDER


@dataclass(frozen=True)
class Answer:
    """A monotone function of one linear quantity has the smoother's own band. Any other is `Drawn`.

    `sample` has the rows of the fit, if they are at hand.
    """

    schema: Schema
    smoother: Smoother
    quantity: Quantity
    sample: Points | None = None

    def __post_init__(self) -> None:
        is_exact = self.quantity.over is None and not self.quantity.is_bent(self.smoother.family)
        if self.quantity.derivative > HIGHEST_ORDER and (self.quantity.is_ratio or not is_exact):
            raise SmoothError(
                f'This curve has derivatives up to {HIGHEST_ORDER}. For higher ones, use curve(scale="link").'
            )

    def band(self, rows: Points, request: BandRequest) -> Band:
        """The level and kind of band are the request's."""
        if not rows.count:
            return Band(*np.zeros((4, 0)))
        if (linear := self._linear) is None:
            with one_thread:
                return self._drawn.band(rows, request)
        if not self.quantity.is_ratio:
            asked = request if request.quantity is self.quantity else replace(request, quantity=self.quantity)
            return self.smoother.band(rows, asked)
        logs = self.smoother.band(rows, replace(request, quantity=linear))
        estimate, lower, upper = LINKS["log"].inverse(np.array([logs.estimate, logs.lower, logs.upper]))
        return Band(estimate, estimate * logs.se, lower, upper)

    @one_thread
    def draws(self, rows: Points) -> Array:
        """Shape (draws, rows), with NaN for an incomplete row. Draw i is the same curve at every call."""
        count = rows.given_count
        check_size("The draws", self.smoother.draw_count, count, "Ask for fewer points.")
        if not rows.count:
            return np.full((self.smoother.draw_count, count), np.nan)
        found = (
            self._drawn.draws(rows) if self._linear is None else self._mapped(self.smoother.draws(rows, self._linear))
        )
        return rows.spread(found.T).T

    def draw_batches(self, rows: Points) -> Iterator[Array]:
        """The `draws`, a few whole curves at a time."""
        if self._linear is None:
            return iter([self.draws(rows)])
        return map(self._mapped, self.smoother.draw_batches(rows, self._linear))

    def _mapped(self, linear: Array) -> Array:
        if self.quantity.is_ratio:
            return LINKS["log"].inverse(linear)
        return self.smoother.family.mean(linear) if self.quantity.is_bent(self.smoother.family) else linear

    @cached_property
    def _linear(self) -> Quantity | None:
        """The linear quantity of which this one is a monotone function, if there is one that the smoother can give."""
        quantity, family, over = self.quantity, self.smoother.family, self.quantity.over
        if quantity.held or (quantity.reference is not None and over is None):
            return None
        if not (quantity.is_bent(family) or quantity.is_ratio):
            return quantity.on_link_scale()
        if quantity.derivative or quantity.outcome != MEAN or family.is_joint:
            return None
        is_one_row = not isinstance(over, RowAverage) or over.rows.count == 1
        if quantity.reference is None:
            return quantity.on_link_scale() if is_one_row else None
        assert isinstance(over, RowAverage)
        is_exp = {("logit", "odds_ratio"): is_one_row, ("log", "ratio"): over.is_additive}
        if is_exp.get((family.link, quantity.comparison)):
            return replace(quantity, scale="link", comparison="difference")
        return None

    @cached_property
    def _drawn(self) -> Drawn:
        return Drawn(self.schema, self.smoother, self.quantity, self._observed)

    def _observed(self) -> Points:
        if self.sample is None:
            raise SmoothError("This simultaneous band holds over the training rows, which a saved model does not have.")
        return self.sample
