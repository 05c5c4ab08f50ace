"""The fits by REML of curves with one λ, each under each of its rival accounts of the errors, all at once.

Arrays have a row for each pair of a curve and one of its rivals, curve by curve. Pairs with the same design and the
same rival share one whitened Gram matrix, and one diagonalisation of it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import each_times
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.runs import run_starts
from bayes_smooth.core.stacked import Picked, one_row, take
from bayes_smooth.data.cells import CellFilter, Cells, Sharing
from bayes_smooth.modes.spectrum import Spectrum, guarded, misfits, score, spectrum_from

# This share of its diagonal is added to a whitened Gram matrix, which rounding could otherwise leave indefinite.
RIDGE = 1e-13


class RivalSums(NamedTuple):
    """Those of least squares, for each pair. `whitening` is what it adds to the log-likelihood.

    `owners` are the pairs' curves.
    """

    gram: Picked
    cross: Array
    total: Array
    centre: Array
    whitening: Array
    owners: Array

    @classmethod
    def of(
        cls, cells: Cells, sharings: Sequence[Sequence[Sharing]], columns: Array, residuals: Array, plain: Any
    ) -> "RivalSums":
        """For curves on one design, from each one's `sharings` and its row of the `plain` sums.

        `columns` and `residuals` are the cells' means, of rows that are scaled by their root weights. The Gram
        matrix is a plain array.
        """
        owners, places = np.arange(len(sharings)).repeat([len(own) for own in sharings]), dict[Sharing, int]()
        at = np.array([places.setdefault(one, len(places)) for own in sharings for one in own])
        distinct = np.array(list(places))

        def whitener(rows: Any) -> CellFilter:
            return CellFilter(cells, Sharing(*distinct[rows].T[..., None]))

        def of_design(rows: slice) -> tuple[Array, Array]:
            white = (whiten := whitener(rows)).apply(columns[None])
            return white.mT @ white, whiten.log_jacobians @ cells.counts

        def of_response(rows: slice) -> tuple[Array, Array]:
            white = (whiten := whitener(at[rows])).apply(residuals[owners[rows], :, None])
            return whiten.apply(white, transposed=True)[..., 0] @ columns, (white * white).sum(1)

        gram, whitening = joined(map(of_design, chunks(len(distinct), columns.size, 2)))
        cross, total = joined(map(of_response, chunks(len(at), len(columns), 2)))
        if cells.has_ties:
            precision, weighted = whitener(slice(None)).own_precision, residuals * cells.counts
            gram += precision[..., None] * (plain.gram - columns.T * cells.counts @ columns)
            cross += precision[at] * (plain.cross - weighted @ columns)[owners]
            total += precision[at] * (plain.total - np.vecdot(weighted, residuals)[:, None])[owners]
        # Rounding error in place of the intercept's zero would give its draws an arbitrary sign.
        is_independent = distinct[at, 0] == 0
        cross[is_independent] = plain.cross[owners[is_independent]]
        gram *= 1 + RIDGE * np.eye(columns.shape[1])
        return cls(Picked(gram, at), cross, total, plain.centre[owners], whitening[at], owners)

    @classmethod
    def end_to_end(cls, each: Sequence["RivalSums"]) -> "RivalSums":
        """Of curves that have a design each."""
        table, cross, total, centre, whitening = joined((one.gram.table, *one[1:-1]) for one in each)
        ends, counts = np.cumsum([0] + [len(one.gram.table) for one in each]), [len(one.owners) for one in each]
        at = np.concatenate([one.gram.at + start for one, start in zip(each, ends, strict=False)])
        return cls(Picked(table, at), cross, total, centre, whitening, np.arange(len(each)).repeat(counts))

    def spectrum(self, roughness: Array, n: Any, root: Array | None = None) -> Spectrum:
        """Under a diagonal penalty, or else its `root`. These and `n` have a row for each curve, or one for all."""
        used, first, at = np.unique(self.gram.at, return_index=True, return_inverse=True)
        roughness, root = take((roughness, root), self.owners[first])
        designs = spectrum_from((self.gram.table[used], 0 * self.cross[first], 0, None), roughness, None, root)
        if designs is None:
            raise np.linalg.LinAlgError("The whitened data say nothing about the shape of the curve.")
        rotation, steps = designs.rotation, chunks(len(at), designs.rotation[0].size, 2)
        cross = np.concatenate([each_times(self.cross[rows], rotation[at[rows]]) for rows in steps])
        sums = designs.seen[at], cross, self.total, self.centre
        found = spectrum_from(sums, designs.roughness[at], take(n, self.owners))
        assert found is not None
        return found._replace(rotation=Picked(rotation, at))

    def row(self, pair: int) -> Sums:
        gram, cross, total, centre = (one_row(part, pair) for part in self[:4])
        return Sums(gram, cross, total.item(), centre)


class RivalFits(NamedTuple):
    """`log_lam` is by REML, and `misfits` are −2 restricted log-likelihood there, with the `log_jacobians` included.

    A fit that `is_too_close` has cancelled out of its sums, and its numbers are not to be used.
    """

    sums: RivalSums
    spectrum: Spectrum
    log_lam: Array
    log_jacobians: Array
    misfits: Array
    is_too_close: Array

    @classmethod
    def of(cls, sums: RivalSums, roughness: Array, n: Any) -> "RivalFits":
        (spectrum, is_too_close), is_free = guarded(sums.spectrum(roughness, n), sums.total), roughness[0] == 0
        free_sizes = np.linalg.slogdet(sums.gram.table[:, is_free][..., is_free])[1]
        log_jacobians = sums.whitening - free_sizes[sums.gram.at] / 2
        log_lam = _best_log_lam(spectrum)
        own = misfits(spectrum, log_lam, log_jacobians)
        return cls(sums, spectrum, log_lam, log_jacobians, own, is_too_close[:, 0])


def _best_log_lam(spectrum: Spectrum) -> Array:
    grid, pairs = spectrum.grid(), np.arange(len(spectrum.half))
    top = grid[:, -1:]

    def objective(shifts: Array, rows: Array = pairs) -> Array:
        steps = (rows[some] for some in chunks(len(rows), len(shifts) * spectrum.rank, 2))
        return np.concatenate([score(take(spectrum, some), top[some] + shifts, 1.0, "reml") for some in steps])

    return top + global_minimum(objective, grid[0] - top[0])[:, None]


def one_spectrum(spectrum: Spectrum, row: int) -> Spectrum:
    """One row of many, in the form that a lone curve has."""
    seen, roughness, target, half, energy, floor, n, free, centre, rotation = [one_row(part, row) for part in spectrum]
    count = np.count_nonzero(half)
    floor, n = floor.item(), np.asarray(n).item()
    return Spectrum(seen, roughness, target, half[:count], energy[:count], floor, n, free, centre, rotation)


def shares_within(log_weights: Array, owners: Array) -> Array:
    """Weights that add up to one over each curve's rows, and over any columns."""
    starts, table = run_starts(owners), log_weights.reshape(len(owners), -1)
    totals = np.logaddexp.reduceat(np.logaddexp.reduce(table, 1), starts)
    return np.exp(table - totals.repeat(np.diff(starts, append=len(owners)))[:, None]).reshape(log_weights.shape)
