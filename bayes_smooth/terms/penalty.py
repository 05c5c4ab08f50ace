"""The penalties of a model, as the prior precision of its coefficients."""

from typing import NamedTuple

from bayes_smooth.core.arrays import Array, namespace


class Penalty(NamedTuple):
    """P = Σ λ_j S_j, in units of 1 / σ². Row j of `diagonals` is the diagonal of S_j.

    Each term's change of basis makes its penalties diagonal, so P is a vector. Leading axes of log λ are batches.
    """

    diagonals: Array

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

    def precision(self, log_lam: Array) -> Array:
        """P."""
        return namespace(log_lam).exp(log_lam) @ self.diagonals

    def derivatives(self, log_lam: Array) -> Array:
        """∂P / ∂log λ_j, with a row for each j."""
        return namespace(log_lam).exp(log_lam)[:, None] * self.diagonals

    @staticmethod
    def log_determinant(precision: Array) -> Array:
        """log |P|₊, the sum over the penalized coefficients."""
        xp = namespace(precision)
        return xp.log(xp.where(precision > 0, precision, 1)).sum(-1)

    @staticmethod
    def log_determinant_derivatives(derivatives: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of log |P|₊ in log λ."""
        shares = derivatives / (derivatives.sum(0) + 1e-300)
        return shares.sum(1), namespace(shares).diag(shares.sum(1)) - shares @ shares.T
