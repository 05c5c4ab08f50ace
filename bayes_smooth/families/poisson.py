"""Counts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import warn
from bayes_smooth.families.family import Family


@dataclass(frozen=True)
class Poisson(Family):
    """A count with variance μ, or the mean of w such counts. Links: "log", "sqrt", "identity"."""

    name = "poisson"
    links: ClassVar[tuple[str, ...]] = ("log", "sqrt", "identity")
    support = (0, np.inf)
    canonical_link: ClassVar[str | None] = "log"
    has_atoms = True

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        y = column.numbers(name)
        self._require(y >= 0, y, name, "counts of zero or more", "Check the column, or choose another family.")
        if weights is None and abs(y - y.round()).max() > 1e-6:
            warn(
                f"{name} is not whole counts, so the {self.name} family's bands are arbitrary. "
                "For a rate, pass the exposure as weights."
            )
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        # Measured from the perfect fit, so that large counts lose no digits.
        xp = namespace(t)
        mean, count = w * xp.exp(t), w * y
        return [mean - count - count * (t - xp.log(xp.maximum(y, 1e-300))), mean - count, mean, mean, mean]

    def _information(self, t: Array, shape: Any) -> Array:
        return namespace(t).exp(t)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        count = w * y
        return special(y).gammaln(count + 1) + count - special(y).xlogy(count, count)

    def multiple(self, w: Any) -> Any:
        return w

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import poisson

        return poisson(np.minimum(w * mean, 1e15))
