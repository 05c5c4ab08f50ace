"""Rows in memory under Cox's partial likelihood.

Given the baseline hazard they are Poisson counts. The Hessian is Poisson's, less Σ m mᵀ over the events, where m is the
mean row of an event's risk set. Between the levels of a large factor that correction is dense, and slight, so `hessian`
leaves it out. Steps and slopes still allow for it, through `left_out`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.algebra.risk_sets import Risks, RiskSets
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.observations import Observations
from bayes_smooth.terms.parametric import Parametric

_MOST_ENTRIES = 300_000_000


@dataclass(frozen=True)
class RiskRows(Observations[Design]):
    """Each row's slope and curvature depend on every other row's η. The loss has a part for each event."""

    sets: RiskSets

    @cached_property
    def columns(self) -> Array:
        """The dense ones, with a row for each."""
        return self.design.dense().raw.T

    @np.errstate(all="ignore")
    def loss(self, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        risks = self.sets.at(eta)
        if not order:
            return [risks.losses]
        hazards = risks.hazards
        return [risks.losses, hazards - self.sets.died, *[hazards] * (order - 1)]

    def total_loss(self, eta: Array, shape: Array) -> float:
        return self.loss(eta, shape)[0].sum()

    @property
    def is_exact(self) -> bool:
        return self.design.level is None

    def hessian(self, eta: Array, second: Array) -> Arrow:
        risks, (corner, border, blocks) = self.sets.at(eta), self.design.gram(second)
        means = risks.means(self.columns)
        roots = means * np.sqrt(self.sets.shares)
        if blocks is not None:
            shared = risks.shared_out(means).T
            each = (sum_by(self.design.level, shared * one[:, None], len(blocks)) for one in self.design.values.T)
            border = border - np.stack(list(each), 1)
        return Arrow(corner + 1e-12 * np.diag(corner.diagonal()) - roots @ roots.T, border, blocks)

    def left_out(self, eta: Array, vector: Array) -> Array:
        risks, is_level = self.sets.at(eta), np.arange(len(vector)) >= self.design.width
        pulls = risks.shared_out(risks.means(self.design.times(vector * is_level)))
        return np.where(is_level, -self.design.transpose_times(pulls), 0)

    def trace_slopes(self, eta: Array, variances: Array, inverse: Arrow) -> Array:
        """The slope of tr(A · `hessian`) in each row's η, where A is `inverse`, and gives η these `variances`."""
        risks = self.sets.at(eta)
        return (
            risks.hazards * variances
            - risks.shared_out(risks.means(variances))
            - self.correction_slopes(risks, inverse)
        )

    def correction_slopes(self, risks: Risks, inverse: Arrow) -> Array:
        """The slope of Σ mᵀ A m in each row's η, where A is `inverse` without its part between the levels."""
        means = risks.means(self.columns)
        pulled = inverse.corner @ means
        slopes: Any = 0.0
        if inverse.blocks is not None:
            own = np.einsum("nq,nqk->kn", self.design.values, inverse.border[self.design.level])
            through = risks.means(own)
            slopes = _dots(own, risks.shared_out(means)) - risks.shared_out(_dots(through, means))
            pulled += through
        slopes += _dots(self.columns, risks.shared_out(pulled))
        return 2 * (slopes - risks.shared_out(_dots(pulled, means)))


def _dots(first: Array, second: Array) -> Array:
    """Of each column with the same one of the other."""
    return np.vecdot(first.T, second.T)


def checked_risks(model: Model) -> Model:
    """The model, or a refusal if it is too large, or if some unpenalized column never varies within a risk set."""
    layout, sample, width = model.layout, model.sample, len(model.sums.gram.corner)
    if model.n * width > _MOST_ENTRIES:
        raise SmoothError(
            f"A Cox model may have {_MOST_ENTRIES:,} rows times coefficients, besides those of its largest frailty, "
            f"and this has {model.n:,} times {width:,}. Use fewer terms, or make a large factor a stratum."
        )
    free = np.flatnonzero(layout.unpenalized[:width])[1:]
    columns, risks = (sample.design.raw @ sample.design.transform[:, free]).T, sample.risk_sets.at(np.zeros(model.n))
    means, gram = risks.means(columns), columns * risks.hazards @ columns.T
    is_told = independent_columns(gram - means * risks.sets.shares @ means.T, 10 * gram.diagonal())
    for column in free[~is_told][:1]:
        term = next(term for term in layout.dense if column < layout.places[term.label].stop)
        name = cast(Parametric, term.source).names[column] if term is layout.dense[0] else term.label
        raise SmoothError(
            f"{name} does not vary among the rows at risk of any event, given the terms before it, so the baseline "
            "hazard already holds its effect. That is so of time itself and of a stratum's own column. Remove it."
        )
    return model
