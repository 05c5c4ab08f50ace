"""One function for each command, from its options to its exit status."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.prediction import band_at
from bayes_smooth.results.quantity import Quantity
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
        result = bs.fit(options.formula, inputs.training_data(options), method=method, **_model_keywords(options))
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
    curve = None if is_whole and options.data else model.curve(options.term, options.derivative)
    schema, is_prediction = model.schema, options.band == "prediction"
    if curve and not is_whole:
        one_of("scale for a term or a derivative called", options.scale or "link", ["link"])
        quantity = curve.quantity
    else:
        quantity = Quantity(scale=options.scale or "response")
    asked = request(schema, quantity, options.level, options.band, options.bias)
    wanted = _kinds(
        schema, curve.quantity.columns if curve else (*schema.predictors, *schema.noise_keys * is_prediction)
    )
    if curve and not options.data:
        grid = {name: Column(values, wanted[name]) for name, values in curve.rows().columns.items()}
        batches: Iterable[dict[str, Column]] = [grid]
    else:
        # A new observation's spread depends on its weight, if the file has one.
        weights = [schema.weights_name] if is_prediction and schema.weights_name else []
        batches = inputs.batches(options, dict.fromkeys(options.keep, AS_WRITTEN) | wanted, weights)
    for count, data in enumerate(batches):
        band, rows = band_at(schema, model.smoother, data, asked)
        output.print_predictions(data, Band(*map(rows.spread, band)), options.json, with_header=not count)
    return 0


def _kinds(schema: Schema, keys: Iterable[str]) -> dict[str, Kind]:
    """By column. One that is both a group and a predictor is read as the predictor."""
    known, kinds = schema.extras | schema.predictors, dict[str, Kind]()
    for predictor in map(known.__getitem__, keys):
        if predictor.kind.name != "factor" or predictor.name not in kinds:
            kinds[predictor.name] = predictor.kind
    if not kinds:
        raise SmoothError(
            "This model has no predictors, so every row has the same estimate: the intercept in its summary."
        )
    return kinds


def _method(options: Namespace) -> Any:
    given = {name: value for name in ("draws", "chains") if (value := getattr(options, name)) is not None}
    if given and options.method not in (("nuts",) if "chains" in given else (None, "bayes", "mcmc", "nuts")):
        raise SmoothError("--draws needs the method bayes, mcmc or nuts, and --chains needs nuts. Leave them out.")
    return {"mcmc": bs.MCMC, "nuts": bs.NUTS}.get(options.method, bs.Bayes)(**given) if given else options.method


def _model_keywords(options: Namespace) -> dict[str, Any]:
    family = replace(as_family(options.family), link=options.link or "")
    return {"family": family} | {
        name: getattr(options, name) for name in ("weights", "noise", "sigma", "ar", "seed", "backend")
    }


def _check_outputs(options: Namespace, save: str | None = None) -> None:
    if options.plot:
        one_of("kind of picture", Path(options.plot).suffix.lower(), (".png", ".svg", ".pdf"))
    check_destinations({"--save": save, "--plot": options.plot, "--report": options.report}, options.data)


def _write_pictures(result: Any, options: Namespace) -> None:
    if options.plot:
        result.plot().savefig(options.plot, dpi=150)
        tell(f"Wrote {options.plot}")
    if options.report:
        result.report(options.report)
        tell(f"Wrote {options.report}")
