"""One function for each command, from its options to its exit status."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import bayes_smooth as bs
from bayes_smooth.cli import output
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families import as_family
from bayes_smooth.files.cells import AS_WRITTEN, LABELS, Spelling
from bayes_smooth.files.reading import read_file
from bayes_smooth.fitting.api import variables_of

NOT_CONVERGED = 3


def demo(options: Namespace) -> int:
    from bayes_smooth.cli.demo import demo

    demo(options.report)
    return 0


def fit(options: Namespace) -> int:
    method = _method(options)
    _check_outputs(options, options.save)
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
    wanted = {
        predictor.name: predictor.kind for predictor in map((schema.extras | schema.predictors).__getitem__, keys)
    }
    if not wanted:
        raise SmoothError(
            "This model has no predictors, so every row has the same estimate: the intercept in its summary."
        )
    if options.data:
        # A new observation's spread depends on its weight, if the file has one.
        weights = [schema.weights_name] if is_prediction and schema.weights_name else []
        data = _read(options, dict.fromkeys(options.keep, AS_WRITTEN) | wanted, weights)
    else:
        assert curve is not None
        data = {name: Column(values, wanted[name]) for name, values in curve.rows().columns.items()}
    if is_whole or curve is None:
        table = model.predict(data, scale=options.scale or "response", **keywords)
    else:
        one_of("scale for a term or a derivative called", options.scale or "link", ["link"])
        table = curve.predict(data, **keywords)
    output.print_predictions(data, table, options.json)
    return 0


def _method(options: Namespace) -> Any:
    given = {name: value for name in ("draws", "chains") if (value := getattr(options, name)) is not None}
    if given and options.method not in (("nuts",) if "chains" in given else (None, "bayes", "nuts")):
        raise SmoothError("--draws needs the method bayes or nuts, and --chains needs nuts. Leave them out.")
    return (bs.NUTS if options.method == "nuts" else bs.Bayes)(**given) if given else options.method


def _model_keywords(options: Namespace) -> dict[str, Any]:
    family = replace(as_family(options.family), link=options.link or "")
    return {"family": family} | {name: getattr(options, name) for name in ("weights", "sigma", "ar", "seed", "backend")}


def _training_data(options: Namespace) -> dict[str, Column]:
    variables = variables_of(options.formula, options.sigma, options.ar)
    names = [name for variable in variables for name in variable.names] + [options.weights]
    labels = {variable.names[0]: LABELS for variable in variables if variable.operation == "factor"}
    return _read(options, dict.fromkeys(filter(None, names)) | labels, [])


def _read(options: Namespace, wanted: dict[str, Any], optional: list[str]) -> dict[str, Column]:
    spelling = Spelling(options.decimal, options.date_order, tuple(options.na))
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
