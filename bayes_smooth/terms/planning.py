"""From the formula's requests and the data to terms: knots, centres and levels."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import NUMBER
from bayes_smooth.core.errors import SmoothError, whole_number
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import RandomEffect, SmoothCall
from bayes_smooth.formula.expression import Expression
from bayes_smooth.splines.basis import Basis, Style, make_basis, spaced_breaks
from bayes_smooth.splines.surfaces import thin_plate
from bayes_smooth.terms import options
from bayes_smooth.terms.layout import PARAMETRIC, Layout, Term
from bayes_smooth.terms.parametric import INTERCEPT, parametric
from bayes_smooth.terms.sources import Levels, Plate, Source, Spline, Tensor, combined_codes

MOST_COLUMNS = 5000
# A plate's columns are dense, so rows times centres is held to 2 GB.
MOST_PLATE_ENTRIES = 250_000_000
# Below these counts of levels, dense columns are faster than blocks.
_BLOCKED_RANDOM, _BLOCKED_FIXED = 24, 100


class Size(NamedTuple):
    """The size of a smooth that is left to the data: knots for a spline or each margin, or centres for a plate."""

    now: int
    most: int
    myopic: bool = False


def plan(
    rows: Rows, sizes: Mapping[int, int], share: float = 1.0, blocks: bool = True
) -> tuple[Layout, dict[int, Size], dict[str, int]]:
    """The terms before their change of basis, the open sizes by position in the formula, and each term's position.

    An open size is taken from `sizes`, or else from the data; it uses at most `share` of the rows' degrees of freedom.
    Without `blocks`, even a large factor has dense columns.
    """
    formula, smooths, open_sizes, positions = rows.schema.formula, [], {}, {}

    def built(position: int) -> tuple[dict[str, Any], Source, Size | None]:
        call = formula.smooths[position]
        keywords = options.SPLINE_KEYWORDS if len(call.variables) == 1 else options.SURFACE_KEYWORDS
        given = options.given_options(call.label, call.options, keywords)
        build = _tensor if call.kind == "te" else _spline if len(call.variables) == 1 else _plate
        return given, *build(rows, call, given, sizes.get(position), share)

    each = (in_parallel if rows.n > thresholds.PARALLEL_KNOTS else map)(built, range(len(formula.smooths)))
    for position, (call, (given, source, size)) in enumerate(zip(formula.smooths, each, strict=True)):
        if size is not None:
            open_sizes[position] = size
        lam, df = options.fixed_smoothness(call.label, given, len(call.variables) if call.kind == "te" else 1)
        for term in _by_level(rows, Term(call.label, source, call.by, None, lam, df)):
            smooths.append(term)
            positions[term.label] = position
    if formula.is_lone_smooth:
        return Layout((Term(PARAMETRIC, INTERCEPT), smooths[0])), open_sizes, positions
    random = [_random(rows, effect) for effect in formula.random]
    grouped, plain = _largest_factor(rows, random) if blocks else ([], list(formula.parametric))
    dense = (
        Term(PARAMETRIC, parametric(rows.sample, plain)),
        *smooths,
        *(t for t in random if not any(t is g for g in grouped)),
    )
    width = sum(term.source.width for term in dense)
    if not 0 < width <= MOST_COLUMNS:
        raise SmoothError(
            f"A model needs from 1 to {MOST_COLUMNS:,} coefficients besides those of its largest factor, and "
            f"this has {width:,}. Change the terms, or their k."
        )
    return Layout(dense, tuple(grouped)), open_sizes, positions


def spline_basis(x: Array, label: str, name: str, chosen: options.SplineOptions, count: Any) -> Basis:
    """A basis for x. `count` gives the number of knots from the number of distinct x, unless they are listed."""
    style, period = chosen.style, chosen.period
    distinct = np.sort(x if period is None else period[0] + (x - period[0]) % (period[1] - period[0]))
    if not (rises := distinct[1:] > distinct[:-1]).all():
        distinct = distinct[np.concatenate([[True], rises])]
    if len(distinct) < (needed := max(3, style.free_functions + 1)):
        raise SmoothError(
            f"{label} needs at least {needed} distinct values, and {name} has {len(distinct)}. "
            f'Use it as a plain term: "y ~ {name}".'
        )
    low, high = (distinct[0], distinct[-1]) if period is None else period
    if isinstance(chosen.knots, np.ndarray):
        if len(chosen.knots) and not (low < chosen.knots[0] and chosen.knots[-1] < high):
            raise SmoothError(
                f"The knots of {label} must lie strictly between {low:g} and {high:g}, the ends of {name}. "
                "List only interior knots."
            )
        return make_basis(np.concatenate([[low], chosen.knots, [high]]), style, name)
    return make_basis(spaced_breaks(distinct, len(distinct), count(len(distinct)), style, period), style, name)


def open_size(
    chosen: options.SplineOptions, given: Any, n: int, distinct: int, size: int | None, share: float, is_alone: bool
) -> Size:
    """The knots of a spline that was told neither their number nor their places: `size`, if the rows allow it."""
    room = min(distinct - 2, int(share * n) - 2 - chosen.style.extra_functions)
    usual = min(max(24, 16 + n // 20), 40) if is_alone else 12 if n < thresholds.ROWS_FOR_MORE_KNOTS else 16
    usual = 5 if chosen.knots == "myopic" else max(usual, 2 * math.ceil(min(_fixed_df(given), 900)))
    most = min(room, 120 if chosen.knots else max(usual, min(n // 3, 640 if is_alone else 320)))
    return Size(max(min(size or usual, most), chosen.style.least_knots), most, chosen.knots == "myopic")


def _spline(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    (variable,) = call.variables
    kind = rows.schema.predictors[variable.key].kind if variable.key else NUMBER
    chosen, found = options.spline_options(call.label, given, kind), None

    def count(distinct: int) -> int:
        nonlocal found
        if isinstance(chosen.knots, int):
            return chosen.knots
        found = open_size(chosen, given, rows.n, distinct, size, share, rows.schema.formula.is_lone_smooth)
        return found.now

    return Spline((variable,), spline_basis(rows.values(variable), call.label, variable.label, chosen, count)), found


def _fixed_df(given: Any) -> float:
    return options.fixed_smoothness("s()", {"df": given["df"]}, 1)[1] or 0.0 if "df" in given else 0.0


def _tensor(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    dimension = len(call.variables)
    if not 2 <= dimension <= 4:
        raise SmoothError(f"te() takes from 2 to 4 predictors, and {call.label} has {dimension}. For one, use s().")
    most = int(min(rows.n / 2, 900) ** (1 / dimension)) - 4
    found = None if "k" in given else Size(size or {2: 3, 3: 1, 4: 0}[dimension], most)
    wanted = options.one_each(f"k in {call.label}", given.get("k", found and found.now + 4), dimension)
    wanted = tuple(whole_number(f"k in {call.label}", k, 4, options.LARGEST_BASIS) for k in wanted)
    if math.prod(wanted) > options.LARGEST_BASIS:
        raise SmoothError(f"{call.label} may have {options.LARGEST_BASIS:,} basis functions in all. Lower its k.")
    cubic = options.SplineOptions(Style())
    bases = [
        spline_basis(rows.values(variable), call.label, variable.label, cubic, lambda _, k=k: k - 4)
        for variable, k in zip(call.variables, wanted, strict=True)
    ]
    return Tensor(call.variables, tuple(bases)), found


def _plate(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    if (dimension := len(call.variables)) > 3 and call.kind == "s":
        raise SmoothError(f"s() takes at most 3 predictors, and {call.label} has {dimension}. Use te() or lo().")
    points = rows.values(*call.variables)
    points = points[np.lexsort(points.T)]
    distinct = points[np.concatenate([[True], (points[1:] != points[:-1]).any(1)])]
    spread = np.ptp(distinct, axis=0)
    if len(distinct) < dimension + 2 or np.linalg.matrix_rank((distinct - distinct[0]) / (spread + 1e-300)) < dimension:
        raise SmoothError(f"The points of {call.label} are too few, or lie on a line. Use fewer predictors.")
    k = whole_number(f"k in {call.label}", given.get("k", 50), dimension + 2, options.LARGEST_BASIS)
    if min(k, len(distinct)) > (room := MOST_PLATE_ENTRIES // len(points)):
        raise SmoothError(
            f"{call.label} may have {room:,} centres with {len(points):,} rows, and needs {k:,}. Lower k, or use te()."
        )
    if "k" in given:
        return Plate(call.variables, thin_plate(distinct, min(k, len(distinct)))), None
    most = max(min(len(distinct), int(share * rows.n) - 2, max(50, rows.n // 3), 800, room), dimension + 2)
    found = Size(min(size or k, most), most)
    return Plate(call.variables, thin_plate(distinct, found.now)), found


def _by_level(rows: Rows, term: Term) -> list[Term]:
    if term.by is None:
        return [term]
    if term.by.operation != "factor":
        terms = [replace(term, label=f"{term.label}:{term.by.label}")]
    else:
        levels = rows.schema.predictors[str(term.by.key)].kind.levels
        if len(levels) * term.source.width > MOST_COLUMNS:
            raise SmoothError(
                f"{term.label} with by={term.by.label} makes {len(levels):,} curves, and more than "
                f"{MOST_COLUMNS:,} coefficients. Lower k, or use (1|{term.by.label})."
            )
        rivals = [call for call in rows.schema.formula.smooths if call.label == term.label and call.by]
        prefix = f"{term.by.label}=" if sum(call.by.operation == "factor" for call in rivals if call.by) > 1 else ""
        terms = [replace(term, label=f"{term.label}:{prefix}{level}", level=code) for code, level in enumerate(levels)]
    for one in terms:
        own = one.multiplier(rows.sample.columns) != 0
        for variable in one.source.variables:
            values = variable.evaluate(rows.sample.columns)[own]
            if len(np.unique(values[:100])) < 3 and (distinct := len(np.unique(values))) < 3:
                raise SmoothError(
                    f"{one.label} needs at least 3 distinct values of {variable.label}, and has {distinct}. "
                    "Drop or merge that group."
                )
    return terms


def _levels(rows: Rows, factors: tuple[Expression, ...], **details: Any) -> Levels:
    counts = tuple(len(rows.schema.predictors[str(factor.key)].kind.levels) for factor in factors)
    seen = np.unique(combined_codes(factors, counts, rows.sample.columns)) if len(factors) > 1 else np.arange(counts[0])
    return Levels(factors, counts, seen, **details)


def _random(rows: Rows, effect: RandomEffect) -> Term:
    source = _levels(rows, effect.factors, slope=effect.slope)
    if len(source.seen) < 2:
        raise SmoothError(f"{effect.label} needs at least 2 groups, and has one. Remove it.")
    if len(source.seen) == rows.n and effect.slope is None and rows.schema.family.has_dispersion:
        raise SmoothError(f"Each group of {effect.label} has one row, so it cannot be told from the noise. Remove it.")
    if effect.slope is not None and not 1e-50 < abs(effect.slope.evaluate(rows.sample.columns)).max() < 1e50:
        raise SmoothError(
            f"The slope in {effect.label} is zero in every row, or extreme. Rescale it, or remove the term."
        )
    return Term(effect.label, source)


def _largest_factor(rows: Rows, random: list[Term]) -> tuple[list[Term], list[tuple[Expression, ...]]]:
    """The terms to keep in blocks, and the parametric terms that are left."""
    formula = rows.schema.formula
    plain = list(formula.parametric)
    candidates = [
        [other for other in random if other.source.factors == term.source.factors]  # type: ignore[attr-defined]
        for term in random
        if term.source.width > _BLOCKED_RANDOM
    ]
    for term in plain if formula.intercept else []:
        if len(term) == 1 and term[0].operation == "factor" and sum(term[0] in other for other in plain) == 1:
            source = _levels(rows, term, random=False)
            candidates += [[Term(term[0].label, source)]] if source.width > _BLOCKED_FIXED else []
    grouped = max(candidates, key=lambda terms: len(terms) * terms[0].source.width, default=[])
    return grouped, [term for term in plain if not (grouped and len(term) == 1 and term[0].label == grouped[0].label)]
