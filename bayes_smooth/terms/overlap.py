"""How terms that could explain the same thing share it out, whatever the order of the terms and of the levels."""

from itertools import combinations

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.formula.calls import Formula, SmoothCall

# A line's roughness, against that of the gentlest bend. The j-th bend of a cubic spline has about (j + ½)⁴.
_LINE_ROUGHNESS = 1 / 81


def is_departure(formula: Formula, call: SmoothCall) -> bool:
    """Whether a factor's curves stand beside a curve that all its levels share.

    Of two factors with curves in the same predictors, the first by name carries the shared one.
    """
    if (by := call.by_factor) is None:
        return False
    return any(
        other.by is None or (other.by_factor is not None and other.by.label < by.label)
        for other in formula.smooths
        if other.kind == call.kind and {*other.variables} == {*call.variables}
    )


def with_lines_penalized(penalties: Array) -> Array:
    """The diagonals of a departure, whose line is the first of its bends, so that all of it can shrink away."""
    least = np.where(penalties > 0, penalties, np.inf).min(1, keepdims=True)
    return np.where(penalties.any(0), penalties, _LINE_ROUGHNESS * least)


def given_up(formula: Formula, call: SmoothCall) -> tuple[tuple[int, ...], ...]:
    """The main effects and lower interactions that a tensor leaves to other terms, each as a set of its margins.

    `ti()` gives up all of them. `te()` gives up those that a smaller smooth has, or one as large that is first by name.
    """
    count = len(call.variables)
    parts = [part for size in range(1, count) for part in combinations(range(count), size)]
    if call.kind == "ti":
        return tuple(parts)

    def has(other: SmoothCall, part: tuple[int, ...]) -> bool:
        wanted, own = {call.variables[at] for at in part}, {*other.variables}
        is_first = (len(own), other.label) < (count, call.label) and own != {*call.variables}
        covers = other.by == call.by or (call.by is None and other.by_factor is not None)
        return is_first and covers and (wanted == own if other.kind == "ti" else wanted <= own)

    return tuple(part for part in parts if any(has(other, part) for other in formula.smooths))
