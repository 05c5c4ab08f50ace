"""Curves with bases of one size, and their REML fits: the counterpart of a `SpectrumMode`."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.minima import global_minima
from bayes_smooth.choose import patterns
from bayes_smooth.choose.profiles import LEAST_EDF, is_promising, local_rows
from bayes_smooth.choose.steps import size as sizing
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import CurveRows, pieces, take, times
from bayes_smooth.many.spaces import Space, spaces
from bayes_smooth.modes.spectrum import (
    CLOSEST_FIT,
    Spectrum,
    left_out_squares,
    score,
    scores,
    spectrum_from,
    variance_at,
)
from bayes_smooth.terms.spline import CROWDED


class Stack(NamedTuple):
    """`columns` are the space's at the rows' x. The Gram matrix of `sums` is a diagonal, until the rows are reweighted.

    `log_lam` is by REML. It is NaN for a curve that needs special care, and so must be fitted alone.
    """

    rows: CurveRows
    space: Space
    columns: Array
    sums: Any
    spectrum: Spectrum
    log_lam: Array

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
        # A closer fit than this would cancel out of the sums.
        least = CLOSEST_FIT * total + 1e-150 + 1e-20 * centre[:, :1] ** 2
        guarded = spectrum._replace(floor=np.maximum(spectrum.floor, least))
        stack = cls(rows, space, columns, sums, guarded, np.full(total.shape, np.nan))
        # Where the columns can interpolate, the range of λ must be the curve's own.
        is_plain = (spectrum.floor > least) & (len(rows.n) == 1 or rows.n > spectrum.rank)
        return stack._replace(log_lam=np.where(is_plain, stack.chosen("reml", plan), np.nan))

    def some(self, is_chosen: Array) -> Iterator["Stack"]:
        """One stack, or none if no curve is chosen."""
        if is_chosen.any():
            yield self if is_chosen.all() else take(self, is_chosen)

    def chosen(self, criterion: str, plan: Plan) -> Array:
        """Each curve's log λ, as a column. It is NaN where it would hang on the end of the range searched."""
        spectrum, grid = self.spectrum, self.spectrum.grid()
        bottom, top = grid[:, :1] - 10, grid[:, -1:]
        if plan.lam is not None:
            found = np.clip(math.log(max(plan.lam, 1e-300)), bottom, top + 20)
        elif plan.df is not None:
            found = _log_lam_for_df(spectrum, plan.df, bottom, top)
        else:
            found = top + global_minima(self._objective(criterion, top), grid[0] - top[0])[:, None]
        # A tiny λ that the user gave changes nothing if the data see every column.
        is_harmless = plan.lam is not None and spectrum.seen.all(1, keepdims=True)
        is_settled = is_harmless | (found > np.log(spectrum.least_half)[:, None] - 15)
        return np.where(is_settled, found, np.full(self.log_lam.shape, np.nan))

    def _objective(self, criterion: str, top: Array) -> Callable[[Any, Array], Array]:
        dispersion = variance_at(self.spectrum, self.log_lam, "cp")[0] if criterion == "cp" else 1.0
        lean = self.spectrum._replace(rotation=None)

        def objective(curves: Any, shifts: Array) -> Array:
            log_lam = take(top, curves) + shifts
            if criterion != "cv":
                # The search near each valley takes a few curves at a time, which is not worth compiling.
                judge = scores if isinstance(curves, slice) else score
                return judge(take(lean, curves), log_lam, take(dispersion, curves), criterion)
            own, *data = take((self.spectrum, self.columns, self.rows.y, self.rows.weights), curves)
            return left_out_squares(own, log_lam, *data)

        return objective

    @property
    def edf(self) -> Array:
        """The term's, without the intercept."""
        return self.spectrum.edf(self.spectrum.shrinkage(self.log_lam))[:, 0] - 1

    @property
    def dispersion(self) -> Array:
        return variance_at(self.spectrum, self.log_lam, "reml")[0]

    @property
    def variances(self) -> Array:
        return self.spectrum.variances(self.log_lam)[:, 0]

    @property
    def coefficients(self) -> Array:
        return self.spectrum.coefficients(self.variances * self.spectrum.seen * self.spectrum.target)

    @property
    def residuals(self) -> Array:
        """Pearson's."""
        return (self.rows.y - times(self.coefficients, self.columns.mT)) * np.sqrt(self.rows.weights)

    @property
    def leverage(self) -> Array:
        columns = self.columns if self.spectrum.rotation is None else self.columns @ self.spectrum.rotation
        return self.rows.weights * times(self.variances, columns.mT**2)

    def is_limited(self) -> Array:
        """Whether the basis can grow, and should be tried at twice the size."""
        if not self.space.can_grow.any():
            return np.zeros(len(self.log_lam), bool)
        residuals, width, splines = self.residuals, self.columns.shape[-1], self.space.basis.splines
        residuals /= abs(residuals).max(1, keepdims=True) + 1e-300
        is_crowded = self.edf > CROWDED * (width - 1)
        depths = np.array([patterns.cell_depth(n, splines.size) for n in self.rows.n[:, 0].tolist()])
        for depth in np.unique(depths).tolist():
            cells = patterns.spline_cells(splines, self.rows.x, depth)
            pattern = _pattern(cells, (splines.breaks.shape[1] - 1, 1 << depth), residuals)
            is_crowded |= (depths == depth) & (pattern > sizing.PATTERNED)
        return is_crowded & self.space.can_grow

    def may_be_sharp(self) -> Array:
        """Whether an adaptive penalty is worth fitting."""
        space, rough = self.space, slice(self.spectrum.free, None)
        sizes, found = np.sqrt(space.roughness[:, rough]), self.edf >= LEAST_EDF
        rows = local_rows(space.basis.penalty(), space.transform[..., rough], sizes)
        units = sizes * np.exp(self.log_lam / 2)
        standard = units * self.coefficients[:, rough] / np.sqrt(self.dispersion)
        every = rows, units, standard, self.variances, self.spectrum
        for some in pieces(found.nonzero()[0], (1 << 17) / rows.shape[1] ** 2):
            rows, units, standard, variances, spectrum = take(every, some)
            left = spectrum.covariance(variances)[:, rough, rough] * units[..., None] * units[:, None]
            found[some] = is_promising(rows, left, standard)
        return found


def sized(rows: CurveRows, plan: Plan) -> Iterator[Stack]:
    """The curves by the basis that `sizing.sized` would give each. Those that are in none must be fitted alone."""
    tried: list[tuple[Stack, Array]] = []
    best, least = np.full(len(rows.y), -1), np.full(len(rows.y), np.inf)
    waiting = [(np.arange(len(rows.y)), 0)]
    while waiting:
        curves, knots = waiting.pop()
        some, before = take(rows, curves) if knots else rows, best[curves]
        best[curves] = -1
        for own, space, columns in spaces(some, plan.options, plan.sizer(knots)):
            stack, at = Stack.of(take(some, own), space, columns, plan), curves[own]
            misfit = (stack.rows.n * score(stack.spectrum, stack.log_lam, 1.0, "reml"))[:, 0]
            is_better, is_plain = misfit < least[at] - 2, np.isfinite(misfit)
            best[at] = np.where(is_better, len(tried), np.where(is_plain, before[own], -1))
            least[at[is_better]] = misfit[is_better]
            tried.append((stack, at))
            if (is_limited := stack.is_limited() & is_plain).any():
                waiting.append((at[is_limited], 2 * (space.breaks.shape[1] - 2)))
    for number, (stack, at) in enumerate(tried):
        yield from stack.some(best[at] == number)


def _log_lam_for_df(spectrum: Spectrum, df: float, low: Array, high: Array) -> Array:
    from scipy.optimize.elementwise import find_root

    def excess(log_lam: Array, designs: Array) -> Array:
        own = take(spectrum, designs)
        return own.edf(own.shrinkage(log_lam[:, None]))[:, 0] - 1 - df

    found = find_root(excess, (low[:, 0], high[:, 0]), args=(np.arange(len(low)),), tolerances={"xatol": 1e-9})
    return found.x[:, None]


def _pattern(cells: Array, shape: tuple[int, int], residuals: Array) -> Array:
    count, squares = math.prod(shape), residuals * residuals
    if len(cells) == 1:
        sums = [sum_by(cells[0], np.ascontiguousarray(one.T), count) for one in (residuals, squares)]
    else:
        places = (cells % count * len(cells) + np.arange(len(cells))[:, None]).ravel()
        sums = [sum_by(places, one.ravel(), count * len(cells)) for one in (residuals, squares)]
    return patterns.pattern_score(sums[0].reshape(*shape, -1), sums[1].reshape(*shape, -1), np.vecdot(squares, squares))
