"""The quantiles of a new response at any rows, and its place in its own law, at the estimate and in each draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import student_quantile
from bayes_smooth.results.components import level_variances
from bayes_smooth.results.outcomes import Outcome
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.residual_law import ResidualLaw
from bayes_smooth.results.response_law import ResponseLaw, response_law
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.levels import Levels

# A law whose quantiles are found by a search is worked out in only so many draws.
_SEARCHED_DRAWS = 500


@dataclass(frozen=True)
class Centile(Outcome):
    """The value below which this `share` of new responses lie. It reads the noise at a row, as well as η."""

    share: float

    def at(self, schema: Schema, smoother: Smoother, rows: Points) -> Array:
        """Of shape (1 + draws, rows). In each draw it rises with the share, so centiles never cross."""
        if not smoother.family.is_least_squares:
            own = _law_at(schema, smoother, rows)
            return own.law.ppf(self.share) / own.multiple
        centre, sd, shapes = _spread_at(schema, smoother, rows)
        errors = np.full(centre.shape, student_quantile(np.inf, self.share))
        scores = _order_scores(self.share, smoother.n, len(centre)) if shapes else None  # type: ignore[attr-defined]
        for chosen, residuals in shapes:
            errors[:, chosen] = residuals.at(scores)
        return centre + sd * errors

    def has_atoms(self, family: Family) -> bool:
        return family.has_atoms

    def name(self, family: Family, response: str) -> str:
        return f"{self.share:g} quantile of {response}"


def shares_below(schema: Schema, smoother: Smoother, rows: Points, y: Array) -> Array:
    """The chance of a response below y, with half that of a tie. Of shape (1 + draws, rows)."""
    from scipy.special import ndtr

    if smoother.family.is_least_squares:
        centre, sd, shapes = _spread_at(schema, smoother, rows)
        scores = (y - centre) / sd
        for chosen, residuals in shapes:
            scores[:, chosen] = residuals.scores_of(scores[:, chosen])
        if not shapes:
            return ndtr(scores)
        n, shares = smoother.n, ndtr(scores)  # type: ignore[attr-defined]
        return ndtr(_order_scores(shares[0].clip(0.5 / n, 1 - 0.5 / n), n, len(shares), shares))
    own = _law_at(schema, smoother, rows)
    law, y = own.law, y * own.multiple
    if not smoother.family.has_atoms:
        return law.cdf(y)
    return (law.cdf(y + (gap := 1e-9 * (abs(y) + 1e-100))) + law.cdf(y - gap)) / 2


def _spread_at(schema: Schema, smoother: Any, rows: Points) -> tuple[Array, Array, list[tuple[Array, ResidualLaw]]]:
    """Under least squares, a new response's mean and sd; and if it is not normal, its shape at each set of rows.

    A new group's effect is part of the spread that centiles show, and not doubt about them.
    """
    own = _law_at(schema, smoother, rows, hasattr(smoother, "lam_spread"))
    centre = own.eta
    variance = noise = own.family.dispersion(own.shape) / own.weights
    for term, is_new in _new_groups(smoother, rows):
        centre = centre - is_new * (own.eta - smoother.predictors(rows, Quantity(exclude=(term.label,))))
        variance = variance + is_new * level_variances(smoother, term, rows)
    if (residuals := getattr(smoother, "residual_law", None)) is None:
        return centre, np.sqrt(variance), []
    shares = noise[0] / variance[0]
    return centre, np.sqrt(variance), [(shares == one, residuals.diluted(one)) for one in np.unique(shares)]


def _law_at(schema: Schema, smoother: Smoother, rows: Points, takes_new_groups: bool = False) -> ResponseLaw:
    if not takes_new_groups and (new := _new_groups(smoother, rows)):
        raise SmoothError(
            f"Centiles of this model are for the groups that {new[0][0].label} has seen. For a new one, use "
            'predict(band="prediction"), or fit the population without that term.'
        )
    return response_law(schema, smoother, rows, most=None if smoother.family.has_quick_quantiles else _SEARCHED_DRAWS)


def _new_groups(smoother: Smoother, rows: Points) -> list[tuple[Term, Array]]:
    """Each term that has not seen the group of some rows, and which those are."""
    terms = [term for term in getattr(layout_of(smoother), "terms", ()) if isinstance(term.source, Levels)]
    each = ((term, term.levels.level_of(rows.columns) >= len(term.levels.seen)) for term in terms)
    return [(term, is_new) for term, is_new in each if is_new.any()]


def _order_scores(share: Any, n: int, count: int, centres: Any = None) -> Array:
    """The normal score of a share, and then draws of that of a sample's quantile, by the law of an order statistic.

    With `centres`, the draws are errors that are added to the scores of those shares.
    """
    from scipy.special import betaincinv, ndtri

    places = np.random.default_rng(0).uniform(size=(count - 1, 1))
    drawn = betaincinv(share * n + 0.5, (1 - share) * n + 0.5, places).clip(1e-12, 1 - 1e-12)
    scores = ndtri(np.vstack([np.atleast_2d(share), drawn]))
    return scores if centres is None else ndtri(centres) + scores - scores[0]
