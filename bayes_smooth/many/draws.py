"""The very draws that `smooth` makes of each curve in a batch, less the curve's estimate, in units of its σ."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import copied_out, one_row, take
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.chance import Chance
from bayes_smooth.posterior.student import variance_ratio


class Errors(NamedTuple):
    """Each curve's draws are the columns of its `values`, times their `sizes`. Curves may share their values."""

    values: Array
    sizes: Array


class _Part(NamedTuple):
    """One penalty's nodes, with a row for each rival of each curve.

    Given σ, a draw's error is shifts[node] + rotation @ (spreads[node] · normal numbers). The nodes are columns.
    """

    weights: Array
    spreads: Array
    shifts: Array
    rotation: Array | None


@dataclass(frozen=True)
class CurveDraws:
    """Each curve has a run of draws for each of its `members` in each of the `parts`, and the runs have these `ends`.

    `counts` are the draws at the nodes of all its runs, and are None if it has a single node.
    """

    covariance: Array
    parts: list[_Part]
    chance: Chance
    members: Array
    ends: Array
    counts: Array | None

    @classmethod
    def of(cls, batch: CurveBatch) -> "CurveDraws":
        (parts, covariance), (members, shares) = _parts(batch), batch.members
        chance = Chance.of(batch.seed, batch.count, batch.dof[:, 0], len(batch.is_penalized))
        ends = chance.strata.ends(shares.reshape(len(shares), -1))
        if batch.average.integrals[0].prior is None:
            return cls(covariance, parts, chance, members, ends, None)
        lengths = np.diff(ends, prepend=0).reshape(*shares.shape, 1)
        starts, uniform = ends.reshape(lengths.shape) - lengths, chance.strata.uniform
        counts = [
            _node_counts(part.weights[members], starts[:, :, at], lengths[:, :, at], uniform)
            for at, part in enumerate(parts)
        ]
        chance = chance._replace(sigma=chance.sigma.take(chance.strata.places, 1))
        return cls(covariance, parts, chance, members, ends, np.concatenate(counts, -1).reshape(len(ends), -1))

    def along(self, rows: Array, some: slice) -> tuple[Array, Errors]:
        """Some curves' draws in single precision, and their `rows` of a design in the coordinates of those."""
        sigma, streams = self.chance.sigma[some], self.chance.normals[some]
        shape = rows.shape[-1], sigma.shape[1]
        if self.counts is None:
            # The rows take the spreads, and so the values are bare normal numbers, which are mostly the same.
            only, is_shared = take(self.parts[0], some), all(one is streams[0] for one in streams)
            values = streams[0] if is_shared else np.array(streams)
            rows = rows if only.rotation is None else rows @ only.rotation
            return rows * only.spreads.mT, Errors(values.reshape(-1, *shape), sigma)
        values = np.empty((len(sigma), *shape), np.float32)
        for curve, own in enumerate(values, some.start):
            self._draw(own, curve, self.counts[curve])
        return rows, Errors(values, np.ones_like(sigma))

    def _draw(self, values: Array, curve: int, counts: Array) -> None:
        runs, width = list(product(self.members[curve].tolist(), self.parts)), len(values)
        spreads = np.concatenate([part.spreads[row] for row, part in runs], 1).repeat(counts, 1)
        spreads *= self.chance.sigma[curve]
        for (row, part), (start, end) in zip(runs, pairwise([0, *self.ends[curve].tolist()]), strict=True):
            normals = self.chance.normals[curve][start * width : end * width].reshape(width, -1)
            if part.rotation is None:
                np.multiply(spreads[:, start:end], normals, out=values[:, start:end])
            elif end > start:
                np.matmul(one_row(part.rotation, row), spreads[:, start:end] * normals, out=values[:, start:end])
        values += np.concatenate([part.shifts[row] for row, part in runs], 1).repeat(counts, 1)


def _parts(batch: CurveBatch) -> tuple[list[_Part], Array]:
    """With each curve's covariance, in the same units."""
    average, owners, parts = batch.average, batch.owners, []
    each = [one._replace(spectrum=copied_out(one.spectrum)).nodes(batch.is_penalized) for one in average.integrals]
    means = [one.means if one.rotation is None else one.means @ one.rotation.mT for one in each]
    weights = [one.weights * share[:, None] for one, share in zip(each, average.shares.T, strict=True)]
    mean = np.add.reduceat(sum(own[:, None] @ one for own, one in zip(weights, means, strict=True)), batch.starts)
    unit, covariance = each[0].scales[batch.starts[owners], :1, None], 0
    inflation = variance_ratio(batch.dof[owners], plug_in=average.plug_in_dof is not None)
    for nodes, own, centres, integral in zip(each, weights, means, average.integrals, strict=True):
        shifts = ((centres - mean[owners]) / unit).mT
        spreads = nodes.spreads.mT * (nodes.scales[:, None] / unit)
        within = copied_out(integral.spectrum).covariance(np.vecdot(spreads**2, (own * inflation)[:, None]))
        covariance = covariance + within + shifts * own[:, None] @ shifts.mT
        arrays = (None if one is None else one.astype(np.float32) for one in (spreads, shifts, nodes.rotation))
        parts.append(_Part(nodes.weights, *arrays))  # type: ignore[arg-type]
    return parts, np.add.reduceat(covariance, batch.starts)


def _node_counts(weights: Array, start: Array, length: Array, uniform: Array) -> Array:
    """As in `Strata`, draw j of a run takes the node at the probability (j + uniform[start + j]) / length."""
    reached = weights.cumsum(-1)[..., :-1] * length
    whole = reached.astype(int)
    ends = np.minimum(whole + (uniform.take(start + whole, mode="clip") <= reached - whole), length)
    return np.diff(ends, prepend=0, append=length)
