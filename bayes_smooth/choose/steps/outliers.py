"""Residuals that are far too large for Gaussian noise. Heavy tails change what is estimated, so they are on request."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.uneven import is_plainly_uneven
from bayes_smooth.core.arrays import Array

_NEIGHBOURS = 21


class Outliers(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """Against the median size of the residuals, which is worth about 0.37 of their degrees of freedom."""
        if not residuals.frame.schema.family.is_least_squares or residuals.resists_outliers:
            return
        from scipy.special import stdtrit

        sizes, n = abs(residuals.values), len(residuals.values)
        scale = np.median(sizes) / 0.6745
        limit = scale * stdtrit(max(0.37 * residuals.df_residual, 1), 1 - 0.004 / n)
        if not scale > 1e-3 * sizes.mean():
            return
        if sizes.max() > limit and is_plainly_uneven(residuals):
            limit *= 3
        if residuals.follows_uneven_noise:
            # A noise curve swells around one wild row, which then stands out only against its neighbours.
            frame, far = residuals.frame, stdtrit(0.37 * _NEIGHBOURS, 1 - 0.004 / n)
            for variable in frame.schema.formula.fixed_variables():
                local = _against_neighbours(sizes, variable.evaluate(frame.columns), 1e-3 * scale)
                sizes = np.where(local > far, np.maximum(local * scale, sizes), sizes)
        if count := int((sizes > limit).sum()):
            inflation = math.sqrt(sizes @ sizes / n) / scale
            statement = (
                f"{count:,} of the residuals {'is' if count == 1 else 'are'} far too large for Gaussian noise "
                f"(up to {sizes.max() / scale:,.0f} times the typical sd). "
                "That pulls the curve, and widens the band elsewhere."
            )
            remedy = "robust=True in lo()" if residuals.model is None else 'family="student"'
            yield Finding("outliers", inflation > 1.3, statement, remedy)


def _against_neighbours(sizes: Array, x: Array, least: float) -> Array:
    """Each of the `sizes`, in sds as the median of its neighbours along x gives them."""
    from scipy.ndimage import median_filter

    order, scales = x.argsort(kind="stable"), np.empty(len(x))
    scales[order] = median_filter(sizes[order], _NEIGHBOURS, mode="mirror") / 0.6745
    return sizes / np.maximum(scales, least)
