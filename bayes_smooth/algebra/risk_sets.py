"""Sums over the rows at risk at each event, in time that grows with the rows alone."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, sum_by


class RiskSets(NamedTuple):
    """The events are in order of stratum and time. Row i is at risk of those from `first[i]` to before `last[i]`.

    Event e is that of the row `rows[e]`. By Efron's rule for ties, it lacks the share `fraction[e]` of each row that
    has its event at that time, and has their mean weight, `shares[e]`. Such rows are `tied`, and such events are `led`,
    by the number of the first of them. `died` is each row's weight, if it had an event. `first` is None if it is all
    zero, and `tied` if nothing is. Values for rows or events lie along the last of at most two axes.
    """

    first: Any
    last: Array
    tied: Any
    weights: Array
    died: Array
    rows: Array
    led: Array
    fraction: Array
    shares: Array

    @classmethod
    def of(cls, start: Array | None, stop: Array, event: Array, strata: Array, weights: Array) -> "RiskSets":
        """`strata` are whole numbers. A row is at risk after its start, and up to its stop."""
        times = np.unique(stop[event > 0])

        def keys(time: Array) -> Array:
            return strata * (len(times) + 1) + times.searchsorted(time, "right")

        ends, rows = keys(stop), np.flatnonzero(event)
        rows = rows[ends[rows].argsort(kind="stable")]
        ordered, count = ends[rows], len(rows)
        first = ordered.searchsorted(strata * (len(times) + 1) if start is None else keys(start), "right")
        led, last = ordered.searchsorted(ordered), ordered.searchsorted(ends, "right")
        sizes, tied = last[rows] - led, np.full(len(stop), count)
        tied[rows] = led
        return cls(
            first=first if first.any() else None,
            last=last,
            tied=tied if sizes.max() > 1 else None,
            weights=weights,
            died=weights * event,
            rows=rows,
            led=led,
            fraction=(np.arange(count) - led) / sizes,
            shares=np.bincount(led, weights[rows])[led] / sizes,
        )

    def padded(self, rows: int, events: int) -> "RiskSets":
        """With more rows and events, which count for nothing."""
        each = zip(self, [rows] * 5 + [events] * 4, strict=True)
        return RiskSets._make(one if one is None else np.pad(one, (0, size - len(one))) for one, size in each)

    def to_events(self, values: Array) -> Array:
        """The sum of the rows' values over each event's risk set."""
        count, values = len(self.rows) + 1, values.T
        leaving = sum_by(self.last, values, count)
        if self.first is not None:
            leaving = leaving - sum_by(self.first, values, count)
        sums = leaving[:0:-1].cumsum(0)[::-1].T
        return sums if self.tied is None else sums - self.fraction * sum_by(self.tied, values, count)[self.led].T

    def to_rows(self, values: Array) -> Array:
        """For each row, the sum of the values of the events of which it is at risk."""
        xp = namespace(values)
        running = xp.concatenate([xp.zeros_like(values.T[:1]), values.T.cumsum(0)])
        sums = running[self.last] if self.first is None else running[self.last] - running[self.first]
        if self.tied is not None:
            sums = sums - sum_by(self.led, (self.fraction * values).T, len(running))[self.tied]
        return sums.T

    def at(self, eta: Array) -> "Risks":
        xp = namespace(eta)
        eta = eta - eta.max(-1, keepdims=True)
        sizes = self.weights * xp.exp(eta)
        # A total is raised by its rounding error, so that a loss that has no digits left never looks like a gain.
        error = 1e-290 if self.first is None else 4e-15 * sizes.sum(-1, keepdims=True)
        return Risks(self, eta, sizes, xp.maximum(self.to_events(sizes), 0) + error)


class Risks(NamedTuple):
    """At some η, less its greatest value: each row's weight times e^η, and the `totals` of those `sizes` at risk."""

    sets: RiskSets
    eta: Array
    sizes: Array
    totals: Array

    @property
    def losses(self) -> Array:
        """Each event's part of −log partial likelihood."""
        sets = self.sets
        own = sets.died[sets.rows] * (sets.shares > 0)
        return sets.shares * namespace(self.totals).log(self.totals) - own * self.eta[..., sets.rows]

    @property
    def hazards(self) -> Array:
        """Each row's cumulative hazard, times its weight. Less `died`, it is the slope of the loss in the row's η."""
        return namespace(self.sizes).maximum(self.shared_out(1.0), 0)

    def means(self, values: Array) -> Array:
        """The mean of the rows' values in each risk set."""
        return self.sets.to_events(self.sizes * values) / self.totals

    def shared_out(self, values: Any) -> Array:
        """For each row, the sum of the events' values, each times the chance that the event was the row's."""
        return self.sizes * self.sets.to_rows(values * (self.sets.shares / self.totals))
