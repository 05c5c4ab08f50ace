"""The formulas of a family's further parameters, and the forms of response that each family takes."""

from collections.abc import Mapping
from dataclasses import replace

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.formula.calls import Formula, SmoothCall


def with_others(formula: Formula, others: Mapping[str, Formula]) -> Formula:
    """With a formula for each of these parameters. One that has no predictor is left out, as a constant."""
    for name, other in others.items():
        if other.response is not None:
            raise SmoothError(f'The formula for {name} has nothing before its "~", as in "~ s(x)". Remove that.')
        is_odd = any(call.kind == "lo" or call.options.get("shape") for call in other.smooths)
        if is_odd or other.offsets or other.strata or not other.intercept:
            raise SmoothError(
                f"A formula for {name} keeps its intercept, and takes no offset, strata, lo() or shape. Remove that."
            )
    return replace(formula, others=tuple((name, other) for name, other in others.items() if other.variables()))


def along_the_same(formula: Formula) -> Formula:
    """A one-sided formula with a curve in each variable of this one's smooths, and with its main effects."""
    variables = dict.fromkeys(variable for call in formula.smooths for variable in call.variables)
    factors = ((call.by,) for call in formula.smooths if call.by and call.by.operation == "factor")
    plain = tuple(dict.fromkeys([*(term for term in formula.parametric if len(term) == 1), *factors]))
    plain = tuple(term for term in plain if term[0] not in variables)
    periods = {call.variables: call.options["period"] for call in formula.smooths if call.options.get("period")}
    smooths = tuple(
        SmoothCall("s", (one,), {"period": periods[one,]} if (one,) in periods else {}) for one in variables
    )
    text = " + ".join([*(f"s({one.code})" for one in variables), *(term[0].code for term in plain)])
    return Formula(f"~ {text or 1}", None, smooths, plain)
