"""Refusals and doubts, and the checks of arguments that raise them."""

import difflib
import functools
import math
import numbers
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from types import FrameType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class SmoothError(ValueError):
    """A refusal. The message gives the cause and the remedy."""


class SmoothWarning(UserWarning):
    """A doubt about a result."""


def warn(message: str) -> None:
    """Raise a `SmoothWarning` that points at the caller's own line."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("bayes_smooth."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, SmoothWarning, stacklevel=depth)


def unknown(what: str, given: object, choices: Iterable[object]) -> SmoothError:
    """The error for a name that is not among `choices`, with the nearest one."""
    names = [str(choice) for choice in choices]
    by_lower = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(given).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    return SmoothError(f"There is no {what} {given!r}.{hint} Choose from: {listed}.")


def one_of(what: str, given: object, choices: Collection[str]) -> str:
    """`given`, if it is one of `choices`."""
    if isinstance(given, str) and given in choices:
        return given
    raise unknown(what, given, choices)


def whole_number(name: str, given: object, least: int, most: int) -> int:
    """`given` as an int from `least` to `most`."""
    if isinstance(given, numbers.Integral) and not isinstance(given, bool) and least <= int(given) <= most:
        return int(given)
    raise SmoothError(f"{name} must be a whole number from {least:,} to {most:,}, not {given!r}.")


def checked_seed(given: object) -> int:
    return whole_number("seed", given, 0, 2**63)


def number(name: str, given: object, above: float = -math.inf, below: float = math.inf) -> float:
    """`given` as a finite float strictly between `above` and `below`."""
    if isinstance(given, numbers.Real) and not isinstance(given, bool) and above < float(given) < below:
        return float(given)
    bounds = [f" {word} {bound:g}" for word, bound in (("above", above), ("below", below)) if math.isfinite(bound)]
    raise SmoothError(f"{name} must be a finite number{' and'.join(bounds)}, not {given!r}.")


def checks_keywords(function: Function) -> Function:
    """Make a misspelt keyword a `SmoothError` that names the right one."""
    code = function.__code__
    names = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name != "self"]

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in names:
                raise unknown(f"argument of {function.__name__}() called", name, names)
        return function(*arguments, **keywords)

    return cast(Function, checked)
