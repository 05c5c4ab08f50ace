"""The REML fit, on a basis that has been grown until it no longer limits the curve."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_smooth.choose.patterns import leftover_pattern
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.modes.building import build_model
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.sources import Spline, Tensor

# A spline is limited by its basis if its edf is this share of its columns, or its residuals' pattern has this z-score.
CROWDED, PATTERNED = 0.5, 3.0


def sized(
    frame: Frame,
    share: float,
    backend: str,
    treat: Callable[[Pilot], Pilot] = lambda pilot: pilot,
    start: Pilot | None = None,
) -> Pilot:
    """`share` and `backend` are as in `build_model`. `treat` fits a model for the noise to each basis that is tried.

    `start` is a treated model to grow from.
    """

    def pilot(sizes: dict[int, int]) -> Pilot:
        return treat(Pilot.of(build_model(frame, sizes, share, backend), backend))

    return grown(pilot, start or pilot({}), _pattern)


def grown(pilot: Callable[[dict[int, int]], Pilot], best: Pilot, pattern: Callable[[Pilot, Term], Any]) -> Pilot:
    """Grow from `best`. `pilot` fits a model with the given sizes, and `pattern` gives a term's `leftover_pattern`."""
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
    while growing := _limited(latest, pattern):
        try:
            latest = pilot(_now(latest) | growing)
        except (SmoothError, np.linalg.LinAlgError):
            # That basis is past a limit, or its knots are too close. It matters only if growth was still paying.
            if latest is best:
                raise
            break
        if latest.misfit() < best.misfit() - 2:
            best = latest
    return best


def _now(pilot: Pilot) -> dict[int, int]:
    return {position: size.now for position, size in pilot.model.sizes.items()}


def _pattern(pilot: Pilot, term: Term) -> Any:
    return leftover_pattern(pilot.model.frame, term, pilot.residuals)


def _limited(pilot: Pilot, pattern: Callable[[Pilot, Term], Any]) -> dict[int, int]:
    """A larger size for each smooth that uses most of its basis, or leaves a pattern in the residuals."""
    return {position: size for term, position, size in next_sizes(pilot.model) if _is_limited(pilot, term, pattern)}


def next_sizes(model: Model) -> Iterator[tuple[Term, int, int]]:
    """Each term that is free to grow, with its position in the formula and the size to try."""
    for term in model.layout.dense if model.sizes else ():
        position = model.positions.get(term.label, -1)
        size = model.sizes.get(position)
        if size is not None and size.now < size.most and not size.myopic and term.df is None:
            is_tensor = isinstance(term.source, Tensor)
            yield term, position, min(size.most, math.ceil(1.4 * size.now) + 2 if is_tensor else 2 * size.now)


def _is_limited(pilot: Pilot, term: Term, pattern: Callable[[Pilot, Term], Any]) -> Any:
    crowded = pilot.edf(term) > (CROWDED if isinstance(term.source, Spline) else 0.4) * term.penalties.shape[1]
    if not pilot.model.family.shapes and pilot.solution.deviance > 1.5 * (pilot.model.n - pilot.solution.edf):
        # Overdispersed counts fill any basis with their noise, so only a pattern shows that more is needed.
        crowded = False
    return crowded or pattern(pilot, term) > PATTERNED
