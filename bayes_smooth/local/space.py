"""Distances in several predictors. Points lie along the last axis, with a row for each predictor."""

from collections.abc import Iterator

import numpy as np

# The most pairs of a target and a point in one step, unless that leaves too few targets to share its setup.
PAIRS_AT_ONCE, _FEWEST_TARGETS = 30_000, 32
# A tile's targets lie within this many radii of its middle, so that coordinates about the middle keep their digits.
_WIDEST_TILE = 3


def squared_distances(at: np.ndarray, points: np.ndarray, distance: str) -> np.ndarray:
    """Of shape (targets, points). The "product" distance is the greatest along any one predictor."""
    total = np.square(total := points[0] - at[0, :, None], out=total)
    for targets, own in zip(at[1:], points[1:], strict=True):
        gaps = np.square(gaps := own - targets[:, None], out=gaps)
        (np.add if distance == "radial" else np.maximum)(total, gaps, out=total)
    return total


def nearest_in_space(points: np.ndarray, count: int, at: np.ndarray, distance: str, dtype: type = float) -> np.ndarray:
    """The distance from each point of `at` to its `count`-th nearest among the `points`, to the precision of `dtype`.

    That distance changes no faster than its target moves. So for targets that are close together, only the points in
    a shell can be the one, and the shell thins as the targets are halved.
    """
    found = np.empty(at.shape[1])
    pending = [(np.arange(len(found)), points, count - 1)] * bool(len(found))
    while pending:
        targets, shell, rank = pending.pop()
        own, unit, is_small = at[:, targets], 1.0, len(targets) * shell.shape[1] <= 4 * PAIRS_AT_ONCE
        if not (is_small and dtype is float):
            middle = (own.min(1, keepdims=True) + own.max(1, keepdims=True)) / 2
            moved = 2.001 * np.sqrt(squared_distances(middle, own, distance).max())
            squares = squared_distances(middle, shell, distance)[0]
            radius = np.sqrt(np.partition(squares, rank)[rank])
            inner, outer = max(radius - moved, 0) ** 2 * (1 - 1e-12), (radius + moved) ** 2 * (1 + 1e-12)
            if np.count_nonzero(kept := (inner <= squares) & (squares <= outer)) < 0.8 * len(kept):
                shell, rank = shell.compress(kept, axis=1), rank - int(np.count_nonzero(squares < inner))
            is_small = len(targets) <= _FEWEST_TARGETS or len(targets) * shell.shape[1] <= 4 * PAIRS_AT_ONCE
            if moved and (not is_small or moved > 2 * _WIDEST_TILE * radius):
                pending += [(half, shell, rank) for half in _halves(targets, own)]
                continue
            if dtype is not float:
                unit = radius + moved or 1.0
                own, shell = (((one - middle) / unit).clip(-9, 9).astype(dtype) for one in (own, shell))
        for start in range(0, len(targets), step := PAIRS_AT_ONCE // shell.shape[1] + 1):
            squares = squared_distances(own[:, start : start + step], shell, distance)
            squares.partition(rank)
            found[targets[start : start + step]] = unit * np.sqrt(squares[:, rank].astype(float))
    return found


def tiles(
    points: np.ndarray, at: np.ndarray, radius: np.ndarray, reach: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some neighbouring targets, and the points in the box that holds all within `reach` radii of any of them."""
    pending = [(np.arange(len(radius)), np.arange(points.shape[1]), points)] * bool(len(radius))
    while pending:
        targets, index, near = pending.pop()
        own, radii = at[:, targets], radius[targets]
        low, high = (own - 1.001 * reach * radii).min(1), (own + 1.001 * reach * radii).max(1)
        kept = ((low[:, None] <= near) & (near <= high[:, None])).all(0)
        if not kept.all():
            index, near = index[kept], near.compress(kept, axis=1)
        is_small = len(targets) * len(index) <= PAIRS_AT_ONCE * (1 if len(targets) > _FEWEST_TARGETS else 16)
        if len(targets) == 1 or (is_small and np.ptp(own, axis=1).max() <= 2 * _WIDEST_TILE * radii.min()):
            yield targets, index
        else:
            pending += [(half, index, near) for half in _halves(targets, own)]


def _halves(targets: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut across their longest side."""
    ordered = targets[places[np.ptp(places, axis=1).argmax()].argsort()]
    return ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
