"""A quick way through many spans on a small sample: order each row's neighbours once, and every window is a slice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.local.fit import LocalFit, RowFit
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.windows import Window


@dataclass(frozen=True)
class _LineFit(RowFit):
    """It has no sd, and so no residual degrees of freedom."""

    values: np.ndarray

    @cached_property
    def eta(self) -> np.ndarray:
        return self.values[0]

    @cached_property
    def influence(self) -> np.ndarray:
        return self.values[1]


class Neighbours:
    """Local linear least squares in one predictor, for kernels that vanish on the rim."""

    @staticmethod
    def serves(sample: SortedRows, window: Window, likelihood: LocalLikelihood) -> bool:
        is_plain = (
            likelihood.family.is_least_squares and window.degree == 1 and window.kernel not in ("uniform", "gaussian")
        )
        return (
            is_plain
            and likelihood.errors is None
            and window.span is not None
            and sample.x.ndim == 1
            and len(sample) <= thresholds.ORDERED_NEIGHBOURS_ROWS
        )

    def __init__(self, sample: SortedRows, window: Window, likelihood: LocalLikelihood) -> None:
        self.sample, self.window, self.likelihood = sample, window, likelihood
        x, n = sample.x, len(sample)
        index = np.argsort(np.abs(x - x[:, None]), axis=1, kind="stable").T.copy()
        self.terms = np.empty((5, n, n))
        weights, moved, squared, responses, crossed = self.terms
        offsets = x.take(index)
        offsets -= x
        sample.weights.take(index, out=weights, mode="clip")
        (sample.weights * sample.y).take(index, out=responses, mode="clip")
        np.multiply(np.multiply(weights, offsets, out=moved), offsets, out=squared)
        np.multiply(responses, offsets, out=crossed)
        self.distances = np.abs(offsets, out=offsets)

    def fit(self, span: float) -> RowFit:
        """For a span of at most one. Where a window must widen or is ill conditioned, the general fit takes over."""
        window = self.window.resized(span)
        distances = self.distances[: window.neighbours(len(self.sample))]
        if distances[-1].all():
            kernel = KERNELS[window.kernel].shape(distances / distances[-1])
            total, moved, squared, response, crossed = np.einsum("kn,mkn->mn", kernel, self.terms[:, : len(kernel)])
            determinant = total * squared - moved**2
            if (determinant > 1e-4 * (total * distances[-1]) ** 2).all():
                values = np.array([squared * response - moved * crossed, squared]) / determinant
                return _LineFit(self.sample, self.likelihood, None, values)
        return LocalFit.of(self.sample, window, self.likelihood)
