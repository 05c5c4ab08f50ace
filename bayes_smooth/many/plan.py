"""What the call asks of every curve, as `smooth` understood it for one of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.api.fit import Fit
from bayes_smooth.choose import policy
from bayes_smooth.choose.methods import BAYESIAN, Bayes
from bayes_smooth.choose.profiles import is_pinned
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.step import Step
from bayes_smooth.data.schema import Schema
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.terms.options import SplineOptions, spline_options
from bayes_smooth.terms.source import Size
from bayes_smooth.terms.spline import open_size


@dataclass(frozen=True)
class Plan:
    """`given` are the keywords of `s()` that were set. `bayes` holds the priors and the number of draws.

    `steps` are the kinds of the policy's steps that the call leaves open, in order.
    """

    schema: Schema
    given: dict[str, Any]
    options: SplineOptions
    lam: float | None
    df: float | None
    method: str
    bayes: Bayes
    settings: Settings
    is_pinned: bool
    steps: tuple[type[Step], ...]

    @property
    def has_free_lam(self) -> bool:
        return self.lam is None and self.df is None

    def size(self, n: int, distinct: int, knots: int = 0) -> Size:
        """The size of a basis for n rows at so many distinct x: with `knots`, or else as `smooth` starts."""
        if (fixed := self.options.knots) is not None:
            count = len(fixed) if isinstance(fixed, np.ndarray) else fixed
            return Size(count, most=0, larger=count, crowded=1.0)
        size = open_size(self.options, self.given, n, distinct, size=knots, share=self.settings.share, is_alone=True)
        return size if self.df is None else size._replace(most=0)


def plan_from(example: Fit) -> Plan | None:
    """None if curves with this one's keywords cannot be fitted together."""
    schema, smoother, (call,) = example.schema, example.smoother, example.schema.formula.smooths
    assert isinstance(smoother, SplineSmoother)
    given = {name: value for name, value in call.options.items() if value is not None}
    is_plain = schema.family.is_least_squares and not (schema.noise or schema.serial)
    if (
        not is_plain
        or isinstance(given.get("knots"), str)
        or example.method in ("mcmc", "nuts")
        or given.get("select")
        or given.get("shape")
    ):
        return None
    choice, (term,) = smoother.training.choice, smoother.layout.owners
    settings = choice.settings
    return Plan(
        schema=schema,
        given=given,
        options=spline_options(call.label, given, schema.predictors["x"].kind),
        lam=term.lam[0] if term.lam else None,
        df=term.df,
        method=example.method,
        bayes=settings.method if settings.is_bayes else BAYESIAN["bayes"],
        settings=settings,
        is_pinned=is_pinned(choice.model, term, settings.priors),
        steps=tuple(type(step) for step in policy.STEPS if step.is_open(schema, settings)),
    )
