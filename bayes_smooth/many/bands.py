"""The bands of curves that were fitted together."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, namespace, run
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import Batch
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.rows import pieces, positions_by, take
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.marginals import Band, StudentMixture, Tail, student_tail
from bayes_smooth.posterior.quadrature import Mixture
from bayes_smooth.results.bands import simultaneous
from bayes_smooth.results.parts import grid_between
from bayes_smooth.results.smoother import Request

# The points in one step of a band, and its components at all of them.
_POINTS, _COMPONENTS = 512, 1 << 17


def fill_bands(found: Array, batches: list[Batch], curves: Curves, x: Array, asked: Request, backend: str) -> None:
    """`found` has the four parts of a `Band`, each with a row for every curve."""

    def fill(batch: Batch) -> None:
        noise = 1 / curves.mean_weights(batch.curves) if asked.band == "prediction" else None
        for places in pieces(np.arange(len(x)), _POINTS):
            for rows, band in _bands(batch, x[places], asked.level, noise, backend):
                found[:, batch.curves[rows], places[0] : places[-1] + 1] = band

    def widen(job: tuple[Batch, Array]) -> None:
        for curve, largest in zip(job[0].curves[job[1]], _deviations(*job), strict=True):
            found[:, curve] = simultaneous(Band(*found[:, curve]), largest, asked.level)

    list(in_parallel(fill, batches))
    if asked.band == "simultaneous":
        list(in_parallel(widen, [(one, rows) for one in batches for rows in pieces(np.arange(len(one.curves)), 16)]))


def _bands(batch: Batch, x: Array, level: float, noise: Array | None, backend: str) -> Iterator[tuple[Array, Band]]:
    """A few curves at a time: their rows in the batch, and their bands. `noise` is a column of variances, over σ²."""
    columns, first, counts = batch.space.columns(x[None]), batch.parts[0], batch.counts()
    if noise is not None and batch.noise is not None:
        noise = noise * batch.noise.variances(x[None])
    is_mixed = first.prior is not None
    # A mixture's quantiles come from a table of Student's law, so its curves go by their degrees of freedom.
    dofs = np.broadcast_to(first.dof, (len(counts), 1))
    for dof, alike in positions_by(dofs[:, 0].tolist()).items() if is_mixed else [(dofs, np.arange(len(counts)))]:
        tail = student_tail(dof, level, is_mixed)
        for rows, padded, most in _steps(alike, counts, len(x), backend):
            shares = batch.shares[padded].T
            parts = [_arrays(*own, padded) for own in zip(batch.parts, shares, most, strict=True) if own[2]]
            laws = (dof, tail) if is_mixed else take((dof, tail), padded)
            band = run(backend, _band, parts, *take((columns, noise), padded), *laws, plug_in=first.plug_in)
            yield rows, Band(*(values[: len(rows)] for values in band))


def _steps(rows: Array, counts: Array, points: int, backend: str) -> Iterator[tuple[Array, Array, Array]]:
    """Rows with like numbers of nodes, the same padded, and the number of nodes to take from each part."""
    if is_compiled := backend == "jax":
        # JAX compiles for each shape, so the usual penalty gets a power of two of nodes, and the others half as many.
        halves = np.array([1, 2, 2])[: counts.shape[1]]
        counts = 2 ** np.ceil(np.log2((counts * halves).max(1, keepdims=True))).astype(int) // halves
    rows = rows[counts[rows].sum(1).argsort()[::-1]]
    while len(rows):
        size = max(_COMPONENTS // (points * counts[rows[0]].sum()), 1)
        some, rows = rows[:size], rows[size:]
        yield some, np.resize(some, size) if is_compiled else some, counts[some].max(0)


def _arrays(part: Mixture, shares: Array, count: int, rows: Array) -> tuple[Any, ...]:
    """A spectrum, and `count` nodes, weights and scales."""
    places = np.arange(count)
    nodes, weights, scales = (one[rows].take(places, 1, mode="clip") for one in (part.nodes, part.weights, part.scales))
    return take(part.spectrum, rows), nodes, weights * shares[:, None] * (places < part.nodes.shape[1]), scales


def _band(parts: list[Any], columns: Array, noise: Any, dof: Any, tail: Tail, plug_in: bool) -> Band:
    xp, turned, means, scales = namespace(columns), columns.mT, [], []
    for spectrum, nodes, _, sigmas in parts:
        variances, rotation = spectrum.variances(nodes), spectrum.rotation
        mean = variances * (spectrum.seen * spectrum.target)[:, None]
        means.append(mean if rotation is None else mean @ rotation.mT)
        squares = (turned if rotation is None else rotation.mT @ turned) ** 2
        scales.append((variances * sigmas[..., None] ** 2) @ squares)
        if noise is not None:
            scales[-1] += sigmas[..., None] ** 2 * noise[:, None]
    weights = xp.concatenate([part[2] for part in parts], 1)
    centres = (xp.concatenate(means, 1) + parts[0][0].centre[:, None]) @ turned
    return StudentMixture(weights, centres.mT, xp.sqrt(xp.concatenate(scales, 1)).mT, dof, plug_in).band_to(tail)


def _deviations(batch: Batch, rows: Array) -> Iterator[Array]:
    """Each curve's `largest_deviations`, from the draws that `smooth` would make."""
    for row in rows.tolist():
        if row == rows[0] or len(batch.space.breaks) > 1:
            space = take(batch.space, [row])
            columns = space.columns(grid_between(space.breaks[0])[None])[0]
        posterior = batch.posterior(row)
        standard = columns / posterior.marginals(Design(columns)).moments()[1][:, None]
        parts = posterior.drawn if isinstance(posterior, Blend) else [posterior]
        yield np.sort(np.concatenate([some for part in parts for some in _largest(part, posterior.mean, standard)]))


def _largest(part: Mixture, mean: Array, standard: Array) -> Iterator[Array]:
    """The draws stay in the part's own coordinates, and meet the `standard` columns a few at a time."""
    rotation, errors, shift = part.spectrum.rotation, part.rotated_draws()[0].T, mean - part.spectrum.centre
    if rotation is not None:
        shift, standard = np.linalg.solve(rotation, shift), standard @ rotation
    errors -= shift[:, None]
    errors /= part.scales[0]
    errors, standard = errors.astype(np.float32), (standard * part.scales[0]).astype(np.float32)
    for start in range(0, part.count, 512):
        drawn = standard @ errors[:, start : start + 512]
        yield np.abs(drawn, out=drawn).max(0)
