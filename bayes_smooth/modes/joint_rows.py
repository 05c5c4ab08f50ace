"""Rows in memory under a family with several linear predictors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families.joint import Joint
from bayes_smooth.modes.observations import Observations

# An observed information is raised to at least this share of the expected one, in every direction.
_LEAST_SHARE = 0.3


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

        Where few rows tell of a direction, they may curve the wrong way, which would promise an endless gain as λ
        falls. Beside a large factor, many of whose levels would do so, the expected information takes over.
        """
        from scipy.linalg import eigh

        expected = self.gram(self.working_weights(eta, np.zeros(0)))
        if expected.blocks is not None:
            return expected
        unit = expected.plus_diagonal(1e-9 * expected.diagonal() + 1e-300).corner
        if not np.isfinite([observed := self.gram(second).corner, unit]).all():
            raise np.linalg.LinAlgError("The rows' curvatures overflow.")
        values, vectors = eigh(observed, unit)
        duals = unit @ vectors
        return Arrow(duals * np.maximum(values, _LEAST_SHARE) @ duals.T)
