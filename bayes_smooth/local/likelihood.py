"""Local likelihood, by kernel-weighted iteratively reweighted least squares in many windows at once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.families import FAMILIES, Family
from bayes_smooth.local.solve import coefficients, combined, least_squares

ITERATIONS = 80


class NotConverged(SmoothError):
    """The iterations found no maximum. A search for the span passes over such a fit."""


@dataclass(frozen=True)
class LocalLikelihood:
    """A family with its shape parameters held fixed, and the correlation of its errors."""

    family: Family
    shape: np.ndarray
    anchor: float
    """A typical mean, strictly inside the family's support."""
    limits: np.ndarray
    """The range to which η is held, so that it stays in the link's domain and nothing overflows."""
    errors: CorrelatedRows | None = None
    """They leave each window's fit as it is, and change its variance and the choice of the window."""

    @classmethod
    def of(cls, family: Family, y: np.ndarray, weights: np.ndarray) -> "LocalLikelihood":
        if family.is_least_squares:
            return cls.least_squares()
        extra = 0 if family.has_dispersion else 1
        anchor = float((weights @ np.abs(y) + extra / 2) / (weights.sum() + (family.support[1] == 1))) or 1.0
        means = [1e-12 * y[y > 0].min(initial=anchor), 1 - 1e-12 if family.support[1] == 1 else 1e12 * anchor]
        return cls(family, np.zeros(len(family.shapes)), anchor, np.sort(family.predictor(np.array(means))))

    @classmethod
    def least_squares(cls) -> "LocalLikelihood":
        return cls(FAMILIES["gaussian"], np.zeros(1), 0.0, np.array([-np.inf, np.inf]))

    def reshaped(self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> tuple["LocalLikelihood", float]:
        """With the family's one shape parameter at its best for the curve η; and the log-likelihood gained."""
        from scipy.optimize import minimize_scalar

        family, (shape,), held = self.family, self.family.shapes, eta.clip(*self.limits)
        distinct, their_weights, repeats = family.tally(y, weights)

        def misfit(value: float) -> float:
            own = np.array([value])
            return family.loss(y, held, weights, own)[0].sum() + repeats @ family.normaliser(
                distinct, their_weights, own
            )

        best = minimize_scalar(misfit, bounds=(shape.low, shape.high), options={"xatol": 1e-3})
        return replace(self, shape=np.array([best.x])), misfit(self.shape[0]) - best.fun

    def shrunk(self, y: np.ndarray, weight: Any, events: Any) -> np.ndarray:
        """Responses of this total `weight`, mixed with about `events` events' worth of rows at the overall mean."""
        typical = self.family.working_weights(self.family.predictor(np.array([self.anchor])), weight, self.shape)
        return y + (events / (events + typical)).reshape(*y.shape[:-1], 1) * (self.anchor - y)

    def working(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The working response η + (y − μ) / μ′, and the working weight for a unit prior weight."""
        held = eta.clip(*self.limits)
        response = eta + (y - self.family.mean(held)) / self.family.mean_slope(held)
        return response, self.information(held)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return self.family.working_weights(eta.clip(*self.limits), 1.0, self.shape)

    def deviance(self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> float:
        if self.family.is_least_squares:
            return float(weights @ np.square(y - eta))
        return float(self.family.deviance(y, eta.clip(*self.limits), weights, self.shape).sum())

    def squares(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The squared Pearson residuals, for a unit prior weight."""
        response, information = self.working(y, eta)
        return information * np.square(response - eta)

    def maximise(self, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients at each window's maximum, and the `events` by which its responses are `shrunk`.

        Where every outcome is 0, or a line separates the outcomes, the maximum is at infinity. So as the se of a
        window's estimate rises from 3 to 5, it gains up to half an event's worth of rows at the overall mean.
        """
        is_counted = not self.family.has_dispersion
        totals, events = weights.sum(axis=1), np.full(len(y), 1e-4 * is_counted)
        shrunk = self.shrunk(y, totals, events)
        found, variance = self._newton(design, shrunk, weights, 20 if is_counted else ITERATIONS)
        if is_counted and self.family.link == self.family.links[0]:
            # Right at a separating point the se stays small, but the line is all but vertical.
            eta = combined(found, design)
            variance[np.vecdot(weights, np.square(eta - eta.clip(*self.limits))) > totals] = np.inf
        if is_counted and (weak := variance > 9).any():
            events[weak] += 0.5 * np.minimum((variance[weak] - 9) / 16, 1)
            shrunk = self.shrunk(y[weak], totals[weak], events[weak])
            found[weak], variance[weak] = self._newton(design[weak], shrunk, weights[weak], ITERATIONS)
        if not np.isfinite(variance).all():
            raise NotConverged(
                f"The local {self.family.name} likelihood has no maximum that could be found in some windows. "
                "Use a larger span or bandwidth, a lower degree, or the family's usual link."
            )
        return found, events

    def _newton(
        self, design: np.ndarray, y: np.ndarray, weights: np.ndarray, iterations: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's coefficients, and roughly its estimate's variance, which is infinite without a maximum."""
        family = self.family
        level = np.vecdot(weights, y) / weights.sum(axis=1)
        found, variances = np.zeros(design.shape[:2]), np.full(len(y), np.inf)
        found[:, 0] = family.predictor(np.where(level > 0, level, self.anchor)).clip(*self.limits)
        live, best, step = np.arange(len(y)), found.copy(), np.zeros_like(found)
        least, reach = np.full(len(y), np.inf), np.ones(len(y))
        for _ in range(iterations):
            eta = combined(trial := best + reach[:, None] * step, design)
            held = eta.clip(*self.limits)
            losses, slope, curvature = family.loss(y, held, weights, self.shape, 2)
            loss = losses.sum(axis=1) + np.vecdot(slope, eta - held)
            if family.has_dispersion or family.link != family.links[0]:
                curvature = np.maximum(curvature, 0.2 * family.working_weights(held, weights, self.shape))
            left, right, variance = least_squares(design, curvature)
            newton = coefficients(left, right, -slope / (curvature + 1e-300))
            gain = -np.vecdot(slope, combined(newton, design))
            slack = 1e-10 * np.abs(loss) + 1e-13 * np.vecdot(curvature, held**2 + (family.link == "log"))
            is_done = (gain <= slack) & (loss <= least + slack)
            found[live[is_done]], variances[live[is_done]] = (trial + newton)[is_done], variance[is_done]
            # A step that made things worse is tried again at a quarter of its length.
            is_better = loss <= least
            best[is_better], step[is_better], least[is_better] = trial[is_better], newton[is_better], loss[is_better]
            reach = np.where(is_better, np.minimum(4 * reach, 1), reach / 4)
            if is_done.all():
                break
            if is_done.any():
                state = (live, design, y, weights, best, step, least, reach)
                live, design, y, weights, best, step, least, reach = (part[~is_done] for part in state)
        return found, variances
