"""The bands of curves that were fitted together."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, is_compiling, run
from bayes_smooth.core.stacked import copied_out, take
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.rows import pieces, positions_by
from bayes_smooth.many.simultaneous import reaches
from bayes_smooth.posterior.marginals import Band, StudentMixture, Tail, student_tail
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.quadrature import Integral
from bayes_smooth.results.bands import widened
from bayes_smooth.results.request import BandRequest

# The points in one step of a band, and its components at all of them. Shorter steps make threads wait for each other.
_POINTS, _COMPONENTS = 512, 1 << 18
# The entries of the covariance matrices in one step of a simultaneous band.
_COVARIANCES = 1 << 17


def fill_bands(found: Array, batches: list[CurveBatch], curves: Curves, x: Array, asked: BandRequest) -> None:
    """`found` has the four parts of a `Band`, each with a row for every curve."""

    def fill(batch: CurveBatch) -> None:
        noise = 1 / curves.mean_weights(batch.curves) if asked.band == "prediction" else None
        reach = reaches(batch, asked.level)[:, None] if asked.band == "simultaneous" else None
        for places in pieces(np.arange(len(x)), _POINTS):
            for rows, band in _bands(batch, x[places], asked.level, noise, reach):
                for part, values in zip(found, band if reach is None else widened(band, reach[rows]), strict=True):
                    part[batch.curves[rows], places[0] : places[-1] + 1] = values

    if asked.band == "simultaneous":
        batches = [some for batch in batches for some in _few_at_a_time(batch)]
    list(in_parallel(fill, batches))


def _few_at_a_time(batch: CurveBatch) -> Iterator[CurveBatch]:
    """So few that each has room for a covariance matrix. Like degrees of freedom lead to like random numbers."""
    return map(batch.some, pieces(batch.dof[:, 0].argsort(kind="stable"), _COVARIANCES / len(batch.is_penalized) ** 2))


def _bands(
    batch: CurveBatch, x: Array, level: float, noise: Array | None, reach: Array | None
) -> Iterator[tuple[Array, Band]]:
    """A few curves at a time: their rows in the batch, and their bands.

    `noise` is a column of variances, over σ². `reach` is a column of the numbers of se to which they will be widened.
    """
    columns, average, (members, shares) = batch.space.columns(x[None]), batch.average, batch.members
    counts, rivals = batch.counts()[members].max(1), members[:, -1] - members[:, 0] + 1
    if noise is not None and batch.noise is not None:
        noise = noise * batch.noise.variances(x[None])
    is_mixed = average.integrals[0].prior is not None
    # A mixture's quantiles come from a table of Student's law, so its curves go by their degrees of freedom.
    dofs = batch.dof
    for dof, alike in positions_by(dofs[:, 0].tolist()).items() if is_mixed else [(dofs, np.arange(len(counts)))]:
        tail = student_tail(dof, level, is_mixed)
        for rows, padded, most in _steps(alike, counts, rivals, len(x)):
            used = rivals[rows].max()
            own, owners = members[padded, :used].ravel(), padded.repeat(used)
            integrals = [_cut(one, count, own) for one, count in zip(average.integrals, most, strict=True) if count]
            laws = (dof, tail) if is_mixed else take((dof, tail), padded)
            arrays = shares[padded, :used][..., most > 0], batch.is_penalized, *take((columns, noise), owners), *laws
            band = run(_band, integrals, *arrays, take(reach, padded), plug_in=average.plug_in_dof is not None)
            yield rows, Band(*(values[: len(rows)] for values in band))


def _steps(rows: Array, counts: Array, rivals: Array, points: int) -> Iterator[tuple[Array, Array, Array]]:
    """Rows with like numbers of rivals and nodes, the same padded, and the number of nodes to take from each part."""
    if is_compiled := is_compiling():
        # JAX compiles for each shape, so the usual penalty gets a power of two of nodes, and the others half as many.
        halves = np.array([1, 2, 2])[: counts.shape[1]]
        counts = 2 ** np.ceil(np.log2((counts * halves).max(1, keepdims=True))).astype(int) // halves
    rows = rows[np.lexsort([counts[rows].sum(1), rivals[rows]])[::-1]]
    while len(rows):
        size = max(_COMPONENTS // (points * rivals[rows[0]] * counts[rows[0]].sum()), 1)
        some, rows = rows[:size], rows[size:]
        yield some, np.resize(some, size) if is_compiled else some, counts[some].max(0)


def _cut(integral: Integral, count: int, rows: Array) -> Integral:
    """The integrals of some curves, cut or filled up to `count` nodes each."""
    places, each = np.arange(count), (integral.log_lam, integral.weights, integral.scales)
    log_lam, weights, scales = (one[rows].take(places, 1, mode="clip") for one in each)
    spectrum = copied_out(take(integral.spectrum, rows))
    return Integral(spectrum, None, log_lam, weights * (places < each[0].shape[1]), scales, 0.0)


def _band(
    integrals: list[Integral],
    shares: Array,
    is_penalized: Array,
    columns: Array,
    noise: Any,
    dof: Any,
    tail: Tail,
    reach: Array | None,
    plug_in: bool,
) -> Band:
    """`shares` has an axis each for the curves, their rivals and the integrals. The rest have a row for each rival."""
    parts, count = tuple(one.nodes(is_penalized) for one in integrals), len(shares)
    mixture = Mixture(parts, shares.reshape(-1, len(parts)), dof, plug_in, count=0, seed=0)
    each = mixture.marginals(Design(columns), noise=None if noise is None else noise[:, None])
    centres, scales = (one.mT.reshape(count, -1, columns.shape[1]).mT for one in (each.centres, each.scales))
    return StudentMixture(each.weights.reshape(count, -1), centres, scales, dof, plug_in).band_to(tail, reach)
