"""Results as text, CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayes_smooth.api.fit import Fit
from bayes_smooth.cli.streams import show
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.columns import Column
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.components import component_table
from bayes_smooth.results.spline_smoother import SplineSmoother


def print_fit(fit: Fit, with_tests: bool, with_checks: bool, as_json: bool) -> None:
    tests: Any = fit.tests() if with_tests else None
    checks = fit.check() if with_checks else None
    if not as_json:
        parts = [fit.summary(), tests.to_string(float_format="{:.3g}".format) if with_tests else None, checks]
        show("\n\n".join(str(part) for part in parts if part is not None))
        return
    family = fit.schema.family
    found: dict[str, Any] = {"formula": fit.schema.formula.full_text, "family": family.name, "link": family.link}
    figures = ("method", "converged", "n", "dropped", "edf", "df_residual", "sigma", "shapes", "deviance")
    found |= {name: own for name in ("share", "categories", "labels") if (own := getattr(family, name, None))}
    if fit.schema.formula.random_labels and isinstance(fit.smoother, SplineSmoother):
        names, band = component_table(fit.smoother, 0.95)
        found["variance_components"] = _by_name(map(" ".join, names), band)
    print_json(
        found
        | {name: getattr(fit, name) for name in figures}
        | {
            "scores": fit.scores,
            "terms": fit.smoother.terms(),
            "coefficients": _by_name(*fit.smoother.coefficients(0.95)),
            "notes": list(filter(None, fit.smoother.notes + fit.serious_findings)),
        }
        | ({"tests": tests.to_dict("index")} if with_tests else {})
        | ({"checks": list(checks or ())} if with_checks else {})
    )


def _by_name(names: Iterable[str], band: Band) -> dict[str, Band]:
    return {name: Band(*row) for name, *row in zip(names, *band, strict=True)}


def print_json(value: Any) -> None:
    show(json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False))


def print_predictions(data: dict[str, Column], answers: Mapping[str, Array], as_json: bool, with_header: bool) -> None:
    """The columns that were read, and then the answers, such as the four of a band."""
    import pyarrow.csv

    names = [*(f"input {name}" if name in answers else name for name in data), *answers]
    columns = [_array(column, as_json) for column in (*data.values(), *map(Column, answers.values()))]
    table = pyarrow.RecordBatch.from_arrays(columns, names)
    if as_json:
        print_json(table.to_pylist())
        return

    def lines(rows: slice) -> str:
        pyarrow.csv.write_csv(table[rows], text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False))
        return text.getvalue().decode()

    if with_header:
        csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(_inert, names))
        show(header.getvalue(), end="")
    for block in in_parallel(lines, chunks(len(table), len(names))):
        show(block, end="")


def _array(column: Column, as_json: bool) -> Any:
    """Labels and times are text. Arrays are made from their buffers, because `pyarrow.array` imports pandas."""
    import pyarrow

    def made(kind: Any, count: int, *buffers: Array | bytes) -> Any:
        return pyarrow.Array.from_buffers(kind, count, list(map(pyarrow.py_buffer, buffers)))

    kind, values, present = column.kind, np.ascontiguousarray(column.values, float), ~np.isnan(column.values)
    mask = np.packbits(present, bitorder="little")
    if kind.name == "number":
        return made(pyarrow.float64(), len(values), mask, values)
    codes = np.where(present, values, 0)
    if kind.name == "factor":
        labels = [_inert(level) if isinstance(level, str) and not as_json else str(level) for level in kind.levels]
    else:
        distinct, codes = np.unique(codes, return_inverse=True)
        labels = kind.restore(distinct).astype(str).tolist()
    texts = [label.encode(errors="replace") for label in labels]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    dictionary = made(pyarrow.large_string(), len(texts), b"\xff" * len(texts), ends, b"".join(texts))
    return pyarrow.DictionaryArray.from_arrays(
        made(pyarrow.int64(), len(codes), mask, codes.astype(np.int64)), dictionary
    )


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict) or hasattr(value, "_asdict"):
        return {str(key): _plain(item) for key, item in (value if isinstance(value, dict) else value._asdict()).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
