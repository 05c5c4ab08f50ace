"""Curves with bases of one size, and their REML fits: the counterpart of a `SpectrumMode`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.choose.patterns import Pattern
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import take
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rivals import StackErrors
from bayes_smooth.many.rows import CurveRows
from bayes_smooth.many.spaces import Space, spaces
from bayes_smooth.modes.spectrum import (
    BELOW_RANGE,
    Spectrum,
    guarded,
    held_near,
    left_out_squares,
    misfits,
    score,
    scores,
    spectrum_from,
    times,
    variance_at,
)


class Stack(NamedTuple):
    """`columns` are the space's at the rows' x. The Gram matrix of `sums` is a diagonal, until the rows are reweighted.

    `log_lam` is by REML. It is NaN for a curve that needs special care, and so must be fitted alone. With correlated
    `errors`, it and the `spectrum` are those of whitened rows, while the `rows`, `columns` and `sums` stay plain.
    The `pattern` in the residuals is kept while several screens need it.
    """

    rows: CurveRows
    space: Space
    columns: Array
    sums: Any
    spectrum: Spectrum
    log_lam: Array
    errors: StackErrors | None = None
    pattern: Pattern | None = None

    @classmethod
    def of(cls, rows: CurveRows, space: Space, columns: Array, plan: Plan, centre: Array | None = None) -> "Stack":
        """With a `centre`, the weights are no longer those that made the space diagonal."""
        if is_diagonal := centre is None:
            centre = np.zeros((len(rows.y), columns.shape[-1]))
            centre[:, 0] = np.vecdot(rows.y, rows.weights) / (rows.weights.sum(1) * columns[:, 0, 0])
        centred = rows.y - centre[:, :1] * columns[:, :1, 0]
        weighted = centred * rows.weights
        cross, total = times(weighted, columns), np.vecdot(weighted, centred)[:, None]
        if is_diagonal:
            cross[:, 0] = 0
        gram: Any = space.seen if is_diagonal else columns.mT @ (columns * rows.weights[..., None])
        sums = Sums(gram, cross, total, centre)
        spectrum = spectrum_from(sums, space.roughness, rows.n)
        if spectrum is None or not spectrum.half[:, 0].all():
            raise np.linalg.LinAlgError("The data of some curve say nothing about its shape.")
        spectrum, is_too_close = guarded(spectrum, total, 1e-20 * centre[:, :1] ** 2)
        stack = cls(rows, space, columns, sums, spectrum, np.full(total.shape, np.nan))
        # Where the columns can interpolate, the range of λ must be the curve's own.
        is_plain = ~is_too_close & (len(rows.n) == 1 or rows.n > spectrum.rank)
        return stack._replace(log_lam=np.where(is_plain, stack.chosen("reml", plan), np.nan))

    @property
    def size(self) -> int:
        """The number of curves."""
        return len(self.log_lam)

    @property
    def knots(self) -> int:
        return self.space.breaks.shape[1] - 2

    @property
    def misfit(self) -> Array:
        """−2 restricted log-likelihood of each curve's y, which compares bases and models for the noise."""
        weights, gram, free = self.rows.weights, self.sums.gram, slice(self.spectrum.free)
        if self.errors is not None:
            log_jacobians = self.errors.log_jacobians
        else:
            log_jacobians = -np.linalg.slogdet(gram[:, free, free])[1] / 2 if gram.ndim > 2 else np.zeros(1)
        log_jacobians = log_jacobians + np.log(weights + (weights == 0)).sum(1) / 2
        return misfits(self.spectrum, self.log_lam, log_jacobians)

    def some(self, is_chosen: Array) -> Iterator["Stack"]:
        """One stack, or none if no curve is chosen."""
        if is_chosen.any():
            yield self if is_chosen.all() else take(self, is_chosen)

    def chosen(self, criterion: str, plan: Plan) -> Array:
        """Each curve's log λ, as a column. It is NaN where it would hang on the end of the range searched."""
        spectrum, grid = self.spectrum, self.spectrum.grid()
        bottom, top = grid[:, :1], grid[:, -1:]
        if plan.lam is not None:
            found = held_near(math.log(max(plan.lam, 1e-300)), bottom, top)
        elif plan.df is not None:
            found = _log_lam_for_df(spectrum, plan.df, bottom - BELOW_RANGE, top)
        else:
            found = top + global_minimum(self._objective(criterion, top), grid[0] - top[0])[:, None]
        # A tiny λ that the user gave changes nothing if the data see every column.
        is_harmless = plan.lam is not None and spectrum.seen.all(1, keepdims=True)
        is_settled = is_harmless | (found > np.log(spectrum.least_half)[:, None] - 15)
        return np.where(is_settled, found, np.full(self.log_lam.shape, np.nan))

    def _objective(self, criterion: str, top: Array) -> Callable[..., Array]:
        dispersion = variance_at(self.spectrum, self.log_lam, "cp")[0] if criterion == "cp" else 1.0
        lean = self.spectrum._replace(rotation=None)

        def objective(shifts: Array, rows: Any = slice(None)) -> Array:
            log_lam = take(top, rows) + shifts
            if criterion != "cv":
                # The search near each valley takes a few curves at a time, which is not worth compiling.
                judge = scores if isinstance(rows, slice) else score
                return judge(take(lean, rows), log_lam, take(dispersion, rows), criterion)
            own, *data = take((self.spectrum, self.columns, self.rows.y, self.rows.weights), rows)
            return left_out_squares(own, log_lam, *data)

        return objective

    @property
    def edf(self) -> Array:
        """Each spline's effective degrees of freedom, without the intercept."""
        return self.spectrum.edf(self.spectrum.shrinkage(self.log_lam))[:, 0] - 1

    @property
    def dispersion(self) -> Array:
        return variance_at(self.spectrum, self.log_lam, "reml")[0]

    @property
    def variances(self) -> Array:
        return self.spectrum.variances(self.log_lam)[:, 0]

    @property
    def coefficients(self) -> Array:
        return self.spectrum.estimate(self.variances)

    @property
    def residuals(self) -> Array:
        """Pearson's residuals, which are zero where a row is only filled up."""
        if self.errors is not None:
            return self.errors.residuals
        return (self.rows.y - times(self.coefficients, self.columns.mT)) * np.sqrt(self.rows.weights)

    @property
    def leverage(self) -> Array:
        columns = self.columns if self.spectrum.rotation is None else self.columns @ self.spectrum.rotation
        return self.rows.weights * times(self.variances, columns.mT**2)


def stacks(rows: CurveRows, plan: Plan, knots: int = 0) -> Iterator[Stack]:
    """The curves on bases with so many `knots`, or as `smooth` starts. Those that need special care are in none."""
    for own, space, columns in spaces(rows, plan.options, partial(plan.size, knots=knots)):
        stack = Stack.of(take(rows, own), space, columns, plan)
        yield from stack.some(np.isfinite(stack.log_lam[:, 0]))


def _log_lam_for_df(spectrum: Spectrum, df: float, low: Array, high: Array) -> Array:
    from scipy.optimize.elementwise import find_root

    def excess(log_lam: Array, designs: Array) -> Array:
        own = take(spectrum, designs)
        return own.edf(own.shrinkage(log_lam[:, None]))[:, 0] - 1 - df

    found = find_root(excess, (low[:, 0], high[:, 0]), args=(np.arange(len(low)),), tolerances={"xatol": 1e-9})
    return found.x[:, None]
