"""Finds new labels among a fit's levels, also when they come in another type: 3, 3.0 and "003" are one group."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from bayes_smooth.core.errors import SmoothError

TRUTHS = {"false": False, "true": True}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def codes_among(labels: Sequence[Any], levels: Sequence[Any], name: str) -> list[int]:
    """The position of each label in `levels`, or len(levels) for a new one.

    Two texts are the same only if they are spelt alike, unless they are dates, whose levels are always text.
    """
    exact = {level: code for code, level in enumerate(levels)}
    others = [label for label in labels if label not in exact]
    alike = defaultdict(list)
    for level in levels if others else ():
        alike[meaning(level)].append(level)
    zoned = {value.tzinfo is not None for value in alike if isinstance(value, datetime)}
    for label in others:
        is_date = isinstance(value := meaning(label), datetime)
        if is_date and zoned == {value.tzinfo is None}:
            raise mixed_zones(name)
        found = [one for one in alike.get(value, ()) if is_date or isinstance(one, str) != isinstance(label, str)]
        if len(found) > 1:
            raise SmoothError(f"{name} has {label!r}, which may be {found[0]!r} or {found[1]!r}. Write it as fitted.")
        exact[label] = exact[found[0]] if found else len(levels)
    return [exact[label] for label in labels]


def meaning(label: Any) -> Any:
    """The exact number or the moment that a label stands for, or else the label. Truth values count as 0 and 1."""
    text = str(label).strip().lower()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if _DAY.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper())
    return TRUTHS.get(text, label)


def mixed_zones(name: str) -> SmoothError:
    return SmoothError(
        f"{name} has a time zone in only one of the fitted and the new data. Give both a zone, or neither."
    )
