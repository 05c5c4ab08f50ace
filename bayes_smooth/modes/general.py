"""The mode of a model of any family, by Laplace's approximation to the restricted likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.algebra.design import Sums
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes import separation
from bayes_smooth.modes.factored import FactoredMode, finite_deviance
from bayes_smooth.modes.joint_rows import JointRows
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Batch, Model, log_determinant
from bayes_smooth.modes.pseudo_rows import likelihood_of, without_separation
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.scoring import Scored, alternated, scored, working_dof
from bayes_smooth.modes.search import search_range, with_fixed_df, with_shapes


@dataclass(frozen=True)
class LaplaceMode(FactoredMode[Laplace]):
    """A weak prior keeps the fit finite if the unpenalized terms predict some rows perfectly, which are counted in
    `separated`, or if the curves sort every outcome perfectly, in which case it `is_softened`.
    """

    separated: int = 0
    is_softened: bool = False

    @property
    def likelihood(self) -> Likelihood:
        return self.point.mode.likelihood

    @property
    def working_sums(self) -> Sums:
        return self.point.mode.working()

    @property
    def is_walled(self) -> bool:
        return bool(self.separated or self.is_softened)

    @property
    def search_precision(self) -> float:
        return 1e-4 if self.likelihood.is_dear else 1e-7

    @property
    def shape(self) -> Array:
        return self.point.mode.shape

    @cached_property
    def eta(self) -> Array:
        return (
            self.point.mode.sample.eta if self.model.family.is_simple else self.model.sample.fitted(self.coefficients)
        )

    @property
    def working_weights(self) -> Array:
        if self.model.family.is_simple:
            return self.point.mode.sample.working_weights
        return self.model.family.working_weights(self.eta, self.model.sample.weights, self.shape)

    def descended(self, low: Array, high: Array) -> "LaplaceMode":
        if not isinstance(self.likelihood.sample, JointRows):
            return super().descended(low, high)
        point, converged = alternated(self.point, low, high, 1e-3)
        return replace(self, point=point, converged=converged)

    @cached_property
    def factor(self) -> Factor:
        if self.model.family.is_canonical:
            return self.point.factor
        return self.point.mode.gram.plus_penalty(self.prior).factor()

    @cached_property
    def deviance(self) -> float:
        coefficients, shape = self.coefficients, self.shape

        @np.errstate(all="ignore")
        def total(batch: Batch, eta: Array | None = None) -> float:
            return batch.deviance_at(batch.predictor(coefficients) if eta is None else eta, shape)

        return finite_deviance(
            total(self.model.sample, self.eta) if self.model.is_in_memory else self.model.summed(total)
        )

    def dispersion(self, criterion: str = "reml") -> float:
        """Pearson's estimate, unless another shape depends on it."""
        family = self.model.family
        if not family.has_dispersion or family.has_heavy_tails or len(family.shapes) > 1:
            return float(family.dispersion(self.shape))
        return max(self._pearson_statistic, 1e-200) / max(self.model.n - self.edf, 1e-8)

    @cached_property
    def _pearson_statistic(self) -> float:
        return float(self.summed_over_residuals(lambda _, residuals: residuals @ residuals))

    def negative_log_likelihood(self, criterion: str) -> float:
        model, value, shape = self.model, self.point.value, self.shape
        if not model.family.shapes:
            value += self.likelihood.summed(lambda some: some.normaliser(shape))
        # ML does not integrate over the unpenalized coefficients. For REML this only fixes their units.
        gram = self.point.mode.hessian if criterion == "ml" else model.sums.gram
        return float(value - log_determinant(gram, model.layout.unpenalized) / 2)

    def polished(self) -> "LaplaceMode":
        return self._exact if self.likelihood.is_rough else self

    @cached_property
    def _exact(self) -> "LaplaceMode":
        likelihood = replace(self.likelihood, is_rough=False)
        fit = likelihood.at(self.coefficients, self.shape)
        working = Restricted.at(fit.working(), self.point.penalty, working_dof(self.model), self.log_lam)
        found = _best(self.model, likelihood, Scored(working, fit))
        return replace(self, point=found.point, converged=found.converged)

    def made_precise(self) -> "LaplaceMode":
        if not (self.likelihood.is_dear or self.model.family.is_joint):
            return self
        start = replace(self.likelihood, is_precise=True).at(self.coefficients, self.shape)
        precise = replace(self, point=replace(self.point, mode=start))
        return precise.moved(self.point.position) or precise


def laplace_mode(model: Model, may_be_rough: bool = False) -> LaplaceMode:
    """The best optimum of Laplace's REML. With plenty of rows, the working problem's will do if it `may_be_rough`."""
    if not model.family.is_simple:
        start = scored(model, likelihood_of(model), *search_range(model))
        likelihood, separated = without_separation(model, start.fit, start.working.precision)
        return replace(_best(model, likelihood, None if separated else start), separated=separated)
    observations, separated = separation.observations_of(model)
    if not model.is_in_memory:
        mode = _best(model, Likelihood(observations, model))
        separation.refuse_if_running_away(mode.point.mode, mode.point.factor, mode.prior, model.layout.unpenalized)
        return mode
    likelihood = Likelihood(observations)
    is_plain = not (separated or any(term.df for term in model.layout.terms))
    is_rough = may_be_rough and is_plain and not model.layout.grouped and _is_nearly_quadratic(model, likelihood)
    mode = _best(model, replace(likelihood, is_rough=is_rough))
    if (weaker := separation.softened(observations, mode.eta)) is not None:
        mode = _best(model, Likelihood(weaker))
    return replace(mode, separated=separated, is_softened=weaker is not None)


def _is_nearly_quadratic(model: Model, likelihood: Likelihood) -> bool:
    """Whether there are plenty of rows for each coefficient, or plenty of counts."""
    is_count = model.family.link == "log" and not model.family.has_dispersion
    is_large = is_count and model.n > thresholds.PLENTY and np.median(likelihood.sample.y) > 20
    return bool(is_large or likelihood.has_plenty(model.sums.cross))


def _best(model: Model, likelihood: Likelihood, start: Scored | None = None) -> LaplaceMode:
    """The last working problem shows where the optima lie. Newton's method on the exact criterion does the rest."""
    family, penalty, (low, high, middle) = model.family, model.layout.penalty, search_range(model)
    start = start or scored(model, likelihood, low, high, middle)
    working, shape = start.working, start.fit.shape
    near = working.sums.gram.plus_penalty(working.precision).scaled(1 / family.dispersion(shape)).factor()

    def polished(places: list[Array]) -> list[LaplaceMode]:
        points = [Laplace.at(start.fit, penalty, np.append(log_lam, shape), near) for log_lam in places]
        modes = [LaplaceMode(model, point) for point in points if point]
        return modes if likelihood.is_rough else [mode.descended(*with_shapes(model, low, high)) for mode in modes]

    rivals = working.optima(low, high, middle, 1e-4)[0]
    # The more rows there are for each coefficient, the better the working problem ranks them.
    margin = min(2, 100 * penalty.size / model.n)
    found = polished([rival.position for rival in rivals[:4] if rival.value <= rivals[0].value + margin])
    if likelihood.is_rough and not (found and start.has_settled):
        return _best(model, replace(likelihood, is_rough=False))
    if not any(mode.converged for mode in found):
        found += polished([middle, high] if family.is_simple else [middle])
    if not found and not family.is_simple:
        raise SmoothError(
            f"No {family.name} fit was found. Some rows can be fitted exactly, being tied or few, or the predictors "
            "sort the outcomes perfectly. Use fewer terms, a smaller k, larger groups, or a simpler family."
        )
    if not found and not family.has_heavy_tails:
        raise SmoothError(
            f"No fit was found with the {family.link} link, which must keep the mean inside its range. "
            f"Use the {family.links[0]} link, or fewer terms."
        )
    best = min(found, key=lambda mode: mode.point.value, default=None)
    if best is None or (family.has_heavy_tails and _has_collapsed(best)):
        raise SmoothError(
            "No Student fit was found. Its scale shrinks to zero if many rows can be fitted exactly, being tied or "
            "few. Use the gaussian family, or a count family. If the response is merely tiny, rescale it."
        )
    return with_fixed_df(best, LaplaceMode.descended)


def _has_collapsed(mode: LaplaceMode) -> bool:
    """With heavy tails, the likelihood grows without end as σ shrinks onto rows that can be fitted exactly.

    Rounding may stop the search on the way. It has then not converged, or has left σ far above the residuals.
    """
    rows, sigma = mode.likelihood.sample, np.exp(mode.shape[0])
    roots = np.sqrt(rows.weights)
    if sigma < 1e-15 * np.mean(abs(rows.y) * roots) + 1e-70:
        return True
    spread = np.median(abs(rows.y - np.median(rows.y)) * roots)
    if sigma <= 1e-6 * spread and not mode.converged:
        return True
    return bool(sigma <= 1e-3 * spread and np.median(abs(rows.y - mode.eta) * roots) < 1e-3 * sigma)
