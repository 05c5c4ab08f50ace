"""Results that an immutable object works out once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Result = TypeVar("Result")
# For each method of an object, so that a sweep over an argument, such as a band's level, does not fill the memory.
_MOST_KEPT = 64


def remembered(method: Callable[..., Result]) -> Callable[..., Result]:
    """`cached_property` for a method with hashable, positional arguments. The results live and die with the object."""

    @wraps(method)
    def recall(self: Any, *arguments: Any) -> Result:
        known = vars(self).setdefault(f"_remembered_{method.__name__}", {})
        if arguments in known:
            return known[arguments]
        found = method(self, *arguments)
        if len(known) < _MOST_KEPT:
            known[arguments] = found
        return found

    return recall
