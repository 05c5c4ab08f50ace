"""What the response scale shows of the linear predictors, and the scale on which such values are nearly normal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import Cox, Family, Ordinal, Quantile
from bayes_smooth.families.links import LINKS, Link


@dataclass(frozen=True)
class Outcome:
    """A smooth function of a row's linear predictors. This one is the mean of y, and a subclass may be any other.

    Whatever it is, a `Quantity` can average it over rows, compare it with a reference and differentiate it.
    One that also depends on a row's weight and noise defines `at`, and any other defines `of`.
    """

    @property
    def reads_rows(self) -> bool:
        return type(self).at is not Outcome.at

    def at(self, schema: Schema, smoother: Any, rows: Points) -> Array:
        """Its value at each row: for the estimate, and then for each draw."""
        raise NotImplementedError

    def of(self, family: Family, eta: Array) -> Array:
        """Its value for each draw and row."""
        return family.mean(eta)

    def support(self, family: Family) -> tuple[float, float]:
        return family.support

    def has_atoms(self, family: Family) -> bool:
        """Whether it may be exactly at an end of its support, or move in steps."""
        return False

    def name(self, family: Family, response: str) -> str:
        if isinstance(family, Cox | Ordinal):
            return "relative hazard" if isinstance(family, Cox) else f"mean {response}"
        if isinstance(family, Quantile):
            return f"{family.share:g} quantile of {response}"
        return f"probability of {response}" if family.name == "binomial" else response


MEAN = Outcome()


def unbounded(support: tuple[float, float]) -> Link:
    """A map from this range onto the whole line. A value that has been rounded to an end of the range stays finite."""
    if support[0] != 0:
        return LINKS["identity"]
    link, highest = (LINKS["logit"], 1 - 1e-16) if support[1] == 1 else (LINKS["log"], 1e300)
    return Link(lambda values: link.forward(np.clip(values, 1e-120, highest)), link.inverse)
