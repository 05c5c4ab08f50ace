"""The penalties of a model, as the prior precision of its coefficients."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.precision import LevelLink, Precision
from bayes_smooth.core.arrays import Array, namespace

# The greatest tilt. One effect is then 1,500 times another.
MOST_TILT = 8.0


class CorrelatedEffects(NamedTuple):
    """The r effects b that each level of a factor has at its row of `places`, with `slots` as in `LevelLink`.

    Each effect is regressed on those before it: b_k = Σ sinh(z_ki) b_i + u_k, where the u_k are independent, and
    u_k has the precision λ_k. The z are the *tilts*. So u = T b for a unit triangular T, and b has the precision
    Tᵀ diag(λ) T (Pourahmadi 1999). `lams` and `tilts` say where those numbers stand among the model's log λ.
    """

    places: Array
    slots: Array | None
    lams: Array
    tilts: Array

    def shear(self, log_lam: Array) -> Array:
        """T."""
        xp, count = namespace(log_lam), len(self.lams)
        return xp.eye(count) - xp.tensordot(xp.sinh(log_lam[..., self.tilts]), _below_diagonal(count), 1)

    def link(self, log_lam: Array) -> LevelLink:
        """Tᵀ diag(λ) T, less the diag(λ) that the diagonal already has."""
        xp, shear = namespace(log_lam), self.shear(log_lam)
        lam = xp.exp(log_lam[..., self.lams])[..., None]
        return LevelLink(self.places, self.slots, shear.mT @ (lam * shear) - lam * xp.eye(len(self.lams)))

    def derivatives(self, log_lam: Array, rows: int) -> LevelLink:
        """Of the `link`, in each of `rows` coordinates, which begin with the log λ."""
        count, shear, lam = len(self.lams), self.shear(log_lam), np.exp(log_lam[self.lams])
        matrices, identity = np.zeros((rows, count, count)), np.eye(count)
        own = shear[:, :, None] * shear[:, None] - identity[:, :, None] * identity[:, None]
        matrices[self.lams] = lam[:, None, None] * own
        half = -np.cosh(log_lam[self.tilts])[:, None, None] * _below_diagonal(count).mT @ (lam[:, None] * shear)
        matrices[self.tilts] = half + half.mT
        return LevelLink(self.places, self.slots, matrices)

    def root(self, log_lam: Array) -> Array:
        """T⁻¹ diag(λ)^−½, which times its transpose is the covariance of one level's effects, over σ²."""
        identity = inverse = np.eye(len(self.lams))
        below = identity - self.shear(log_lam)
        # Elimination would pivot on a large tilt, and could then find T singular.
        for _ in self.lams:
            inverse = identity + below @ inverse
        return inverse * np.exp(-log_lam[..., None, self.lams] / 2)


@cache
def _below_diagonal(count: int) -> Array:
    """For each tilt, the matrix with a one where it stands in T."""
    rows, columns = np.tril_indices(count, -1)
    return np.eye(count)[rows, :, None] * np.eye(count)[columns, None]


class Penalty(NamedTuple):
    """P = Σ λ_j S_j, in units of 1 / σ². Row j of `diagonals` is the diagonal of S_j.

    Each term's change of basis makes its penalties diagonal, so P is diagonal but for any `correlated` effects. Their
    tilts are counted among the log λ, and have rows of zeros. Leading axes of log λ are batches.
    """

    diagonals: Array
    correlated: tuple[CorrelatedEffects, ...] = ()

    @property
    def lam_count(self) -> int:
        return len(self.diagonals)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.diagonals.shape[1]

    @property
    def unpenalized(self) -> Array:
        """Which coefficients have a flat prior."""
        return self.diagonals.sum(0) == 0

    @property
    def is_tilt(self) -> Array:
        found = np.zeros(self.lam_count, bool)
        for effects in self.correlated:
            found[effects.tilts] = True
        return found

    @property
    def counts(self) -> Array:
        """The number of coefficients that tell of each log λ."""
        found = np.count_nonzero(self.diagonals, 1)
        for effects in self.correlated:
            found[effects.tilts] = len(effects.places)
        return found

    def at(self, log_lam: Array) -> Precision:
        """P."""
        diagonal = namespace(log_lam).exp(log_lam) @ self.diagonals
        return Precision(diagonal, tuple(effects.link(log_lam) for effects in self.correlated))

    def derivatives(self, log_lam: Array, more: int = 0) -> Precision:
        """∂P / ∂log λ_j for each j, and then zeros for `more` coordinates."""
        diagonal = np.exp(log_lam)[:, None] * self.diagonals
        diagonal = np.vstack([diagonal, np.zeros((more, self.size))]) if more else diagonal
        return Precision(diagonal, tuple(effects.derivatives(log_lam, len(diagonal)) for effects in self.correlated))

    def trace_hessian(self, log_lam: Array, parts: Precision, entries: Precision) -> Array:
        """The Hessian of tr(P M) in log λ, for a fixed M with these `entries`. `parts` are P's `derivatives`."""
        slopes = parts.trace_with(entries)
        hessian = np.diag(slopes)
        for effects, link in zip(self.correlated, entries.links, strict=True):
            (rows, columns), tilts = np.tril_indices(len(effects.lams), -1), effects.tilts
            lams, z = effects.lams[rows], log_lam[tilts]
            hessian[lams, tilts] = hessian[tilts, lams] = slopes[tilts]
            lam = parts.diagonal[lams, effects.places[0, rows]]
            both = (rows[:, None] == rows) * link.matrix[columns[:, None], columns] * np.outer(np.cosh(z), np.cosh(z))
            hessian[tilts[:, None], tilts] = 2 * lam * both + np.diag(np.tanh(z) * slopes[tilts])
        return hessian


def log_determinant_derivatives(parts: Precision) -> tuple[Array, Array]:
    """The gradient and Hessian of log |P|₊ in log λ, from P's derivatives."""
    shares = parts.diagonal / (parts.diagonal.sum(0) + 1e-300)
    return shares.sum(1), np.diag(shares.sum(1)) - shares @ shares.T
