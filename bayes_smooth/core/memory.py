"""Results that an immutable object works out once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Result = TypeVar("Result")


def remembered(method: Callable[..., Result]) -> Callable[..., Result]:
    """`cached_property` for a method with hashable, positional arguments. The results live and die with the object."""

    @wraps(method)
    def recall(self: Any, *arguments: Any) -> Result:
        known, key = vars(self).setdefault("_remembered", {}), (method.__name__, *arguments)
        if key not in known:
            known[key] = method(self, *arguments)
        return known[key]

    return recall
