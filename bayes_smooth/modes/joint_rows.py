"""Rows in memory under a family with several linear predictors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families.joint import Joint
from bayes_smooth.modes.observations import Observations, floored


@dataclass(frozen=True)
class JointRows(Observations[Predictors]):
    """Their slopes have the shape (K, rows), and their curvatures and working weights (K, K, rows)."""

    family: Joint

    @np.errstate(all="ignore")
    def rowwise(self, work: Callable[[slice], list[Array]], count: int) -> list[Array]:
        first, *rest = in_parallel(work, chunks(self.n, 8))
        return [np.concatenate(parts, -1) for parts in zip(first, *rest, strict=True)] if rest else first

    @np.errstate(all="ignore")
    def working_weights(self, eta: Array, shape: Array) -> Array:
        return self.family.information(eta, self.weights)

    def gram(self, weights: Array) -> Arrow:
        return self.design.gram(weights)

    def floored(self, eta: Array, second: Array) -> Arrow:
        """The Hessian from these `second` derivatives, made safe for a quadratic that must serve at every λ.

        Beside a large factor, many of whose levels would curve the wrong way, the expected information takes over.
        """
        expected = self.gram(self.working_weights(eta, np.zeros(0)))
        return expected if expected.blocks is not None else floored(self.gram(second), expected)
