"""The mode of a least-squares model with any number of λ."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.model import Model, log_determinant
from bayes_smooth.modes.restricted import Restricted, log_det_ratio
from bayes_smooth.modes.search import search_range, with_fixed_df


@dataclass(frozen=True)
class RestrictedMode(FactoredMode[Restricted]):
    """Everything follows from the model's sums, with no pass over the rows."""

    search_precision = 1e-7

    @property
    def factor(self) -> Factor:
        return self.point.factor

    @cached_property
    def deviance(self) -> float:
        return self.model.rss_at(self.coefficients)

    def dispersion(self, criterion: str = "reml") -> float:
        if criterion in ("reml", "ml"):
            return self.point.rss / self._dof(criterion)
        return self.deviance / self.df_residual

    def negative_log_likelihood(self, criterion: str) -> float:
        dof, point = self._dof(criterion), self.point
        value = dof / 2 * (math.log(2 * math.pi * point.rss / dof) + 1) + log_det_ratio(point.factor, point.precision)
        return float(value - log_determinant(point.sums.gram, self.model.layout.unpenalized) / 2)

    def _dof(self, criterion: str) -> int:
        return self.model.residual_dof if criterion == "reml" else self.model.n


def restricted_mode(model: Model) -> RestrictedMode:
    """The best optimum of the restricted likelihood. A fit so close that its sums lose their digits is summed again."""
    start = None
    for _ in range(5):
        low, high, middle = search_range(model)
        point = Restricted.at(model.sums, model.layout.penalty, model.residual_dof, middle if start is None else start)
        (best, *_), converged = point.leap(low, high).optima(low, high, middle)
        if not model.sums.is_cancelled(best.rss):
            break
        model, start = model.centred_on(best.coefficients), best.position
    mode = RestrictedMode(model, best, converged or model.is_rounding_error(best.rss))
    if not -0.5 < mode.edf < model.n + 0.5:
        raise np.linalg.LinAlgError("The factor has lost all its digits.")
    return with_fixed_df(mode, RestrictedMode.descended)
