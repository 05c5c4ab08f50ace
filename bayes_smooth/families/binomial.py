"""Binary outcomes and proportions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families.family import Family


def logistic_loss(successes: Array | float, trials: Array | float, t: Array, order: int) -> list[Array]:
    """trials · log(1 + eᵗ) − successes · t and its derivatives, with one exponential and no overflow."""
    xp = namespace(t)
    small = xp.exp(-abs(t))
    terms = [trials * (xp.maximum(t, 0) + xp.log1p(small)) - successes * t]
    if order > 0:
        large = 1 / (1 + small)
        chance = xp.maximum(small, t > 0) * large
        terms.append(trials * chance - successes)
    if order > 1:
        variance = small * large * large
        terms.append(trials * variance)
    if order > 2:
        terms += [terms[2] * (1 - 2 * chance), terms[2] * (1 - 6 * variance)]
    return terms


@dataclass(frozen=True)
class Binomial(Family):
    """A proportion y of w trials. Links: "logit", "probit", "cloglog".

    If the response is text, the second of its two `labels` is the event.
    """

    labels: tuple[Any, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    name = "binomial"
    links = ("logit", "probit", "cloglog")
    support = (0, 1)
    canonical_link = "logit"
    has_atoms = True

    def for_response(self, column: Column, name: str) -> "Binomial":
        return replace(self, labels=column.as_factor().kind.levels if column.kind.is_text else ())

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        if column.kind.is_text:
            labels = column.as_factor()
            if len(labels.kind.levels) != 2:
                raise SmoothError(
                    f"The binomial family needs two labels, but {name} has {len(labels.kind.levels)}, such as "
                    f"{labels.kind.levels[:5]}. Recode it as 0 and 1."
                )
            return labels.values
        y = column.numbers(name)
        remedy = "For counts, pass the proportion, with the number of trials as weights."
        self._require((y >= 0) & (y <= 1), y, name, "values from 0 to 1", remedy)
        if weights is None:
            self._require((y == 0) | (y == 1), y, name, "the number of trials for a proportion", "Pass it as weights.")
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        return logistic_loss(w * y, w, t, order)

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Array:
        return w * (special(y).entr(y) + special(y).entr(1 - y))

    def _information(self, t: Array, shape: Any) -> Array:
        small = namespace(t).exp(-abs(t))
        return small / (1 + small) ** 2

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        log_gamma = special(y).gammaln
        return log_gamma(w * y + 1) + log_gamma(w - w * y + 1) - log_gamma(w + 1)

    def multiple(self, w: Any) -> Any:
        return np.maximum(np.round(w), 1)

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import binom

        return binom(self.multiple(w).astype(int), mean)
