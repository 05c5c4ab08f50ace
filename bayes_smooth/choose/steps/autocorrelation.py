"""Errors that are alike in rows that are neighbours along a predictor, or that are replicates at one value of it."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.linearised import Linearised
from bayes_smooth.choose.orderings import are_widespread, cell_residuals, is_noise_free, periodograms, possible_orders
from bayes_smooth.choose.periodogram import Periodogram, Verdict, expected_widening, verdict
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import (
    Rivals,
    SharedErrors,
    is_beyond_doubt,
    knots_to_follow,
    log_odds_of_sharing,
)
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.waves import WAVE
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.cells import Cells
from bayes_smooth.data.schema import Schema
from bayes_smooth.data.series import series_along
from bayes_smooth.formula.expression import Expression
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.nearby import mode_near

# Correlated errors are modelled if that is expected to widen the band by this share.
WORTH_WIDENING = 0.09
# Another family is linearised about each fit in turn. In sds of a row's noise, no mean moves by more than the longest
# step at a time. The fit has settled when they typically move by less than the next, and will do at the last.
_MOST_LINEARISATIONS, _LONGEST_STEP, _SETTLED_STEP, _TOLERATED_STEP = 12, 2.0, 0.01, 0.1
_FOR_ROW_ORDER = '(1|group) if the rows come in groups, or else ar="time", where time is a column with their order'


class Correlated(NamedTuple):
    """The `cells` along which errors are correlated, and the rough `verdict` on how.

    A correlation that `is_widespread` cannot be the work of one feature of the curve.
    """

    cells: Cells
    verdict: Verdict
    is_widespread: bool


class Autocorrelation(Step):
    """The errors become AR(1) plus white noise. The posterior averages over several such models, and independence."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        return (
            (settings.is_noise_open or bool(schema.serial))
            and schema.family.is_simple
            and not schema.family.has_heavy_tails
        )

    def detect(self, choice: Choice) -> Correlated | None:
        """Stated AR(1) errors that have been fitted already are replaced only if they clearly have white noise too."""
        if choice.serial is not None:
            is_open = choice.settings.is_noise_open and choice.noise is None
            found = _most_correlated(_unwhitened(choice), is_stated=False) if is_open else None
            return found if found and _has_white_noise(found.verdict) else None
        mode, is_stated = choice.mode, bool(stated := choice.rows.schema.serial)
        # Where outcomes are predicted perfectly, the residuals are the prior's and not the noise's.
        if mode.is_walled:
            if is_stated:
                raise SmoothError("Some outcomes are predicted perfectly, so ar has no errors to model. Leave it out.")
            return None
        found = _most_correlated(choice, is_stated)
        if is_stated and found is None:
            raise SmoothError(
                f"ar needs more distinct values of {stated[0]}, and each series must lie within one level of the "
                f'largest factor. Name the factor whose levels have a series each, as in ar="{stated[0]}|g", or leave '
                "ar out."
            )
        # Outside least squares the price is a normal posterior, which is paid only on good evidence.
        is_worth = found and (choice.model.family.is_least_squares or is_stated or found.verdict.independence < 0.25)
        return found if is_worth else None

    def amend(self, choice: Choice, evidence: Correlated) -> Choice:
        choice = _large_enough(_unwhitened(choice), evidence)
        fitter = partial(_shared, Rivals.of(evidence.cells, evidence.verdict, not choice.rows.schema.serial))
        if choice.model.family.is_least_squares:
            return choice.fitted_by(fitter)
        return _iterated(replace(choice, linearised=Linearised(choice.rows, choice.mode.shape), fitters=(fitter,)))

    def settled(self, amended: Choice, evidence: Correlated, without: Callable[[], Choice]) -> Choice:
        """A curve with a finer basis or a sharp feature may explain the same residuals, with independent errors."""
        errors = amended.unadapted.serial
        assert isinstance(errors, SharedErrors)
        is_stated = bool(amended.rows.schema.serial)
        if amended.linearised is not None:
            # The likelihoods of working rows and of the rows themselves cannot be compared.
            amended = _iterated(amended)
            is_sound = _is_sound(amended)
            if is_stated or (is_sound and evidence.is_widespread):
                return amended
            plain = without()
            return amended if is_sound and not plain.profiles else plain
        if is_stated or (evidence.is_widespread and is_beyond_doubt(evidence.verdict)):
            return amended
        plain = without()
        if not plain.profiles and (plain.sizes, plain.placements) == (amended.sizes, amended.placements):
            return amended
        misfit = plain.unadapted.mode.misfit()
        log_odds = log_odds_of_sharing(errors.rivals, errors.log_weights, evidence.verdict, misfit)
        return amended if log_odds + amended.for_profiles - plain.for_profiles > 0 else plain

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """The lag-one correlation in the order of each predictor, and of the rows.

        A curve in that order takes about one degree of freedom's worth of correlation out of the residuals for each of
        its own, and so does a random intercept for its group. That is put back.
        """
        frame, values, edf = residuals.frame, residuals.clipped, residuals.term_edf
        if WAVE in found:
            return
        # The rows of a sample are not neighbours.
        if residuals.follows_correlation or not values.any() or (residuals.model and not residuals.model.is_in_memory):
            return
        formula, total, alike = frame.schema.formula, values @ values, []
        plain = [variable for variable in formula.fixed_variables() if variable.operation == "column"]
        orders: dict[Expression | None, Array] = {variable: variable.evaluate(frame.columns) for variable in plain}
        # Rows that were sorted by the response are alike for that reason alone.
        steps = np.sign(np.diff(frame.response))
        if abs(steps.sum()) < 0.9 * np.count_nonzero(steps):
            orders[None] = np.arange(frame.n, dtype=float)
        for variable, time in orders.items():
            if (series := series_along(frame, time)) is None:
                continue
            pairs, product = len(series.gaps), values[series.earlier] @ values[series.later]
            taken = 1 + sum(edf[effect.label] for effect in formula.random) * pairs / frame.n
            for call in formula.smooths:
                x = call.variables[0].evaluate(frame.columns)
                is_along = np.mean(abs(x[series.later] - x[series.earlier])) < 0.5 * x.std()
                taken += is_along * sum(value for label, value in edf.items() if label.startswith(call.label))
            taken = min(taken, frame.n / 2)
            rho = (frame.n * product / total + taken * (1 - taken / frame.n)) / pairs
            if rho * math.sqrt(pairs) > 2.6 + 0.2 * math.log(len(orders)) and rho > 0.1:
                alike.append((min(round(rho, 6), 0.99), variable is not None, variable.label if variable else ""))
        if alike:
            rho, _, name = max(alike)
            statement = (
                f"Neighbouring residuals in the order of {name or 'the rows'} have a correlation of about {rho:.2f}. "
                "The curve follows such noise, and its band is too narrow."
            )
            remedy = f'ar="{name}"' if name else _FOR_ROW_ORDER
            if residuals.model is None:
                is_enough = name and not residuals.is_noise_open
                remedy = 'noise="auto"' if is_enough else f"{remedy}, with s() in place of lo()"
            yield Finding("autocorrelation", rho > 0.2, statement, remedy)


def worthwhile_verdict(gram: Periodogram, orders: int = 1) -> Verdict | None:
    """None unless a model for the errors would widen the band enough, by a quick guess and then in full."""
    is_worth = expected_widening(gram, orders) > WORTH_WIDENING
    return found if is_worth and (found := verdict(gram, orders)).widening > WORTH_WIDENING else None


def _most_correlated(choice: Choice, is_stated: bool) -> Correlated | None:
    """The order with the strongest evidence. Unless it is stated, it must be worth a model."""
    each, found = periodograms(choice.mode, possible_orders(choice.model)), []
    for cells, gram in each:
        if own := (verdict if is_stated else worthwhile_verdict)(gram, len(each)):
            found.append((own.log_odds, cells, own))
    if not found:
        return None
    _, cells, best = max(found, key=lambda one: one[0])
    residuals = cell_residuals(choice.mode, cells)
    # Within a run of equal outcomes the residuals are smooth too, so counts are never taken to be exact.
    if not is_stated and choice.model.family.has_dispersion and is_noise_free(cells, residuals):
        return None
    return Correlated(cells, best, are_widespread(cells, residuals, np.mean(choice.mode.residuals**2)))


def _has_white_noise(found: Verdict) -> bool:
    return bool(found.weights[1:] @ (found.noises.shares[1:] < 0.85) > 0.9)


def _unwhitened(choice: Choice) -> Choice:
    """Without any stated AR(1) errors."""
    return (
        choice
        if choice.serial is None
        else replace(choice, mode=best_mode(choice.serial.plain), serial=None, fitters=())
    )


def _large_enough(choice: Choice, evidence: Correlated) -> Choice:
    """A basis that is too small for the signal would leave it to the noise, and then seem large enough."""
    model, key = choice.model, evidence.cells.ordering.key
    sizes, larger = choice.sizes, dict(choice.sizes)
    for label, position in model.positions.items():
        if position in sizes and model.layout.term(label).names == (key,) and not model.sizes[position].myopic:
            larger[position] = knots_to_follow(evidence.verdict, sizes[position], model.sizes[position].most)
    return choice if larger == sizes else choice.resized(larger)


def _shared(rivals: Rivals, choice: Choice) -> Choice:
    is_refitted = isinstance(before := choice.serial, SharedErrors) and before.rivals is rivals
    errors = cast(SharedErrors, before).for_rows(choice.model) if is_refitted else SharedErrors(rivals, choice.model)
    errors = errors if choice.settings.is_bayes else errors.polished(choice.settings.noise_criterion)
    return replace(choice, mode=errors.mode, serial=errors)


def _iterated(choice: Choice) -> Choice:
    """Fisher scoring on the estimating equations, from the choice's present fit, for as long as the steps shrink."""
    about, sizes = choice.mode.coefficients, list[float]()
    for _ in range(_MOST_LINEARISATIONS):
        assert choice.linearised is not None
        linearised, model = choice.linearised.about(choice.serial.plain if choice.serial else choice.model, about)
        moved = replace(choice, rows=model.rows, mode=mode_near(choice.mode, model), linearised=linearised, fitters=())
        choice, frame = moved.fitted_by(*choice.fitters), model.frame
        step = choice.mode.coefficients - about
        moves = model.layout.times(frame.columns, frame.n, step) ** 2 * frame.weights / choice.mode.dispersion()
        sizes.append(typical := math.sqrt(moves.mean()))
        if typical < _SETTLED_STEP or len(sizes) - np.argmin(sizes) > 4:
            break
        about = about + step * min(1, _LONGEST_STEP / math.sqrt(moves.max()))
    return replace(choice, linearised=replace(linearised, converged=typical < _TOLERATED_STEP))


def _is_sound(choice: Choice) -> bool:
    """Whether a linearised fit has converged, and not by sending the mean to zero through a run of zeros."""
    assert choice.linearised is not None
    weights = choice.rows.sample.weights
    return choice.linearised.converged and bool(np.quantile(weights, 0.05) > 1e-8 * weights.max())
