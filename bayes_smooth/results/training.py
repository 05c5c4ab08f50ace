"""What a spline fit keeps of its training data, and the paths along λ that need it."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, unknown
from bayes_smooth.modes.best import as_factored
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.modes.path import factored_path, modes_along, spectrum_path, usual_grid
from bayes_smooth.modes.spectrum import held_near
from bayes_smooth.posterior import quadrature
from bayes_smooth.posterior.routes import Inferred
from bayes_smooth.posterior.sampling.transport import grid_around


@dataclass(frozen=True)
class Training:
    """The model that was chosen for the rows, and what was inferred from it."""

    choice: Choice
    inferred: Inferred

    @property
    def model(self) -> Model:
        return self.choice.model

    def path(self, term: str | None, lam: Array | None, fitted_log_lam: Array) -> dict[str, Array]:
        """One λ varies, and the others keep their fitted values. `posterior` is the density of log λ given those."""
        model, mode, penalty = self.model, self.inferred.mode, self._penalty(term)
        spectrum = self.choice.mode.spectrum if isinstance(self.choice.mode, SpectrumMode) else None
        prior, (low, high) = self.inferred.priors[penalty], (end[penalty] for end in model.log_lam_range)
        centre = min(max(fitted_log_lam[penalty], low), high)
        log_lam = (
            usual_grid(model, penalty, centre, 201 if spectrum else 41)
            if lam is None
            else np.log(np.maximum(lam, 1e-300))
        )
        if spectrum is not None:
            table = spectrum_path(model, spectrum, held_near(log_lam, low, high))
            grid = np.linspace(*quadrature.bulk(spectrum, prior), 400)
            on_grid = quadrature.log_posterior(spectrum, prior, grid)
        else:
            assert isinstance(mode, FactoredMode)
            log_lams, shapes = np.clip(fitted_log_lam, *model.log_lam_range), mode.point.position[len(fitted_log_lam) :]
            fitted = mode.moved(np.append(log_lams, shapes)) or mode
            table = factored_path(
                as_factored(self.choice.mode), modes_along(fitted, penalty, np.clip(log_lam, low, high))
            )
            spread = min(0.5, 2 / np.sqrt(len(model.half_points(penalty))))
            grid = grid_around(centre, spread, max(prior.support[0], low), max(prior.support[1], centre))[::5]
            scores = [
                one.score("reml") if one else np.inf for one in modes_along(fitted, penalty, np.minimum(grid, high))
            ]
            on_grid = prior(grid) - model.n / 2 * np.array(scores)
        total = np.trapezoid(np.exp(on_grid - on_grid.max()), grid)
        posterior = np.exp(prior(np.minimum(log_lam, 700)) - model.n / 2 * table["reml"] - on_grid.max()) / total
        return {"lam": np.exp(log_lam) if lam is None else lam, **table, "posterior": posterior}

    def _penalty(self, term: str | None) -> int:
        every = self.model.layout.penalty_labels
        labels = list(compress(every, ~self.model.layout.penalty.is_tilt))
        if term in labels or (term is None and len(labels) == 1):
            return every.index(term) if term else 0
        if term is not None:
            raise unknown("λ for", term, labels)
        raise SmoothError(f"This fit has {len(labels)} values of λ. Name the term to follow: {labels}.")
