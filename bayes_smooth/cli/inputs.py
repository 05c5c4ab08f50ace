"""The data that a command's options name: whole, or in parts if it is a Parquet data set."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from bayes_smooth.api.arguments import formulas_of, variables_of
from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.files import data_sets
from bayes_smooth.files.cells import AS_WRITTEN, LABELS, OPEN, ColumnCells, Spelling, read_cells
from bayes_smooth.files.reading import read_file


def training_data(options: Namespace) -> Any:
    wanted = _wanted(options)
    if data_sets.is_streamed(options.data):
        return data_sets.partitions(options.data, wanted, _spelling(options))
    return _read(options, wanted, [])


def batches(options: Namespace, wanted: dict[str, Any], optional: list[str]) -> Iterable[dict[str, Column]]:
    """The rows to predict, with the columns to `--keep`."""
    optional = [name for name in optional if name not in wanted]
    wanted = dict.fromkeys(options.keep, AS_WRITTEN) | dict.fromkeys(set(options.keep) & set(optional)) | wanted
    if not data_sets.is_streamed(options.data):
        return [_read(options, wanted, optional)]
    refuse_in_parts(options, "json")
    return data_sets.batches(options.data, wanted, optional, _spelling(options))


def typed_values(texts: list[str], kind: Kind | None, name: str) -> Column:
    """Values from the command line, read as the cells of a file are."""
    return read_cells(ColumnCells(name, texts, range(1, len(texts) + 1)), kind, Spelling("."))


def listed_labels(text: str) -> tuple[Any, ...]:
    """From words such as "low,high" or "3,2,1", as a file's labels are read."""
    listed = typed_values(text.split(","), LABELS, "--categories")
    if np.isnan(listed.values).any():
        raise SmoothError(f"--categories has an empty or missing entry in {text!r}. Write them as in low,mid,high.")
    return tuple(listed.kind.levels[int(code)] for code in listed.values)


def held_values(pairs: list[str], kinds: dict[str, Kind]) -> dict[str, Column]:
    """From words such as "sex=f"."""
    held = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise SmoothError(f"--at takes a predictor and its value, as in --at sex=f, and not {name!r}.")
        held[name] = typed_values([text], kinds[one_of("predictor called", name, kinds)], name)
    return held


def rows_with(options: Namespace, wanted: dict[str, Any], optional: list[str], held: dict[str, Column]) -> Any:
    """The data's rows, each with the `held` values."""
    if data_sets.is_streamed(options.data):
        raise SmoothError(f"{options.data} is read in parts, and an average needs its rows at once. Pass a sample.")
    rows = _read(options, wanted, optional)
    count = len(next(iter(rows.values())).values)
    return rows | {name: Column(one.values.repeat(count), one.kind) for name, one in held.items()}


def refuse_in_parts(options: Namespace, *names: str) -> None:
    for name in names:
        if getattr(options, name):
            raise SmoothError(f"{options.data} is read in parts, which rules out --{name}. Leave that out.")


def _wanted(options: Namespace) -> dict[str, Kind | None]:
    """How the formulas use each column. One that is both a group and a predictor is read as the predictor."""
    formulas = formulas_of(options.formula, options.sigma, options.zero, options.skew, options.tails)
    variables = variables_of(formulas, options.ar)
    labels = {variable.names[0]: LABELS for variable in variables if variable.operation == "factor"}
    uses = Counter(name for variable in variables if variable.operation != "factor" for name in variable.names)
    uses.update(filter(None, [options.weights]))
    plain = Counter[str]()
    for formula in formulas:
        terms = [*chain(*formula.parametric), *(call.by for call in formula.smooths)]
        terms += [one for effect in formula.random for one in (effect.slope, *chain(*effect.beside))]
        plain.update(term.names[0] for term in terms if term and term.operation == "column")
    wanted = labels | {name: OPEN if plain[name] == count else None for name, count in uses.items()}
    if options.family == "ordinal" and (response := formulas[0].response) and response.key:
        wanted[response.key] = OPEN if options.categories is None else LABELS
    return wanted


def _spelling(options: Namespace) -> Spelling:
    return Spelling(options.decimal, options.date_order, tuple(options.na))


def _read(options: Namespace, wanted: dict[str, Any], optional: list[str]) -> dict[str, Column]:
    spelling = _spelling(options)
    return read_file(options.data, wanted, optional, spelling, options.encoding, options.delimiter, options.sheet)
