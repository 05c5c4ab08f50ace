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


def lifted(points: np.ndarray, middle: np.ndarray, unit: float) -> np.ndarray:
    """Each point p as (p, |p|², 1) in single precision, measured from the `middle` in this `unit`."""
    found = np.ones((len(points) + 2, points.shape[1]), np.float32)
    found[:-2] = ((points - middle) / unit).clip(-1e6, 1e6)
    np.einsum("dn,dn->n", found[:-2], found[:-2], out=found[-2])
    return found


def as_targets(points: np.ndarray) -> np.ndarray:
    """From `lifted` points, the rows whose product with others is their squared radial distance.

    It is wrong by about 10⁻⁷ of the squared distances from the middle.
    """
    return np.vstack([-2 * points[:-2], points[:-3:-1]]).T


def nearest_in_space(
    points: np.ndarray, count: int, at: np.ndarray, distance: str, is_rough: bool = False
) -> np.ndarray:
    """The distance from each point of `at` to its `count`-th nearest among the `points`; to four digits if `is_rough`.

    That distance changes no faster than its target moves. So for targets that are close together, only the points in
    a shell can be the one, and the shell thins as the targets are halved.
    """
    found, is_rough = np.empty(at.shape[1]), is_rough and distance == "radial"
    pending = [(np.arange(len(found)), points, count - 1, is_rough)] * bool(len(found))
    while pending:
        targets, shell, rank, is_rough = pending.pop()
        own, unit, pairs = at[:, targets], 1.0, PAIRS_AT_ONCE * (4 if is_rough else 1)
        if is_rough or len(targets) * shell.shape[1] > 4 * pairs:
            middle = middle_of(own)
            moved = 2.001 * np.sqrt(squared_distances(middle, own, distance).max())
            squares = squared_distances(middle, shell, distance)[0]
            radius = np.sqrt(np.partition(squares, rank)[rank])
            inner, outer = max(radius - moved, 0) ** 2 * (1 - 1e-12), (radius + moved) ** 2 * (1 + 1e-12)
            if np.count_nonzero(kept := (inner <= squares) & (squares <= outer)) < 0.8 * len(kept):
                shell, rank = shell.compress(kept, axis=1), rank - int(np.count_nonzero(squares < inner))
            is_large = len(targets) > _FEWEST_TARGETS and len(targets) * shell.shape[1] > 4 * pairs
            # Halving pays only if the smallest groups of targets would leave out many of the points.
            is_thick = moved * (_FEWEST_TARGETS / len(targets)) ** (1 / len(own)) > radius and outer > squares.max()
            if moved and ((is_large and not is_thick) or moved > 2 * _WIDEST_TILE * radius):
                pending += [(half, shell, rank, is_rough) for half in _halves(targets, own)]
                continue
            unit = (radius + moved or 1.0) if is_rough else 1.0
        left, right = (as_targets(lifted(own, middle, unit)), lifted(shell, middle, unit)) if is_rough else (own, shell)
        for start in range(0, len(targets), step := pairs // shell.shape[1] + 1):
            some = slice(start, start + step)
            squares = left[some] @ right if is_rough else squared_distances(own[:, some], shell, distance)
            # Positive numbers have the order of their bits, which are quicker to compare.
            squares.view(f"i{squares.itemsize}").partition(rank)
            found[targets[some]] = unit * np.sqrt(abs(squares[:, rank].astype(float)))
        if is_rough and len(close := targets[found[targets] < 0.03 * unit]):
            pending.append((close, shell, rank, False))
    return found


def middle_of(points: np.ndarray) -> np.ndarray:
    """That of the box that holds them, as one point."""
    return (points.min(1, keepdims=True) + points.max(1, keepdims=True)) / 2


def tiles(
    points: np.ndarray, at: np.ndarray, radius: np.ndarray, reach: float, pairs: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some neighbouring targets, and the points in the box that holds all within `reach` radii of any of them.

    Together they make about so many `pairs` at most.
    """
    pending = [(np.arange(len(radius)), np.arange(points.shape[1]), points)] * bool(len(radius))
    while pending:
        targets, index, near = pending.pop()
        own, radii = at[:, targets], radius[targets]
        low, high = (own - 1.001 * reach * radii).min(1), (own + 1.001 * reach * radii).max(1)
        kept = ((low[:, None] <= near) & (near <= high[:, None])).all(0)
        if not kept.all():
            index, near = index[kept], near.compress(kept, axis=1)
        is_small = len(targets) * len(index) <= (pairs if len(targets) > _FEWEST_TARGETS else 16 * PAIRS_AT_ONCE)
        if len(targets) == 1 or (is_small and np.ptp(own, axis=1).max() <= 2 * _WIDEST_TILE * radii.min()):
            yield targets, index
        else:
            pending += [(half, index, near) for half in _halves(targets, own)]


def _halves(targets: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut across their longest side."""
    ordered = targets[places[np.ptp(places, axis=1).argmax()].argsort()]
    return ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
