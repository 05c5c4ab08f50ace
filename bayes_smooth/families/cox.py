"""Times to an event, by Cox's model of proportional hazards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families.poisson import Poisson


@dataclass(frozen=True)
class Cox(Poisson):
    """The hazard is a baseline times e^η, and y says whether a row ended in the event.

    The fit is by the partial likelihood. Given the baseline, a row is a Poisson count whose mean is its cumulative
    hazard, so `loss`, `deviance` and `pearson` take the log of that for η.
    """

    name = "cox"
    links = ("log",)
    is_simple = False

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        """As in R, a column of ones and twos has the event as two."""
        remedy = f"Write the test for an event, as in Surv(time, {name} == 2)."
        if column.kind.is_text:
            raise SmoothError(f"The event must be 0 and 1, or true and false, but {name} holds text. Recode it so.")
        y = column.numbers(name)
        y = y - 1 if (y.min(), y.max()) == (1, 2) else y
        self._require((y == 0) | (y == 1), y, name, "an event that is 0 or 1", remedy)
        if not y.any():
            raise SmoothError(f"No row has an event, by {name}, so there is no hazard to model. Check the column.")
        return y

    def working_weights(self, eta: Array, w: Any, shape: Any) -> Array:
        """A row's own cumulative hazard depends on how it ended, so their mean stands for all."""
        return w * np.full(eta.shape, np.average(np.exp(eta), weights=w + 0 * eta))

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        raise SmoothError("Cox's model leaves the baseline hazard free, so y has no law of its own. Use survival().")
