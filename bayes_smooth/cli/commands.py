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
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import as_family
from bayes_smooth.files import data_sets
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
    schema, is_prediction, is_quantile = model.schema, options.band == "prediction", options.quantile is not None
    if options.times or options.probabilities or options.parameter:
        return _predict_for_family(model, options)
    if options.centile:
        return _centiles(model, options)
    if is_quantile:
        _refuse_beside("--quantile", options, "term", "derivative", "scale", "exclude")
        quantity = model.quantile(options.quantile).quantity
    elif is_whole and (options.data or options.exclude or is_prediction):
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
        batches = inputs.batches(options, wanted, optional + _weight_names(schema) * (is_prediction or is_quantile))
    else:
        batches = [_grid(Curve(model, replace(quantity, columns=tuple(dict.fromkeys(keys)))))]
    for count, data in enumerate(batches):
        _print_band(data, *band_at(Answer(schema, model.smoother, quantity), data, asked), options, not count)
    return 0


def _centiles(model: Any, options: Namespace) -> int:
    _refuse_beside("--centile", options, "term", "derivative", "scale", "exclude")
    if not options.data or options.band != "pointwise":
        raise SmoothError("--centile needs a file with the predictors and the response, and takes no --band.")
    schema, categories = model.schema, getattr(model.schema.family, "categories", ())
    response = dict.fromkeys(schema.formula.response.names, Kind("factor", categories) if categories else None)
    wanted = response | _kinds(schema, model.quantile(0.5).quantity.columns)
    for count, data in enumerate(inputs.batches(options, wanted, _weight_names(schema))):
        output.print_predictions(data, _arrays(model.centile(data, level=options.level)), options.json, not count)
    return 0


def _predict_for_family(model: Any, options: Namespace) -> int:
    """Survival, probabilities or a parameter. A row of the data has a line for each time or category."""
    _refuse_beside("--times, --probabilities or --parameter", options, "term", "derivative", "scale")
    schema = model.schema
    quantity = prediction_quantity(schema, layout_of(model.smoother), "link", options.exclude)
    is_noise = options.parameter == "sigma" and "sigma" not in schema.family.predictors
    keys = needed_keys(schema, model.smoother, quantity, "prediction" if is_noise else "pointwise")
    keys = tuple(dict.fromkeys([*keys, *keys_of(schema.formula.strata)]))
    if not options.data and (len(keys) != 1 or keys[0] not in schema.predictors):
        raise SmoothError("This model has not just one predictor, so it needs rows. Name a file of them.")
    if (options.times or is_noise) and options.band != "pointwise":
        raise SmoothError("That has only a pointwise band. Leave out --band.")
    if options.data:
        batches = inputs.batches(options, _kinds(schema, keys), [])
    else:
        batches = [_grid(Curve(model, replace(quantity, columns=keys)))]
    common = {"level": options.level, "exclude": options.exclude}
    for count, data in enumerate(batches):
        if options.times:
            added = {"time": inputs.typed_values(options.times, None, "--times")}
            table = model.survival(data, added["time"].numbers("--times"), **common)
        elif options.probabilities:
            table, labels = model.probabilities(data, band=options.band, **common), schema.family.categories
            added = {"category": Column(np.arange(len(labels), dtype=float), Kind("factor", labels))}
        elif is_noise:
            table, added = model.noise(data, options.level), {}
        else:
            table, added = model.parameter(options.parameter, data, band=options.band, **common), {}
        each = max((len(one.values) for one in added.values()), default=1)
        lines = {name: replace(one, values=one.values.repeat(each)) for name, one in data.items()}
        for name, one in added.items():
            lines[name + "_" * (name in data)] = replace(one, values=np.resize(one.values, len(table)))
        output.print_predictions(lines, _arrays(table), options.json, not count)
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
        trials = _weight_names(schema) if isinstance(schema.family, bs.Binomial) else []
        wanted = {other: own for other, own in needed.items() if other not in unread}
        at = inputs.rows_with(options, wanted, trials, at) if wanted else at
    if options.average_slope:
        _refuse_beside("--average-slope", options, "plot", "values", "reference", "derivative")
        if options.scale != "response":
            raise SmoothError("--average-slope is that of the mean response. Leave out --scale.")
        band = average_slopes(model, at, options.exclude, options.level, only=[name])[1]
        predictor = {"predictor": Column(np.zeros(1), Kind("factor", (name,)))}
        output.print_predictions(predictor, band._asdict(), options.json, with_header=True)
        return 0
    reference = options.reference and inputs.typed_values([options.reference], kind, name)
    curve = model.effect(name, at, reference, options.contrast, options.derivative, options.scale, options.exclude)
    data = {name: inputs.typed_values(options.values, kind, name)} if options.values else _grid(curve)
    band, rows = band_at(curve.answer, data, request(schema, curve.quantity, options.level, options.band))
    if options.plot:
        _write_plot(curve.plot(options.level, options.band), options.plot)
    _print_band(data, band, rows, options, with_header=True)
    return 0


def _print_band(data: dict[str, Column], band: Band, rows: Points, options: Namespace, with_header: bool) -> None:
    output.print_predictions(data, Band(*map(rows.spread, band))._asdict(), options.json, with_header)


def _arrays(table: Any) -> dict[str, Array]:
    return {name: values.to_numpy() for name, values in table.items()}


def _refuse_beside(option: str, options: Namespace, *names: str) -> None:
    if given := [name for name in names if getattr(options, name)]:
        raise SmoothError(f"--{given[0]} does not go with {option}. Leave one of them out.")


def _weight_names(schema: Schema) -> list[str]:
    """The columns that give a row its weight, or its number of trials."""
    return [*filter(None, [schema.weights_name]), *schema.formula.trial_names]


def _grid(curve: Curve) -> dict[str, Column]:
    known = curve.schema.predictors
    return {known[key].name: Column(values, known[key].kind) for key, values in curve.rows().columns.items()}


def _kinds(schema: Schema, keys: Iterable[str]) -> dict[str, Kind]:
    """By column. One that is both a group and a predictor is read as the predictor."""
    known, kinds = schema.known_columns, dict[str, Kind]()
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
        family = replace(family, categories=inputs.listed_labels(options.categories))
    names = ("weights", "noise", "sigma", "zero", "skew", "tails", "ar", "seed", "backend")
    return {"family": family} | {name: getattr(options, name) for name in names}


def _check_outputs(options: Namespace, save: str | None = None) -> None:
    _check_picture(options.plot)
    check_destinations({"--save": save, "--plot": options.plot, "--report": options.report}, options.data)


def _check_picture(path: str | None) -> None:
    if path:
        one_of("kind of picture", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))


def _write_plot(figure: Any, path: str) -> None:
    figure.savefig(path, dpi=150)
    tell(f"Wrote {path}")


def _write_pictures(result: Any, options: Namespace) -> None:
    if options.plot:
        _write_plot(result.plot(), options.plot)
    if options.report:
        result.report(options.report)
        tell(f"Wrote {options.report}")
