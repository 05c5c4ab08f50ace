"""The quantiles of a new response at any rows, and its place in its own law, at the estimate and in each draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import student_quantile
from bayes_smooth.results.outcomes import Outcome
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.response_law import ResponseLaw, response_law
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.terms.levels import Levels

# A law whose quantiles are found by a search is worked out in only so many draws.
_SEARCHED_DRAWS = 500


@dataclass(frozen=True)
class Centile(Outcome):
    """The value below which this `share` of new responses lie. It reads the noise at a row, as well as η."""

    share: float

    def at(self, schema: Schema, smoother: Smoother, rows: Points) -> Array:
        """Of shape (1 + draws, rows). In each draw it rises with the share, so centiles never cross."""
        own = _law_at(schema, smoother, rows)
        if not smoother.family.is_least_squares:
            return own.law.ppf(self.share) / own.multiple
        if (residuals := getattr(smoother, "residual_law", None)) is None:
            return own.eta + _noise_sd(own) * student_quantile(np.inf, self.share)
        scores = _order_scores(self.share, smoother.n, len(own.eta))  # type: ignore[attr-defined]
        return own.eta + _noise_sd(own) * residuals.at(scores)

    def has_atoms(self, family: Family) -> bool:
        return family.has_atoms

    def name(self, family: Family, response: str) -> str:
        return f"{self.share:g} quantile of {response}"


def shares_below(schema: Schema, smoother: Smoother, rows: Points, y: Array) -> Array:
    """The chance of a response below y, with half that of a tie. Of shape (1 + draws, rows)."""
    own = _law_at(schema, smoother, rows)
    law, y = own.law, y * own.multiple
    if (residuals := getattr(smoother, "residual_law", None)) is not None:
        from scipy.special import ndtr

        n, shares = smoother.n, ndtr(residuals.scores_of((y - own.eta) / _noise_sd(own)))  # type: ignore[attr-defined]
        return ndtr(_order_scores(shares[0].clip(0.5 / n, 1 - 0.5 / n), n, len(shares), shares))
    if not smoother.family.has_atoms:
        return law.cdf(y)
    return (law.cdf(y + (gap := 1e-9 * (abs(y) + 1e-100))) + law.cdf(y - gap)) / 2


def _law_at(schema: Schema, smoother: Smoother, rows: Points) -> ResponseLaw:
    """A new group's effect would count as doubt about its centiles, and not as part of the spread that they show."""
    layout = layout_of(smoother)
    for term in () if layout is None else layout.terms:
        if isinstance(levels := term.source, Levels) and (levels.level_of(rows.columns) >= len(levels.seen)).any():
            raise SmoothError(
                f"Centiles are for the groups that {term.label} has seen. For a new one, use "
                'predict(band="prediction"), or fit the population without that term.'
            )
    return response_law(schema, smoother, rows, most=None if smoother.family.has_quick_quantiles else _SEARCHED_DRAWS)


def _noise_sd(own: ResponseLaw) -> Array:
    """Under least squares. SciPy would take far longer to check its arguments."""
    return np.sqrt(own.family.dispersion(own.shape) / own.weights)


def _order_scores(share: Any, n: int, count: int, centres: Any = None) -> Array:
    """The normal score of a share, and then draws of that of a sample's quantile, by the law of an order statistic.

    With `centres`, the draws are errors that are added to the scores of those shares.
    """
    from scipy.special import betaincinv, ndtri

    places = np.random.default_rng(0).uniform(size=(count - 1, 1))
    drawn = betaincinv(share * n + 0.5, (1 - share) * n + 0.5, places).clip(1e-12, 1 - 1e-12)
    scores = ndtri(np.vstack([np.atleast_2d(share), drawn]))
    return scores if centres is None else ndtri(centres) + scores - scores[0]
