"""What a formula asks for, before any data are seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayes_smooth.formula.expression import Expression, keys_of, product_label


@dataclass(frozen=True)
class SmoothCall:
    """One `s()`, `te()`, `ti()` or `lo()`, with its keywords other than `by`."""

    kind: str
    variables: tuple[Expression, ...]
    options: Mapping[str, Any]
    by: Expression | None = None

    @property
    def label(self) -> str:
        return f"{self.kind}({', '.join(variable.label for variable in self.variables)})"

    @property
    def by_factor(self) -> Expression | None:
        """`by`, if it gives each level of a factor a curve."""
        return self.by if self.by and self.by.operation == "factor" else None

    @property
    def periods(self) -> dict[Expression, Any]:
        """The `period` of each variable that has one."""
        given = self.options.get("period")
        each = [given] if len(self.variables) == 1 else given if isinstance(given, list | tuple) else ()
        return {variable: own for variable, own in zip(self.variables, each, strict=False) if own is not None}


@dataclass(frozen=True)
class RandomEffect:
    """`(1|g)`, or `(0 + slope|g)`. Several `factors` are crossed, as in `(1|a:b)`.

    The products `beside` that first column are further effects, and all are correlated. A `curve` adds its own line to
    them. `written` is the text before the bar, if there is more than the first column. Along the variables that
    it has `gained`, the data called for more than that text says.
    """

    factors: tuple[Expression, ...]
    slope: Expression | None = None
    beside: tuple[tuple[Expression, ...], ...] = ()
    curve: SmoothCall | None = None
    written: str = ""
    gained: tuple[Expression, ...] = ()

    @property
    def label(self) -> str:
        effect = self.written or ("1" if self.slope is None else f"0 + {self.slope.label}")
        return f"({effect}|{product_label(self.factors)})"

    @property
    def is_one_column(self) -> bool:
        """Whether each level has just an intercept, or just a slope in a number."""
        return not (self.beside or self.curve or (self.slope and self.slope.operation == "factor"))

    @property
    def within(self) -> tuple[Expression, ...]:
        """The variables along which a level's effect changes."""
        products = [(self.slope,) if self.slope else (), self.curve.variables if self.curve else (), *self.beside]
        return tuple(dict.fromkeys(variable for product in products for variable in product))


@dataclass(frozen=True)
class Formula:
    """Each of `parametric` is a product of variables. `response` is None in a one-sided formula.

    Each combination of the `strata` has its own baseline hazard. `others` are the formulas of a family's further
    linear predictors, each with the name of its parameter.
    """

    text: str
    response: Expression | None
    smooths: tuple[SmoothCall, ...] = ()
    parametric: tuple[tuple[Expression, ...], ...] = ()
    random: tuple[RandomEffect, ...] = ()
    offsets: tuple[Expression, ...] = ()
    intercept: bool = True
    strata: tuple[Expression, ...] = ()
    others: tuple[tuple[str, "Formula"], ...] = ()

    @property
    def full_text(self) -> str:
        """With the formulas of the `others`."""
        return self.text + "".join(f", {name} {formula.text.strip()}" for name, formula in self.others)

    @property
    def trial_names(self) -> tuple[str, ...]:
        """The columns from which `cbind` counts a row's trials."""
        return self.response.names if self.response and self.response.operation == "cbind" else ()

    @property
    def random_labels(self) -> list[str]:
        """Those of the random effects in every linear predictor."""
        others = (f"{name}: {effect.label}" for name, formula in self.others for effect in formula.random)
        return [*(effect.label for effect in self.random), *others]

    @property
    def has_local_terms(self) -> bool:
        return any(call.kind == "lo" for call in self.smooths)

    @property
    def is_lone_smooth(self) -> bool:
        """Whether it is an intercept and one curve, with one penalty."""
        if len(self.smooths) != 1 or self.parametric or self.random or not self.intercept or self.others:
            return False
        (call,) = self.smooths
        return len(call.variables) == 1 and call.by is None and not call.options.get("select")

    def groupings(self) -> list[tuple[str, ...]]:
        """The keys of each random effect's factors."""
        return [keys_of(effect.factors) for effect in self.random]

    def fixed_variables(self) -> list[Expression]:
        """The variables outside random effects and offsets."""
        found = [variable for call in self.smooths for variable in (*call.variables, call.by) if variable]
        found += [variable for product in self.parametric for variable in product]
        return found + [variable for _, formula in self.others for variable in formula.fixed_variables()]

    def variables(self) -> list[Expression]:
        """All that a prediction needs."""
        effects = [*self.random, *(effect for _, formula in self.others for effect in formula.random)]
        random = [variable for effect in effects for variable in (*effect.factors, *effect.within)]
        return [*self.fixed_variables(), *random, *self.offsets]
