"""A likelihood as a function of the coefficients, with its gradient, its Hessian and its penalized mode."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, added
from bayes_smooth.data.rows import Total
from bayes_smooth.families import Family
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.observations import Observations

# A row's information beyond this many times 1 / σ² comes from a sharp edge of its law, and is not σ's doing.
_MOST_INFORMATION = 3.0
# With this many rows for each coefficient, the skew needs no tilt. The step spans several cells of a family's grid.
_ROWS_FOR_NO_BIAS, _STEP = 100, 0.05


@dataclass(frozen=True)
class Likelihood:
    """Sums of a family's loss over all the rows. `sample` has those in memory.

    They are all the rows, unless there is a `partitioned` model. If the likelihood `is_precise`, a mode is found to
    within rounding however many rows there are, and if it `is_rough`, to a thirtieth of a standard error.
    `pseudo` rows are a prior on some coefficients.
    """

    sample: Observations
    partitioned: Model | None = None
    is_precise: bool = False
    pseudo: Observations | None = None
    is_rough: bool = False

    @property
    def family(self) -> Family:
        return self.sample.family

    @property
    def n(self) -> int:
        return (self.partitioned or self.sample).n

    @property
    def is_dear(self) -> bool:
        """Whether a pass over the rows costs so much that searches stop at a hundredth of a standard error."""
        return self.n > thresholds.DEAR_PASS or self.partitioned is not None

    def has_plenty(self, coefficients: Array) -> bool:
        """Whether there are so many rows for each coefficient that the weights barely move with λ."""
        enough = max(thresholds.PLENTY, thresholds.PLENTY_PER_COEFFICIENT * len(coefficients))
        # The terms in which they do move would fill a sparse border, and are known only for one kind of row.
        is_mixed = self.partitioned is not None or self.pseudo is not None
        return self.n > enough or is_mixed or bool(getattr(self.sample.design, "crossed", 0))

    def summed(self, work: Callable[[Observations], Total]) -> Total:
        """The total over all the rows of `work`, which gives sums over some of them."""
        if self.partitioned is not None:
            return self.partitioned.summed(partial(_observed, work))
        return work(self.sample) if self.pseudo is None else added(work(self.sample), work(self.pseudo))

    def at(self, coefficients: Array, shape: Array) -> "Expansion":
        return Expansion(self, coefficients, shape)

    def improve(self, start: "Expansion", step: Array, value: float, precision: Precision) -> "Expansion | None":
        """After the first of ever shorter steps that keeps the penalized loss down to `value`, if any does."""
        for tried in range(17):
            trial = replace(start, coefficients=start.coefficients + step)
            if (new := trial.penalized(precision)) < np.inf and new <= value + 1e-13 * abs(value):
                return trial
            step = step / (2 if tried < 5 else 8)
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def mode(self, precision: Precision, here: "Expansion", near: Factor | None) -> "tuple[Expansion, Factor] | None":
        """Newton's method from `here`: the mode and the factor of the penalized Hessian there, or None if it fails.

        `near` is the factor from a nearby problem. It serves for as long as its steps shrink fast.
        """
        enough = 1e-5 if self.is_dear and not self.is_precise else 1e-13
        # Only a search with exact derivatives needs the mode to within rounding.
        is_scored = self.family.is_joint and not (self.family.is_canonical or self.is_precise)
        enough = max(enough, 1e-7 * is_scored, 1e-3 * self.is_rough)
        # A pass over partitions brings its own Hessian.
        factor, gain, may_keep = near, np.inf, self.partitioned is None
        for _ in range((60 if is_scored else 200) if np.isfinite(here.penalized(precision)) else 0):
            value, gradient = here.penalized(precision), here.gradient + precision.times(here.coefficients)
            is_kept = may_keep and factor is not None and enough < np.sum(factor.whiten(gradient) ** 2) < gain / 50
            if factor is None or not is_kept:
                factor = here.factor(precision)
            whitened = factor.whiten(gradient)
            gain = float(whitened @ whitened)
            is_done = gain < enough or (not is_kept and gain < 1e-13 * abs(value))
            moved = None if is_done else self.improve(here, -here.solve(factor, precision, gradient), value, precision)
            # A step that lowers nothing has met the rounding error of the loss.
            if moved is not None and moved.penalized(precision) < value:
                here = moved
            elif not is_kept:
                return (here, factor) if gain < max(enough, 1e-6) else None
            else:
                factor = None
        return None


@dataclass(frozen=True)
class RowLosses:
    """Some observations at one value of the coefficients and shapes. Each result is worked out once."""

    observations: Observations
    coefficients: Array
    shape: Array
    _variances: list[tuple[Arrow, Array]] = field(default_factory=list, init=False)

    @cached_property
    def eta(self) -> Array:
        return self.observations.predictor(self.coefficients)

    @cached_property
    def loss(self) -> float:
        if not self.observations.family.is_simple:
            return self.observations.total_loss(self.eta, self.shape)
        # A step is seldom rejected, and the derivatives that the next one needs share most of the work.
        with np.errstate(all="ignore"):
            return self._second_order[0].sum()

    @cached_property
    def _second_order(self) -> list[Array]:
        return self.observations.loss(self.eta, self.shape, 2)

    @property
    def derivatives(self) -> list[Array]:
        """Each row's slope and curvature in η."""
        return self._second_order[1:]

    @cached_property
    def working_weights(self) -> Array:
        """Each row's expected information, times the dispersion."""
        if (family := self.observations.family).is_simple and family.is_canonical:
            return self.derivatives[1]
        return self.observations.working_weights(self.eta, self.shape)

    def least_squares(self) -> Sums:
        """Fisher scoring's weighted least-squares problem here, in the units of the deviance."""
        return self.observations.least_squares(self.eta, self.shape, (self.derivatives[0], self.working_weights))

    @property
    def gradient(self) -> Array:
        return self.observations.design.transpose_times(self.derivatives[0])

    @property
    def hessian(self) -> Arrow:
        return self.observations.hessian(self.eta, self.derivatives[1])

    @property
    def gram(self) -> Arrow:
        return self.observations.gram(self.working_weights)

    @property
    def chord_gram(self) -> Arrow:
        """XᵀWX, where each weight is the slope of the chord from the row's perfect fit."""
        (slope, curvature), miss = self.derivatives, self.eta - self.observations.y
        return self.observations.design.gram(np.divide(slope, miss, out=curvature.copy(), where=miss != 0))

    def variances(self, inverse: Arrow) -> Array:
        """The variance of each row's η, if the coefficients have the covariance `inverse`."""
        if not self._variances or self._variances[0][0] is not inverse:
            self._variances[:] = [(inverse, self.observations.design.quadratic(inverse))]
        return self._variances[0][1]


@dataclass(frozen=True)
class Expansion:
    """The loss at some coefficients and shapes, with its derivatives in the coefficients.

    In memory each is computed when it is needed. One pass over partitions gives the loss, gradient and Hessian.
    `tilt` times the coefficients is added to the loss.
    """

    likelihood: Likelihood
    coefficients: Array
    shape: Array
    tilt: Any = 0.0

    def restricted(self, factor: Factor) -> "Expansion":
        """Where σ is a predictor, with the tilt that makes its estimate REML's. `factor` is of the information.

        It is the slope of ½ log |H| through the weights of the first predictor, so each row tells of σ only by what its
        leverage leaves (Smyth 2002). Without it σ is too small, and can collapse onto rows that a curve fits exactly.
        The skew and tails, which follow σ, would be too extreme, and are tilted in the same way.
        """
        rows, own = self.likelihood.sample, self.sample
        if "sigma" not in rows.family.predictors:
            return self
        at, slopes = rows.family.predictors.index("sigma"), np.zeros(own.eta.shape)
        weights = np.minimum(own.working_weights[0, 0], _MOST_INFORMATION * rows.weights * np.exp(-2 * own.eta[at]))
        slopes[at] = -np.minimum(weights * rows.design.alone(0).quadratic(factor.inverse()), 1)
        # The tilt fades out as the rows become too few for it. The search would circle about a sudden switch.
        strength = min(1, 4 * (1.25 + slopes[at].sum() * thresholds.ROWS_FOR_SKEW / rows.n))
        if strength > 0 and rows.n < _ROWS_FOR_NO_BIAS * len(self.coefficients):
            for other, step in enumerate(_STEP * np.eye(len(slopes))[at + 1 :, :, None], at + 1):
                above, below = (rows.working_weights(own.eta + sign * step, self.shape)[0, 0] for sign in (1, -1))
                slopes[other] = -strength * slopes[at] * np.log((above + 1e-300) / (below + 1e-300)) / (4 * _STEP)
        return self.with_tilt(rows.design.transpose_times(slopes))

    def with_tilt(self, tilt: Any) -> "Expansion":
        """With another tilt. What does not depend on it is not worked out again."""
        tilted = replace(self, tilt=tilt)
        vars(tilted).update(
            {name: known for name, known in vars(self).items() if name in ("sample", "gram", "hessian")}
        )
        return tilted

    @cached_property
    def sample(self) -> RowLosses:
        return RowLosses(self.likelihood.sample, self.coefficients, self.shape)

    def with_shape(self, shape: Array) -> "Expansion":
        """At the same coefficients, whose η is not worked out again."""
        moved = Expansion(self.likelihood, self.coefficients, shape)
        if self.likelihood.partitioned is None:
            vars(moved.sample)["eta"] = self.sample.eta
        return moved

    def summed(self, work: Callable[[RowLosses], Total]) -> Total:
        """The total of `work` over all the rows."""
        if self.likelihood.partitioned is None:
            return work(self.sample) if self._pseudo is None else added(work(self.sample), work(self._pseudo))
        return self.likelihood.summed(partial(_expanded, work, self.coefficients, self.shape))

    @cached_property
    def _pseudo(self) -> RowLosses | None:
        rows = self.likelihood.pseudo
        return None if rows is None else RowLosses(rows, self.coefficients, self.shape)

    @cached_property
    def _in_one_pass(self) -> "_Totals":
        return _Totals(*self.summed(attrgetter("loss", "gradient", "hessian")))

    def _total(self, name: str) -> Any:
        return (
            self.summed(attrgetter(name)) if self.likelihood.partitioned is None else getattr(self._in_one_pass, name)
        )

    def penalized(self, precision: Precision) -> float:
        """The loss plus ½ βᵀPβ."""
        return self._total("loss") + float(
            np.sum(self.tilt * self.coefficients) + precision.form(self.coefficients) / 2
        )

    @cached_property
    def gradient(self) -> Array:
        return self._total("gradient") + self.tilt

    @cached_property
    def hessian(self) -> Arrow:
        """The observed information."""
        return self._total("hessian")

    @cached_property
    def gram(self) -> Arrow:
        """XᵀWX: the expected information, times the dispersion."""
        return self.hessian if self.likelihood.family.is_canonical else self.summed(attrgetter("gram"))

    def quadratic(self) -> Sums:
        """Twice the loss to second order, less its value here, as a least-squares problem."""
        return Sums(self.hessian, -self.gradient, 0.0, self.coefficients)

    def working(self) -> Sums:
        """Fisher scoring's least-squares problem here, in the units of the deviance."""
        if self.likelihood.family.is_simple:
            return self.summed(RowLosses.least_squares)
        return Sums(self.gram, -self.gradient, 0.0, self.coefficients)

    def solve(self, factor: Factor, precision: Precision, vectors: Array) -> Array:
        """H⁻¹ v, from the factor of H. If that leaves part of the Hessian out, it leads conjugate gradients."""
        rows = self.likelihood.sample
        if rows.is_exact:
            return factor.solve(vectors)
        from scipy.sparse.linalg import LinearOperator, cg

        def whitened(z: Array) -> Array:
            return z + factor.whiten(rows.left_out(self.sample.eta, factor.colour(z)))

        operator = LinearOperator((vectors.shape[-1],) * 2, whitened, dtype=float)
        solved = [cg(operator, one, rtol=1e-5, maxiter=50)[0] for one in np.atleast_2d(factor.whiten(vectors))]
        return factor.colour(np.reshape(solved, vectors.shape))

    def factor(self, precision: Precision) -> Factor:
        """The factor of the penalized Hessian, or where that is indefinite, of a matrix that gives a step downhill."""
        try:
            return self.hessian.plus_penalty(precision).factor()
        except np.linalg.LinAlgError:
            if self.likelihood.family.is_joint:
                return self._damped_factor(precision)
            if not self.likelihood.family.has_heavy_tails:
                return self.expected_factor(precision)
        # Under heavy tails the expected information would creep towards a group of far rows. Chords reach them at once.
        return self.summed(attrgetter("chord_gram")).plus_penalty(precision).factor()

    def _damped_factor(self, precision: Precision) -> Factor:
        """With as little of the expected information as makes it definite, so that steps leave a saddle quickly."""
        for share in (0.1, 0.3, 0.6):
            with suppress(np.linalg.LinAlgError):
                return self.hessian.scaled(1 - share).plus(self.gram.scaled(share)).plus_penalty(precision).factor()
        return self.expected_factor(precision)

    def expected_factor(self, precision: Precision) -> Factor:
        """The factor of the penalized expected information, which is never indefinite."""
        return self.gram.scaled(1 / self.likelihood.family.dispersion(self.shape)).plus_penalty(precision).factor()


@dataclass(frozen=True)
class _Totals:
    loss: float
    gradient: Array
    hessian: Arrow


def _observed(work: Callable[[Observations], Total], batch: Batch) -> Total:
    return work(Observations.of(batch))


def _expanded(work: Callable[[RowLosses], Total], coefficients: Array, shape: Array, some: Observations) -> Total:
    with np.errstate(all="ignore"):
        return work(RowLosses(some, coefficients, shape))
