"""The local polynomial at a given window: its estimates, their variances, and its weights l(x)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.memory import remembered
from bayes_smooth.local.batches import CELLS_AT_ONCE, Tile, WindowBatch, batches, in_space, slices
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.running import by_running_sums
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.solve import (
    SharedFits,
    coefficients,
    combined,
    least_squares,
    monomials,
    powers,
    shared_least_squares,
)
from bayes_smooth.local.space import middle_of
from bayes_smooth.local.table import TOLERANCE, Interpolant
from bayes_smooth.local.windows import Window

MOST_TERMS = 100
_MOST_KEPT_BATCHES = 64


class Weights(NamedTuple):
    """For a batch of targets, the estimate is Σ l · response over the nodes in each window."""

    targets: slice | np.ndarray
    nodes: np.ndarray
    l: np.ndarray  # noqa: E741
    response: np.ndarray
    variances: np.ndarray
    """Of the responses, in units of the dispersion."""
    influence: np.ndarray
    """The leverage that a row of unit weight would have at the target."""

    def scaled(self) -> np.ndarray:
        """l, for responses in units of their own sd."""
        return self.l * np.sqrt(self.variances)

    def values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The estimate, its sd in units of σ, and the influence."""
        return np.vecdot(self.l, self.response), np.sqrt(np.vecdot(self.l, self.l * self.variances)), self.influence


@dataclass(frozen=True)
class LocalPolynomial:
    sample: SortedRows
    window: Window
    likelihood: LocalLikelihood
    nodes: CondensedRows
    degree: int
    """That of the window, except in the fit that corrects its bias."""
    robustness: np.ndarray | None = None
    """For each row, a factor on its weight in the fit that is not a precision."""
    noise: np.ndarray | None = None
    """For each node, a factor on its variance."""

    @classmethod
    def of(
        cls, sample: SortedRows, window: Window, likelihood: LocalLikelihood, robustness: np.ndarray | None = None
    ) -> "LocalPolynomial":
        if robustness is None:
            nodes = CondensedRows.within(sample, window.blocks(sample), *likelihood.family.support)
            return cls(sample, window, likelihood, nodes, window.degree)
        weighted = replace(sample, weights=sample.weights * robustness)
        nodes = CondensedRows.of(weighted, window.blocks(sample))
        noise = nodes.average(robustness, weighted.weights)
        return cls(sample, window, likelihood, nodes, window.degree, robustness, noise)

    def corrected(self, derivative: int = 0, noise: np.ndarray | None = None) -> "LocalPolynomial":
        """This fit less an estimate of its leading bias, which is the fit of the next degree that changes that bias.

        Its variance includes that of the correction (Calonico, Cattaneo and Farrell 2018).
        """
        degree = self.degree + (2 if (self.degree - derivative) % 2 == 0 and self.predictors == 1 else 1)
        while degree > self.degree and self.terms(degree) > min(len(self.nodes.x), MOST_TERMS):
            degree -= 1
        factors = [factor for factor in (noise, self.noise) if factor is not None]
        return replace(self, degree=degree, noise=np.prod(factors, axis=0) if factors else None)

    @property
    def predictors(self) -> int:
        return self.sample.x[0].size

    def terms(self, degree: int) -> int:
        return math.comb(self.predictors + degree, degree)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.bounds

    def weights(self, at: np.ndarray, derivative: int = 0, radius: np.ndarray | None = None) -> Iterator[Weights]:
        """Beyond the data, the polynomial fitted at the nearest edge goes on."""
        centres = at.clip(*self.bounds)
        radius = self.window.radius(self.sample, centres) if radius is None else radius
        windows = (batches if at.ndim == 1 else in_space)(
            self.window, self.nodes, centres, self.terms(self.degree), radius
        )
        return self.weights_in(windows, at, derivative)

    def weights_in(self, windows: Iterable[WindowBatch | Tile], at: np.ndarray, derivative: int) -> Iterator[Weights]:
        """`weights`, for the `windows` of the points `at`."""
        nodes, beyond = self.nodes, (at - at.clip(*self.bounds)).reshape(len(at), self.predictors).T
        for batch in windows:
            if isinstance(batch, Tile):
                if not derivative and (fits := self.at_once(batch, at)) and not fits.is_hard.any():
                    own, l = batch.nodes[None], fits.weights(batch.kernel)  # noqa: E741
                    yield Weights(batch.targets, own, l, nodes.y[own], self.variances[own], fits.influence)
                    continue
                batch = batch.batch()
            design = powers(batch.u, self.degree)
            response, variances = nodes.y[batch.nodes], self.variances[batch.nodes]
            weights = np.multiply(batch.kernel, nodes.weights[batch.nodes], out=batch.kernel)
            if self.likelihood.family.is_least_squares:
                left, right, influence = least_squares(design, weights)
            else:
                # A bias correction is one scoring step from the fit of the window's own degree.
                plain, key = design[:, : self.terms(self.window.degree)], at[batch.targets].tobytes()
                response, information = self._working(key + batch.radius.tobytes(), plain, response, weights)
                left, right, influence = least_squares(design, weights * information)
                influence *= self.likelihood.information(coefficients(left, right, response)[:, 0])
                variances = variances / information
            offset = beyond[:, batch.targets] / batch.radius
            row = left[:, derivative]
            if offset.any():
                terms = powers(offset[..., None], self.degree - derivative)[..., 0]
                terms *= [math.comb(len(term), derivative) for term in monomials(len(offset), self.degree)[derivative:]]
                row = np.einsum("tj,tjk->tk", terms, left[:, derivative:])
            if derivative:
                row = row * (math.factorial(derivative) / batch.radius[:, None] ** derivative)
            yield Weights(batch.targets, batch.nodes, combined(row, right), response, variances, influence)

    def _working(self, key: bytes, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
        """The working responses and weights at each window's maximum, which a fit and its correction share."""
        likelihood, known, y = self.likelihood, self.nodes.maxima, np.broadcast_to(y, weights.shape)
        if (found := known.get(key := key + likelihood.shape.tobytes())) is None:
            if len(known) > _MOST_KEPT_BATCHES:
                known.clear()
            found = known[key] = likelihood.maximise(design, y, weights)
        return likelihood.working(likelihood.shrunk(y, weights.sum(axis=1), found[1]), combined(found[0], design))

    def at_once(self, tile: Tile, at: np.ndarray) -> SharedFits | None:
        """The fits at the tile's points among `at`, by matrix products; or None if those would not serve."""
        if not (self.likelihood.family.is_least_squares and self.degree <= 3 and len(tile.nodes) > 100):
            return None
        places = (np.hstack([at[tile.targets].T, tile.centres, tile.points]) - middle_of(tile.centres)) / tile.radius[0]
        weights, y = self.nodes.weights[tile.nodes], self.nodes.y[tile.nodes]
        return shared_least_squares(places, self.degree, weights, tile.kernel, y)

    @cached_property
    def variances(self) -> np.ndarray:
        """Those of the nodes' responses, in units of the dispersion."""
        return (1 if self.noise is None else self.noise) / self.nodes.weights

    def exact(self, at: np.ndarray, derivative: int = 0, radius: np.ndarray | None = None) -> np.ndarray:
        """Three rows: the estimate, its sd in units of σ, and the influence."""
        values = np.empty((3, len(at)))
        for found in self.weights(at, derivative, radius):
            values[:, found.targets] = found.values()
        return values

    def evaluate(self, at: np.ndarray, derivative: int = 0, quantities: int = 3) -> np.ndarray:
        """The first rows of `exact`, interpolated where that is faster and within 1% of a standard error."""
        if not self.is_tabulated and not self.is_summed:
            return self.exact(at, derivative)[:quantities]
        if (at[1:] < at[:-1]).any():
            order = np.argsort(at)
            values = np.empty((quantities, len(at)))
            values.T[order] = self.evaluate(at.take(order), derivative, quantities).T
            return values
        low, high = self.bounds
        values = np.empty((quantities, len(at)))
        if self.is_summed:
            radius = self.window.radius(self.sample, at)
            values = by_running_sums(self.nodes, self.noise, self.degree, at, radius, derivative)[:quantities]
        else:
            for rows in slices(len(at), 1):
                inside = at[rows].clip(low, high)
                self._table(derivative).read(inside, self.window.radius(self.sample, inside), values[:, rows])
        is_left = np.isnan(values[0])
        is_left[: at.searchsorted(low)] = is_left[at.searchsorted(high, side="right") :] = True
        if is_left.any():
            values[:, is_left] = self.exact(at[is_left], derivative)[:quantities]
        return values

    def at_rows(self, quantities: int = 3) -> np.ndarray:
        """`evaluate` at the sorted rows."""
        return self.sample.repeat(self.evaluate(self.sample.distinct, 0, quantities))

    @cached_property
    def is_tabulated(self) -> bool:
        """Whether the rows far outnumber the trial points that a table needs."""
        distinct = self.sample.count
        return self.predictors == 1 and distinct > thresholds.TABULATED_LOCAL_ROWS and len(self.nodes.x) < distinct

    @property
    def is_summed(self) -> bool:
        is_large = self.predictors == 1 and len(self.nodes.x) > thresholds.TABULATED_LOCAL_ROWS
        return is_large and self.window.kernel == "uniform" and self.likelihood.family.is_least_squares

    @remembered
    def _table(self, derivative: int) -> Interpolant:
        sample, window = self.sample, self.window
        edges = np.append(self.nodes.x[:: window.parts // 3], self.bounds)
        if window.span is not None:
            # The radius has a kink where a window first meets an end of the data.
            count = window.neighbours(len(sample))
            edges = np.append(edges, (sample.x[[0, -count]] + sample.x[[count - 1, -1]]) / 2)

        return Interpolant.build(
            lambda at, radius: self.exact(at, derivative, radius),
            lambda at: window.radius(sample, at),
            np.unique(edges),
            sample.distinct,
            self._rough_sigma() if self.likelihood.family.has_dispersion else 1.0,
            # A fit that needs many blocks is rough enough to hide errors between the trial points.
            TOLERANCE * min(1, 64 / window.parts) ** 0.5,
            window.span is None and window.profile is None,
        )

    def _rough_sigma(self) -> float:
        sample, rows = self.sample, slice(None, None, len(self.sample) // 48)
        pilot = self.exact(sample.x[rows])[0]
        squares = self.fitting_weights[rows] * self.likelihood.squares(sample.y[rows], pilot)
        return math.sqrt(squares.mean() + 1e-12 * np.var(pilot) * sample.weights[0])

    @property
    def fitting_weights(self) -> np.ndarray:
        return self.sample.weights_under(self.robustness)

    def smooth(self, at: np.ndarray, columns: np.ndarray, derivative: int = 0, scaled: bool = False) -> np.ndarray:
        """l(x) times `columns`, which have a row for each node. If `scaled`, they are in units of its sd."""
        result = np.empty((len(at), columns.shape[1]))
        for rows, reached, dense in self.blocks(at, derivative, scaled):
            result[rows] = dense @ columns[reached]
        return result

    def matrix(self, at: np.ndarray) -> np.ndarray:
        """l(x) for each point, over the sorted rows. Outside least squares it acts on the working responses."""
        ties = CondensedRows.of(replace(self.sample, weights=self.fitting_weights), self.sample.firsts)
        result = np.zeros((len(at), len(ties.x)))
        for rows, reached, dense in replace(self, nodes=ties, noise=None).blocks(at, 0, False):
            result[(rows, reached) if at.ndim == 1 else np.ix_(rows, reached)] = dense
        return self.sample.repeat(result / ties.weights) * self.fitting_weights

    def blocks(self, at: np.ndarray, derivative: int, scaled: bool) -> Iterator[tuple[Any, Any, np.ndarray]]:
        """Some of the points, the nodes that their windows reach, and l(x) for those as a full matrix."""
        for one in self.weights(at, derivative) if at.ndim > 1 else ():
            reached, places = np.unique(one.nodes, return_inverse=True)
            dense = np.zeros((len(one.l), len(reached)))
            places = np.broadcast_to(places.reshape(one.nodes.shape), one.l.shape)
            np.put_along_axis(dense, places, one.scaled() if scaled else one.l, 1)
            yield one.targets, reached, dense
        for rows in slices(len(at), CELLS_AT_ONCE // 256) if at.ndim == 1 else ():
            found = list(self.weights(at[rows], derivative))
            low, high = min(one.nodes.min() for one in found), max(one.nodes.max() for one in found) + 1
            dense = np.zeros((len(at[rows]), high - low))
            starts = np.arange(len(dense)) * (high - low) - low
            for one in found:
                dense.ravel()[starts[one.targets, None] + one.nodes] = one.scaled() if scaled else one.l
            yield rows, slice(low, high), dense
