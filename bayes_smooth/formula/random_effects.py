"""What the terms before the bar of a random effect ask for."""

from collections.abc import Sequence
from typing import Any

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.formula.calls import RandomEffect, SmoothCall
from bayes_smooth.formula.expression import Expression, product_label


def random_effect(
    factors: tuple[Expression, ...], terms: Sequence[tuple[Any, ...]], has_intercept: bool, says_one: bool, text: str
) -> RandomEffect:
    """The correlated `terms` of each level. Its label `says_one` if the formula did, and `text` is for a refusal."""
    curves = [term[0] for term in terms if isinstance(term[0], SmoothCall)]
    plain = sorted(
        (term for term in terms if isinstance(term[0], Expression) and term[0].operation != "offset"), key=len
    )
    if len(curves) + len(plain) < len(terms) or not (terms or has_intercept):
        raise SmoothError(f"({text}) needs a 1, columns or an s() before its bar, as in (1 + x|g) or (s(t)|g).")
    if curves and (len(curves) > 1 or curves[0].kind != "s" or len(curves[0].variables) > 1 or curves[0].by):
        raise SmoothError(f"({text}) may have one s(), of one predictor and with no by. Write (s(t)|g).")
    if not has_intercept and (curves or len(plain[0]) > 1):
        raise SmoothError(f"({text}) needs its intercept. Remove the 0, or write a product of numbers as I(a * b).")
    names = [product_label(term) for term in terms]
    written = " + ".join((["1"] * says_one if has_intercept else ["0"]) + names) if terms else ""
    slope = None if has_intercept else plain.pop(0)[0]
    return RandomEffect(factors, slope, tuple(plain), next(iter(curves), None), written * bool(plain or curves))


def apart(effect: RandomEffect) -> list[RandomEffect]:
    """Each column as an effect of its own, which is what a double bar asks for."""
    if effect.curve or any(len(term) > 1 for term in effect.beside):
        raise SmoothError(f"{effect.label} takes only plain columns before a double bar. Use a single bar.")
    slopes = (effect.slope, *(term[0] for term in effect.beside))
    return [RandomEffect(effect.factors, slope) for slope in slopes]


def without_repeats(effects: Sequence[RandomEffect]) -> tuple[RandomEffect, ...]:
    """Without those whose columns another effect of the same groups has too, as (s(t)|g) has that of (1|g)."""

    def columns(effect: RandomEffect) -> set[Any]:
        curve = [effect.curve.label, frozenset(effect.curve.variables)] if effect.curve else []
        return {effect.slope and frozenset([effect.slope]), *map(frozenset, effect.beside), *curve}

    def repeats(at: int, other: int) -> bool:
        own, theirs = columns(effects[at]), columns(effects[other])
        return {*effects[at].factors} == {*effects[other].factors} and (own < theirs or (own == theirs and other < at))

    every = range(len(effects))
    return tuple(effects[at] for at in every if not any(repeats(at, other) for other in every))
