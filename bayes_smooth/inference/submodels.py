"""Tests whose null is the fitted model less some of its columns, so that the fit's own sums serve for all of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.inference.directions import directions, eased_step, is_exact_fit, tested_precision
from bayes_smooth.inference.ratio import Projections, p_value
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.search import search_range
from bayes_smooth.terms.layout import Layout

# The other λ are chosen again if their terms would take up more than this share of what the tested columns explain.
_OVERLAP = 0.1
# A fall in deviance beyond this is overwhelming, whether a score, a quadratic or the likelihood measures it.
_OVERWHELMING = 200


class Dropped(NamedTuple):
    """The `columns` that a null lacks, after the parametric ones have been turned by the orthogonal matrix `turn`."""

    columns: Array
    turn: Array | None = None


def may_hold_weights(model: Model) -> bool:
    """Whether the weights of a fit may be held while its terms are tested.

    With so many rows, they owe next to nothing to the chance wiggles of a tested term.
    """
    return model.n > max(thresholds.HELD_WEIGHTS, thresholds.HELD_WEIGHTS_PER_COEFFICIENT * model.layout.penalty.size)


@dataclass(frozen=True)
class Submodels:
    """The models within that of `mode`. Outside least squares, its last working problem stands for the likelihood."""

    mode: Mode

    def p_value(self, dropped: Dropped) -> float | None:
        """Of the `dropped` columns; or None if the sums cannot stand for the rows, and the null must be fitted."""
        mode, model, tested = self.mode, self.mode.model, dropped.columns
        if isinstance(mode, LaplaceMode) and (mode.is_walled or not may_hold_weights(model)):
            return None
        turn = dropped.turn
        sums = self._sums if turn is None else self._sums.turned(np.arange(len(turn)), turn)
        fitted = _times(self._fitted.coefficients, turn)
        layout = _without(model.layout, tested)
        own = [model.layout.penalty_labels.index(label) for label in layout.penalty_labels]
        dof = model.n - int(layout.unpenalized.sum()) if model.family.has_dispersion else None
        null = Restricted.at(_held_at_zero(sums, tested), layout.penalty, dof, mode.log_lam[own])
        if dof is not None and (null.sums.is_cancelled(null.rss) or is_exact_fit(model, null.rss)):
            return None
        if own and (
            layout.penalty.correlated or not (may_hold_weights(model) and self._is_apart(null, sums, fitted, tested))
        ):
            low, high, middle = (bound[own] for bound in self._search_range)
            null = null.leap(low, high).optima(low, high, middle, 1e-2)[0][0]

        coefficients = _spread(null.coefficients, tested)
        scores = (sums.cross - sums.gram.times(coefficients - sums.centre)) * tested
        precision = tested_precision(model, dict(zip(layout.penalty_labels, null.position, strict=True)))
        half, energy = directions(sums.gram, scores, precision, tested)
        if isinstance(mode, LaplaceMode) and energy.any():
            step = eased_step(sums.gram, scores, precision, tested)[0]
            ends = np.array([coefficients, coefficients + step])
            promised = sums.at(ends) @ [1, -1]
            share = _fall_in_deviance(mode, _times(ends, None if turn is None else turn.T)) / promised
            if not (0.9 < share < 1.15 or (share > 0.25 and min(share, 1) * promised > _OVERWHELMING + len(half))):
                return None
            energy *= min(share, 1)
        return p_value(Projections(half, energy, null.rss, dof))

    @cached_property
    def _sums(self) -> Sums:
        return self.mode.working_sums

    @cached_property
    def _fitted(self) -> Restricted:
        return Restricted.at(self._sums, self.mode.model.layout.penalty, None, self.mode.log_lam)

    @cached_property
    def _search_range(self) -> list[Array]:
        """A λ that `df` has fixed stays where it is."""
        model = self.mode.model
        is_free = [term.is_free for term in model.layout.owners]
        return [np.where(is_free, bound, self.mode.log_lam) for bound in search_range(model)]

    @cached_property
    def _score_variances(self) -> Array:
        """That of each penalized column's score in the fitted model, over the dispersion. It is zero for the others."""
        precision, seen = self._fitted.precision.diagonal, self._sums.gram.diagonal()
        alone = precision * seen / (precision + seen + 1e-300)
        # The difference loses its digits under a vast penalty.
        return np.clip(precision - precision**2 * self._fitted.inverse.diagonal(), 1e-4 * alone, alone)

    def _is_apart(self, null: Restricted, sums: Sums, fitted: Array, tested: Array) -> bool:
        """Whether the scores of the other penalized columns, which settle their λ, barely notice the loss."""
        change = _spread(null.coefficients, tested) - fitted
        pulls, kept = sums.gram.times(change), ~tested & (self._score_variances > 0)
        return bool((pulls[kept] ** 2 / self._score_variances[kept]).sum() <= _OVERLAP * (pulls @ change))


def _fall_in_deviance(mode: LaplaceMode, ends: Array) -> float:
    """From the first row of coefficients in `ends` to the second."""
    rows = mode.likelihood.sample
    before, after = (rows.total_loss(eta, mode.shape) for eta in rows.predictor(ends))
    return 2 * rows.family.dispersion(mode.shape) * (before - after)


def _without(layout: Layout, dropped: Array) -> Layout:
    """Less the `dropped` columns, and the penalties that are left with none."""
    dense = []
    for term in layout.dense:
        if (kept := ~dropped[layout.places[term.label]]).all():
            dense.append(term)
        elif kept.any():
            dense.append(replace(term, transform=term.transform[:, kept], penalties=term.penalties[:0, kept]))
    return Layout(tuple(dense), tuple(term for term in layout.grouped if not dropped[layout.places[term.label]].any()))


def _held_at_zero(sums: Sums, dropped: Array) -> Sums:
    """The sums of the other columns, when the coefficients of the `dropped` ones are zero."""
    centre = sums.centre * ~dropped
    cross = sums.cross - sums.gram.times(centre - sums.centre)
    return Sums(sums.gram.select(~dropped), cross[~dropped], sums.at(centre), centre[~dropped])


def _spread(coefficients: Array, dropped: Array) -> Array:
    """A null's coefficients, with zeros for the columns that it lacks."""
    spread = np.zeros(len(dropped))
    spread[~dropped] = coefficients
    return spread


def _times(vectors: Array, turn: Array | None) -> Array:
    """With their parametric entries, which come first, turned."""
    if turn is None:
        return vectors
    return np.concatenate([vectors[..., : len(turn)] @ turn, vectors[..., len(turn) :]], axis=-1)
