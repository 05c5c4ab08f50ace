"""A bounded summary of the distinct values of some variables, from which knots are placed. Summaries merge."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array

MOST_DISTINCT, _STEPS, SCRAMBLE = 1 << 20, 1 << 16, 0x9E3779B97F4A7C15
# If a larger share of the values stand in two partitions, and so count twice, the hashed sample is the better guide.
_REPEATED = 1e-4


class Ladder(NamedTuple):
    """Of one variable: `size` distinct values, and those of them at evenly spaced ranks."""

    size: int
    rungs: Array

    @classmethod
    def of(cls, distinct: Array, ranks: Array) -> "Ladder":
        return cls(round(ranks[-1]), np.interp(np.linspace(1, ranks[-1], min(len(ranks), _STEPS + 1)), ranks, distinct))

    def merged(self, other: "Ladder") -> "Ladder":
        rungs = np.union1d(self.rungs, other.rungs)
        ranks = (np.interp(rungs, one.rungs, np.linspace(1, one.size, len(one.rungs)), 0) for one in (self, other))
        return Ladder.of(rungs, np.add(*ranks))


class Distinct(NamedTuple):
    """The rows of some variables that hold their `ends`, and those of their distinct rows whose `hashes` are least.

    That is all of them, up to MOST_DISTINCT, and beyond it an even sample of them that depends on neither their order
    nor their repeats. One variable needs no `points`, since its hash can be undone. It also has a `ladder`, which is
    far closer than a sample, unless the partitions have values in common.
    """

    ends: Array
    hashes: Array
    points: Any
    ladder: Ladder | None = None

    @classmethod
    def of(cls, points: Array) -> "Distinct":
        ladder = None
        if points.shape[1] == 1:
            points = np.unique(points)[:, None]
            ladder = Ladder.of(points[:, 0], np.arange(1.0, len(points) + 1))
        hashes = np.zeros(len(points), np.uint64)
        for bits in (points.T + 0.0).view(np.uint64):
            hashes ^= bits
            hashes = (hashes ^ hashes >> 32) * np.uint64(SCRAMBLE)
        return cls._least(points, hashes, points, ladder)

    def merged(self, other: "Distinct") -> "Distinct":
        points = None if self.points is None else np.vstack([self.points, other.points])
        ladder = self.ladder and other.ladder and self.ladder.merged(other.ladder)
        return self._least(np.vstack([self.ends, other.ends]), np.append(self.hashes, other.hashes), points, ladder)

    @classmethod
    def _least(cls, ends: Array, hashes: Array, points: Any, ladder: Ladder | None) -> "Distinct":
        ends = ends[np.r_[ends.argmin(0), ends.argmax(0)]]
        if ends.shape[1] > 1:
            hashes, first = np.unique(hashes, return_index=True)
            return cls(ends, hashes[:MOST_DISTINCT], points[first[:MOST_DISTINCT]])
        hashes.sort()
        is_new = np.r_[True, hashes[1:] != hashes[:-1]]
        is_apart = is_new[:MOST_DISTINCT].mean() > 1 - _REPEATED
        return cls(ends, hashes[is_new][:MOST_DISTINCT].copy(), None, ladder if is_apart else None)

    def values(self) -> Array:
        """With the same quantiles as all the distinct values."""
        if self.points is not None:
            return np.vstack([self.ends, self.points])
        if self.ladder and len(self.hashes) == MOST_DISTINCT:
            return self.ladder.rungs
        bits = self.hashes * np.uint64(pow(SCRAMBLE, -1, 2**64))
        return np.unique(np.r_[self.ends[:, 0], (bits ^ bits >> 32).view(float)])
