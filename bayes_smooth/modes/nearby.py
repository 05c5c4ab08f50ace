"""The mode of a model that differs only a little from one that has been fitted."""

from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.least_squares import RestrictedMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.search import search_range


def mode_near(known: Mode, model: Model) -> Mode:
    """For the same columns under other weights or responses. With several λ, the search starts at the known ones."""
    if not isinstance(known, RestrictedMode) or any(term.df is not None for term in model.layout.terms):
        return best_mode(model)
    low, high, _ = search_range(model)
    point = Restricted.at(model.sums, model.layout.penalty, model.residual_dof, known.log_lam.clip(low, high))
    found = RestrictedMode(model, point.leap(low, high)).descended(low, high)
    return found if found.converged and found.point.rss > 1e-7 * model.sums.total else best_mode(model)
