"""Newton's method within bounds, for a few log λ and shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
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
STEP = 1e-3


@dataclass(frozen=True)
class Differenced:
    """A point on a smooth `function`, with central differences for its derivatives."""

    function: Callable[[Array], float]
    position: Array

    def moved(self, position: Array) -> "Differenced":
        return replace(self, position=position)

    @cached_property
    def value(self) -> float:
        return self.function(self.position)

    def gradient(self) -> Array:
        return self._sides @ [1, -1] / (2 * STEP)

    def hessian(self) -> Array:
        steps = np.eye(len(self.position))
        bends = np.diag([sides.sum() - 2 * self.value for sides in self._sides])
        for a, b in combinations(range(len(steps)), 2):
            both = sum(self._either_side(steps[a] + steps[b])) - 2 * self.value
            bends[a, b] = bends[b, a] = (both - bends[a, a] - bends[b, b]) / 2
        return bends / STEP**2

    def derivatives(self) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian."""
        return self.value, self.gradient(), self.hessian()

    @cached_property
    def _sides(self) -> Array:
        return np.array([self._either_side(step) for step in np.eye(len(self.position))]).reshape(-1, 2)

    def _either_side(self, direction: Array) -> list[float]:
        return [self.function(self.position + sign * STEP * direction) for sign in (1, -1)]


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
        is_whole = abs(step).max() < 0.3 and free.sum() == (low < high).sum()
        for tried in range(15):
            trial = move(point, np.clip(position + step, low, high))
            if trial is not None and trial.value < point.value:
                break
            # Each failure is slow, and a search that meets many is creeping along the edge of what can be computed.
            if (failures := failures + (trial is None)) > 30:
                return point, False
            step, is_whole = step / (2 if tried < 5 else 4), False
        else:
            # Rounding error in the criterion hides any further gain.
            return point, bool(gain < 1e-3)
        # A short step that gains what it promised shows that the quadratic holds, and leaves next to nothing.
        if is_whole and gain * max((1 - (point.value - trial.value) / gain) ** 2, 1e-3) < precision / 10:
            return trial, True
        # After a short step the Hessian has barely changed, and it costs far more than the gradient.
        point, hessian = trial, hessian if abs(step).max() < 0.1 else None
    return point, False
