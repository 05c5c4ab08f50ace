"""A Gaussian model with one λ, diagonalised once, after which every criterion costs O(k) for each λ."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import each_times
from bayes_smooth.algebra.diagonal import diagonalise
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.core.arrays import Array, chunks, is_compiling, namespace, run_stacked
from bayes_smooth.core.criteria import CRITERIA, Evidence
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.modes.model import Model

# Below this share of the total, a sum of squares must come from the residuals. Many curves must stay above it.
CLOSEST_FIT = 1e-6
BELOW_RANGE = 10


class Spectrum(NamedTuple):
    """Coefficients are centre + rotation @ a, and the fit minimises floor + Σ seen (a − target)² + λ Σ roughness a².

    A rotation of None is the identity. For the penalized columns that the data see, `half` is the λ that halves a,
    and `energy` is seen · target². `free` counts the unpenalized columns, which come first.

    For many curves every array, and log λ, has a first axis with a row for each, or with one row that all share.
    `floor` and `n` are then columns, and a curve whose data see fewer columns than the others' ends in halves of zero.
    """

    seen: Array
    roughness: Array
    target: Array
    half: Array
    energy: Array
    floor: Any
    n: Any
    free: int
    centre: Array
    rotation: Any = None

    def coefficients(self, rotated: Array) -> Array:
        return self.centre + turned_back(self.rotation, rotated)

    def estimate(self, variances: Array) -> Array:
        """The coefficients, from the `variances` at one λ or their mean over several."""
        return self.coefficients(variances * self.seen * self.target)

    def variances(self, log_lam: Array) -> Array:
        """Of each a, over σ², with a row for each λ."""
        return _along_lam(self.seen[..., None], self.roughness, log_lam)

    def covariance(self, variances: Array) -> Array:
        """Of the coefficients, from the variances of a."""
        return covariance_from(self.rotation, variances)

    def dof(self, criterion: str) -> Any:
        """The degrees of freedom of "reml" or "ml"."""
        return self.n - (self.free if criterion == "reml" else 0)

    def shrinkage(self, log_lam: Array) -> Array:
        """The share of each penalized target that the penalty takes away, with a row for each λ."""
        return _along_lam(1, self.half, -log_lam)

    @property
    def rank(self) -> int:
        return self.free + self.half.shape[-1]

    @property
    def least_half(self) -> Any:
        return self.half.min(-1, where=self.half > 0, initial=np.inf)

    def edf(self, shrinkage: Array) -> Array:
        return self.rank - shrinkage.sum(-1)

    def df_residual(self, shrinkage: Array) -> Array:
        return self.n - self.rank + (shrinkage**2).sum(-1)

    def rss(self, shrinkage: Array) -> Array:
        return self.floor + each_times(self.energy, shrinkage.mT**2)

    def rss_at(self, coefficients: Array) -> float:
        step = coefficients - self.centre
        return float(
            self.floor
            + self.seen @ ((step if self.rotation is None else np.linalg.solve(self.rotation, step)) - self.target) ** 2
        )

    def penalized_rss(self, shrinkage: Array) -> Array:
        return self.floor + times(self.energy, shrinkage.mT)

    def grid(self, step: float = 0.5, beyond: tuple[float, float] | None = None) -> Array:
        """Even steps of log λ, which follow the units. They reach `beyond` the least and the greatest half-point, and
        as much further down as a close fit needs.
        """
        closeness = math.log((self.energy / self.floor).max() + 1)
        # When the columns can interpolate, nothing is left to compute a criterion from at a tiny λ.
        usual = max(25, closeness + 8) if beyond or np.greater(self.n, self.rank).all() else 6
        below, above = (beyond[0] + closeness, beyond[1]) if beyond else (usual, 16)
        low, high = np.log(self.least_half) - below, np.log(self.half.max(-1)) + above
        return high[..., None] - step * np.arange(int((high - low).max() / step), -1, -1)


def turned_back(rotation: Any, rotated: Array) -> Array:
    return rotated if rotation is None else each_times(rotated, rotation.mT)


def covariance_from(rotation: Any, variances: Array) -> Array:
    """That of coordinates with these independent variances, once they are turned back."""
    if rotation is None:
        return variances[..., None] * np.eye(variances.shape[-1])
    return rotation * variances[..., None, :] @ rotation.mT


def _along_lam(start: Any, slopes: Array, log_lam: Array) -> Array:
    """1 / (start + λ · slopes), with a row for each λ. It is stored by columns, which are usually the longer."""
    values = slopes[..., None] * namespace(log_lam).exp(log_lam)[..., None, :]
    values += start
    return (1 / values).mT


def times(vectors: Array, matrices: Array) -> Array:
    """Each curve's vector times its matrix. If they all share one, that is a single product."""
    return each_times(vectors, matrices[0] if matrices.ndim > 2 and len(matrices) == 1 else matrices)


def has_spectrum(model: Model) -> bool:
    """A selected term has none, since the routes for one λ know nothing of its prior's spike."""
    owners = model.layout.owners
    return model.family.is_least_squares and len(owners) == 1 and not (model.layout.grouped or owners[0].is_selected)


def spectrum_of(model: Model, root: Array | None = None) -> Spectrum | None:
    """None unless the model is Gaussian with one λ, and the data say something about the penalized columns.

    A `root` R replaces the penalty on those columns by RᵀR.
    """
    if not has_spectrum(model):
        return None
    sums, roughness = model.sums, model.layout.penalty.diagonals[0]
    gram = sums.gram.corner.diagonal() if root is None and model.is_diagonal else sums.gram.corner
    spectrum = spectrum_from((gram, *sums[1:]), roughness, model.n, root)
    if spectrum is None or spectrum.floor > CLOSEST_FIT * sums.total:
        return spectrum
    # The fit is so close that the subtraction above is mostly rounding error.
    closest = spectrum.coefficients(spectrum.target)
    floor = model.summed(lambda batch: batch.weights @ batch.residuals(closest) ** 2)
    return spectrum._replace(floor=floor + model.smallest_rss)


def spectrum_from(sums: Any, roughness: Array, n: Any, root: Array | None = None) -> Spectrum | None:
    """From `Sums` whose Gram matrix is a plain array, or just its diagonal, and a diagonal penalty or else a `root`."""
    (seen, cross, total, centre), rotation = sums, None
    rough = roughness.reshape(-1, roughness.shape[-1])[0] > 0
    if seen.ndim > cross.ndim:
        columns = np.eye(len(rough))
        root = columns[rough] * np.sqrt(roughness[..., None, :]) if root is None else root @ columns[rough]
        rotation, seen, roughness = run_stacked(diagonalise, 3, seen, root, columns[:, ~rough], columns[:, rough])
        cross, seen = each_times(cross, rotation), np.where(seen > 1e-11, seen, 0)
    free, rank = len(rough) - int(rough.sum()), int((seen > 0).sum(-1).max())
    if rank == free:
        return None
    target = np.divide(cross, seen, out=np.zeros(cross.shape), where=seen > 0)
    energy, half = cross * target, seen[..., free:rank] / roughness[..., free:rank]
    floor = total - energy.sum(-1, keepdims=cross.ndim > 1)
    return Spectrum(seen, roughness, target, half, energy[..., free:rank], floor, n, free, centre, rotation)


def log_likelihood(spectrum: Spectrum, log_lam: Array, criterion: str = "reml") -> tuple[Array, Array]:
    """That of "reml" or "ml" along λ, with σ at its best; and the penalized sum of squares."""
    xp, shrinkage = namespace(log_lam), spectrum.shrinkage(log_lam)
    dof, rss = spectrum.dof(criterion), spectrum.penalized_rss(shrinkage)
    return xp.log(shrinkage).sum(-1) / 2 - dof / 2 * xp.log(rss * (2 * math.pi * math.e / dof)), rss


def score(spectrum: Spectrum, log_lam: Array, dispersion: Any, criterion: str) -> Array:
    """A criterion along λ. For "reml" and "ml" it is −2 log-likelihood / n, with σ at its best."""
    if criterion in ("reml", "ml"):
        return log_likelihood(spectrum, log_lam, criterion)[0] * (-2 / spectrum.n)
    shrinkage = spectrum.shrinkage(log_lam)
    return CRITERIA[criterion](Evidence(spectrum.rss(shrinkage), spectrum.edf(shrinkage), spectrum.n, dispersion))


def scores(spectrum: Spectrum, log_lam: Array, dispersion: Any, criterion: str) -> Array:
    """`score`, on either backend. JAX gets a multiple of 64 values of λ, so that it compiles for few shapes."""
    if not is_compiling():
        return score(spectrum, log_lam, dispersion, criterion)
    count, lean = log_lam.shape[-1], spectrum._replace(rotation=None)
    padded = log_lam.take(np.arange(count + -count % 64), -1, mode="clip")
    return run_stacked(score, 2, lean, padded, dispersion, criterion=criterion)[..., :count]


def misfits(spectrum: Spectrum, log_lam: Array, log_jacobians: Array) -> Array:
    """−2 restricted log-likelihood of each of many curves, at a column of log λ."""
    return (spectrum.n * score(spectrum, log_lam, 1.0, "reml"))[:, 0] - 2 * log_jacobians


def guarded(spectrum: Spectrum, total: Array, least: Any = 0.0) -> tuple[Spectrum, Array]:
    """With a floor that has not cancelled out of this `total` of squares; and whether each curve's had to be raised."""
    least = CLOSEST_FIT * abs(total) + 1e-150 + least
    return spectrum._replace(floor=np.maximum(spectrum.floor, least)), ~(spectrum.floor > least)


def held_near(log_lam: Any, low: Any, high: Any) -> Array:
    """A stated log λ, kept so near the range that is searched that the sums keep their digits."""
    return np.clip(log_lam, low - BELOW_RANGE, high + 20)


def variance_at(spectrum: Spectrum, log_lam: Array, criterion: str) -> tuple[Array, Array]:
    """σ² by the rule that goes with the criterion, and the residual degrees of freedom."""
    shrinkage = spectrum.shrinkage(log_lam)
    dof = np.maximum(spectrum.df_residual(shrinkage), 1e-8)
    if criterion in ("reml", "ml"):
        return spectrum.penalized_rss(shrinkage) / spectrum.dof(criterion), dof
    return spectrum.rss(shrinkage) / dof, dof


def leave_one_out(model: Model, spectrum: Spectrum, log_lam: Array) -> Array:
    """mean(w (r / (1 − S_ii))²) along λ, which is exactly what n refits would give."""
    y, design, weights = model.frame.response - model.sample.offset, model.sample.design, model.sample.weights

    def squares(rows: slice) -> Array:
        return left_out_squares(spectrum, log_lam, design.rows(rows).dense().raw, y[rows], weights[rows])

    return np.sum(list(in_parallel(squares, chunks(model.n, len(log_lam) // 2))), axis=0) / model.n


def left_out_squares(spectrum: Spectrum, log_lam: Array, columns: Array, y: Array, weights: Array) -> Array:
    """Σ w (r / (1 − S_ii))² over some rows."""
    variances, centred = spectrum.variances(log_lam).mT, y - each_times(spectrum.centre, columns.mT)
    columns = columns if spectrum.rotation is None else columns @ spectrum.rotation
    squares, free = weights[..., None] * columns**2, slice(spectrum.free)
    # A row that alone fixes an unpenalized coefficient cannot be predicted at any λ, and is left out.
    counts = (squares[..., free] / spectrum.seen[..., None, free]).sum(-1) <= 1 - 1e-12
    room, fitted = 1 - squares @ variances, columns @ (variances * (spectrum.seen * spectrum.target)[..., None])
    errors = (centred[..., None] - fitted) / np.maximum(room, 1e-12)
    return np.where(((room < 1e-12) & counts[..., None]).any(-2), np.inf, each_times(weights * counts, errors**2))


def along(model: Model, spectrum: Spectrum, criterion: str) -> Any:
    """A criterion as a function of log λ."""
    if criterion == "cv":
        return lambda log_lam: leave_one_out(model, spectrum, log_lam)
    dispersion: Any = 1.0
    if criterion == "cp":
        dispersion = variance_at(
            spectrum, np.array([global_minimum(along(model, spectrum, "reml"), spectrum.grid())]), "cp"
        )[0][0]
    return lambda log_lam: scores(spectrum, log_lam, dispersion, criterion)
