"""Where fits to the same rows disagree, in figures and in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayes_smooth.comparison.views import departures, views, where
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.threads import one_thread
from bayes_smooth.plots.comparison import View
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.spline_smoother import SplineSmoother


@shows_progress
@dataclass(frozen=True, repr=False, eq=False)
class SideBySide:
    """Fits by name, each measured against the first. `table` has a row for each, and `notes` say what was left out."""

    fits: Mapping[str, FittedModel]
    table: Any
    notes: tuple[str, ...] = ()

    @property
    def departures(self) -> Any:
        """The stretches of each curve, from `start` to `end`, where a method's estimate leaves the first one's band."""
        import pandas as pd

        rows = [row for view in self._views for row in departures(view)]
        return pd.DataFrame(rows, columns=["term", "method", "start", "end"])

    @property
    def verdict(self) -> str:
        """Whether the methods disagree by more than the band, and where."""
        first, *others = self.fits
        sentences = []
        for name in others:
            places = [f"at {math.ceil(100 * share)}% of the rows"] if (share := self.table["outside"][name]) else []
            places += filter(None, (where(view, name, len(self._views) > 1) for view in self._views))
            sentences += [f"{name} leaves the 95% band of {first} {', '.join(places)}."] if places else []
        return "\n".join(sentences) or f"The methods agree: every estimate stays inside the 95% band of {first}."

    @property
    def remarks(self) -> list[str]:
        """The verdict, then whatever else the table could hide."""
        found = self.verdict.splitlines()
        found += [self._noise_models and f"The noise models differ, and so do the bands: {self._noise_models}."]
        if 0 < len(serial := [name for name, fit in self.fits.items() if fit.smoother.serial]) < len(self.fits):
            found += [f"For {', '.join(serial)}, loo also draws on the errors of neighbouring rows."]
        found += [f"{view.term}: " * (len(self._views) > 1) + view.remark for view in self._views if view.remark]
        found += [
            f"The penalty of {name} varies along the curve." for name, fit in self.fits.items() if _is_adaptive(fit)
        ]
        found += [f"{name} did not converge." for name, fit in self.fits.items() if not fit.smoother.converged]
        return [remark for remark in (*found, *self.notes) if remark]

    def plot_data(self) -> list[View]:
        """The numbers that `plot` draws."""
        return list(self._views)

    @property
    def _noise_models(self) -> str:
        """Each noise model with the fits that have it, in words; empty if all have the same one."""
        groups = self.table.groupby("noise", sort=False).groups
        return "; ".join(f"{kind} for {', '.join(names)}" for kind, names in groups.items()) * (len(groups) > 1)

    @cached_property
    @one_thread
    def _views(self) -> list[View]:
        return views(self.fits, self._noise_models and f"Noise: {self._noise_models}")


def _is_adaptive(fit: FittedModel) -> bool:
    return isinstance(fit.smoother, SplineSmoother) and any(t.profile is not None for t in fit.smoother.layout.terms)
