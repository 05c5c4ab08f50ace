"""Curves that share a design and a basis, fitted together by the code that fits one."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, run
from bayes_smooth.curves.marginals import Band, StudentMixture
from bayes_smooth.fitting.fit import Fit
from bayes_smooth.fitting.spline_smoother import SplineSmoother
from bayes_smooth.fitting.treatment import share_for, tests_noise
from bayes_smooth.many.pilots import Pilots, sized_pilots, take
from bayes_smooth.model.design import Design
from bayes_smooth.model.frame import Frame, Points
from bayes_smooth.model.layout import Layout
from bayes_smooth.penalized.adaptive import is_left_open
from bayes_smooth.penalized.spectrum import variance_at
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.exact import exact_posterior, pivot_of
from bayes_smooth.posterior.priors import priors_for
from bayes_smooth.posterior.quadrature import Mixture
from bayes_smooth.posterior.types import log_mean_scale

# A longer curve takes so long that the cost of a call no longer matters.
_MOST_POINTS = 10_000
# The number of values of y that are screened at once, of curves in a posterior, and of components in a step of a band.
_SCREENED, _INTEGRATED, _BANDED = 1 << 18, 256, {"numpy": 1 << 17, "jax": 1 << 18}


@dataclass(frozen=True)
class Batch:
    """Each array of `parts` that belongs to a response has a row for each of `curves`, and `shares` has a column."""

    curves: Array
    frame: Frame
    layout: Layout
    parts: tuple[Mixture, ...]
    shares: Array

    def edf(self) -> Array:
        return self._average([part.spectrum.edf(part.spectrum.shrinkage(part.nodes)) for part in self.parts])

    def sigma(self) -> Array:
        first = self.parts[0]
        return self._average([part.scales for part in self.parts]) * (
            1 if first.plug_in else math.exp(log_mean_scale(first.dof))
        )

    def lam(self) -> Array:
        usual, (term,) = self.parts[0], self.layout.owners
        if usual.prior is None:
            return np.exp(usual.nodes[:, 0]) if term.lam is None else np.full(len(self.curves), term.lam[0])
        return np.exp([self._median_log_lam(row, pivot) for row, pivot in enumerate(pivot_of(usual))])

    def mean(self, points: Points) -> Array:
        # A copy of each part takes its large cached arrays away with it.
        coefficients = np.einsum("pc,pck->ck", self.shares, [replace(part).mean for part in self.parts])
        return self.layout.design(points.columns, points.count).dense().times(coefficients)

    def bands(self, points: Points, level: float, is_prediction: bool, backend: str) -> Iterator[tuple[Array, Band]]:
        """A few curves at a time: their numbers, and their bands with a row for each."""
        columns, first = self.layout.design(points.columns, points.count).dense().raw, self.parts[0]
        noise = 1 / self.frame.schema.mean_weight if is_prediction else None
        counts = np.array([(part.weights > 0).cumsum(1).argmax(1) + 1 for part in self.parts]) * (self.shares > 0)
        if is_compiled := backend == "jax":
            counts[:] = 2 ** np.ceil(np.log2(counts.max(1, keepdims=True).clip(1)))
        size = max(_BANDED[backend] // (max(points.count, 1) * counts.sum(0).max()), 1)
        size = 2 ** math.ceil(math.log2(min(size, len(self.curves)))) if is_compiled else size

        def band_of(rows: Array) -> tuple[Array, Band]:
            # JAX compiles for each shape, so its rows are padded by repeats, and its nodes by weights of zero.
            padded, most = np.resize(rows, size) if is_compiled else rows, counts[:, rows].max(1)
            parts = [_arrays(part, padded, count) for part, count in zip(self.parts, most, strict=True) if count]
            arrays = parts, self.shares[most > 0][:, padded], columns, noise
            if first.plug_in:
                # Student's quantiles, on each curve's own degrees of freedom, are not to be had from JAX.
                mean, se = run(backend, _moments, *arrays)
                band = StudentMixture(np.ones(1), mean[..., None], se[..., None], first.dof[padded], True).band(level)
            else:
                band = run(backend, _band, *arrays, dof=first.dof, level=level)
            return self.curves[rows], Band(*(values[: len(rows)] for values in band))

        order = counts.sum(0).argsort()
        return map(band_of, np.split(order, range(size, len(order), size)))

    def _average(self, values: list[Array]) -> Array:
        each = [np.vecdot(part.weights, own) for part, own in zip(self.parts, values, strict=True)]
        return (self.shares * each).sum(0)

    def _median_log_lam(self, row: int, pivot: int) -> float:
        """The λ of each order of penalty is put in the units that the curve's own `pivot` sets."""
        parts, usual, shares = [], self.parts[0].spectrum.half, self.shares[:, row]
        for part in itertools.compress(self.parts, shares):
            at, count = min(pivot, len(part.spectrum.half) - 1, len(usual) - 1), part.weights[row].nonzero()[0][-1] + 1
            nodes, shift = part.nodes[row, :count], math.log(usual[at] / part.spectrum.half[at])
            if np.count_nonzero(shares) == 1:
                return float(replace(part, spectrum=take(part.spectrum, row), nodes=nodes).log_lam[0] + shift)
            parts.append(replace(part, nodes=nodes + shift, weights=part.weights[row, :count]))
        return float(Blend(tuple(parts), shares[shares > 0]).log_lam[0])


def _arrays(part: Mixture, rows: Array, count: int) -> tuple[Any, ...]:
    """A spectrum, and `count` nodes, weights and scales."""
    places = np.arange(count)
    nodes, weights, scales = (one[rows].take(places, 1, mode="clip") for one in (part.nodes, part.weights, part.scales))
    return take(part.spectrum, rows), nodes, weights * (places < part.nodes.shape[1]), scales


def _marginals(dof: float, parts: list[Any], shares: Array, columns: Array, noise: Any) -> StudentMixture:
    unused: Any = None
    mixtures = (
        Mixture(own, unused, nodes, weights, scales, dof, None, False, 0, 0) for own, nodes, weights, scales in parts
    )
    return Blend(tuple(mixtures), shares).marginals(Design(columns), 0.0, noise)


def _moments(*arrays: Any) -> tuple[Array, Array]:
    return _marginals(math.inf, *arrays).moments()


def _band(*arrays: Any, dof: float, level: float) -> Band:
    return _marginals(dof, *arrays).band(level)


def can_batch(example: Fit) -> bool:
    """Whether other curves with this one's design and keywords can be fitted together."""
    schema, (call,) = example.schema, example.schema.formula.smooths
    is_plain = schema.family.is_linear and not (schema.noise or schema.serial or call.options.get("adaptive"))
    is_searched = isinstance(call.options.get("knots"), str)
    return is_plain and not is_searched and example.method != "nuts" and example.n <= _MOST_POINTS


def batches(example: Fit, y: Array, curves: Array) -> Iterator[Batch]:
    """The rows of `y` fitted as `example` was. Curves that need more than one even penalty and noise are left out."""
    assert isinstance(example.smoother, SplineSmoother)
    frame, method, settings = example.frame, example.method, example.smoother.training.settings
    chosen, size = getattr(settings.method, "priors", {}), max(_SCREENED // frame.n, 1)
    for start in range(0, len(y), size):
        for pilots in sized_pilots(frame, y[start : start + size], curves[start : start + size], share_for(method)):
            is_open = is_left_open(pilots.model, pilots.model.layout.owners[0])
            is_special = np.zeros(len(pilots.curves), bool)
            if tests_noise(frame, method == "bayes", settings):
                is_special |= pilots.is_uneven()
            if method == "bayes" and is_open and not chosen:
                is_special |= pilots.may_be_sharp()
            rows = (~is_special).nonzero()[0]
            if method != "bayes":
                yield from _at_one_lam(pilots.some(rows) if is_special.any() else pilots, method)
                continue
            # Curves of like smoothness need like numbers of nodes.
            rows = rows[pilots.log_lam("reml")[rows].argsort()]
            for first in range(0, len(rows), _INTEGRATED):
                yield _integrated(pilots.some(rows[first : first + _INTEGRATED]), chosen, is_open)


def _at_one_lam(pilots: Pilots, method: str) -> Iterator[Batch]:
    """A curve that passes through every point is left to `smooth`, which warns of it."""
    if not len(pilots.curves):
        return
    layout, log_lam = pilots.model.layout, pilots.log_lam(method)[:, None]
    rows = (pilots.spectrum.edf(pilots.spectrum.shrinkage(log_lam))[:, 0] <= pilots.model.n - 1).nonzero()[0]
    spectrum, log_lam = take(pilots.spectrum, rows), log_lam[rows]
    variance, dof = variance_at(spectrum, log_lam, method)
    rest = np.ones(log_lam.shape), np.sqrt(variance), np.maximum(dof, 1), None, True, 0, 0
    if len(rows):
        part = Mixture(spectrum, layout.penalties[0], log_lam, *rest)
        yield Batch(pilots.curves[rows], pilots.single.frame, layout, (part,), np.ones((1, len(rows))))


def _integrated(pilots: Pilots, chosen: Any, is_open: bool) -> Batch:
    layout = pilots.model.layout
    prior = priors_for(pilots.single, chosen)[0] if layout.has_free_lam else None
    found = exact_posterior(pilots, prior, None, is_open, 0, 0)
    parts, shares = (
        (found.parts, found.shares) if isinstance(found, Blend) else ((found,), np.ones((1, len(found.nodes))))
    )
    return Batch(pilots.curves, pilots.single.frame, layout, parts, shares)
