"""The REML fit, on a basis that has been grown until it no longer limits the curve."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.layout import Term
from bayes_smooth.model.mixed import MixedModel, build_model
from bayes_smooth.model.sources import Spline, Tensor
from bayes_smooth.penalized import selection
from bayes_smooth.penalized.separation import likelihood_of
from bayes_smooth.penalized.solution import Solution
from bayes_smooth.penalized.spectrum import Spectrum, best_log_lam, score, spectrum_of


@dataclass(frozen=True)
class Pilot:
    """A model with its REML fit, which is worked out only if it is needed. Every method starts from one.

    A model with a `spectrum` is solved through that, and any other has a `solution`.
    """

    model: MixedModel
    spectrum: Spectrum | None
    backend: str

    @cached_property
    def likelihood(self) -> tuple[Any, int]:
        """The likelihood (None for least squares), and the number of separated rows."""
        return (None, 0) if self.model.family.is_linear else likelihood_of(self.model)

    @cached_property
    def solution(self) -> Solution:
        import scipy.linalg  # noqa: F401 (loaded now, so that its BLAS is held to one thread too)

        with one_thread:
            return selection.by_reml(self.model, self.likelihood[0])

    def log_lam(self, criterion: str) -> float:
        """The one λ of a spectrum."""
        return self._reml_log_lam if criterion == "reml" else self._chosen(criterion)

    @cached_property
    def _reml_log_lam(self) -> float:
        return self._chosen("reml")

    def _chosen(self, criterion: str) -> float:
        spectrum, (term,) = self.spectrum, self.model.layout.owners
        assert spectrum is not None
        selection.residual_dof(self.model)
        if term.lam is None and term.df is None:
            return best_log_lam(self.model, spectrum, criterion, self.backend)
        low, high = spectrum.grid()[[0, -1]]
        if term.lam is not None:
            return min(max(math.log(max(term.lam[0], 1e-300)), low - 10), high + 20)
        others = len(spectrum.seen) - term.penalties.shape[1]
        return selection.log_lam_for_df(
            term, lambda log_lam: spectrum.edf(spectrum.shrinkage(np.array([log_lam])))[0] - others, low - 10, high
        )

    def score(self, criterion: str) -> float:
        """n times the criterion at its own optimum."""
        if self.spectrum is None:
            return self.model.n * selection.by_criterion(self.solution, criterion).score(criterion)
        return self.model.n * float(score(self.spectrum, np.array([self.log_lam(criterion)]), 1.0, criterion)[0])

    def edf(self, term: Term) -> float:
        if self.spectrum is None:
            return float(self.solution.influence.edf[self.model.layout.places[term.label]].sum())
        total = self.spectrum.edf(self.spectrum.shrinkage(np.array([self._reml_log_lam])))[0]
        return float(total) - len(self.spectrum.seen) + term.penalties.shape[1]

    @cached_property
    def residuals(self) -> Array:
        """Pearson's."""
        if self.spectrum is None:
            return self.solution.pearson
        spectrum, frame = self.spectrum, self.model.frame
        rotated = spectrum.variances(np.array([self._reml_log_lam]))[0] * spectrum.seen * spectrum.target
        residuals = frame.response - self.model.predictor(spectrum.coefficients(rotated))
        return residuals if frame.used.weights is None else residuals * np.sqrt(frame.used.weights)


def sized(frame: Frame, share: float, backend: str) -> Pilot:
    """`share` and `backend` are as in `build_model`."""

    def pilot(sizes: dict[int, int]) -> Pilot:
        model = build_model(frame, sizes, share, backend)
        return Pilot(model, spectrum_of(model, backend), backend)

    best = pilot({})
    for position in [position for position, size in best.model.sizes.items() if size.myopic]:
        # Ruppert (2002): double the knots until GCV falls by less than 2%, and keep the better of the last two.
        while (size := best.model.sizes[position]).now < size.most:
            larger = pilot(_now(best) | {position: 2 * size.now})
            ratio = larger.score("gcv") / best.score("gcv")
            best = larger if ratio < 1 else best
            if ratio > 0.98:
                break
    # A basis that is far too small can stay useless for several doublings, so the search outlasts a failed one.
    latest = best
    while growing := _limited(latest):
        latest = pilot(_now(latest) | growing)
        if latest.score("reml") < best.score("reml") - 2:
            best = latest
    return best


def _now(pilot: Pilot) -> dict[int, int]:
    return {position: size.now for position, size in pilot.model.sizes.items()}


def _limited(pilot: Pilot) -> dict[int, int]:
    """A larger size for each smooth that uses most of its basis, or leaves a pattern in the residuals."""
    model, larger = pilot.model, {}
    for term in model.layout.dense if model.sizes else ():
        position = model.positions.get(term.label, -1)
        size = model.sizes.get(position)
        if (
            size is not None
            and size.now < size.most
            and not size.myopic
            and term.df is None
            and is_limited(pilot, term)
        ):
            is_tensor = isinstance(term.source, Tensor)
            larger[position] = min(size.most, math.ceil(1.4 * size.now) + 2 if is_tensor else 2 * size.now)
    return larger


def is_limited(pilot: Pilot, term: Term) -> bool:
    crowded = pilot.edf(term) > (0.5 if isinstance(term.source, Spline) else 0.4) * term.penalties.shape[1]
    return crowded or leftover_pattern(pilot, term) > 3


def leftover_pattern(pilot: Pilot, term: Term) -> float:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    """
    frame, source = pilot.model.frame, term.source
    residuals = pilot.residuals if term.by is None else pilot.residuals * np.sign(term.multiplier(frame.columns))
    if isinstance(source, Spline):
        splines = source.basis.splines
        depth = min(8, 2 * math.ceil(math.log2(frame.n / splines.size + 2) / 2))
        interval, t = splines.locate(source.variables[0].evaluate(frame.columns))
        cell = (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)
        count = (len(splines.breaks) - 1) << depth
    else:
        cell, depth = _nested_cells([variable.evaluate(frame.columns) for variable in source.variables]), 8
        count = 1 << 12
    residuals = residuals / (abs(residuals).max() + 1e-300)
    squares = residuals * residuals
    sums = np.array([np.bincount(cell, values, count) for values in (residuals, squares, squares * squares)])
    clearest = -math.inf
    for _ in range(depth // 2):
        (first, second, _), (_, total, fourth) = np.einsum("ij,ij->i", sums, sums), sums.sum(1)
        clearest = max(clearest, (first - total) / math.sqrt(2 * max(second - fourth, 0) + 1e-12))
        sums = sums.reshape(3, -1, 4) @ np.ones(4)
    return clearest


def _nested_cells(variables: list[Array]) -> Array:
    """Twelve halvings of the space, by each variable's distinct values in turn."""
    shares = []
    for values in variables:
        distinct, ranks = np.unique(values, return_inverse=True)
        shares.append((ranks + 0.5) / len(distinct))
    cell = np.zeros(len(variables[0]), np.intp)
    for halving in range(12):
        turn, which = divmod(halving, len(shares))
        cell = 2 * cell + (shares[which] * 2 ** (turn + 1)).astype(np.intp) % 2
    return cell
