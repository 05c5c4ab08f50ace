"""The REML fits of many responses on one design, and the screens that send a few of them to be fitted alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import global_minima
from bayes_smooth.model.design import Design
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.mixed import MixedModel, build_model
from bayes_smooth.penalized.adaptive import is_promising
from bayes_smooth.penalized.noise import FEWEST_ROWS, noise_tests
from bayes_smooth.penalized.pilot import Pilot
from bayes_smooth.penalized.sizing import is_limited, next_sizes
from bayes_smooth.penalized.spectrum import CLOSEST_FIT, Spectrum, leave_one_out, score, spectrum_of, variance_at


def take(spectrum: Spectrum, chosen: Any) -> Spectrum:
    """The spectrum of some of the responses."""
    return spectrum._replace(
        **{name: getattr(spectrum, name)[chosen] for name in ("target", "energy", "floor", "centre")}
    )


@dataclass(frozen=True, kw_only=True)
class Pilots(Pilot):
    """The model's response and sums have a row for each of `curves`. `single` is the same model with one response."""

    spectrum: Spectrum
    single: MixedModel
    curves: Array
    known_log_lam: Any = None

    def some(self, chosen: Any) -> "Pilots":
        """The chosen responses, which keep their λ by REML."""
        frame, sums = self.model.frame, self.model.sums
        sums = sums._replace(cross=sums.cross[chosen], total=sums.total[chosen], centre=sums.centre[chosen])
        model = replace(self.model, frame=replace(frame, response=frame.response[chosen]), sums=sums)
        spectrum, log_lam = take(self.spectrum, chosen), self.log_lam("reml")[chosen]
        return replace(self, model=model, spectrum=spectrum, curves=self.curves[chosen], known_log_lam=log_lam)

    def _chosen(self, criterion: str) -> Any:
        if criterion == "reml" and self.known_log_lam is not None:
            return self.known_log_lam
        if not self.model.layout.has_free_lam:
            return np.full(len(self.curves), super()._chosen(criterion))
        dispersion = variance_at(self.spectrum, self.reml_log_lam, "cp")[0] if criterion == "cp" else None

        def objective(chosen: Any, log_lam: Array) -> Array:
            if criterion == "cv":
                part = self.some(chosen)
                return leave_one_out(part.model, part.spectrum, log_lam)
            return score(take(self.spectrum, chosen), log_lam, dispersion is None or dispersion[chosen], criterion)

        return global_minima(objective, self.spectrum.grid())

    def is_uneven(self) -> Array:
        frame, found = self.model.frame, np.zeros(len(self.curves), bool)
        tests = noise_tests(frame.schema.formula, frame.columns, self.residuals) if frame.n >= FEWEST_ROWS else ()
        return next((verdicts for _, verdicts in tests), found)

    def may_be_sharp(self) -> Array:
        (term,) = self.model.layout.owners
        size = max((1 << 16) // term.penalties.size**2, 1)
        pieces = (self.some(slice(start, start + size)) for start in range(0, len(self.curves), size))
        return np.concatenate([is_promising(piece, term) for piece in pieces])


def pilots_of(single: MixedModel, y: Array, curves: Array) -> Pilots | None:
    """Those of the responses that need no special care in floating point, or None if there are none."""
    if not single.is_diagonal:
        return None
    design, weights = Design(single.design.dense().raw), single.weights
    centre = np.zeros((len(y), design.width))
    centre[:, 0] = y @ weights / weights.sum()
    centred = y - centre[:, :1]
    weighted = centred if single.frame.used.weights is None else centred * weights
    total = np.vecdot(weighted, centred)[:, None]
    sums = single.sums._replace(cross=design.transpose_times(weighted), total=total, centre=centre)
    model = replace(single, frame=replace(single.frame, response=y), sums=sums, built_design=design)
    if (spectrum := spectrum_of(model, "numpy")) is None:
        return None
    is_plain = (spectrum.floor > CLOSEST_FIT * total + 1e-150 + 1e-20 * weights.sum() * centre[:, :1] ** 2)[:, 0]
    if not is_plain.all():
        return pilots_of(single, y[is_plain], curves[is_plain]) if is_plain.any() else None
    return Pilots(model=model, spectrum=spectrum, backend="numpy", single=single, curves=curves)


def sized_pilots(frame: Frame, y: Array, curves: Array, share: float) -> list[Pilots]:
    """The responses by the basis that `sizing.sized` would give each. Those that are in none must be fitted alone."""
    tried: list[Pilots] = []
    best, least = np.full(len(y), -1), np.full(len(y), np.inf)
    rows, sizes = np.arange(len(y)), dict[int, int]()
    while len(rows):
        latest = pilots_of(build_model(frame, sizes, share), y[rows], rows)
        best[rows if latest is None else np.setdiff1d(rows, latest.curves, assume_unique=True)] = -1
        if latest is None:
            break
        rows, misfit = latest.curves, latest.misfit()
        is_better = misfit < least[rows] - 2
        best[rows[is_better]], least[rows[is_better]] = len(tried), misfit[is_better]
        tried.append(latest)
        term, position, size = next(next_sizes(latest.model), (None, 0, 0))
        rows, sizes = rows[:0] if term is None else rows[is_limited(latest, term)], {position: size}
    kept = [one.some(own) for at, one in enumerate(tried) if len(own := (best[one.curves] == at).nonzero()[0])]
    return [replace(one, curves=curves[one.curves]) for one in kept]
