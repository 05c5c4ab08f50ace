"""What a fit with correlated errors keeps of the end of each series, so that it can forecast."""

import numpy as np

from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.data.cells import CellFilter
from bayes_smooth.data.frame import Frame
from bayes_smooth.results.forecasts import SeriesEnds
from bayes_smooth.results.quantile_residuals import quantile_residuals
from bayes_smooth.results.spline_smoother import SplineSmoother


def series_ends(frame: Frame, smoother: SplineSmoother) -> SeriesEnds | None:
    """None if the errors are independent, or if the rows are in partitions. `frame` has the rows as they were given."""
    choice, fitted = smoother.training.choice, smoother.serial
    if (errors := choice.serial) is None or fitted is None or not errors.plain.is_in_memory:
        return None
    plain, numbers = errors.plain.frame, fitted.numbers if len(fitted.numbers) else np.array([fitted.number])
    if isinstance(errors, SerialFit):
        keys, unit = (plain.schema.serial[0], *errors.series.groups), errors.series.unit
        used = np.flatnonzero(np.bincount(errors.series.earlier, minlength=plain.n) == 0)
        series, gains, explained = np.arange(len(used)), np.ones((1, len(used))), np.ones((1, len(used)))
        correlations = errors.series.correlation(numbers, 1.0)
    else:
        keys, unit = (errors.cells.ordering.key, *errors.cells.ordering.groups), errors.cells.usual_gap
        correlations = np.array([errors.sharing(number).correlation(unit) for number in numbers])
        used, series, gains, explained = _gains(errors, numbers)
    rows, count = plain.used.at(used), explained.shape[1]
    design, scaled = smoother.layout.design(rows.columns, rows.count).dense(), gains * np.sqrt(plain.weights[used])
    if choice.linearised is None:
        residuals = plain.response[used] - design.times(smoother.posterior.mean) - plain.schema.offset(rows.columns)
        last = (scaled * residuals).T
    else:
        given = frame.at(used)
        last, scaled = (gains * quantile_residuals(given, smoother, 0.5)).T, scaled / choice.mode.dispersion() ** 0.5
    order = np.lexsort([rows.columns[keys[0]], series])
    final = order[np.diff(series[order], append=count) > 0]

    def summed(columns: Array) -> Array:
        return np.array([sum_by(series, columns * own[:, None], count) for own in scaled])

    return SeriesEnds(
        keys=keys,
        codes=np.array([rows.columns[key][final] for key in keys[1:]]).reshape(-1, count).T,
        times=rows.columns[keys[0]][final],
        unit=unit,
        numbers=numbers,
        correlations=correlations,
        explained=explained,
        errors=sum_by(series, last, count).T,
        raw=summed(design.raw),
        level=None if design.level is None else design.level[final],
        values=None if design.level is None else summed(design.values),
        are_scaled=isinstance(errors, SharedErrors),
    )


def _gains(errors: SharedErrors, numbers: Array) -> tuple[Array, Array, Array, Array]:
    """The rows that matter and their series; and for each rival, the rows' weights in m, and each series' e.

    With c the covariances of the last shared error and the cells' means, whose own are Σ, the weights are Σ⁻¹ c.
    """
    cells, gains, explained = errors.cells, [], []
    series, last = np.arange(len(cells.lengths)).repeat(cells.lengths), cells.lengths.cumsum() - 1
    for sharing in map(errors.sharing, numbers):
        covariances = sharing.share * sharing.correlation(cells.times[last][series] - cells.times)
        whiten = CellFilter(cells, sharing)
        gains.append(whiten.apply(whiten.apply(covariances[:, None]), transposed=True)[:, 0])
        explained.append(np.bincount(series, gains[-1] * covariances))
    matters, places = abs(np.array(gains)).max(0) > 1e-6, cells.of_rows(errors.plain.frame)
    matters[last] = True
    used = np.flatnonzero(matters[places])
    return used, series[places[used]], (gains / cells.counts)[:, places[used]], np.array(explained)
