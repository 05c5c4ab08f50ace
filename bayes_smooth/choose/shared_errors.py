"""A model whose errors are shared by nearby rows, under each of a few rival accounts of that sharing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.choose.correlation import SummedModel
from bayes_smooth.choose.periodogram import Verdict
from bayes_smooth.choose.rival_fits import RIDGE, RivalFits, RivalSums, one_spectrum
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.data.cells import CellFilter, Cells, CellWhitener, Sharing
from bayes_smooth.data.frame import Frame
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.nearby import mode_near
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.modes.spectrum import has_spectrum

INDEPENDENCE = Sharing(0.0, 0.0)
# A rival with less posterior weight is left out of the average.
LEAST_WEIGHT = 0.003


class Rivals(NamedTuple):
    """Accounts of the errors in some `cells`, from the least alike to the most.

    With its exact log marginal likelihood added, each of the `log_priors` is that rival's log posterior weight.
    """

    cells: Cells
    sharings: tuple[Sharing, ...]
    log_priors: Array

    @classmethod
    def of(cls, cells: Cells, verdict: Verdict, may_be_independent: bool) -> "Rivals":
        """Independence, and even quantiles of the rough posterior over the rest, for importance sampling."""
        noises, count = verdict.noises, 7 if len(cells.counts) < 1000 else 4
        order = 1 + noises.spectra[1:, 0].argsort(kind="stable")
        total = (verdict.weights[order] + 1e-300).cumsum()
        chosen, repeats = np.unique(
            total.searchsorted((np.arange(count) + 0.5) / count * total[-1]), return_counts=True
        )
        chosen, weights = order[chosen], repeats / count * total[-1]
        sharings = [Sharing(float(noises.shares[at]), cells.length_for(noises.correlations[at])) for at in chosen]
        if may_be_independent and not is_beyond_doubt(verdict):
            chosen, weights, sharings = (
                np.append(0, chosen),
                np.append(verdict.independence, weights),
                [INDEPENDENCE, *sharings],
            )
        # Whichever signal the verdict prefers, a rival's weight is corrected by how its exact likelihood differs.
        log_priors = np.log(weights) - verdict.log_likelihoods[chosen]
        level = np.logaddexp.reduce(verdict.log_likelihoods + noises.log_priors)
        return cls(cells, tuple(sharings), log_priors + level)


def knots_to_follow(verdict: Verdict, knots: int, most: int) -> int:
    """So many `knots`, doubled until they can follow the signal that the verdict found, or reach the `most`."""
    while knots < min(2 * verdict.cycles, most):
        knots *= 2
    return knots


def is_beyond_doubt(verdict: Verdict) -> bool:
    """Whether the verdict rules out independent errors."""
    return verdict.independence < 1e-6


def log_odds_of_sharing(rivals: Rivals, log_weights: Array, verdict: Verdict, plain_misfit: float) -> float:
    """For the rivals that are not independence, against independent errors on a basis with this misfit."""
    alike = [log for log, sharing in zip(log_weights, rivals.sharings, strict=True) if sharing.share]
    return np.logaddexp.reduce(alike) - (verdict.noises.log_priors[0] - plain_misfit / 2)


@dataclass(frozen=True)
class SharedErrors:
    """`plain` is the model with independent errors. The number that sets the correlation is a rival's place.

    `earlier` are the same rivals' modes for rows that differ only a little.
    """

    rivals: Rivals
    plain: Model
    earlier: tuple[Mode, ...] = ()

    @property
    def cells(self) -> Cells:
        return self.rivals.cells

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The fit by REML under each rival. Its search sets out from an earlier fit, or from its neighbour's."""
        found: list[Mode] = []
        for at, model in enumerate(map(self._summary, sharings := self.rivals.sharings)):
            has_neighbour = at and INDEPENDENCE not in sharings[at - 1 : at + 1]
            near = self.earlier[at] if self.earlier else found[-1] if has_neighbour else None
            found.append(best_mode(model) if near is None else mode_near(near, model))
        return tuple(found)

    def for_rows(self, plain: Model) -> "SharedErrors":
        """The same rivals, for rows that differ only a little."""
        return SharedErrors(self.rivals, plain, vars(self).get("modes", ()))

    @cached_property
    def fits(self) -> RivalFits | None:
        """What `modes` would find, all at once. It needs one free λ, and no fit that is too close."""
        plain, (design, residuals) = self.plain, self._means
        if not (has_spectrum(plain) and plain.layout.owners[0].is_free and plain.n > plain.layout.unpenalized.sum()):
            return None
        gram, cross, total, centre = plain.sums
        own = Sums(gram.corner, cross[None], np.full((1, 1), total), centre[None])  # type: ignore[arg-type]
        sums = RivalSums.of(self.cells, [self.rivals.sharings], design.dense().raw, residuals[None], own)
        try:
            found = RivalFits.of(sums, plain.layout.penalty.diagonals, plain.n)
        except np.linalg.LinAlgError:
            return None
        return None if found.is_too_close.any() else found

    @cached_property
    def log_weights(self) -> Array:
        """Each rival's log prior and restricted likelihood."""
        if self.fits is None:
            return self.rivals.log_priors - np.array([mode.misfit() for mode in self.modes]) / 2
        return self.rivals.log_priors - self.fits.misfits / 2 + self.plain.log_jacobian(restricted=False)

    @property
    def weights(self) -> Array:
        return shares_of(self.log_weights)

    @cached_property
    def estimate(self) -> int:
        """The posterior median."""
        return self.quantile(0.5)

    def quantile(self, share: float) -> int:
        """The place of the rival at this share of the posterior."""
        return int(self.weights.cumsum().searchsorted(share))

    @property
    def mode(self) -> Mode:
        """The fit under the `estimate`, on rows that are whitened if they are in memory."""
        mode, plain = self._mode_at(self.estimate), self.plain
        model = replace(mode.model, has_correlated_residuals=self.cells.are_bins)
        if plain.is_in_memory and mode.model is not plain:
            frame = self.frame_at(self.estimate)
            whitened = {"rows": frame, "sample": Batch(frame, plain.layout), "sums": model.sums, "is_diagonal": False}
            model = replace(plain, **whitened, has_correlated_residuals=self.cells.are_bins)  # type: ignore[arg-type]
        return replace(mode, model=model)

    def nodes(self) -> tuple[Array, list[Model], Array]:
        """The rivals that have some weight: their places, their models and their log priors."""
        kept = np.flatnonzero(self.weights > LEAST_WEIGHT)
        return kept.astype(float), [self.modes[at].model for at in kept], self.rivals.log_priors[kept]

    def sharing(self, place: Any) -> Sharing:
        return self.rivals.sharings[round(place)]

    def rho(self, places: Any) -> Array:
        """The correlation of the nearest rows. Under a stated `ar`, that of the common part across one unit of time."""
        is_stated, sharings = bool(self.plain.rows.schema.serial), self.rivals.sharings
        each = [one.correlation(1.0) if is_stated else one.between_nearest_rows(self.cells) for one in sharings]
        return np.array(each)[np.round(places).astype(int)]

    def frame_at(self, place: Any) -> Frame:
        """The rows, with their response whitened as one rival has it."""
        return self._whitened(self.sharing(place))

    def correlated(self, place: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Errors of unit variance as one rival has them, with the rows along the last axis."""
        return CellFilter(self.cells, self.sharing(place)).drawn(self._places, shape, rng)

    def polished(self, criterion: str) -> "SharedErrors":
        """With the one rival that a criterion prefers, from a search that starts at the `estimate`."""
        from scipy.optimize import minimize
        from scipy.special import expit, logit

        start = self.sharing(self.estimate)
        if start == INDEPENDENCE:
            return SharedErrors(Rivals(self.cells, (start,), np.zeros(1)), self.plain)

        def sharing(position: Array) -> Sharing:
            return Sharing(float(expit(position[0])), float(unit * np.exp(position[1])))

        def misfit(position: Array) -> float:
            return mode_near(known, self._summary(sharing(position))).misfit(criterion)

        unit, known = start.length or self.cells.length_for(0.05), self._mode_at(self.estimate)
        # A curve through every row leaves only rounding error to choose by, and each of its fits is slow.
        most = 120 if known.converged and known.edf < self.plain.n - 2 else 1
        first = np.array([np.clip(logit(start.share), -12, 12), 0.0])
        options = {"initial_simplex": first - np.eye(3, 2) / 2, "xatol": 1e-2, "fatol": 1e-3, "maxfev": most}
        best = minimize(misfit, first, method="Nelder-Mead", bounds=[(-14, 14), (-3, 3)], options=options).x
        return SharedErrors(Rivals(self.cells, (sharing(best),), np.zeros(1)), self.plain)

    def _mode_at(self, place: int) -> Mode:
        if self.fits is None:
            return self.modes[place]
        if (sharing := self.sharing(place)) == INDEPENDENCE:
            return best_mode(self.plain)
        sums = self.fits.sums.row(place)
        model = self._model(sharing, sums._replace(gram=Arrow(sums.gram)), self.fits.sums.whitening[place])  # type: ignore[arg-type]
        return SpectrumMode(model, one_spectrum(self.fits.spectrum, place))

    def _whitened(self, sharing: Sharing) -> Frame:
        frame = self.plain.frame
        return frame.whitened(CellWhitener(CellFilter(self.cells, sharing), self._places, np.sqrt(frame.weights)))

    def _summary(self, sharing: Sharing) -> Model:
        """The sums within the cells, plus those of their whitened means."""
        plain, (design, residuals), whiten = self.plain, self._means, CellFilter(self.cells, sharing)
        if sharing == INDEPENDENCE:
            return plain
        columns = np.column_stack(
            [design.raw, residuals] if design.level is None else [design.raw, design.values, residuals]
        )
        columns, width = whiten.apply(columns), design.width
        design = design._replace(raw=columns[:, :width], values=None if design.level is None else columns[:, width:-1])
        sums = design.sums(columns[:, -1], np.ones(len(columns)), plain.sums.centre)
        if self.cells.has_ties:
            sums = sums.plus(self._within.mapped(lambda part: part * whiten.own_precision))
        sums = sums._replace(gram=sums.gram.plus_diagonal(RIDGE * sums.gram.diagonal()))
        return self._model(sharing, sums, float(self.cells.counts @ whiten.log_jacobians))

    def _model(self, sharing: Sharing, sums: Sums, whitening: float) -> Model:
        plain = self.plain
        whole: Callable[[], Model] = partial(_whole, self, sharing) if plain.is_in_memory else lambda: plain
        return SummedModel.of(plain, sums, whole, whitening)

    @cached_property
    def _places(self) -> Array:
        return self.cells.of_rows(self.plain.frame)

    @cached_property
    def _means(self) -> tuple[Design, Array]:
        """Each cell's mean row of the design, and its mean residual from the sums' centre, times the root weights."""
        cells, sample = self.cells, self.plain.sample
        # A row's bin follows from the row alone, so those sums need no design of all the rows at once.
        summed = self.plain.summed_in_pieces if cells.are_bins else self.plain.summed
        raw, residuals, values = summed(partial(_cell_sums, cells, self.plain.sums.centre))
        design = Design(raw @ self.plain.layout.transform / cells.counts[:, None])
        if values is not None:
            level = np.zeros(len(raw), np.intp)
            level[self._places] = sample.design.level
            design = design._replace(level=level, values=values / cells.counts[:, None], levels=sample.design.levels)
        return design, residuals / cells.counts

    @cached_property
    def _within(self) -> Sums:
        design, residuals = self._means
        between = design.sums(residuals, self.cells.counts, self.plain.sums.centre)
        within = self.plain.sums.plus(between.mapped(np.negative))
        return within._replace(total=self.plain.sums.floored(within.total))


def _cell_sums(cells: Cells, centre: Array, batch: Batch) -> tuple[Array, Array, Array | None]:
    places, roots, count, design = cells.of_rows(batch.frame), np.sqrt(batch.weights), len(cells.counts), batch.design
    values = None if design.level is None else sum_by(places, design.values * roots[:, None], count)
    return design.raw_sums_by(places, count, roots), sum_by(places, batch.residuals(centre) * roots, count), values


def _whole(errors: SharedErrors, sharing: Sharing) -> Model:
    """The whitened rows, for sums over their residuals, which need no design."""
    frame = errors._whitened(sharing)
    return replace(errors.plain, rows=frame, sample=Batch(frame, errors.plain.layout))
