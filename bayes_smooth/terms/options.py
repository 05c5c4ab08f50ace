"""The keywords of the smooths, checked."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Kind, read_column
from bayes_smooth.core.errors import SmoothError, number, one_of, unknown, whole_number
from bayes_smooth.splines.basis import BASES, PENALTIES, Style
from bayes_smooth.splines.cone import SHAPES

LARGEST_BASIS, HIGHEST_DEGREE = 2000, 9
SURFACE_KEYWORDS = ("k", "by", "lam", "df", "select")
SPLINE_KEYWORDS = ("knots", "basis", "degree", "penalty", "order", "period", "adaptive", "shape", *SURFACE_KEYWORDS)
# What to write in place of each `bs` of mgcv and scam.
_FOR_BS = {
    "re": "(1|g), or (1 + x|g) for slopes too",
    "fs": "(s(t)|g) for a random curve in each group",
    "sz": "s(t) + s(t, by=g), where the groups' departures sum to zero",
    "cc": "a cyclic term: s(x, period=(start, end)), or te(a, b, period=[(start, end), None])",
    "cp": "s(x, period=(start, end), penalty='difference')",
    "cr": "s(x, basis='natural'), or just s(x)",
    "cs": "s(x, select=True)",
    "ts": "s(x, select=True)",
    "ps": "s(x, penalty='difference')",
    "mpi": "s(x, shape='increasing')",
    "mpd": "s(x, shape='decreasing')",
    "cx": "s(x, shape='convex')",
    "cv": "s(x, shape='concave')",
    "ad": "s(x, adaptive=True)",
}


@dataclass(frozen=True)
class SplineOptions:
    """`knots` is a sorted array, a count, "myopic", or None for a size chosen from the data."""

    style: Style
    knots: Any = None
    period: Array | None = None


def given_options(label: str, options: Mapping[str, Any], keywords: tuple[str, ...]) -> dict[str, Any]:
    """The options that are set, provided that all are among `keywords`."""
    if "bs" in options:
        written = [options["bs"]] if isinstance(options["bs"], str) else np.ravel(options["bs"]).tolist()
        ours = next((_FOR_BS[one] for one in written if one in _FOR_BS), f"{label} with no bs")
        raise SmoothError(f"{label} has bs={options['bs']!r}, which is R's spelling. Write {ours}.")
    for name in options:
        if name not in keywords:
            raise unknown(f"argument of {label} called", name, keywords)
    given = {name: value for name, value in options.items() if value is not None}
    for first, second in (("knots", "k"), ("lam", "df")):
        if first in given and second in given:
            raise SmoothError(f"{label} has both {first} and {second}, which set the same thing. Keep one.")
    return given


def spline_options(label: str, given: Mapping[str, Any], kind: Kind) -> SplineOptions:
    style = _style(label, given)
    truth(f"adaptive in {label}", given.get("adaptive", False))
    orders = {SHAPES[shape][0] for shape in shapes_of(label, given)}
    if orders and (style.basis not in ("bspline", "truncated") or style.degree < max(orders) - 1):
        raise SmoothError(f"A shape needs the bspline or truncated basis, and a bend needs degree 1. Change {label}.")
    knots = given.get("knots")
    most = LARGEST_BASIS - style.extra_functions
    if "k" in given:
        least = style.least_knots + style.extra_functions
        knots = whole_number(f"k in {label}", given["k"], least, LARGEST_BASIS) - style.extra_functions
    elif isinstance(knots, str):
        one_of("knot search", knots, ("myopic",))
    elif isinstance(knots, numbers.Number):
        knots = whole_number(f"The number of knots in {label}", knots, style.least_knots, most)
    elif knots is not None:
        knots = np.unique(_positions(f"knots in {label}", knots, kind))
        whole_number(f"The number of knots in {label}", len(knots), style.least_knots, most)
    if style.basis == "cyclic" and "period" not in given:
        raise SmoothError(f"{label} is cyclic, so it needs its period. Add period=(start, end).")
    if style.basis != "cyclic" and "period" in given:
        raise SmoothError(f"{label} has a period, which the {style.basis} basis cannot keep. Leave basis out.")
    period = _positions(f"period in {label}", given["period"], kind) if "period" in given else None
    if period is not None and not (len(period) == 2 and period[0] < period[1]):
        raise SmoothError(f"period in {label} must be (start, end), with start before end, not {given['period']!r}.")
    return SplineOptions(style, knots, period)


def fixed_smoothness(label: str, given: Mapping[str, Any], count: int) -> tuple[tuple[float, ...] | None, float | None]:
    """`lam`, one for each of the term's `count` penalties, and `df`."""
    lam = given.get("lam")
    if lam is not None:
        lam = one_each(f"lam in {label}", lam, count)
        if not all(isinstance(value, numbers.Real) and float(value) >= 0 for value in lam):
            raise SmoothError(f"lam in {label} must be zero or more, not {given['lam']!r}.")
        lam = tuple(float(min(value, np.inf if value > 1e308 else value)) for value in lam)
    return lam, number(f"df in {label}", given["df"], above=-1e-9) if "df" in given else None


def shapes_of(label: str, options: Mapping[str, Any]) -> tuple[str, ...]:
    """The `shape` of a spline, as none, one or two names."""
    given = options.get("shape")
    names = () if given is None else given if isinstance(given, list | tuple) else (given,)
    shapes = tuple(dict.fromkeys(one_of("shape", name, SHAPES) for name in names))
    if len({SHAPES[shape][0] for shape in shapes}) < len(shapes):
        raise SmoothError(f"{label} cannot be {' and '.join(shapes)}. Give one direction and one bend at most.")
    return shapes


def truth(name: str, given: Any) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise SmoothError(f"{name} must be True or False, not {given!r}.")
    return bool(given)


def one_each(name: str, given: Any, count: int) -> tuple[Any, ...]:
    values = tuple(given) if isinstance(given, list | tuple) or np.ndim(given) else (given,) * count
    if len(values) != count:
        raise SmoothError(f"{name} must be one value{f', or {count}' if count > 1 else ''}, not {given!r}.")
    return values


def _style(label: str, given: Mapping[str, Any]) -> Style:
    basis = one_of("basis", given.get("basis", "cyclic" if "period" in given else "bspline"), BASES)
    order = whole_number(f"order in {label}", given["order"], 1, HIGHEST_DEGREE) if "order" in given else 0
    usual_degree = 2 * order - 1 if basis == "radial" and order else 3
    degree = whole_number(f"degree in {label}", given.get("degree", usual_degree), 0, HIGHEST_DEGREE)
    usual_penalty = "ridge" if (basis == "truncated" and not order) or degree == 0 else "derivative"
    penalty = one_of("penalty", given.get("penalty", usual_penalty), PENALTIES)
    if not order:
        order = (degree + 1) // 2 if basis == "radial" else 2 if penalty != "derivative" else min(2, degree)
    if penalty == "derivative" and not 1 <= order <= degree:
        raise SmoothError(f"{label} has degree {degree}, so derivative {order or 1} cannot be penalized. Raise degree.")
    if basis in ("natural", "radial") and (degree % 2 == 0 or penalty == "difference"):
        raise SmoothError(f"A {basis} spline needs an odd degree, and has no difference penalty. Change {label}.")
    if basis == "radial" and (penalty != "derivative" or degree != 2 * order - 1):
        raise SmoothError(f"A radial spline has the derivative penalty, and degree = 2 · order − 1. Change {label}.")
    return Style(basis, degree, penalty, order)


def _positions(name: str, given: Any, kind: Kind) -> Array:
    column = read_column(given, name)
    values = column.values if column.kind.name == "number" else column.like(kind, name)
    if not np.isfinite(values).all():
        raise SmoothError(f"{name} must be finite values of the predictor. Remove the others.")
    return values
