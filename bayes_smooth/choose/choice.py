"""A model as the data have amended it so far, with its fit by REML."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.linearised import Linearised
from bayes_smooth.choose.noise_curve import NoiseFit
from bayes_smooth.choose.patterns import Pattern, leftover_patterns
from bayes_smooth.choose.profiles import Profile
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.rows import Rows
from bayes_smooth.families import Family
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.building import build_model
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.nearby import mode_near
from bayes_smooth.splines.placement import Placement
from bayes_smooth.terms.spline import Spline


@dataclass(frozen=True)
class Choice:
    """The `mode` is the fit by REML, on rows that are weighted for the `noise` and whitened for the `serial` errors.

    - `rows` are the user's, unless a step has changed their family, their weights or their response.
    - `noise` is a curve for log σ, and `serial` a model for correlated errors.
    - `scatter` is the extra variance of proportions, by which their trials have been discounted.
    - `linearised` keeps the rows of another family, when `rows` are the least-squares ones that stand for them.
    - `fitters` are the functions that have fitted the noise, and that fit it again to a new basis.
    - `profiles` are the adaptive penalties by label, and `before_profiles` is the choice without them.
    - `placements` are the warps and narrow features of some splines, by position in the formula.
    """

    rows: Rows
    settings: Settings
    mode: Mode
    noise: NoiseFit | None = None
    serial: SerialFit | SharedErrors | None = None
    scatter: Scatter | None = None
    linearised: Linearised | None = None
    fitters: tuple[Callable[["Choice"], "Choice"], ...] = ()
    is_sized: bool = False
    profiles: dict[str, Profile] = field(default_factory=dict)
    before_profiles: "Choice | None" = None
    placements: dict[int, Placement] = field(default_factory=dict)

    @classmethod
    def first(cls, rows: Rows, settings: Settings, sizes: dict[int, int]) -> "Choice":
        """With plain noise. `sizes` are those of the smooths, by position in the formula; the others start small."""
        return cls(rows, settings, best_mode(build_model(rows, sizes, settings.share), settings.is_bayes))

    @property
    def model(self) -> Model:
        return self.mode.model

    @property
    def family(self) -> Family:
        """That of the response, which is not the model's if the rows are linearised."""
        return (self.linearised or self).rows.schema.family

    @property
    def sizes(self) -> dict[int, int]:
        """Those of the smooths whose size is left to the data, by position in the formula."""
        return {position: size.now for position, size in self.model.sizes.items()}

    @cached_property
    def patterns(self) -> dict[str, Pattern]:
        """By label, what each of those smooths leaves in the residuals."""
        terms = self.model.terms_at(self.model.sizes)
        return dict(zip((term.label for term in terms), leftover_patterns(self.mode, terms), strict=True))

    def placed_splines(self) -> Iterator[tuple[str, Spline, Placement]]:
        """For each of the `placements`: the label of its `s()`, its spline, and itself."""
        for position, placement in sorted(self.placements.items()):
            term = self.model.terms_at([position])[0]
            yield self.model.call_of(term).label, term.spline, placement

    @property
    def unadapted(self) -> "Choice":
        """Before any penalty was shaped to the data, which is where tests of the terms are valid."""
        return self.before_profiles or self

    @property
    def log_evidence(self) -> float:
        """The restricted log-likelihood, with the shapes of any adaptive penalties integrated out."""
        return self.for_profiles - self.unadapted.mode.misfit() / 2

    @property
    def for_profiles(self) -> float:
        """The log Bayes factor of its adaptive penalties against even ones."""
        return sum(profile.log_bayes_factor for profile in self.profiles.values())

    def fitted_by(self, *fitters: Callable[["Choice"], "Choice"]) -> "Choice":
        """After each of these has fitted its part of the noise."""
        choice = self
        for fitter in fitters:
            choice = fitter(choice)
        return replace(choice, fitters=self.fitters + fitters)

    def resized(self, sizes: dict[int, int], is_near: bool = False) -> "Choice":
        """On bases of other sizes, under the same model for the noise. If it `is_near`, each λ will move but little."""
        model = build_model(self.rows, sizes, self.settings.share, self.placements)
        is_near = is_near and model.family.is_least_squares
        mode = mode_near(self.mode, model) if is_near else best_mode(model, self.settings.is_bayes)
        first = Choice(self.rows, self.settings, mode, placements=self.placements)
        return replace(first, scatter=self.scatter, linearised=self.linearised).fitted_by(*self.fitters)

    def placed(self, placements: dict[int, Placement]) -> "Choice | None":
        """With some splines placed anew; or None if that model has no fit whose likelihood compares with this one's."""
        try:
            rival = replace(self, placements=self.placements | placements).resized(self.sizes)
        except (SmoothError, np.linalg.LinAlgError):
            return None
        is_alike = rival.model.layout.unpenalized.sum() == self.model.layout.unpenalized.sum()
        is_softened = any(isinstance(one.mode, LaplaceMode) and one.mode.is_softened for one in (self, rival))
        return rival if is_alike and not is_softened else None
