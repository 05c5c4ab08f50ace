"""Counts and proportions that vary more than their family allows."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step


class Overdispersion(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        frame, edf, squares = residuals.frame, residuals.edf, residuals.values**2
        family = frame.schema.family
        if family.shapes or (family.name == "binomial" and frame.weights.max() < 2) or frame.n - edf < 5:
            return
        # A few tiny means would otherwise make the statistic heavy-tailed.
        ratio = np.minimum(squares, 30 * max(np.median(squares), 1)).sum() / (frame.n - edf)
        if ratio > 1.15 and (ratio - 1) / math.sqrt(max(2, (squares / ratio).clip(0, 10).var()) / (frame.n - edf)) > 3:
            statement = (
                f"The response varies {ratio:.3g} times as much as the {family.name} family allows. "
                f"The curve follows that noise, and its band is about {math.sqrt(ratio):.2g} times too narrow."
            )
            remedy = 'family="negative_binomial"' if family.name == "poisson" else "(1|row), where row numbers the rows"
            yield Finding("overdispersion", ratio > 1.4, statement, remedy)
