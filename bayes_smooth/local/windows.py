"""Windows: how far each reaches, and how finely its rows must be cut into blocks."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.space import nearest_in_space

# With more predictors, cells that are small beside a window hold no more rows than they would need nodes.
MOST_CONDENSED_PREDICTORS = 3
# Up to here, a fit in several predictors is exact.
CONDENSED_ROWS = 2000


@dataclass(frozen=True)
class Window:
    """The shape of a local fit. One of `span` and `bandwidth` is set."""

    span: float | None = None
    bandwidth: float | None = None
    degree: int = 1
    kernel: str = "tricube"
    distance: str = "radial"
    profile: np.ndarray | None = None
    """For a bandwidth that varies: a row of x, and a row of the factors that multiply the bandwidth there."""

    @property
    def size(self) -> float:
        return self.span or self.bandwidth or 0.0

    def resized(self, size: float) -> "Window":
        return replace(self, bandwidth=size) if self.span is None else replace(self, span=size)

    def neighbours(self, rows: int) -> int:
        """How many of `rows` a span takes in."""
        assert self.span is not None
        return max(1, int(min(rows, rows * self.span + 1e-5)))

    @property
    def stretch(self) -> float:
        return math.sqrt(max(1, self.span or 1))

    @property
    def parts(self) -> int:
        """The least number of blocks in a window."""
        return KERNELS[self.kernel].blocks * max(2, self.degree + 1) // 2

    def radius(self, sample: SortedRows, at: np.ndarray, is_rough: bool = False) -> np.ndarray:
        """The bandwidth at each point, before any widening. Four digits do if it `is_rough`, or the fit condensed."""
        if self.bandwidth is None and at.ndim > 1:
            # A kernel that vanishes on the rim does not notice the radius's last digits.
            count, is_rough = self.neighbours(len(sample)), is_rough or self.is_condensed(sample)
            return self.stretch * nearest_in_space(sample.columns, count, at.T, self.distance, is_rough)
        if self.bandwidth is None:
            return self.stretch * nearest(sample.x, self.neighbours(len(sample)), at)
        return self.bandwidth * (np.ones(len(at)) if self.profile is None else np.interp(at, *self.profile))

    def is_condensed(self, sample: SortedRows) -> bool:
        """Whether a fit in several predictors takes its rows by cells."""
        is_smooth = sample.x.ndim > 1 and sample.x.shape[1] <= MOST_CONDENSED_PREDICTORS and self.kernel != "uniform"
        return is_smooth and len(sample) > CONDENSED_ROWS

    def blocks(self, sample: SortedRows) -> np.ndarray:
        """The first rows of blocks so narrow, and so light, that two nodes can stand for each in any window."""
        x, rows = sample.x, len(sample) if self.span is None else self.neighbours(len(sample))
        # The standard error falls as the rows grow, and the nodes' error must fall with it.
        parts = int(self.parts * max(1, rows / 4000) ** (1 / 8))
        size = rows // parts
        if x.ndim > 1 or size < 4 or sample.count < 4 * parts:
            return sample.firsts
        cuts = x[::size]
        if self.bandwidth is not None:
            # A window centred in a gap holds only the few rows next to it, so blocks grow slowly from there.
            gaps = np.flatnonzero(np.diff(x) > self.bandwidth / 2)
            steps = np.geomspace(1, 8 * size, 6 * size.bit_length() + 18).astype(int)
            cuts = np.append(cuts, x.take(gaps[:, None] + np.append(1 - steps, steps), mode="clip"))
        while True:
            starts = np.unique(np.searchsorted(x, cuts))
            ends = np.concatenate([x[starts], x[starts[1:] - 1], x[-1:]])
            (left, right), radius = ends.reshape(2, -1), self.radius(sample, ends).reshape(2, -1).min(axis=0)
            is_wide = right - left > 3 * radius / parts
            if not is_wide.any():
                return starts if 3 * len(starts) < sample.count else sample.firsts
            cuts = np.append(left, np.nextafter(left + (right - left) / 2, right)[is_wide])


def nearest(x: np.ndarray, count: int, at: np.ndarray) -> np.ndarray:
    """The distance from each point of `at` to its `count`-th nearest among the sorted `x`."""
    # Moving right, the run of neighbours gives up x[j] for x[j + count] at their midpoint.
    low, high = 0, len(x) - count
    if len(x) > thresholds.LONG_LOCAL_FIT and len(at):
        low, high = (
            bisect_left(range(high), 2 * end, key=lambda j: x[j] + x[j + count]) for end in (at.min(), at.max())
        )
    midpoints = x[low:high] + x[low + count : high + count]
    if len(at) > max(1000, len(midpoints) / 4) and len(midpoints):
        # Interpolation starts each search from the last, so on sorted points it beats bisection.
        first = np.interp(2 * at, midpoints, np.arange(1.0, len(midpoints) + 1), left=0).astype(np.intp)
    else:
        first = midpoints.searchsorted(2 * at)
    return np.maximum(at - x[low:].take(first), x[low + count - 1 :].take(first) - at)
