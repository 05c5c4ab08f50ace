"""AR(1) errors: each row's predecessor in time, and the matrix that makes the errors independent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.runs import sorted_within
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.expression import keys_of


@dataclass(frozen=True)
class Series:
    """Row `later[i]` follows row `earlier[i]` of the same group, after `gaps[i]` times `unit`. Both are in time order.

    The correlation is set by one unbounded number a. If every gap is whole, it is tanh(a) across one unit, and may be
    negative. Otherwise it dies away over e²ᵃ units.
    """

    earlier: Array
    later: Array
    gaps: Array
    unit: float
    is_regular: bool
    groups: tuple[str, ...]

    @property
    def limits(self) -> tuple[float, float]:
        return -3.0 if self.is_regular else math.log(self.gaps.min()) / 2 - 1.5, 4.5

    def correlation(self, a: Any, gaps: Any) -> Array:
        if self.is_regular:
            return np.tanh(a) ** gaps
        return np.exp(-gaps * np.exp(-2 * a))

    def rho(self, a: Any) -> Array:
        """ρ, across one of the time column's own units."""
        return np.sign(self.correlation(a, 1.0)) * abs(self.correlation(a, 1.0)) ** (1 / self.unit)

    def whitener(self, a: float, weights: Array) -> Any:
        """L, such that L ε has independent entries of variance σ²."""
        rows, root = np.arange(len(weights)), np.sqrt(weights)
        before, correlation = rows.copy(), np.zeros(len(rows))
        before[self.later], correlation[self.later] = self.earlier, self.correlation(a, self.gaps)
        spread = np.sqrt(innovation_variance(correlation))
        return combination(len(rows), [rows, before], [root / spread, -correlation * root[before] / spread])

    def correlate(self, noise: Array, a: Any) -> Array:
        """Independent standard noise, with rows along the last axis, made into the AR(1) process."""
        noise = noise.T.copy()
        for earlier, later, gap in zip(self.earlier, self.later, self.gaps, strict=True):
            correlation = self.correlation(a, gap)
            noise[later] = correlation * noise[earlier] + np.sqrt(1 - correlation**2) * noise[later]
        return noise.T


def innovation_variance(correlation: Array) -> Array:
    return np.maximum(1 - correlation**2, 1e-12)


def combination(n: int, rows: list[Array], factors: list[Array]) -> Any:
    """The sparse matrix whose i-th row takes Σ_j factors[j][i] times row rows[j][i], out of n."""
    from scipy.sparse import csr_array

    starts = len(rows) * np.arange(len(rows[0]) + 1)
    return csr_array((np.column_stack(factors).ravel(), np.column_stack(rows).ravel(), starts), (len(rows[0]), n))


def log_prior(a: Array) -> Array:
    """For whole gaps, this makes the correlation uniform."""
    return -2 * np.logaddexp(a, -a)


def series_of(frame: Frame) -> Series | None:
    """The series that `ar` states."""
    time, *named = frame.schema.serial
    return series_along(frame, frame.columns[time], tuple(named))


def series_along(frame: Frame, time: Array, named: tuple[str, ...] = ()) -> Series | None:
    """Within the groups that are `named`, or else the first grouping in the formula that leaves no tied times.

    Each random effect's groups are tried, then all of those crossed, then each factor with curves of its own. Without
    random effects, the first trial has no groups. It is None if every trial has ties.
    """
    formula = frame.schema.formula
    random, by = formula.groupings(), [keys_of([call.by_factor]) for call in formula.smooths if call.by_factor]
    trials = [named] if named else [*random, tuple(dict.fromkeys(sum(random, ()))), *by]
    return next(filter(None, (_in_order(frame, time, groups) for groups in trials)), None)


def _in_order(frame: Frame, time: Array, groups: tuple[str, ...]) -> Series | None:
    """None if times are tied within a group, or there are hardly any steps."""
    order, begins = sorted_within(time, [frame.columns[key] for key in groups])
    same = ~begins[1:]
    gaps = np.diff(time[order])[same]
    if len(gaps) < 3 or gaps.min() == 0:
        return None
    steps = gaps / gaps.min()
    is_regular = bool(abs(steps - steps.round()).max() < 1e-4 and np.median(steps) < 2.5)
    unit = float(gaps.min() if is_regular else np.median(gaps))
    return Series(
        order[:-1][same], order[1:][same], steps.round() if is_regular else gaps / unit, unit, is_regular, groups
    )
