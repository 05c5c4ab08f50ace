"""Which pictures `Fit.plot` draws, and their tables."""

import itertools
from dataclasses import replace
from typing import Any

from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.plots.panels import Panel
from bayes_smooth.plots.style import COLOURS
from bayes_smooth.results.curve_panels import Sketcher
from bayes_smooth.results.effects import curve_of, effect_of
from bayes_smooth.results.family_tables import Category
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.prediction import needed_keys
from bayes_smooth.results.quantity import SCALES, prediction_quantity
from bayes_smooth.results.subject_panel import subject_panel
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.wording import link_suffix, response_label, value_label
from bayes_smooth.terms.level_curves import LevelCurves


def panels(
    fit: FittedModel,
    term: str | None = None,
    level: float = 0.95,
    band: str = "pointwise",
    scale: str | None = None,
    data: str | None = None,
) -> list[Panel]:
    """The whole fit if it is one surface, or one curve for each of a few groups. Otherwise, each term."""
    sketcher, formula, curves = Sketcher(fit, level, band, data), fit.schema.formula, fit.smoother.curves
    one_of("scale", scale or "link", SCALES)
    random, by_group = formula.random_labels, _curves_by_group(fit)
    if term is None and (whole := _whole(sketcher, scale or "response")):
        return whole + [_random(fit, label, level) for label in random]
    heads = {label: name for name, (_, labels) in by_group.items() for label in labels}
    labels = [*dict.fromkeys(heads.get(label, label) for label in curves if label not in random), *random]
    labels += ["coefficients"] * bool(
        formula.parametric or not curves or any(other.parametric for _, other in formula.others)
    )
    chosen = labels if term is None else [one_of("term", term, dict.fromkeys([*curves, *labels]))]
    if not (chosen := [label for label in chosen if len(curves.get(label, ())) < 3]):
        raise SmoothError("A term with more than two predictors cannot be drawn. Use effect() along one of them.")

    def drawn(label: str) -> list[Panel]:
        if label in by_group:
            return [_groups(sketcher, *by_group[label], scale or "response")]
        if label in random or label not in curves:
            return [(_random if label in random else _effects)(fit, label, level)]
        curve = curve_of(fit, label, 0, scale)
        return sketcher.panels(curve.quantity, curve.note)

    return [panel for label in chosen for panel in drawn(label)]


def _whole(sketcher: Sketcher, scale: str) -> list[Panel]:
    """The prediction without random effects, or nothing if one picture cannot hold it."""
    fit = sketcher.fit
    schema, formula = fit.schema, fit.schema.formula
    quantity = prediction_quantity(schema, layout_of(fit.smoother), scale, "random")
    keys = keys_of(formula.fixed_variables())
    numeric = tuple(key for key in keys if not schema.predictors[key].kind.levels)
    levels = {key: range(len(schema.predictors[key].kind.levels)) for key in keys if key not in numeric}
    groups = list(itertools.islice(itertools.product(*levels.values()), len(COLOURS) + 1))
    lacks_columns = set(needed_keys(schema, fit.smoother, quantity, sketcher.band)) - set(keys)
    if lacks_columns or formula.offsets or (formula.random and sketcher.band == "prediction"):
        return []
    note = "without random effects" * bool(formula.random)
    if len(numeric) == 2 and not levels and any(len(call.variables) == 2 for call in formula.smooths):
        return sketcher.surfaces(quantity, numeric, note) if len(formula.smooths) == 1 else []
    if len(numeric) != 1 or len(groups) > len(COLOURS):
        return []
    categories = getattr(fit.smoother.family, "categories", ())
    if 0 < len(categories) <= len(COLOURS) and scale == "response" and not levels and sketcher.band != "prediction":
        chances = (
            sketcher.curve(replace(quantity, outcome=Category(at)), numeric[0], note) for at in range(len(categories))
        )
        return [
            replace(_overlaid(dict(zip(map(str, categories), chances, strict=True)), response_label(schema)), rug=None)
        ]
    each = {}
    for group in (dict(zip(levels, map(float, codes), strict=True)) for codes in groups):
        name = ", ".join(value_label(schema, key, code) for key, code in group.items())
        each[name] = sketcher.curve(quantity, numeric[0], note, group)
    return [_overlaid(each, ", ".join(schema.predictors[key].name for key in levels)) if levels else each[""]]


def _curves_by_group(fit: FittedModel) -> dict[str, tuple[SmoothCall, list[str]]]:
    """Each curve with a `by` factor, under a name such as "s(x):g", with the labels of its levels' terms."""
    layout, curves, found = layout_of(fit.smoother), fit.smoother.curves, {}
    for call in fit.schema.formula.smooths:
        if layout and call.by_factor and len(keys_of(call.variables)) == 1:
            own = [one for one in curves if one.startswith(f"{call.label}:") and layout.term(one).by == call.by]
            if (name := f"{call.label}:{call.by_factor.label}") not in curves:
                found[name] = call, own
    return found


def _groups(sketcher: Sketcher, call: SmoothCall, labels: list[str], scale: str) -> Panel:
    """Each level's effect. A saved model that has other predictors to average over gives the centred terms."""
    fit, (key,), by = sketcher.fit, keys_of(call.variables), str(call.by and call.by.key)
    factor, each = fit.schema.predictors[by], {}
    if fit.sample is None and {*keys_of([*fit.schema.formula.fixed_variables(), *fit.schema.formula.offsets])} - {
        key,
        by,
    }:
        return _overlaid({one: sketcher.curve(curve_of(fit, one, 0, "link").quantity, key) for one in labels}, "")
    for code, level in enumerate(factor.kind.levels):
        curve = effect_of(fit, key, {factor.name: level}, scale=scale, exclude="random")
        note = curve.note.removeprefix(f"at {factor.name} = {level}").strip(", ")
        each[str(level)] = sketcher.curve(curve.quantity, key, note, {by: float(code)})
    return _overlaid(each, factor.name)


def _overlaid(each: dict[str, Panel], title: str) -> Panel:
    import pandas as pd

    def together(field: str) -> Any:
        tables = {name: table for name, one in each.items() if (table := getattr(one, field)) is not None}
        return (
            pd.concat([one.assign(group=name) for name, one in tables.items()], ignore_index=True) if tables else None
        )

    first = next(iter(each.values()))
    if len(each) > len(COLOURS):
        first = replace(first, band_label=first.band_label.partition("; ")[2])
    return replace(first, table=together("table"), points=together("points"), rug=together("rug"), title=title)


def _random(fit: FittedModel, label: str, level: float) -> Panel:
    layout = layout_of(fit.smoother)
    source = layout.term(label).source if layout else None
    has_curves = (
        label in {one.label for one in fit.schema.formula.random}
        and isinstance(source, LevelCurves)
        and source.within[0].operation != "factor"
    )
    return subject_panel(fit, label, level) if has_curves else _effects(fit, label, level)


def _effects(fit: FittedModel, label: str, level: float) -> Panel:
    smoother: Any = fit.smoother
    names, band = smoother.coefficients(level) if label == "coefficients" else smoother.effects(label, level)
    table = band_table(band).assign(x=[str(name) for name in names])
    if label != "coefficients":
        table = table.sort_values("estimate")
    elif len(table) > 1:
        table = table[is_slope] if (is_slope := ~table["x"].str.endswith("Intercept")).any() else table
    scale = link_suffix(smoother.family.link)
    return Panel(
        "effects",
        label + scale,
        "" if label == "coefficients" else "groups, in order",
        f"{100 * level:g}% intervals",
        table,
        reference=0.0,
    )
