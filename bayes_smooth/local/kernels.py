"""The kernels, by name."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Kernel:
    """K(u) ∝ (1 − |u|^inner)^outer on [−1, 1]; with `inner` unset, the standard normal density."""

    inner: int | None
    outer: int
    blocks: int
    """How many blocks of rows a window needs before two nodes can stand for each block. A kink needs more."""

    @property
    def reach(self) -> float:
        """The |u| past which the kernel is zero to rounding. A row just on the rim counts as inside."""
        return 8.0 if self.inner is None else 1 + 1e-9

    @property
    def rim(self) -> float:
        """The |u| past which a row has too little weight to support a fit."""
        return 6.0 if self.inner is None else 0.999 if self.outer else self.reach

    @property
    def area(self) -> float:
        """The integral of `shape`."""
        if self.inner is None:
            return math.sqrt(2 * math.pi)
        return 2 * math.prod(j / (j + 1 / self.inner) for j in range(1, self.outer + 1))

    def shape(self, u: np.ndarray) -> np.ndarray:
        """K(u) / K(0)."""
        if self.inner is None:
            return np.exp(-0.5 * np.square(np.minimum(np.abs(u), 2 * self.reach)))
        if not self.outer:
            return (np.abs(u) <= self.reach).astype(float)
        return self.of_sizes(np.abs(u))

    def of_sizes(self, size: np.ndarray) -> np.ndarray:
        """`shape` at |u|, whose array it may use up."""
        if self.inner is None or not self.outer:
            return self.shape(size)
        base = _raised(size.clip(0, 1, out=size), self.inner)
        return _raised(np.subtract(1, base, out=base), self.outer)

    def density(self, u: np.ndarray) -> np.ndarray:
        """K(u), which integrates to one."""
        return self.shape(np.atleast_1d(u).astype(float)).reshape(np.shape(u)) / self.area


def _raised(base: np.ndarray, exponent: int) -> np.ndarray:
    """In place. NumPy has no fast path for a cube."""
    if exponent > 1:
        base *= base if exponent == 2 else base * base
    return base


KERNELS = {
    "tricube": Kernel(3, 3, blocks=40),
    "epanechnikov": Kernel(2, 1, blocks=320),
    "uniform": Kernel(1, 0, blocks=2**62),
    "triangular": Kernel(1, 1, blocks=320),
    "biweight": Kernel(2, 2, blocks=64),
    "triweight": Kernel(2, 3, blocks=40),
    "gaussian": Kernel(None, 1, blocks=24),
}
