"""What rows are expected to be, when the coefficients are normal. There is a class for each kind of row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.quadrature import gauss_hermite
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.modes.joint_rows import JointRows
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.risk_rows import RiskRows
from bayes_smooth.posterior.marginals import sd_under
from bayes_smooth.posterior.pooled import PooledNodes

_PROBES, _WATCHED = 12, 800


def row_normals(rows: Observations, mean: Array, covariance: Arrow, shape: Array) -> "RowNormals":
    kind = JointNormals if isinstance(rows, JointRows) else RiskNormals if isinstance(rows, RiskRows) else RowNormals
    return kind(rows, rows.predictor(mean), covariance, shape)


@dataclass(frozen=True)
class RowNormals:
    """Each row's η has the mean `eta`, and the spread that the coefficients' `covariance` gives it.

    A row's *bend* is the change in the log of its curvature over one sd of its η.
    """

    rows: Any
    eta: Array
    covariance: Arrow
    shape: Array

    @cached_property
    def sd(self) -> Array:
        return sd_under(self.covariance, self.rows.design)

    def expected(self, order: int) -> list[Array]:
        """The means of each row's loss and of its first `order` derivatives."""
        rows, sd = self.rows, self.sd
        nodes, weights = gauss_hermite(3 if rows.n > thresholds.ROWS_FOR_FEWER_POINTS else 5)

        def averaged(some: slice) -> list[Array]:
            drawn = self.eta[some] + nodes[:, None] * sd[some]
            return [weights @ one for one in self._loss(some, drawn, order)]

        return rows.rowwise(averaged, order + 1)

    def _loss(self, some: slice, eta: Array, order: int) -> list[Array]:
        return self.rows.family.fitting_loss(self.rows.y[some], eta, self.rows.weights[some], self.shape, order)

    @cached_property
    def second_order(self) -> list[Array]:
        return self.expected(2)

    def sums(self) -> tuple[Arrow, Array, float]:
        """The quadratic with the expected value, slope and curvature of twice the loss times the dispersion."""
        (loss, slope, curvature), family, design = self.second_order, self.rows.family, self.rows.design
        size = family.dispersion(self.shape)
        total = size * (2 * loss.sum() - curvature @ self.sd**2) if family.has_dispersion else 0.0
        return design.gram(size * curvature), design.transpose_times(-size * slope), total

    def bends(self, derivatives: list[Array] | None = None) -> Array:
        """By the third derivative or the fourth, which are those at the mean unless they are given."""
        if (rate := self.rows.family.bend) is not None:
            return rate * self.sd
        if self.rows.family.has_heavy_tails:
            # A row's own curvature passes through zero, so its typical change is set against the expected one.
            nu = np.exp(self.shape[1])
            return 0.6 * (nu + 3) / nu**1.5 * np.sqrt(self.rows.weights) * self.sd / np.exp(self.shape[0])
        derivatives = derivatives or self.rows.loss(self.eta, self.shape, 4)
        third, fourth = np.abs(derivatives[3:]) / np.maximum(derivatives[2], 1e-300)
        return np.maximum(third, np.sqrt(fourth)) * self.sd

    @cached_property
    def greatest_bend(self) -> float:
        watched = self.watched
        some = (
            self if isinstance(watched, slice) else replace(self, rows=self.rows.rows(watched), eta=self.eta[watched])
        )
        return float(some.bends().max())

    @cached_property
    def watched(self) -> Any:
        """The rows at which a change in the posterior shows. Of many, they are the vaguest and an even spread."""
        n = self.rows.n
        if n < 4 * _WATCHED or not self.rows.family.is_simple or self.covariance.blocks is not None:
            return slice(None)
        ranks = np.concatenate([np.arange(0, n, 2 * n // _WATCHED), np.arange(n - _WATCHED // 2, n)])
        return self.sd.argsort()[ranks]

    @cached_property
    def higher(self) -> tuple[Array, Array]:
        """The expected bends, and third derivatives."""
        derivatives = self.expected(4)
        return self.bends(derivatives), derivatives[3]

    def probes(self) -> list[Design]:
        """A few rows, most of which are among those that bend most."""
        return [self.rows.design.rows(_telling(self.higher[0])).dense()]

    def pieces(self, vectors: Array) -> Iterator[tuple[Array, Array]]:
        """For a few rows at a time: how each of the `vectors` moves their η, and their third derivatives."""
        for some in chunks(self.rows.n, len(vectors) * self.eta.size // self.rows.n):
            yield np.ascontiguousarray(self.rows.design.rows(some).times(vectors)), self.higher[1][..., some]

    def at_nodes(self, nodes: PooledNodes) -> tuple[Array, Array]:
        """Each node's expected loss, less what the curvature here makes of its variances; and the change from here in
        its expected gradient.
        """
        (_, slope, curvature), (places, weights) = self.second_order, gauss_hermite(3)
        totals, changes = np.zeros(len(nodes.means)), np.zeros(nodes.means.shape)
        for some in chunks(self.rows.n, 3 * len(totals)):
            own = self.rows.rows(some)
            centres, variances = _moments(nodes, own.design)
            eta = centres + own.offset + places[:, None, None] * np.sqrt(variances)
            losses, slopes = (np.tensordot(weights, one, 1) for one in self._loss(some, eta, 1))
            totals += losses.sum(1) - variances @ curvature[some] / 2
            changes += own.design.transpose_times(slopes - slope[some])
        return totals, changes


class JointNormals(RowNormals):
    """A row's K predictors are jointly normal. Two points on each axis of their law stand for it."""

    @cached_property
    def variances(self) -> Array:
        return self.rows.design.quadratic(self.covariance)

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(np.maximum(np.einsum("kkn->kn", self.variances), 1e-300))

    @cached_property
    def _points(self) -> Array:
        """Of shape (2 K, K, rows), in units of each predictor's sd: Cholesky's columns, both ways."""
        left, columns = self.variances / self.sd / self.sd[:, None], []
        for at in range(len(left)):
            columns.append(left[at] / np.sqrt(np.maximum(left[at, at], 1e-12)))
            left = left - columns[-1] * columns[-1][:, None]
        return np.sqrt(len(left)) * np.concatenate([columns, np.negative(columns)])

    def expected(self, order: int) -> list[Array]:
        points = self._points

        def averaged(some: slice) -> list[Array]:
            each = (
                self._loss(some, self.eta[:, some] + point * self.sd[:, some], order) for point in points[..., some]
            )
            return _means(each)

        return self.rows.rowwise(averaged, order + 1)

    def sums(self) -> tuple[Arrow, Array, float]:
        _, slope, curvature = self.second_order
        return self.rows.floored(self.eta, curvature), self.rows.design.transpose_times(-slope), 0.0

    def bends(self, derivatives: list[Array] | None = None) -> Array:
        return (np.array([one.bend for one in self.rows.family.parameters])[:, None] * self.sd).max(0)

    @cached_property
    def higher(self) -> tuple[Array, Array]:
        """The third derivatives, of shape (K, K, K, rows), are differences of the second along each predictor."""
        steps = np.eye(len(self.sd))[..., None] * self.sd / 2

        def differenced(some: slice) -> list[Array]:
            above, below = (self._loss(some, self.eta[:, some] + sign * steps[..., some], 2)[2] for sign in (1, -1))
            return [(above - below) / self.sd[:, None, None, some]]

        return self.bends(), self.rows.rowwise(differenced, 1)[0]

    def probes(self) -> list[Design]:
        return [self.rows.design.alone(at).rows(_telling(sd)).dense() for at, sd in enumerate(self.sd)]

    def at_nodes(self, nodes: PooledNodes) -> tuple[Array, Array]:
        """At a node each predictor has its own variance, and they are correlated as they are here."""
        _, slope, curvature = self.second_order
        totals, changes = np.zeros(len(nodes.means)), np.zeros(nodes.means.shape)
        for some in chunks(self.rows.n, 2 * len(totals)):
            own, points = self.rows.rows(some), self._points[..., some]
            each = [_moments(nodes, own.design.alone(at)) for at in range(len(self.sd))]
            centres, sd = (
                np.stack([one[0] for one in each], 1) + own.offset,
                np.stack([one[1] for one in each], 1) ** 0.5,
            )
            at_points = (self._loss(some, centres + point * sd, 1) for point in points)
            losses, slopes = _means(at_points)
            weighted = curvature[..., some] * self.variances[..., some] / self.sd[:, some] / self.sd[:, None, some]
            totals += losses.sum(1) - np.einsum("jkn,kln,jln->j", sd, weighted, sd, optimize=True) / 2
            changes += own.design.transpose_times(slopes - slope[:, some])
        return totals, changes


class RiskNormals(RowNormals):
    """To second order, a risk set's log total is expected to be that at η + v / 2, where v is the variance of η, less
    half the variance of its mean η.
    """

    @cached_property
    def _raised(self) -> Array:
        return self.eta + self.sd**2 / 2

    @cached_property
    def _of_means(self) -> Array:
        """What the variances of the risk sets' means add to each row's slope."""
        return -self.rows.correction_slopes(self.rows.sets.at(self._raised), self.covariance) / 2

    def expected(self, order: int) -> list[Array]:
        return self.rows.loss(self._raised, self.shape, order)

    def sums(self) -> tuple[Arrow, Array, float]:
        _, slope, hazards = self.second_order
        return self.rows.hessian(self._raised, hazards), self.rows.design.transpose_times(-slope - self._of_means), 0.0

    def bends(self, derivatives: list[Array] | None = None) -> Array:
        return self.sd

    def pieces(self, vectors: Array) -> Iterator[tuple[Array, Array]]:
        """A row counts by how far it is from the means of the risk sets that it is in."""
        risks, values = self.rows.sets.at(self._raised), self.rows.design.times(vectors)
        yield values - risks.shared_out(risks.means(values)) / (self.higher[1] + 1e-300), self.higher[1]

    def at_nodes(self, nodes: PooledNodes) -> tuple[Array, Array]:
        (_, slope, hazards), rows, found = self.second_order, self.rows, []
        for centre, variances in zip(*_moments(nodes, rows.design), strict=True):
            losses, slopes = rows.loss(centre + rows.offset + variances / 2, self.shape, 1)
            total = losses.sum() + variances @ (rows.sets.died - hazards) / 2 + centre @ self._of_means
            found.append((total, rows.design.transpose_times(slopes - slope)))
        totals, changes = zip(*found, strict=True)
        return np.array(totals), np.array(changes)


def _means(each: Iterable[list[Array]]) -> list[Array]:
    totals, count = next(rest := iter(each)), 1
    for count, parts in enumerate(rest, 2):  # noqa: B007
        for total, part in zip(totals, parts, strict=True):
            total += part
    return [total / count for total in totals]


def _moments(nodes: PooledNodes, design: Design) -> tuple[Array, Array]:
    """The mean and variance of each row's η, less its offset, at each node."""
    centres, variances = nodes.moments(design.dense())
    return centres, variances * nodes.scales[:, None] ** 2


def _telling(bends: Array) -> Array:
    """Rows at even ranks of the bends, and ever closer to the greatest."""
    places = np.append(np.linspace(0, len(bends) - 1, _PROBES), len(bends) - 1.5 ** np.arange(_PROBES)).astype(int)
    return bends.argsort()[places.clip(0)]
