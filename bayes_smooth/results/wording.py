"""A quantity in words, for its axis and for sentences about it."""

from bayes_smooth.core.columns import in_words
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Family
from bayes_smooth.families.joint import Joint
from bayes_smooth.results.quantity import Quantity


def quantity_label(schema: Schema, family: Family, quantity: Quantity) -> str:
    """Such as "probability of chd", "s(age), logit scale" or "odds ratio of chd, against age = 40"."""
    response, link = response_label(schema), link_of(family, quantity)
    own = response
    if not family.is_simple:
        own = f"{family.predictors[quantity.predictor]} of {response}" if family.is_joint else "relative hazard"
    name = quantity.term or (own if quantity.scale == "link" else quantity.outcome.name(family, response))
    if quantity.contrast is not None:
        first, second = (value_label(schema, quantity.contrast.key, code) for code in quantity.contrast[1:])
        name = f"{name} at {schema.predictors[quantity.contrast.key].name} = {first}, less that at {second}"
    elif quantity.reference is not None:
        key, is_risk = quantity.columns[0], family.name == "binomial"
        names = {
            "difference": f"difference in {name}",
            "ratio": f"risk ratio of {response}" if is_risk else f"ratio of {name}",
            "odds_ratio": f"odds ratio of {response}",
        }
        names |= {"ratio": "hazard ratio"} if family.name == "cox" else {}
        against = f"{schema.predictors[key].name} = {value_label(schema, key, quantity.reference)}"
        name = f"{names[quantity.comparison]}, against {against}"
    if quantity.derivative:
        name = f"{'slope' if quantity.derivative == 1 else f'derivative {quantity.derivative}'} of {name}"
    return name + link_suffix(link) * (quantity.scale == "link")


def link_suffix(link: str) -> str:
    """What an axis on the scale of this link adds to its name."""
    return f", {link} scale" * (link != "identity")


def link_of(family: Family, quantity: Quantity) -> str:
    return family.parameters[quantity.predictor].link if isinstance(family, Joint) else family.link


def scale_phrase(family: Family, quantity: Quantity) -> str:
    """What a sentence adds to say which scale it means. The identity link has only one."""
    if (link := link_of(family, quantity)) == "identity":
        return ""
    if quantity.is_ratio:
        return f" in the {quantity.comparison.replace('_', ' ')}"
    return " on the response scale" if quantity.scale == "response" else f" on the link ({link}) scale"


def response_label(schema: Schema) -> str:
    return str(schema.formula.response and schema.formula.response.label)


def axis_label(schema: Schema, key: str) -> str:
    predictor = schema.predictors[key]
    return predictor.name + " (days)" * (predictor.kind.name == "duration")


def value_label(schema: Schema, key: str, coded: float) -> str:
    """A coded value of a predictor, as the user would write it."""
    kind = schema.predictors[key].kind
    if kind.name == "factor":
        return str(kind.levels[int(coded)]) if coded < len(kind.levels) else "a new level"
    return in_words(float(coded) if kind.name == "number" else kind.restore([coded])[0]).partition(" 00:00:00")[0]
