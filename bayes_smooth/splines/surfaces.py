"""Thin-plate surfaces."""

import math
from dataclasses import dataclass

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.splines.basis import Roughness


@dataclass(frozen=True)
class ThinPlate:
    """A plane plus radial functions of the distance to `centres`, in two or three dimensions.

    Points are moved by `origin` and divided by one common `length`, so the surface stays isotropic.
    """

    origin: Array
    length: float
    centres: Array

    @property
    def size(self) -> int:
        return sum(self.centres.shape) + 1

    def evaluate(self, points: Array) -> Array:
        scaled = (points - self.origin) / self.length
        return np.hstack([np.ones((len(scaled), 1)), scaled, self._radial(scaled)])

    def penalty(self) -> Roughness:
        """The integral of the squared second derivatives over the whole space, under the side conditions."""
        count, dimension = self.centres.shape
        plane = np.hstack([np.ones((count, 1)), self.centres])
        allowed = np.linalg.qr(plane, "complete")[0][:, dimension + 1 :]
        values, vectors = np.linalg.eigh(allowed.T @ self._radial(self.centres) @ allowed)
        usable = values > 1e-12 * values[-1]
        if values[-1] < 1e-13:
            raise SmoothError(
                "At their common scale, a surface's points lie almost on a line. Rescale them, or use te()."
            )
        rest = np.vstack([np.zeros((dimension + 1, usable.sum())), allowed @ vectors[:, usable]])
        root = np.sqrt(values[usable])[:, None] * rest.T
        return Roughness(root, self.length ** (dimension - 4), np.eye(self.size, dimension + 1), rest)

    def _radial(self, scaled: Array) -> Array:
        """Green's function of the squared Laplacian: r² log r / 8π in two dimensions, −r / 8π in three."""
        squares = np.full((len(scaled), len(self.centres)), 1e-300)
        for column, centre in zip(scaled.T, self.centres.T.copy(), strict=True):
            work = column[:, None] - centre
            squares += np.square(work, out=work)
        if scaled.shape[1] > 2:
            return np.sqrt(squares, out=squares) / (-8 * math.pi)
        squares *= np.log(squares, out=work)
        return squares / (16 * math.pi)


def thin_plate(distinct: Array, count: int) -> ThinPlate:
    """`count` centres among sorted distinct points, each as far as can be from those before it."""
    origin, length = distinct.mean(0), float(np.ptp(distinct, axis=0).max())
    points = (distinct[:: len(distinct) // 20_000 + 1] - origin) / length
    chosen, gap, axes = [], np.full(len(points), np.inf), points.T.copy()
    score = -(axes**2).sum(0)
    for _ in range(count):
        # Rounding breaks the ties of a regular grid in the same way, whatever its units.
        chosen.append(int(score.round(10).argmax()))
        score = gap = np.minimum(gap, ((axes - axes[:, chosen[-1], None]) ** 2).sum(0))
    return ThinPlate(origin, length, points[chosen])
