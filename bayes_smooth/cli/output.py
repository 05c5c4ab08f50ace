"""Results as text, CSV and JSON."""

import csv
import io
import json
import math
import sys
from typing import Any

import numpy as np

from bayes_smooth.core.columns import Column
from bayes_smooth.fitting.fit import Fit


def print_fit(fit: Fit, with_tests: bool, with_checks: bool, as_json: bool) -> None:
    tests: Any = fit.tests() if with_tests else None
    checks = fit.check() if with_checks else None
    if not as_json:
        parts = [fit.summary(), tests.to_string(float_format="{:.3g}".format) if with_tests else None, checks]
        print(*(part for part in parts if part is not None), sep="\n\n")
        return
    names, band = fit.smoother.coefficients(0.95)
    found = {"formula": fit.schema.formula.text, "family": fit.schema.family.name, "link": fit.schema.family.link}
    figures = ("method", "converged", "n", "dropped", "edf", "df_residual", "sigma", "shapes", "deviance")
    rows = {name: dict(zip(band._fields, row, strict=True)) for name, *row in zip(names, *band, strict=True)}
    print_json(
        found
        | {name: getattr(fit, name) for name in figures}
        | {
            "terms": fit.smoother.terms(),
            "coefficients": rows,
            "notes": list(filter(None, fit.smoother.notes + fit.serious_findings)),
        }
        | ({"tests": tests.to_dict("index")} if with_tests else {})
        | ({"checks": list(checks or ())} if with_checks else {})
    )


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False))


def print_predictions(data: dict[str, Column], table: Any, as_json: bool, with_header: bool) -> None:
    """The columns that were read, and then the band."""
    import pyarrow.csv

    columns = {f"input {name}" if name in table else name: column for name, column in data.items()}
    columns |= {name: Column(table[name].to_numpy()) for name in table}
    if as_json:
        print_json(pyarrow.table({name: _array(column, True) for name, column in columns.items()}).to_pylist())
        return
    if with_header:
        csv.writer(sys.stdout, lineterminator="\n").writerow(map(_inert, columns))
    for batch in pyarrow.table({name: _array(column, False) for name, column in columns.items()}).to_batches(10_000):
        pyarrow.csv.write_csv(batch, text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False))
        sys.stdout.write(text.getvalue().decode())


def _array(column: Column, as_json: bool) -> Any:
    """Labels and times are text."""
    import pyarrow

    kind, missing = column.kind, np.isnan(column.values)
    if kind.name == "number":
        return pyarrow.array(column.values, mask=missing)
    values = np.where(missing, 0, column.values)
    if kind.name != "factor":
        return pyarrow.array(np.asarray(kind.restore(values).astype(str), object), mask=missing)
    labels = [_inert(level) if isinstance(level, str) and not as_json else str(level) for level in kind.levels]
    return pyarrow.array(labels, pyarrow.string()).take(pyarrow.array(values.astype(int), mask=missing))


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
