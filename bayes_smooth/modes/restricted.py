"""The restricted likelihood of a least-squares problem with many λ, and the search for its best optimum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.minima import valleys
from bayes_smooth.algebra.newton import minimise
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.modes.moves import move_of
from bayes_smooth.terms.penalty import Penalty, log_determinant_derivatives


def misfit(rss: Any, dof: Any) -> Any:
    """−log-likelihood for a sum of squares: with σ integrated out on `dof` degrees, or with σ = 1 if that is None."""
    return rss / 2 if dof is None else dof / 2 * namespace(rss).log(namespace(rss).maximum(rss, 1e-300))


def log_det_ratio(factor: Factor, precision: Precision) -> Array:
    """½ log |H| − ½ log |P|₊: the price of integrating the coefficients out."""
    return (factor.log_determinant() - precision.log_determinant()) / 2


def solved(sums: Sums, precision: Precision, dof: Any, like: Sums | None = None) -> tuple[Factor, Array, Any, Any]:
    """What `Sums.penalized` gives, and then V. Shifted sums have the rounding error of those they are `like`."""
    factor, whitened, rss = sums.penalized(precision)
    rss = rss if dof is None else (like or sums).floored(rss)
    return factor, whitened, rss, misfit(rss, dof) + log_det_ratio(factor, precision)


@dataclass(frozen=True)
class Restricted:
    """V = misfit(Q) + ½ log |G + P| − ½ log |P|₊ at log λ = `position`, where Q is the least penalized RSS."""

    sums: Sums
    penalty: Penalty
    dof: float | None
    position: Array
    precision: Precision
    factor: Factor
    coefficients: Array
    rss: float
    value: float

    @classmethod
    def at(cls, sums: Sums, penalty: Penalty, dof: float | None, log_lam: Array) -> "Restricted":
        precision = penalty.at(log_lam)
        factor, whitened, rss, value = solved(sums, precision, dof)
        coefficients = sums.centre + factor.colour(whitened)
        return cls(sums, penalty, dof, log_lam, precision, factor, coefficients, float(rss), float(value))

    def moved(self, log_lam: Array) -> "Restricted | None":
        try:
            return Restricted.at(self.sums, self.penalty, self.dof, log_lam)
        except np.linalg.LinAlgError:
            return None

    @cached_property
    def parts(self) -> Precision:
        """∂P / ∂log λ_j for each j."""
        return self.penalty.derivatives(self.position)

    @cached_property
    def inverse(self) -> Arrow:
        return self.factor.inverse()

    @property
    def noise_precision(self) -> float:
        return 1.0 if self.dof is None else self.dof / self.rss

    @cached_property
    def spread(self) -> Precision:
        """The entries of H⁻¹ + ββᵀ / σ² on which the penalties act."""
        return self.inverse.entries(self.parts, self.noise_precision * self.coefficients, self.coefficients)

    def gradient(self) -> Array:
        return (self.parts.trace_with(self.spread) - log_determinant_derivatives(self.parts)[0]) / 2

    def hessian(self) -> Array:
        parts, standard = self.parts, self.coefficients * self.noise_precision**0.5
        pulls = parts.times(standard)
        sizes, whitened = pulls @ standard, self.factor.whiten(pulls)
        twice = self.penalty.trace_hessian(self.position, parts, self.spread) - log_determinant_derivatives(parts)[1]
        hessian = (twice - self.factor.traces(self.inverse, parts)) / 2 - whitened @ whitened.T
        return hessian if self.dof is None else hessian - np.outer(sizes, sizes) / (2 * self.dof)

    @np.errstate(over="ignore", invalid="ignore")
    def profile(self, which: int, log_lam: Array) -> Array:
        """The change in V if one log λ alone moved to each of `log_lam`."""
        move = move_of(self.penalty, self.position, self.inverse, self.coefficients, which, log_lam)
        rss = self.rss + move.rss
        rss = rss if self.dof is None else np.maximum(rss, 1e-8 * self.rss)
        return misfit(rss, self.dof) - misfit(self.rss, self.dof) + move.log_det / 2

    def descend(self, low: Array, high: Array, precision: float) -> tuple["Restricted", bool]:
        return minimise(Restricted.moved, self, low, high, precision)

    def scan(self, which: int, low: Array, high: Array) -> tuple[Array, Array]:
        """A grid of one log λ, from the top down, and the profile on it."""
        bottom = max(low[which], self.position[which] - 28)
        grid = np.append(np.arange(high[which], bottom, -0.5), bottom)
        return grid, self.profile(which, grid)

    def is_level(self, high: Array) -> Array:
        """Whether each penalty is as good as infinite, which leaves the criterion level in its λ."""
        return self.position > high - 14

    def leap(self, low: Array, high: Array) -> "Restricted":
        """Every free λ moved to the bottom of its own profile, if that helps."""
        position = self.position.copy()
        for which in np.flatnonzero(low < high).tolist():
            grid, values = self.scan(which, low, high)
            position[which] = grid[np.argmax(values < values.min() + 1e-5)]
        trial = self.moved(position)
        return trial if trial is not None and trial.value < self.value else self

    def other_valleys(self, which: int, low: Array, high: Array) -> list[float]:
        """Those of one profile that are nearly as deep, and lie beyond a ridge that is more than rounding error."""
        grid, values = self.scan(which, low, high)
        found = [int(abs(grid - self.position[which]).argmin())]
        for at in valleys(values):
            ridges = [values[min(at, other) : max(at, other) + 1].max() - values[at] for other in found]
            if values[at] < 2 and min(ridges) > 1e-3:
                found.append(at)
        return grid[found[1:]].tolist()

    def optima(
        self, low: Array, high: Array, middle: Array, precision: float = 1e-7
    ) -> tuple[list["Restricted"], bool]:
        """The local optima found, best first, and whether the best converged.

        From each new best, the search restarts in every other valley of a profile. Terms that share what they
        explain can also trade places, so each of those restarts as a line if it is curved, and from `middle` if not.
        """
        found = [self.descend(low, high, precision)]
        for effects in self.penalty.correlated:
            # Once an effect has no variance, the tilts on it are lost. They may have led somewhere better.
            if (found[0][0].position[effects.lams[:-1]] > high[effects.lams[:-1]] - 6).any():
                position, own = found[0][0].position.copy(), np.append(effects.lams, effects.tilts)
                position[own] = middle[own]
                found += [trial.descend(low, high, precision) for trial in [self.moved(position)] if trial]
        found.sort(key=lambda result: result[0].value)
        for _ in range(5):
            best, starts = found[0][0], []
            for which in np.flatnonzero(low < high).tolist():
                starts += [(which, place, False) for place in best.other_valleys(which, low, high)]
                if is_shared(self.sums.gram, self.penalty, which):
                    starts.append((which, (middle if best.is_level(high)[which] else high)[which], True))
            for which, place, settle in starts:
                held = np.arange(len(low)) == which
                if (trial := best.moved(np.where(held, place, best.position))) is not None:
                    if settle:
                        trial = trial.leap(np.where(held, place, low), np.where(held, place, high)).leap(low, high)
                    result = trial.descend(low, high, precision)
                    if all(abs(result[0].value - other.value) > 1e-4 + 10 * precision for other, _ in found):
                        found.append(result)
            found.sort(key=lambda result: result[0].value)
            if found[0][0] is best:
                break
        return [point for point, _ in found], found[0][1]


def is_shared(gram: Arrow, penalty: Penalty, which: int) -> bool:
    """Whether other penalized columns could stand in for the smoothest ones of this penalty."""
    corner = gram.corner
    penalized, sizes = penalty.diagonals[:, : len(corner)] > 0, np.sqrt(corner.diagonal()) + 1e-300
    own, others = penalized[which].nonzero()[0][:3], penalized.any(0) & ~penalized[which]
    return bool(((abs(corner[own]) > 0.3 * sizes[own, None] * sizes) & others).any())
