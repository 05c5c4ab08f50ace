"""The one-sided formulas of a family's further parameters, such as log σ."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import Expression


def checked_for(name: str, formula: Formula) -> Formula:
    """The formula, if it can serve for the parameter of this name."""
    if formula.response is not None:
        raise SmoothError(
            f'The formula for {name} has nothing before its "~", as in "~ s(x)". It was {formula.text!r}.'
        )
    is_odd = formula.has_local_terms or any(call.options.get("shape") for call in formula.smooths)
    if is_odd or formula.offsets or formula.strata or not formula.intercept:
        raise SmoothError(
            f"A formula for {name} keeps its intercept, and takes no offset, strata, lo() or shape. Remove that."
        )
    return formula


def with_others(formula: Formula, others: Mapping[str, Formula]) -> Formula:
    """With a formula for each of these parameters. One that has no predictor is left out, as a constant."""
    return replace(formula, others=tuple((name, other) for name, other in others.items() if other.variables()))


def one_sided(curved: Iterable[Expression], plain: Iterable[Expression], beside: Formula) -> Formula:
    """A curve in each of some variables, with any period that it has `beside`, and a term for each of the others."""
    periods = {variable: own for call in beside.smooths for variable, own in call.periods.items()}
    smooths = tuple(SmoothCall("s", (one,), {"period": periods[one]} if one in periods else {}) for one in curved)
    terms = tuple((one,) for one in plain)
    text = " + ".join([*(f"s({call.variables[0].code})" for call in smooths), *(term[0].code for term in terms)])
    return Formula(f"~ {text or 1}", None, smooths, terms)


def along_the_same(formula: Formula) -> Formula:
    """A one-sided formula with a curve in each variable of this one's smooths, and with its main effects."""
    curved = dict.fromkeys(variable for call in formula.smooths for variable in call.variables)
    factors = (call.by_factor for call in formula.smooths if call.by_factor)
    plain = dict.fromkeys([*(term[0] for term in formula.parametric if len(term) == 1), *factors])
    return one_sided(curved, (one for one in plain if one not in curved), formula)
