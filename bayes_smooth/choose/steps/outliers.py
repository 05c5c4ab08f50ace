"""Residuals that are far too large for Gaussian noise. Heavy tails change what is estimated, so they are on request."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.uneven import is_plainly_uneven


class Outliers(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """Against the median size of the residuals, which is worth about 0.37 of their degrees of freedom."""
        if not residuals.frame.schema.family.is_least_squares or residuals.resists_outliers:
            return
        from scipy.special import stdtrit

        sizes, n = abs(residuals.values), len(residuals.values)
        scale = np.median(sizes) / 0.6745
        limit = scale * stdtrit(max(0.37 * residuals.df_residual, 1), 1 - 0.004 / n)
        if sizes.max() > limit and is_plainly_uneven(residuals):
            limit *= 3
        if scale > 1e-3 * sizes.mean() and (count := int((sizes > limit).sum())):
            inflation = math.sqrt(sizes @ sizes / n) / scale
            statement = (
                f"{count:,} of the residuals {'is' if count == 1 else 'are'} far too large for Gaussian noise "
                f"(up to {sizes.max() / scale:,.0f} times the typical sd). "
                "That pulls the curve, and widens the band elsewhere."
            )
            remedy = "robust=True in lo()" if residuals.model is None else 'family="student"'
            yield Finding("outliers", inflation > 1.3, statement, remedy)
