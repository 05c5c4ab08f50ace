"""The mode of a model that differs only a little from one that has been fitted."""

from contextlib import suppress

import numpy as np

from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.least_squares import RestrictedMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.search import search_range


def mode_near(known: Mode, model: Model) -> Mode:
    """For the same terms under other weights, responses or knots. A search for several λ starts at the known ones."""
    is_alike = known.model.layout.penalty_labels == model.layout.penalty_labels
    if not (is_alike and isinstance(known, RestrictedMode)) or any(term.df is not None for term in model.layout.terms):
        return best_mode(model)
    low, high, _ = search_range(model)
    with suppress(np.linalg.LinAlgError):
        point = Restricted.at(model.sums, model.layout.penalty, model.residual_dof, known.log_lam.clip(low, high))
        # Newton's method cannot leave the level ground where a penalty is as good as infinite.
        least = np.where(point.is_level(high) | model.layout.penalty.is_tilt, low, high)
        found = RestrictedMode(model, point.leap(least, high)).descended(low, high)
        if found.converged and not model.sums.is_cancelled(found.point.rss):
            return found
    return best_mode(model)
