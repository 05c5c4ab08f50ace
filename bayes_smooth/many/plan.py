"""What the call asks of every curve, as `smooth` understood it for one of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.api.fit import Fit
from bayes_smooth.choose.methods import BAYESIAN, Bayes
from bayes_smooth.choose.profiles import is_pinned
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.data.schema import Schema
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.terms.options import SplineOptions, spline_options
from bayes_smooth.terms.source import Size
from bayes_smooth.terms.spline import open_size


@dataclass(frozen=True)
class Plan:
    """`given` are the keywords of `s()` that were set. `bayes` holds the priors and the number of draws."""

    schema: Schema
    given: dict[str, Any]
    options: SplineOptions
    lam: float | None
    df: float | None
    method: str
    bayes: Bayes
    settings: Settings
    is_open: bool
    tests_noise: bool

    @property
    def has_free_lam(self) -> bool:
        return self.lam is None and self.df is None

    def sizer(self, knots: int) -> Callable[[int, int], Size]:
        """From the numbers of rows and of distinct x to the size of a basis that should have `knots`, if not zero."""
        if (fixed := self.options.knots) is not None:
            count = len(fixed) if isinstance(fixed, np.ndarray) else fixed
            return lambda n, distinct: Size(count, most=0, larger=count, crowded=1.0)
        size = partial(open_size, self.options, self.given, size=knots, share=self.settings.share, is_alone=True)
        return size if self.df is None else lambda n, distinct: size(n, distinct)._replace(most=0)


def plan_from(example: Fit) -> Plan | None:
    """None if curves with this one's keywords cannot be fitted together."""
    schema, smoother, (call,) = example.schema, example.smoother, example.schema.formula.smooths
    assert isinstance(smoother, SplineSmoother)
    given = {name: value for name, value in call.options.items() if value is not None}
    is_plain = schema.family.is_least_squares and not (schema.noise or schema.serial or given.get("adaptive"))
    if not is_plain or isinstance(given.get("knots"), str) or example.method == "nuts":
        return None
    choice, (term,) = smoother.training.choice, smoother.layout.owners
    settings, is_open = choice.settings, not is_pinned(choice.model, term, choice.settings.priors)
    return Plan(
        schema=schema,
        given=given,
        options=spline_options(call.label, given, schema.predictors["x"].kind),
        lam=term.lam[0] if term.lam else None,
        df=term.df,
        method=example.method,
        bayes=settings.method if settings.is_bayes else BAYESIAN["bayes"],
        settings=settings,
        is_open=is_open,
        tests_noise=UnevenNoise().is_open(schema, settings),
    )
