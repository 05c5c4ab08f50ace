"""The rows, sorted once, and the far fewer nodes that stand for them in a local fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from bayes_smooth.core.runs import sorted_points
from bayes_smooth.local.tree import Tree

Result = TypeVar("Result")


@dataclass(frozen=True)
class SortedRows:
    """Rows in order of x, which has shape (rows,) for one predictor and (rows, predictors) for several."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    """Where each row stood before sorting."""

    @classmethod
    def sort(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> "SortedRows":
        order = x.argsort() if x.ndim == 1 else sorted_points(x)
        weights = np.broadcast_to(1.0, len(y)) if weights is None else weights.take(order)
        return cls(x.take(order, axis=0), y.take(order), weights, order)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def _is_first(self) -> np.ndarray:
        changes = (
            self.x[1:] != self.x[:-1] if self.x.ndim == 1 else (self.columns[:, 1:] != self.columns[:, :-1]).any(0)
        )
        return np.concatenate([[True], changes])

    @cached_property
    def count(self) -> int:
        """The number of distinct x."""
        return int(np.count_nonzero(self._is_first))

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first row at each distinct x."""
        return np.flatnonzero(self._is_first)

    @cached_property
    def distinct(self) -> np.ndarray:
        return self.x if self.count == len(self) else self.x[self.firsts]

    @cached_property
    def columns(self) -> np.ndarray:
        """With several predictors, x with a row for each."""
        return np.ascontiguousarray(self.x.T)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return (self.x[0], self.x[-1]) if self.x.ndim == 1 else (self.columns.min(1), self.columns.max(1))

    @cached_property
    def tree(self) -> Tree:
        """Of the distinct x, in several predictors."""
        return Tree.of(self.distinct, None if self.count == len(self) else np.diff(self.firsts, append=len(self)))

    def shared(self, name: str, key: Any, work: Callable[[], Result]) -> Result:
        """The result of `work`, which the fits to these rows share until one asks for it under another `key`."""
        last = vars(self).get(f"_shared_{name}")
        if last is None or last[0] != key:
            last = vars(self)[f"_shared_{name}"] = key, work()
        return last[1]

    def weights_under(self, robustness: np.ndarray | None) -> np.ndarray:
        """With a robust fit's factor on each, if there is one."""
        return self.weights if robustness is None else self.weights * robustness

    def repeat(self, values: np.ndarray) -> np.ndarray:
        """From a value for each distinct x, along the last axis, to one for each row."""
        if self.count == len(self):
            return values
        return np.repeat(values, np.diff(self.firsts, append=len(self)), axis=-1)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Values for the sorted rows, along the last axis, put back in the caller's order."""
        result = np.empty_like(values)
        result.T[self.order] = values.T
        return result


@dataclass(frozen=True)
class CondensedRows:
    """A small weighted data set with the same local fits as the rows.

    The rows are cut into narrow blocks. A block becomes the two points of its own Gauss quadrature, with responses
    read off its least-squares line. That keeps Σ w xʲ for j ≤ 3 and Σ w y xʲ for j ≤ 1, so the error in a sum
    against a smooth kernel is of the fourth order in the block's width. A block with one distinct x becomes one node.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    """The first row of each block."""
    block: np.ndarray
    """The block of each node."""

    @classmethod
    def of(cls, sample: SortedRows, starts: np.ndarray) -> "CondensedRows":
        def total(values: np.ndarray) -> np.ndarray:
            return values if len(starts) == len(values) else np.add.reduceat(values, starts)

        weight, left = total(sample.weights), sample.x.take(starts, axis=0)
        level = total(term := sample.weights * sample.y) / weight
        if len(starts) >= sample.count:
            return cls(left, level, weight, starts, np.arange(len(starts)))

        # Moments of t, each row's place in its block. Fresh memory costs more than the arithmetic, so it is reused.
        counts = np.diff(starts, append=len(sample))
        width = sample.x[starts + counts - 1] - left
        t = np.repeat(left, counts)
        np.subtract(sample.x, t, out=t)
        t /= (unit := width.max() or 1.0)
        ratio = unit / np.maximum(width, 1e-100 * unit)
        cross = total(np.multiply(term, t, out=term)) / weight * ratio
        term[:] = sample.weights
        mean, square, cube = (total(np.multiply(term, t, out=term)) / weight * ratio**power for power in (1, 2, 3))
        is_spread = square - mean**2 > 1e-12
        variance = np.where(is_spread, square - mean**2, 1)
        shift = ((cube - mean**3) / variance - 3 * mean) / 2
        half = np.sqrt(variance + shift**2)
        offsets = np.stack([shift - half, shift + half]) * is_spread
        shares = np.where(is_spread, np.stack([half + shift, half - shift]) / (2 * half), 1)
        x, y = left + width * np.clip(mean + offsets, 0, 1), level + offsets * (cross - mean * level) / variance
        block, side = np.nonzero(np.stack([np.ones_like(is_spread), is_spread], axis=1))
        return cls(x[side, block], y[side, block], (shares * weight)[side, block], starts, block)

    @classmethod
    def within(cls, sample: SortedRows, starts: np.ndarray, low: float, high: float) -> "CondensedRows":
        """Nodes whose responses lie from `low` to `high`: a block whose line leaves that range is split."""
        while True:
            nodes = cls.of(sample, starts)
            if low == -np.inf:
                return nodes
            allowed = nodes.y.clip(low, high)
            strays = nodes.block[np.abs(nodes.y - allowed) > 1e-9 * np.abs(allowed)]
            if not len(strays):
                return replace(nodes, y=allowed)
            # Positions count distinct x, so that ties stay together.
            edges = np.append(np.searchsorted(sample.firsts, starts), sample.count)
            starts = np.union1d(starts, sample.firsts[(edges[strays] + edges[strays + 1]) // 2])

    @cached_property
    def columns(self) -> np.ndarray:
        """With several predictors, x with a row for each."""
        return np.ascontiguousarray(self.x.T)

    @cached_property
    def kept(self) -> dict[Any, "CondensedRows"]:
        """The fewer nodes that have been made from these, which a fit and its bias correction share."""
        return {}

    @cached_property
    def maxima(self) -> dict[bytes, tuple[np.ndarray, np.ndarray]]:
        """Those of a local likelihood in the latest batches of windows."""
        return {}

    def average(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each node, the weighted mean of `values` over the rows of its block."""
        return (np.add.reduceat(values * weights, self.starts) / np.add.reduceat(weights, self.starts))[self.block]
