"""A sampler's draws as a file holds them, which is without XᵀWX."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes.factored import Influence
from bayes_smooth.posterior.draws import Draws, Shrinkage

# The distances in log λ over which a penalty's effect bends: along the λ of its own term, and along any other.
_OWN_LENGTH, _OTHER_LENGTH = 5.0, 50.0


def edf_alone(edf: Array, trace_of_square: float) -> Influence:
    """The figures of a summary. The matrix is left empty, since only what needs the training rows reads it."""
    return Influence(inverse=Arrow(np.empty((0, 0))), edf=edf, trace_of_square=trace_of_square)


@dataclass(frozen=True)
class KeptDraws(Draws):
    """`gram` has only its shape. The edf of each draw is interpolated in the `kept` table."""

    kept: Shrinkage

    @property
    def shrinkage(self) -> Shrinkage:
        return self.kept

    @one_thread
    def edf_draws(self, membership: Array) -> Array:
        """What a penalty takes is shared evenly among the coefficients that it acts on."""
        acts = self._acts
        taken = np.array([self._taken_by(at) for at in range(len(acts))]).reshape(len(acts), self.count)
        return membership.sum(0) - taken.T @ (acts / np.maximum(acts.sum(1, keepdims=True), 1) @ membership)

    @cached_property
    def _acts(self) -> Array:
        return (self.penalty.diagonals > 0).astype(float)

    def _taken_by(self, at: int) -> Array:
        """The edf that one penalty takes at each draw, by kriging with Matérn's kernel of order 3/2."""
        from scipy.spatial.distance import cdist

        lengths = np.where(self._acts @ self._acts[at] > 0, _OWN_LENGTH, _OTHER_LENGTH)
        known, values = self.kept.log_lam / lengths, self.kept.taken[:, at]

        def kernel(points: Array) -> Array:
            distance = cdist(points, known)
            return (1 + distance) * np.exp(-distance)

        weights = np.linalg.solve(kernel(known) + 1e-10 * np.eye(len(known)), values - values.mean())
        wanted = self.draws.log_lam / lengths
        found = np.concatenate([kernel(wanted[some]) @ weights for some in chunks(len(wanted), len(known))])
        return np.clip(values.mean() + found, 0, self._acts[at].sum())
