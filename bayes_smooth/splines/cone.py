"""The splines that rise, fall or bend one way, and the nearest of them to any other spline.

A spline has the shape of its control polygon, which joins its B-spline coefficients at their Greville points. So does
the tangent that continues it beyond each end.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array

# For each shape, the derivative whose sign it fixes, and that sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


class Cone(NamedTuple):
    """The coefficients whose polygon over these `places` has the `shapes`.

    Distance is a sum of squares by `masses`, or if there is a triangular `root`, the square of that times the move.
    """

    shapes: tuple[str, ...]
    places: Array
    masses: Array
    root: Array | None = None

    def distances(self, moves: Array) -> Array:
        return moves**2 @ self.masses if self.root is None else ((moves @ self.root.T) ** 2).sum(1)

    def nearest(self, rows: Array) -> Array:
        """The projection of each row of coefficients."""
        signs = dict(SHAPES[shape] for shape in self.shapes)
        slopes = np.diff(np.eye(len(self.places)), axis=0) / np.diff(self.places)[:, None]
        if 2 not in signs:
            conditions = signs[1] * slopes
        else:
            # Where the slopes are in order, they all have the sign if the one at the right end has it.
            end = [signs[1] * slopes[0 if signs[1] == signs[2] else -1]] if 1 in signs else []
            conditions = np.vstack([signs[2] * np.diff(slopes, axis=0), *end])
        found = rows.copy()
        # A root is ill-conditioned, and the sizes of its columns take away what its rounding leaves outside.
        for root in [None] if self.root is None else [self.root, np.diag(np.linalg.norm(self.root, axis=0))]:
            # SciPy's nnls can go far astray from a row that is on the edge to within rounding.
            is_outside = (found @ conditions.T < -1e-12 * abs(found) @ abs(conditions).T).any(1)
            if not len(outside := found[is_outside]):
                break
            if root is None and 2 not in signs:
                found[is_outside] = signs[1] * self._rising(signs[1] * outside)
            else:
                found[is_outside] = _under(conditions, outside, np.diag(self.masses**0.5) if root is None else root)
        return found

    def _rising(self, rows: Array) -> Array:
        """Pools adjacent violators. Each row is lifted above the last, so that one call serves them all."""
        from scipy.optimize import isotonic_regression

        lowest, size = rows.min(1, keepdims=True), np.ptp(rows, axis=1, keepdims=True) + 1e-300
        lift = 2.0 * np.arange(len(rows))[:, None]
        pooled = isotonic_regression(((rows - lowest) / size + lift).ravel(), weights=np.tile(self.masses, len(rows))).x
        return (pooled.reshape(rows.shape) - lift) * size + lowest


def _under(conditions: Array, rows: Array, root: Array) -> Array:
    """By the dual problem, which is least squares in one multiplier for each condition, none of them negative."""
    from scipy.optimize import nnls

    normals = (conditions @ (inverse := np.linalg.inv(root))).T
    normals = np.ascontiguousarray(normals / np.linalg.norm(normals, axis=0))
    multipliers = np.array([nnls(normals, row, maxiter=50 * len(root))[0] for row in -rows @ root.T])
    moved = rows + multipliers @ normals.T @ inverse.T
    before, after = ((one @ root.T @ normals).min(1, keepdims=True) for one in (rows, moved))
    return np.where(after > before, moved, rows)
