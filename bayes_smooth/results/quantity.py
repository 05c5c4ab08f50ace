"""What is asked of a fit: its prediction, a curve, or a contrast; and which derivative, on which scale."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from bayes_smooth.core.errors import SmoothError, one_of, unknown
from bayes_smooth.core.labels import codes_among
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Family
from bayes_smooth.formula.expression import Columns, keys_of
from bayes_smooth.results.outcomes import MEAN, Outcome
from bayes_smooth.results.parts import KeptTerms, excluded_labels
from bayes_smooth.terms.layout import Layout

SCALES = ("response", "link")


class Contrast(NamedTuple):
    """The predictor `key` at the coded value `first` less the same at `second`, with all else equal."""

    key: str
    first: int
    second: int


class OwnRows(Protocol):
    """What makes a linear quantity's rows and offsets by itself, as a `RowAverage` does."""

    def design(self, quantity: "Quantity", columns: Columns, n: int) -> tuple[Any, Any]: ...


@dataclass(frozen=True)
class Quantity:
    """A function of the predictors and the coefficients, of which a smoother gives estimates, bands and draws.

    With no `columns` it is the prediction itself, which reads every predictor and has the offsets and random effects.
    Otherwise it is a curve in those columns, or its `derivative` along the first: the centred `term`; a `contrast`,
    which has every term, random effect and offset that reads its predictor; or with neither, the whole fit without
    offsets and random effects. With labels to `exclude`, it is the prediction with those terms at zero, and `columns`
    are all that the others read. `scale` is "link", or "response" for the `outcome`.

    An effect is the prediction along its columns, averaged `over` rows, or for a lone `lo()` with the other columns
    `held` at coded values. Its `comparison` with a coded `reference` is a "difference", "ratio" or "odds_ratio".
    A smoother is given only what is linear, or the inverse link of that. An `Answer` takes any quantity.

    Where a family has several linear predictors, the link scale is that of the one whose number is `predictor`.
    """

    columns: tuple[str, ...] = ()
    term: str | None = None
    derivative: int = 0
    contrast: Contrast | None = None
    scale: str = "link"
    exclude: tuple[str, ...] = ()
    outcome: Outcome = MEAN
    over: OwnRows | None = None
    held: tuple[tuple[str, float], ...] = ()
    reference: float | None = None
    comparison: str = "difference"
    predictor: int = 0

    @property
    def is_prediction(self) -> bool:
        """Whether it is the whole linear predictor."""
        return not (self.columns or self.exclude)

    @property
    def is_curve(self) -> bool:
        return bool(self.columns) and not self.exclude

    @property
    def is_ratio(self) -> bool:
        return self.comparison != "difference"

    def is_bent(self, family: Family) -> bool:
        """Whether it is made of something other than the linear predictor itself."""
        is_identity = self.outcome == MEAN and (family.is_least_squares or family.has_heavy_tails)
        return self.scale == "response" and not is_identity

    def on_link_scale(self) -> "Quantity":
        return self if self.scale == "link" else replace(self, scale="link")

    def also_along(self, keys: list[str]) -> "Quantity":
        return replace(self, columns=(*self.columns, *keys))


PREDICTION = Quantity()


def prediction_quantity(schema: Schema, layout: Layout | None, scale: str, exclude: Any) -> Quantity:
    """The prediction, without the terms that a user's `exclude` names."""
    if not (labels := excluded_labels(schema, layout, exclude)):
        return Quantity(scale=scale)
    assert layout is not None
    return Quantity(KeptTerms(schema, layout, labels).keys, scale=scale, exclude=labels)


def curve_quantity(
    schema: Schema, curves: Mapping[str, tuple[str, ...]], term: str | None, derivative: int
) -> Quantity:
    """One of the `curves`, which are the columns of each smooth term; or with no term, a fit of one predictor."""
    if term is not None:
        columns = curves[one_of("smooth term", term, curves)]
        if derivative and len(columns) > 1:
            raise SmoothError(f"{term} has several predictors, so it has no single derivative. Use derivative=0.")
        return Quantity(columns, term=term, derivative=derivative)
    keys = keys_of(schema.formula.fixed_variables())
    if len(keys) != 1 or schema.predictors[keys[0]].kind.name == "factor":
        remedy = f"Name one of its terms: {list(curves)}" if curves else "Use predict()"
        raise SmoothError(f"This fit is not a curve of one predictor. {remedy}.")
    return Quantity(keys, derivative=derivative)


def difference_quantity(schema: Schema, factor: str, first: Any, second: Any, derivative: int) -> Quantity:
    """The contrast of two levels, along whatever shares a term, a random slope or an offset with the factor.

    If nothing does, it is a flat curve along the model's first numeric predictor.
    """
    formula, predictors = schema.formula, schema.predictors
    keys = {one.name: key for key, one in predictors.items() if one.kind.name == "factor"}
    if not keys:
        raise SmoothError(f"The model has no factor, and so no groups to compare. Fit s(x, by=C({factor})).")
    factor = one_of("factor called", factor, keys)
    key, levels = keys[factor], predictors[keys[factor]].kind.levels
    contrast = Contrast(key, first=level_code(first, levels, factor), second=level_code(second, levels, factor))

    terms = [(*call.variables, *([call.by] if call.by else [])) for call in formula.smooths]
    terms += [*formula.parametric, *((offset,) for offset in formula.offsets)]
    shared = [variable for term in terms if {key, factor} & {*keys_of(term)} for variable in term]
    for effect in formula.random:
        if any(factor in variable.names for variable in effect.within):
            shared += [*effect.within, *effect.factors]
        elif key in keys_of(effect.factors):
            shared += effect.within
    columns = [other for other in keys_of(shared) if other not in (key, factor)]
    columns = columns or [other for other in predictors if other != factor and other not in keys.values()][:1]
    if not columns:
        raise SmoothError(f"The model has no curve to compare between levels of {factor}. Use predict().")
    if derivative and (len(columns) > 1 or columns[0] in keys.values()):
        names = ", ".join(predictors[other].name for other in columns)
        raise SmoothError(f"The difference depends on {names}, so it has no single derivative. Use derivative=0.")
    return Quantity(tuple(columns), derivative=derivative, contrast=contrast)


def level_code(label: Any, levels: tuple[Any, ...], factor: str) -> int:
    """The position of a label among the levels, which it may spell in another type, as "3" does 3."""
    if not isinstance(label, Hashable) or (code := codes_among([label], levels, factor)[0]) == len(levels):
        raise unknown(f"level of {factor} called", label, levels)
    return code


def crossed_keys(schema: Schema, quantity: Quantity) -> list[str]:
    """The further factors that a random effect crosses with that of a difference, as h is in (1|g:h)."""
    assert quantity.contrast is not None
    key = quantity.contrast.key
    crossed = dict.fromkeys(other for keys in schema.formula.groupings() if key in keys for other in keys)
    return [other for other in crossed if other not in (key, *quantity.columns)]
