"""ρ for AR(1) errors, learned together with λ."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.model.mixed import MixedModel
from bayes_smooth.model.serial import Series, log_prior, series_of, whitened
from bayes_smooth.penalized.pilot import Pilot


@dataclass(frozen=True)
class SerialFit:
    """`plain` is the model with independent errors, and `estimate` the best value of the `series`' number a.

    `misfits` are the values of −2 log-likelihood that the search met, by a.
    """

    series: Series
    plain: MixedModel
    estimate: float
    misfits: dict[float, float]

    def model_at(self, a: float, weights: Array | None = None) -> MixedModel:
        """`weights` are those of the innovations, when the noise is uneven."""
        frame = whitened(self.plain.frame, self.series, a)
        return self.plain.on(replace(frame, used=replace(frame.used, weights=weights)))


def with_correlation(pilot: Pilot, criterion: str) -> Pilot:
    """At each ρ, λ is chosen afresh. A wiggly curve and a high ρ can both explain the data, so a grid goes first."""
    from scipy.optimize import minimize_scalar

    model = pilot.model
    if pilot.serial is not None:
        serial, weights = replace(pilot.serial, misfits={}), model.frame.used.weights
    else:
        serial, weights = SerialFit(series_of(model.frame), model, 0.0, {}), None
        level = model.design.level
        if level is not None and (level[serial.series.earlier] != level[serial.series.later]).any():
            raise SmoothError(
                f"Each AR(1) series must lie within one level of {model.layout.grouped[0].label}. "
                'Name that factor in ar, as in ar="time|g".'
            )

    def misfit(a: float) -> float:
        serial.misfits[a] = pilot.with_model(serial.model_at(a, weights)).misfit(criterion)
        return serial.misfits[a]

    grid = np.linspace(serial.series.limits[0], serial.series.limits[1], 16)
    best = int(np.argmin([misfit(a) for a in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    estimate = float(minimize_scalar(misfit, bounds=bounds, method="bounded", options={"xatol": 1e-4}).x)
    return replace(pilot.with_model(serial.model_at(estimate, weights)), serial=replace(serial, estimate=estimate))


def correlation_nodes(pilot: Pilot) -> tuple[Array, list[MixedModel]]:
    """Even steps of a across its posterior, no wider than about one sd, and the model at each."""
    serial, weights = pilot.serial, pilot.model.frame.used.weights
    misfits, sd, (low, high) = dict(serial.misfits), len(serial.series.gaps) ** -0.5, serial.series.limits

    def is_plausible(a: float) -> bool:
        if a not in misfits:
            misfits[a] = pilot.with_model(serial.model_at(a, weights)).misfit()
        return bool(
            misfits[a] - 2 * log_prior(np.array(a))
            < min(m - 2 * log_prior(np.array(b)) for b, m in misfits.items()) + 20
        )

    plausible = [a for a in list(misfits) if is_plausible(a)]
    first, last = min(plausible), max(plausible)
    for step in sd * 1.5 ** np.arange(1, 30):
        first, last = (
            end if not is_plausible(end) else np.clip(end + sign * step, low, high)
            for end, sign in ((first, -1), (last, 1))
        )
    nodes = np.linspace(first, last, int(np.clip((last - first) / sd, 16, 48)))
    return nodes, [serial.model_at(a, weights) for a in nodes]
