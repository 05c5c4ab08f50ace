"""One function for each command, from its options to its exit status."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import bayes_smooth as bs
from bayes_smooth.cli import output
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families import as_family
from bayes_smooth.files import data_sets
from bayes_smooth.files.cells import AS_WRITTEN, LABELS, Spelling
from bayes_smooth.files.reading import read_file, refusing_damage
from bayes_smooth.fitting.api import variables_of

NOT_CONVERGED = 3


def demo(options: Namespace) -> int:
    from bayes_smooth.cli.demo import demo

    demo(options.report)
    return 0


def fit(options: Namespace) -> int:
    method = _method(options)
    _check_outputs(options, options.save)
    if is_streamed := data_sets.is_streamed(options.data):
        _refuse_in_parts(options, "tests", "check", "report", "decimal", "date_order")
    with refusing_damage() if is_streamed else nullcontext():
        result = bs.fit(options.formula, _training_data(options), method=method, **_model_keywords(options))
    if options.save:
        result.save(options.save)
    _write_pictures(result, options)
    output.print_fit(result, options.tests, options.check, options.json)
    return 0 if result.converged else NOT_CONVERGED


def compare(options: Namespace) -> int:
    _check_outputs(options)
    chosen = {"methods": options.methods.split(",")} if options.methods else {}
    result = bs.compare(options.formula, _training_data(options), **chosen, **_model_keywords(options))
    _write_pictures(result, options)
    if options.json:
        output.print_json(result.table.to_dict("index"))
    else:
        print(result)
    return 0


def predict(options: Namespace) -> int:
    model = bs.load(options.model)
    keywords = {"level": options.level, "band": options.band, "bias": options.bias}
    is_whole = options.term is None and not options.derivative
    curve = None if is_whole and options.data else model.curve(options.term, options.derivative)
    schema, is_prediction = model.schema, options.band == "prediction"
    keys = curve.part.columns if curve else (*schema.predictors, *schema.noise_keys * is_prediction)
    known, wanted = schema.extras | schema.predictors, dict[str, Any]()
    for predictor in map(known.__getitem__, keys):
        if predictor.kind.name != "factor" or predictor.name not in wanted:
            wanted[predictor.name] = predictor.kind
    if not wanted:
        raise SmoothError(
            "This model has no predictors, so every row has the same estimate: the intercept in its summary."
        )
    if options.data:
        # A new observation's spread depends on its weight, if the file has one.
        weights = [schema.weights_name] if is_prediction and schema.weights_name else []
        batches = _batches(options, dict.fromkeys(options.keep, AS_WRITTEN) | wanted, weights)
    else:
        assert curve is not None
        batches = [{name: Column(values, wanted[name]) for name, values in curve.rows().columns.items()}]
    for count, data in enumerate(batches):
        if is_whole or curve is None:
            table = model.predict(data, scale=options.scale or "response", **keywords)
        else:
            one_of("scale for a term or a derivative called", options.scale or "link", ["link"])
            table = curve.predict(data, **keywords)
        output.print_predictions(data, table, options.json, with_header=not count)
    return 0


def _method(options: Namespace) -> Any:
    given = {name: value for name in ("draws", "chains") if (value := getattr(options, name)) is not None}
    if given and options.method not in (("nuts",) if "chains" in given else (None, "bayes", "nuts")):
        raise SmoothError("--draws needs the method bayes or nuts, and --chains needs nuts. Leave them out.")
    return (bs.NUTS if options.method == "nuts" else bs.Bayes)(**given) if given else options.method


def _model_keywords(options: Namespace) -> dict[str, Any]:
    family = replace(as_family(options.family), link=options.link or "")
    return {"family": family} | {name: getattr(options, name) for name in ("weights", "sigma", "ar", "seed", "backend")}


def _training_data(options: Namespace) -> Any:
    variables = variables_of(options.formula, options.sigma, options.ar)
    # A column that is both a group and a predictor is read as the predictor.
    labels = {variable.names[0]: LABELS for variable in variables if variable.operation == "factor"}
    names = [name for variable in variables if variable.operation != "factor" for name in variable.names]
    wanted = labels | dict.fromkeys(filter(None, [*names, options.weights]))
    if data_sets.is_streamed(options.data):
        return data_sets.partitions(options.data, list(wanted), _spelling(options))
    return _read(options, wanted, [])


def _batches(options: Namespace, wanted: dict[str, Any], optional: list[str]) -> Iterable[dict[str, Column]]:
    if not data_sets.is_streamed(options.data):
        return [_read(options, wanted, optional)]
    _refuse_in_parts(options, "json")
    return data_sets.batches(options.data, wanted, optional, _spelling(options))


def _refuse_in_parts(options: Namespace, *names: str) -> None:
    for name in names:
        if getattr(options, name):
            option = name.replace("_", "-")
            raise SmoothError(f"{options.data} is read in parts, which rules out --{option}. Leave that out.")


def _spelling(options: Namespace) -> Spelling:
    return Spelling(options.decimal, options.date_order, tuple(options.na))


def _read(options: Namespace, wanted: dict[str, Any], optional: list[str]) -> dict[str, Column]:
    spelling = _spelling(options)
    return read_file(options.data, wanted, optional, spelling, options.encoding, options.delimiter, options.sheet)


def _check_outputs(options: Namespace, *others: str | None) -> None:
    """Before the work, so that a slip in a path costs neither the fit nor the data."""
    if options.plot:
        one_of("kind of picture", Path(options.plot).suffix.lower(), (".png", ".svg", ".pdf"))
    for path in filter(None, (options.plot, options.report, *others)):
        if not Path(path).parent.is_dir() or Path(path).is_dir():
            raise SmoothError(f"{path} cannot be written. Name a file in a folder that exists.")
        if os.path.realpath(path) == os.path.realpath(options.data):
            raise SmoothError(f"{path} is the data, and would be overwritten. Choose another name.")


def _write_pictures(result: Any, options: Namespace) -> None:
    if options.plot:
        result.plot().savefig(options.plot, dpi=150)
    if options.report:
        result.report(options.report)
    for path in filter(None, (getattr(options, "save", None), options.plot, options.report)):
        print(f"Wrote {path}", file=sys.stderr)
