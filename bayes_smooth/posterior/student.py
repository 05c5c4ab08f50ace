"""Student's law. SciPy takes far longer to import than a fit does, so the usual band does without it."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array

CELLS = 4096


def student_quantile(dof: Any, probability: float) -> Any:
    """Fisher's expansion in 1 / dof (Abramowitz and Stegun, 26.7.5), wherever it is right to eight figures."""
    is_many = isinstance(dof, np.ndarray) and dof.ndim > 0
    if not is_many and 0 < probability < 1:
        z = NormalDist().inv_cdf(probability)
        if (s := z * z) + 1 < dof / 10:
            fourth = ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160
            third, second = (((3 * s + 19) * s + 17) * s - 15) / 384, ((5 * s + 16) * s + 3) / 96
            return float(z * (1 + ((s + 1) / 4 + (second + (third + fourth / dof) / dof) / dof) / dof))
    from scipy.special import stdtrit

    return stdtrit(dof, probability) if is_many else float(stdtrit(dof, probability))


@lru_cache(maxsize=64)
def student_table(dof: float, stretch: float) -> tuple[Array, Array]:
    """The intercepts and rises of the distribution function, as a line on each even step of t / (stretch + |t|).

    A look-up is thirty times faster than the function, and moves a 95% bound by about 10⁻⁶ standard errors. The
    rises come from Simpson's rule.
    """
    room = np.arange(1, CELLS + 1) / CELLS
    squares = (stretch / room - stretch) ** 2
    exponents = -squares / 2 if math.isinf(dof) else np.log1p(squares / dof) * (-(dof + 1) / 2)
    density = np.append(0, np.exp(np.maximum(exponents, -600)) / room**2)
    left = density[:-1:2] + 4 * density[1::2] + density[2::2]
    rises = np.concatenate([left, left[::-1], [0]]) / (2 * left.sum())
    return rises.cumsum() - np.arange(1, CELLS + 2) * rises, rises


def variance_ratio(dof: Any, plug_in: bool = False) -> Any:
    """The variance over the square of the scale. A `plug_in` estimate reports the scale itself."""
    return 1.0 if plug_in else 1 / (1 - 2 / dof)
