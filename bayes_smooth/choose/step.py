"""One thing that may be wrong with a model: how the default finds and mends it, and how `check()` reports it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.modes.model import Model


class Finding(NamedTuple):
    """`statement` says what was found and what it does to the band. A `serious` one appears in the summary."""

    name: str
    serious: bool
    statement: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.statement} Remedy: {self.remedy}."


@dataclass(frozen=True)
class Residuals:
    """What `check()` judges: a finished fit's Pearson residuals over σ, after all that it knows of the noise.

    A spline fit has its `model` and `coefficients`, and a local fit has neither. `term_edf` is by label. `eta`
    is the fitted predictor and `shape` the family's shapes, outside least squares.
    `covariance` gives that of the coefficients. A local fit says whether the data could amend its noise model.
    """

    frame: Frame
    values: Array
    edf: float
    df_residual: float
    term_edf: Mapping[str, float]
    follows_uneven_noise: bool
    resists_outliers: bool
    follows_correlation: bool = False
    is_noise_open: bool = True
    eta: Array | None = None
    model: Model | None = None
    coefficients: Array | None = None
    shape: Array | None = None
    covariance: Callable[[], Arrow] | None = None

    @cached_property
    def clipped(self) -> Array:
        """Without the extremes, so that one wild value decides nothing."""
        return np.clip(self.values, *np.quantile(self.values, [0.002, 0.998]))


class Step:
    """A step overrides what applies to it. As it stands here, it leaves every model alone and reports nothing."""

    def is_open(self, schema: Schema, settings: Settings) -> bool:
        """Whether the call leaves this to the data."""
        return False

    def detect(self, choice: Choice) -> Any:
        """The evidence that the model needs amending, or a false value if there is none."""
        return None

    def amend(self, choice: Choice, evidence: Any) -> Choice:
        """The model that allows for what was detected."""
        return choice

    def settled(self, amended: Choice, evidence: Any, without: Callable[..., Choice]) -> Choice:
        """The last word, after the later steps have worked on the `amended` model. `without` has them work on the
        model as it was, or on one that it is given, in case they can explain the evidence in another way.
        """
        return amended

    def remarks(self, choice: Choice) -> Iterator[str]:
        """A sentence for the summary on each amendment that this step has made."""
        yield from ()

    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """What is still wrong with a finished fit. `found` names the findings of the steps before this one.

        Clean data should give a finding about once in a hundred.
        """
        yield from ()
