"""Ordered categories, by the cumulative logit model."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, warn
from bayes_smooth.families.joint import Joint, Parameter
from bayes_smooth.families.law import Law
from bayes_smooth.families.links import LINKS

MOST_CATEGORIES = 50


@dataclass(frozen=True)
class Ordinal(Joint):
    """The log odds that y is above each of its `categories` but the last is η less that category's cut.

    The first cut is zero, and the predictors after η are the other cuts. Categories that are numbers are their own
    `values`, and labels count as 1, 2, 3 and so on.
    """

    categories: tuple[Any, ...] = ()

    name = "ordinal"
    links = ("logit",)
    canonical_link = "logit"
    has_atoms = True

    @cached_property
    def values(self) -> Array:
        are_numbers = all(isinstance(one, Real) for one in self.categories)
        is_rising = are_numbers and all(a < b for a, b in pairwise(self.categories))
        return np.array(self.categories, float) if is_rising else np.arange(1.0, len(self.categories) + 1)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        cuts = (Parameter(f"cut {low}|{high}", "identity") for low, high in pairwise(self.categories[1:]))
        return Parameter("latent", "logit"), *cuts

    @property
    def support(self) -> tuple[float, float]:
        return (float(self.values[0]), float(self.values[-1])) if self.categories else (-np.inf, np.inf)

    def for_response(self, column: Column, name: str) -> "Ordinal":
        if column.kind.name != "factor":
            self._require(column.values == column.values.round(), column.values, name, "whole numbers", "Bin it first.")
        found = column.as_factor().kind.levels
        if not 1 < len(found) <= MOST_CATEGORIES:
            raise SmoothError(
                f"The ordinal family needs from 2 to {MOST_CATEGORIES} categories, and {name} has {len(found):,}. "
                "Check the column, merge some, or choose another family."
            )
        if self.categories:
            if lacking := [one for one in found if one not in self.categories]:
                raise SmoothError(f"{name} holds {lacking[0]!r}, which is not among the categories. List it there.")
            listed = self.categories
        else:
            listed = column.kind.levels or found
            if (
                len(found) > 2
                and isinstance(found[0], str)
                and not column.are_ordered
                and list(listed) == sorted(listed)
            ):
                raise SmoothError(
                    f"The categories of {name} have no stated order: {', '.join(found[:8])}. List them, lowest first, "
                    "as in bs.Ordinal(categories=[...]) or --categories, or pass an ordered pandas Categorical."
                )
        if empty := [one for one in listed if one not in found]:
            warn(f"No row has {name} = {', '.join(map(repr, empty[:5]))}, so the fit has only the other categories.")
        return replace(self, categories=tuple(one for one in listed if one in found))

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.categories, str) or len(set(listed := tuple(self.categories))) < len(listed):
            raise SmoothError('categories must list each category once, in order, as in ["low", "medium", "high"].')
        object.__setattr__(self, "categories", tuple(getattr(one, "item", lambda one=one: one)() for one in listed))

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        labels = column.as_factor()
        return self.values[[self.categories.index(one) for one in labels.kind.levels]][labels.values.astype(int)]

    def codes(self, y: Array) -> Array:
        """Each response's place among the categories."""
        return self.values.searchsorted(y)

    def fitting_loss(self, y: Array, eta: Array, w: Array, shape: Any, order: int = 0) -> list[Array]:
        """For the rows of `modes.ordinal_rows`: log(1 + e^−η) where y is 1, and −log(1 − e^−η) where it is −1."""
        xp = namespace(eta)
        fall = xp.exp(-xp.minimum(eta, 600))
        terms = [w * y * xp.log1p(y * fall)]
        if order > 0:
            rest = 1 / (1 + y * fall)
            terms.append(-w * fall * rest)
        if order > 1:
            terms.append(-terms[1] * rest)
        if order > 2:
            terms += [terms[2] * (1 - 2 * rest), terms[2] * (1 - 6 * rest * (1 - rest))]
        return terms[: order + 1]

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        return [-w * np.log(np.maximum(self.distribution(t, w, shape).pmf(y), 1e-300))]

    def information(self, eta: Array, w: Any) -> Array:
        """Of η alone, since the cuts are fitted on other rows."""
        return (w * (1 - (self.distribution(eta, w, None).chances ** 3).sum(0)) / 3)[None, None]

    def pearson(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        law = self.distribution(eta, w, shape)
        return w * (2 * law.cdf(y) - law.pmf(y) - 1) / np.sqrt(self.working_weights(eta, w, shape) + 1e-300)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return 0 * y

    def mean(self, eta: Array) -> Array:
        return self.distribution(eta, 1.0, None).mean()

    def distribution(self, eta: Array, w: Any, shape: Any) -> "OrdinalLaw":
        """Normal draws of two close cuts may cross, and the category between them is then empty."""
        latent, *cuts = np.moveaxis(eta, -2, 0)
        return OrdinalLaw(self.values, latent - np.maximum.accumulate([0 * latent, *cuts]))

    def rough(self, y: Array) -> Array:
        return np.full(len(y), LINKS["logit"].forward(np.mean(y > self.values[0])))

    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        odds = LINKS["logit"].forward(np.bincount(self.codes(y), w).cumsum()[:-1] / w.sum())
        return list(odds[1:] - odds[0])


@dataclass(frozen=True)
class OrdinalLaw(Law):
    """Along its first axis, `log_odds` has those of being above each of the `values` but the last."""

    values: Array
    log_odds: Array

    @cached_property
    def _above(self) -> Array:
        return LINKS["logit"].inverse(self.log_odds)

    def chance(self, code: int) -> Array:
        """Of one of the values. Written as a product, a small one keeps its digits."""
        logistic, odds = LINKS["logit"].inverse, self.log_odds
        if code in (0, len(odds)):
            return logistic(odds[-1] if code else -odds[0])
        return logistic(odds[code - 1]) * logistic(-odds[code]) * -np.expm1(odds[code] - odds[code - 1])

    @cached_property
    def chances(self) -> Array:
        """Of each value, along the first axis."""
        return np.array([self.chance(code) for code in range(len(self.values))])

    def pmf(self, y: Any) -> Array:
        return self._sum((y == value) * chance for value, chance in zip(self.values, self.chances, strict=True))

    def cdf(self, y: Any) -> Array:
        return self._sum((y >= value) * chance for value, chance in zip(self.values, self.chances, strict=True))

    def ppf(self, probability: Any) -> Array:
        return self.values[self._sum(1 - above < probability for above in self._above)]

    def mean(self) -> Array:
        return self.values[0] + np.tensordot(np.diff(self.values), self._above, 1)

    def var(self) -> Array:
        mean = self.mean()
        return self._sum((value - mean) ** 2 * chance for value, chance in zip(self.values, self.chances, strict=True))

    @staticmethod
    def _sum(parts: Any) -> Array:
        return np.asarray(sum(parts))
