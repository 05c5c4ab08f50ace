"""One function for each command, from its options to its exit status."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import bayes_smooth as bs
from bayes_smooth.cli import inputs, output
from bayes_smooth.cli.destinations import check_destinations
from bayes_smooth.cli.streams import show, tell
from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import as_family
from bayes_smooth.files import data_sets
from bayes_smooth.files.cells import AS_WRITTEN
from bayes_smooth.files.parquet import refusing_damage
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.curve import Curve
from bayes_smooth.results.effects import average_slopes
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.prediction import band_at, needed_keys, series_keys
from bayes_smooth.results.quantity import prediction_quantity
from bayes_smooth.results.request import request

NOT_CONVERGED = 3


def demo(options: Namespace) -> int:
    from bayes_smooth.cli.demo import demo

    demo(options.report)
    return 0


def fit(options: Namespace) -> int:
    method = _method(options)
    _check_outputs(options, options.save)
    if is_streamed := data_sets.is_streamed(options.data):
        inputs.refuse_in_parts(options, "tests", "check", "report")
    with refusing_damage() if is_streamed else nullcontext():
        data = inputs.training_data(options)
        result = bs.fit(options.formula, data, method=method, select=options.select, **_model_keywords(options))
    if options.save:
        result.save(options.save)
        tell(f"Wrote {options.save}")
    _write_pictures(result, options)
    output.print_fit(result, options.tests, options.check, options.json)
    return 0 if result.converged else NOT_CONVERGED


def compare(options: Namespace) -> int:
    _check_outputs(options)
    chosen = {"methods": options.methods.split(",")} if options.methods else {}
    result = bs.compare(options.formula, inputs.training_data(options), **chosen, **_model_keywords(options))
    _write_pictures(result, options)
    if options.json:
        output.print_json(result.table.to_dict("index"))
    else:
        show(result)
    return 0


def predict(options: Namespace) -> int:
    """Bands are printed without a frame, since importing pandas would take longer than all the rest."""
    check_destinations({}, options.data, options.model)
    model, is_whole = bs.load(options.model), options.term is None and not options.derivative
    schema, is_prediction = model.schema, options.band == "prediction"
    if options.times or options.probabilities or options.parameter:
        return _predict_for_family(model, options)
    if is_whole and (options.data or options.exclude or is_prediction):
        quantity = prediction_quantity(schema, layout_of(model.smoother), options.scale or "response", options.exclude)
    elif options.exclude:
        raise SmoothError("--exclude is for predictions, and not for a term or a derivative. Use the effect command.")
    else:
        quantity = model.curve(options.term, options.derivative, options.scale).quantity
    asked = request(schema, quantity, options.level, options.band, options.bias)
    if not (wanted := _kinds(schema, keys := needed_keys(schema, model.smoother, quantity, options.band))):
        raise SmoothError("This has no predictors, so every row has the same estimate: the intercept in the summary.")
    if options.data:
        # A new observation depends on its weight, and on its place in a series, if the file has those.
        optional = [*_kinds(schema, series_keys(model.smoother, options.band))]
        optional += [schema.weights_name] if is_prediction and schema.weights_name else []
        kept = dict.fromkeys(options.keep, AS_WRITTEN)
        batches = inputs.batches(options, kept | wanted, [name for name in optional if name not in wanted])
    else:
        batches = [_grid(Curve(model, replace(quantity, columns=tuple(dict.fromkeys(keys)))))]
    for count, data in enumerate(batches):
        band, rows = band_at(Answer(schema, model.smoother, quantity), data, asked)
        output.print_predictions(data, Band(*map(rows.spread, band)), options.json, with_header=not count)
    return 0


def _predict_for_family(model: Any, options: Namespace) -> int:
    """Survival, probabilities or a parameter. A row of the data has a line for each time or category."""
    if options.term or options.derivative or options.scale or (options.times and options.band != "pointwise"):
        raise SmoothError("That takes no --term, --derivative or --scale, and survival no --band. Leave them out.")
    schema = model.schema
    quantity = prediction_quantity(schema, layout_of(model.smoother), "link", options.exclude)
    keys = (*needed_keys(schema, model.smoother, quantity, "pointwise"), *keys_of(schema.formula.strata))
    if not options.data and len(keys) != 1:
        raise SmoothError("This model has not just one predictor, so it needs rows. Name a file of them.")
    if options.data:
        batches = inputs.batches(options, dict.fromkeys(options.keep, AS_WRITTEN) | _kinds(schema, keys), [])
    else:
        batches = [_grid(model.curve())]
    common = {"level": options.level, "exclude": options.exclude}
    for count, data in enumerate(batches):
        if options.times:
            table, added = model.survival(data, options.times, **common), {"time": Column(np.array(options.times))}
        elif options.probabilities:
            table, labels = model.probabilities(data, band=options.band, **common), schema.family.categories
            added = {"category": Column(np.arange(len(labels), dtype=float), Kind("factor", labels))}
        else:
            table, added = model.parameter(options.parameter, data, band=options.band, **common), {}
        each = max((len(one.values) for one in added.values()), default=1)
        lines = {name: replace(one, values=one.values.repeat(each)) for name, one in data.items()}
        for name, one in added.items():
            lines[name + "_" * (name in data)] = replace(one, values=np.resize(one.values, len(table)))
        output.print_predictions(lines, Band(*table.to_numpy().T), options.json, with_header=not count)
    return 0


def effect(options: Namespace) -> int:
    _check_picture(options.plot)
    check_destinations({"--plot": options.plot}, options.data, options.model)
    model = bs.load(options.model)
    schema, layout, name = model.schema, layout_of(model.smoother), options.name
    kinds = _kinds(schema, schema.predictors)
    kind, at = kinds[one_of("predictor called", name, kinds)], inputs.held_values(options.at, kinds)
    if options.data:
        quantity = prediction_quantity(schema, layout, "link", options.exclude)
        needed = _kinds(schema, needed_keys(schema, model.smoother, quantity, "pointwise"))
        unread = {*at, *[name] * (not options.average_slope)}
        trials = [schema.weights_name] if schema.weights_name and schema.family.name == "binomial" else []
        wanted = {other: own for other, own in needed.items() if other not in unread}
        at = inputs.rows_with(options, wanted, trials, at) if wanted else at
    if options.average_slope:
        if options.plot or options.values or options.reference or options.derivative or options.scale != "response":
            raise SmoothError("--average-slope is one number. Leave out the options for a curve, such as --values.")
        band = average_slopes(model, at, options.exclude, options.level, only=[name])[1]
        output.print_predictions(
            {"predictor": Column(np.zeros(1), Kind("factor", (name,)))}, band, options.json, with_header=True
        )
        return 0
    reference = options.reference and inputs.typed_values([options.reference], kind, name)
    curve = model.effect(name, at, reference, options.contrast, options.derivative, options.scale, options.exclude)
    data = {name: inputs.typed_values(options.values, kind, name)} if options.values else _grid(curve)
    band, rows = band_at(curve.answer, data, request(schema, curve.quantity, options.level, options.band))
    if options.plot:
        curve.plot(options.level, options.band).savefig(options.plot, dpi=150)
        tell(f"Wrote {options.plot}")
    output.print_predictions(data, Band(*map(rows.spread, band)), options.json, with_header=True)
    return 0


def _grid(curve: Curve) -> dict[str, Column]:
    known = curve.schema.predictors
    return {known[key].name: Column(values, known[key].kind) for key, values in curve.rows().columns.items()}


def _kinds(schema: Schema, keys: Iterable[str]) -> dict[str, Kind]:
    """By column. One that is both a group and a predictor is read as the predictor."""
    known, kinds = schema.extras | schema.predictors, dict[str, Kind]()
    for predictor in map(known.__getitem__, keys):
        if predictor.kind.name != "factor" or predictor.name not in kinds:
            kinds[predictor.name] = predictor.kind
    return kinds


def _method(options: Namespace) -> Any:
    given = {name: value for name in ("draws", "chains") if (value := getattr(options, name)) is not None}
    if given and options.method not in (("nuts",) if "chains" in given else (None, "bayes", "mcmc", "nuts")):
        raise SmoothError("--draws needs the method bayes, mcmc or nuts, and --chains needs nuts. Leave them out.")
    return {"mcmc": bs.MCMC, "nuts": bs.NUTS}.get(options.method, bs.Bayes)(**given) if given else options.method


def _model_keywords(options: Namespace) -> dict[str, Any]:
    if options.quantile is not None and options.family != "gaussian":
        raise SmoothError("A quantile curve assumes no family. Leave out --family or --quantile.")
    named = as_family(options.family) if options.quantile is None else bs.Quantile(options.quantile)
    family = replace(named, link=options.link or "")
    if options.categories is not None:
        if not isinstance(family, bs.Ordinal):
            raise SmoothError("--categories is for --family ordinal. Add that, or leave it out.")
        family = replace(family, categories=tuple(one.strip() for one in options.categories.split(",")))
    names = ("weights", "noise", "sigma", "zero", "skew", "tails", "ar", "seed", "backend")
    return {"family": family} | {name: getattr(options, name) for name in names}


def _check_outputs(options: Namespace, save: str | None = None) -> None:
    _check_picture(options.plot)
    check_destinations({"--save": save, "--plot": options.plot, "--report": options.report}, options.data)


def _check_picture(path: str | None) -> None:
    if path:
        one_of("kind of picture", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))


def _write_pictures(result: Any, options: Namespace) -> None:
    if options.plot:
        result.plot().savefig(options.plot, dpi=150)
        tell(f"Wrote {options.plot}")
    if options.report:
        result.report(options.report)
        tell(f"Wrote {options.report}")
