"""Terms that could stand in for each other."""

from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.terms.levels import Levels


class Concurvity(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """The share of a fitted term that the other terms' columns could reproduce, adjusted for their number."""
        model, coefficients = residuals.model, residuals.coefficients
        if model is None or coefficients is None:
            return
        layout, gram = model.layout, model.sums.gram.corner
        sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        fixed = [term for term in layout.dense if not isinstance(term.source, Levels)]
        for term in fixed[1:] if len(fixed) > 2 or fixed[0].source.width > 1 else ():
            own = layout.places[term.label]
            others = np.concatenate(
                [np.arange(len(gram))[layout.places[one.label]] for one in fixed if one is not term]
            )
            total = coefficients[own] @ gram[own, own] @ coefficients[own]
            if total > 0 and 0 < len(others) < model.n / 2:
                overlap = gram[others, own] @ coefficients[own] / sizes[others]
                correlations = gram[others][:, others] / np.outer(sizes[others], sizes[others])
                explained = overlap @ np.linalg.solve(correlations + 1e-8 * np.eye(len(others)), overlap) / total
                if (share := 1 - (1 - explained) * model.n / (model.n - len(others))) > 0.85:
                    statement = (
                        f"The other terms could reproduce {share:.0%} of {term.label}. Predictions are sound, but that "
                        "term's own curve is poorly pinned down, and its band is wide."
                    )
                    remedy = f"a smaller k in the term that {term.label} overlaps, or remove one of the two"
                    yield Finding("concurvity", False, statement, remedy)
