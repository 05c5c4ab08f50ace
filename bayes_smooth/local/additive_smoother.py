"""A backfitted model behind the `Smoother` interface."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.schema import Points
from bayes_smooth.local.additive import additive_model, local_term, quadratic_forms
from bayes_smooth.local.backfitting import Backfit, WorkingEquations, converged_fit, replaced
from bayes_smooth.local.fit import RowFit
from bayes_smooth.local.selection import Search, ladder
from bayes_smooth.local.smoother import DRAWS, LocalSmoother
from bayes_smooth.local.sweeps import FINE, MOST_RUNGS
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.bands import normal
from bayes_smooth.results.coefficients import effect_rows, fixed_effects, terms_table
from bayes_smooth.results.contrasts import curve_design
from bayes_smooth.results.curve_rows import curve_columns, grid_for
from bayes_smooth.results.quantity import PREDICTION, Quantity
from bayes_smooth.results.smoother import check_spline_path


@dataclass(frozen=True)
class AdditiveSmoother(LocalSmoother):
    fit: Backfit

    @property
    def curves(self) -> dict[str, tuple[str, ...]]:
        return curve_columns(self.fit.model.layout)

    @property
    def notes(self) -> tuple[str, ...]:
        floors = [
            f"{term.request.label} has the narrowest window that backfitting tries. Set a smaller one, or use s()."
            for term, window in zip(self.fit.model.terms, self.fit.windows, strict=True)
            if term.request.choice and [window.size] == ladder(term.sample, window)[MOST_RUNGS - 1 : MOST_RUNGS]
        ]
        return (*super().notes, *floors)

    def terms(self) -> dict[str, dict[str, float]]:
        fit = self.fit
        table = terms_table(fit.model.layout, fit.shares, fit.lam, self.sigma)
        for local, window in zip(fit.model.terms, fit.windows, strict=True):
            table[local.request.label] = {"edf": fit.term_edf(local.request.label)} | local.request.describe(window)
        return table

    def coefficients(self, level: float) -> tuple[list[str], Band]:
        return fixed_effects(self.fit.model.layout, lambda label: self.effects(label, level))

    def effects(self, label: str, level: float) -> tuple[list[Any], Band]:
        names, design = effect_rows(self.frame.schema, self.fit.model.layout, label)
        rows = self._padded(design.transposed_matrix().T)
        estimate, se = rows @ self.fit.coefficients, self.sigma * np.linalg.norm(rows @ self._root(False), axis=1)
        return names, normal(estimate, se, level, self.dof(True))

    def mean(self, rows: Points) -> Array:
        eta = self.fit.model.layout.times(rows.columns, rows.count, self.fit.coefficients)
        return self.frame.schema.family.mean(eta + self.frame.schema.offset(rows.columns))

    def estimates(self, rows: Points, quantity: Quantity, corrected: bool) -> tuple[Array, Array]:
        coefficients, root = (self._corrected if corrected else self.fit).coefficients, self._root(corrected)
        if quantity.is_prediction:
            estimate, variance = self._moments(rows, coefficients, root @ root.T)
            return estimate, np.sqrt(variance)
        estimate, sd = joined(
            (x @ coefficients + offset, np.linalg.norm(x @ root, axis=1))
            for x, offset in self._matrices(rows, quantity)
        )
        return estimate, sd

    def error_draws(self, quantity: Quantity, corrected: bool) -> Array:
        root = self._root(corrected)
        return np.random.default_rng(self.seed).standard_normal((DRAWS, len(root))) @ root.T

    def error_rows(self, rows: Points, quantity: Quantity, corrected: bool) -> Design:
        return Design(np.vstack([x for x, _ in self._matrices(rows, quantity)]))

    def noise_points(self, rows: Points) -> Array:
        return self.fit.model.predictors(rows.columns)

    def grid(self, quantity: Quantity) -> Array:
        return grid_for(self.frame.schema, self.fit.model.layout, quantity)

    @one_thread
    def smoother_matrix(self, rows: Points) -> Array:
        solved = np.vstack([x @ self.fit.operator for x, _ in self._matrices(rows, PREDICTION)])
        return self.fit.model.design.dense().times(solved) * self.fit.weights

    def respond(self, rows: Points, y: Array) -> tuple[Array, Array]:
        fit = self.fit
        coefficients = fit.operator @ fit.model.design.transpose_times(fit.weights * (y - fit.model.offset))
        return self._moments(rows, coefficients, fit.sandwich(None))

    @one_thread
    def path(self, term: str | None, along: str | None, values: Array | None) -> dict[str, Array]:
        fit, model = self.fit, self.fit.model
        labels, penalties = [local.request.label for local in model.terms], model.layout.penalty_labels
        if term is None and len(candidates := penalties if along == "lam" else labels) == 1:
            term = candidates[0]
        if term is None:
            raise SmoothError(f"Name the term to follow: {labels + penalties}.")
        if one_of("term with a smoothness", term, labels + penalties) in penalties:
            check_spline_path(along)
            place = np.arange(len(penalties)) == penalties.index(term)
            search = Search(
                lambda lam: converged_fit(model, fit.likelihood, fit.windows, np.where(place, lam, fit.lam), fit), None
            )
            usual = np.clip(fit.lam[place], 1e-100, 1e100) * np.logspace(-4, 4, 17)
            return self.path_table(search, "lam", usual if values is None else values)

        index = labels.index(term)
        local = model.terms[index]
        along, window, unit = local.request.along(fit.windows[index], along)

        def fit_at(size: float) -> Backfit:
            terms = replaced(model.terms, index, local_term(local.request, local.sample, window.resized(size), FINE))
            refined = additive_model(self.frame, model.others, terms)
            return converged_fit(
                refined, fit.likelihood, replaced(fit.windows, index, window.resized(size)), fit.lam, fit
            )

        search = Search(fit_at, None)
        if values is None:
            values = unit * np.unique([*search.descend(ladder(local.sample, window)[:10]), window.size])
        return self.path_table(search, along, values, unit)

    def rivals(self, window_step: float, lam_step: float) -> list[Callable[[], RowFit]]:
        fit, step_to = self.fit, WorkingEquations(self.fit).step
        steps = [window_step * bool(term.request.choice) for term in fit.model.terms]
        steps += [lam_step * term.is_free for term in fit.model.layout.owners]
        moves = [(at, step**side) for at, step in enumerate(steps) if step for side in (-1, 1)]
        return [partial(step_to, fit, at, fit.smoothness[at] * factor) for at, factor in moves]

    @cached_property
    def _corrected(self) -> Backfit:
        return WorkingEquations(self.fit, corrected=True).solve()

    @remembered
    def _root(self, corrected: bool) -> Array:
        """R, where RRᵀ is the coefficients' covariance over σ²."""
        noise = self.noise.factor(self.fit.sample.x) if corrected and self.noise is not None else None
        covariance = (self._corrected if corrected else self.fit).sandwich(noise, prior=True)
        scales = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
        values, vectors = np.linalg.eigh(covariance / scales / scales[:, None])
        # The symmetric root has no arbitrary signs, so draws do not depend on the order of the rows.
        return scales[:, None] * (vectors * np.sqrt(values.clip(min=0))) @ vectors.T

    def _moments(self, rows: Points, coefficients: Array, covariance: Array) -> tuple[Array, Array]:
        """η and its variance."""
        model = self.fit.model
        design = model.design if rows.columns is self.frame.columns else model.layout.design(rows.columns, rows.count)
        eta = design.times(coefficients) + self.frame.schema.offset(rows.columns)
        return eta, np.abs(quadratic_forms(design, covariance))

    def _matrices(self, rows: Points, quantity: Quantity) -> Iterator[tuple[Array, Any]]:
        """A batch of rows at a time, with the offset of a difference."""
        layout = self.fit.model.layout
        for batch in rows.batches(len(self.fit.cross)):
            if quantity.is_prediction:
                yield layout.design(batch.columns, batch.count).transposed_matrix().T, 0.0
            else:
                design, offset = curve_design(self.frame.schema, layout, quantity, batch.columns, batch.count)
                yield self._padded(design.transposed_matrix().T), offset

    def _padded(self, rows: Array) -> Array:
        return np.pad(rows, [(0, 0), (0, len(self.fit.cross) - rows.shape[1])])
