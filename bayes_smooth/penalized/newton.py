"""Newton's method within bounds, for a few log λ."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from bayes_smooth.core.arrays import Array


class Point(Protocol):
    @property
    def position(self) -> Array: ...

    @property
    def value(self) -> Any: ...

    def gradient(self) -> Array: ...

    def hessian(self) -> Array: ...


P = TypeVar("P", bound=Point)


@np.errstate(over="ignore", invalid="ignore")
def minimise(
    move: Callable[[P, Array], P | None], point: P, low: Array, high: Array, precision: float = 1e-8
) -> tuple[P, bool]:
    """The minimum, and whether it was reached. `move` evaluates a new position, or gives None if it cannot.

    It stops when a step would gain less than `precision`. A coordinate whose bounds are equal stays fixed.
    """
    hessian, failures = None, 0
    for _ in range(100):
        position, gradient = point.position, point.gradient()
        if not np.isfinite(gradient).all():
            break
        free = ~(((position <= low) & (gradient >= 0)) | ((position >= high) & (gradient <= 0))) & (low < high)
        free &= abs(gradient) > precision
        if not free.any():
            return point, True
        hessian = point.hessian() if hessian is None else hessian
        if not np.isfinite(hessian).all():
            break
        values, vectors = np.linalg.eigh(hessian[free][:, free])
        step = np.zeros(len(position))
        step[free] = -vectors @ (gradient[free] @ vectors / np.maximum(abs(values), 1e-9))
        gain = -gradient @ step / 2
        if gain < precision:
            return point, True
        # On the way to λ = ∞ the criterion levels off like 1 / λ, and Newton's steps are all of length one.
        step[(abs(step - 1) < 0.05) & (abs(gradient) < 0.01)] = 5
        step *= min(1, 5 / abs(step).max())
        for _ in range(25):
            trial = move(point, np.clip(position + step, low, high))
            if trial is not None and trial.value < point.value:
                break
            # Each failure is slow, and a search that meets many is creeping along the edge of what can be computed.
            if (failures := failures + (trial is None)) > 30:
                return point, False
            step /= 2
        else:
            # Rounding error in the criterion hides any further gain.
            return point, bool(gain < 1e-3)
        # After a short step the Hessian has barely changed, and it costs far more than the gradient.
        point, hessian = trial, hessian if abs(step).max() < 0.1 else None
    return point, False
