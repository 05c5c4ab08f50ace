"""One table gives one fit, however it was stored."""

import io
import json
import subprocess
import sys
from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.cli.main import run

N = 72
RNG = np.random.default_rng(0)
GROUP = RNG.permutation(N) % 4
X = RNG.uniform(size=N)
BASE = pd.DataFrame({"x": X, "y": 2 * X + GROUP + RNG.normal(0, 0.2, N)})
KEYS = {
    "padded": pd.Series(["01", "02", "10", "11"]),
    "digits": pd.Series(["1", "2", "10", "11"]),
    "escaped": pd.Series(["a/b", "50% off", "x=1", None]),
    "integers": pd.Series([-1, 2, 10, 11]),
    "long": pd.Series([2**60, 2**60 + 1, 7, None], dtype="Int64"),
    "floats": pd.Series([0.125, 1.0, 2.5, np.nan]),
    "truths": pd.Series([True, False, True, False]),
    "days": pd.Series(pd.date_range("2024-03-01", periods=4)),
    "zoned": pd.Series(pd.date_range("2024-03-29", periods=4, tz="Europe/Oslo")),
    "durations": pd.Series(pd.to_timedelta([1, 2, 3, 5], "D")),
}
CATEGORIES = pd.Series(pd.Categorical(["low", "mid", "high", "top"], ["low", "mid", "unused", "high", "top"]))
WRITERS = {
    "file": lambda table, path: table.to_parquet(path, row_group_size=10),
    "pandas folder": lambda table, path: table.to_parquet(path, partition_cols=["g"]),
    "polars folder": lambda table, path: pl.from_pandas(table).write_parquet(path, partition_by="g"),
    "dask folder": lambda table, path: dd.from_pandas(table, npartitions=3).to_parquet(path),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="synchronous"):
        yield tmp_path / "data.parquet"


@pytest.fixture
def assert_same_fit(path, capsys):
    """The command's fit of what is stored, and its predictions there, are the library's for `table`."""

    def check(formula, table):
        expected = bs.fit(formula, table, method="reml")
        assert run(["fit", str(path), formula, "--method", "reml", "--json", "--save", "own"]) == 0
        got = json.loads(capsys.readouterr().out)
        assert (got["n"], list(got["coefficients"])) == (expected.n, list(expected.coefficients.index))
        assert_allclose(bs.load("own").predict(table), expected.predict(table), atol=1e-6)
        expected.save("theirs")
        assert run(["predict", "theirs", str(path)]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert_allclose(np.sort(printed.estimate), np.sort(expected.predict(table).estimate), atol=1e-6)

    return check


def with_groups(values):
    return BASE.assign(g=values.take(GROUP).reset_index(drop=True))


# Polars cannot name a folder after a duration.
@pytest.mark.parametrize(
    "key, writer", [pair for pair in product(KEYS, WRITERS) if pair != ("durations", "polars folder")]
)
def test_a_column_keeps_its_values_and_type(path, assert_same_fit, key, writer):
    WRITERS[writer](table := with_groups(KEYS[key]), path)
    assert_same_fit("y ~ x + C(g)" if key == "long" else "y ~ x + g", table)


@pytest.mark.parametrize("values", [CATEGORIES, KEYS["integers"].astype("category")])
@pytest.mark.parametrize("writer", ["file", "dask folder"])
def test_categories_keep_their_order(path, assert_same_fit, values, writer):
    WRITERS[writer](table := with_groups(values), path)
    assert_same_fit("y ~ x + g", table)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(list(CATEGORIES.cat.categories))])
@pytest.mark.parametrize("keys", [None, "g"])
def test_the_categories_of_polars(path, assert_same_fit, dtype, keys):
    table = pl.from_pandas(with_groups(CATEGORIES.astype(str))).cast({"g": dtype})
    table.write_parquet(path, partition_by=keys)
    assert_same_fit("y ~ x + g", table)


@pytest.mark.parametrize("texts", [["01", "02", "10", "11"], [1, 2, 10, 11]])
def test_keys_of_no_recorded_type_are_labels(path, assert_same_fit, texts):
    table = with_groups(pd.Series(texts))
    pq.write_to_dataset(pa.table(table).replace_schema_metadata(), path, ["g"])
    assert_same_fit("y ~ x + g", table.astype({"g": "category"}))
    assert_same_fit("y ~ x + log(g)", table.astype({"g": int}))


def test_a_model_of_keys_alone(path, capsys):
    (table := with_groups(KEYS["padded"])).to_parquet(path, partition_cols=["g"])
    bs.fit("y ~ g", table, method="reml").save("model")
    assert run(["predict", "model", str(path)]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"g": str})
    assert list(printed.g) == sorted(table.g)


def test_each_file_is_read_by_its_own_schema(path, assert_same_fit):
    table = with_groups(pd.Series(["a", "b", "c", "d"]))
    parts = [
        table[:5].drop(columns="g"),
        table[5:10].assign(g=None),
        table[10:30].assign(x=np.arange(20)),
        table[:0],
        table[30:50].astype({"g": "category", "x": "float32"}),
        table[50:][["g", "y", "x"]],
    ]
    path.mkdir()
    for at, part in enumerate(parts):
        part.to_parquet(path / f"{at}.parquet")
    assert_same_fit("y ~ x + g", pd.concat(parts).astype({"g": object}))


def test_files_that_disagree_are_refused(path, capsys):
    path.mkdir()
    BASE.to_parquet(path / "0.parquet")
    BASE.assign(x=["0.5"] * 40 + ["soon"] * 32).to_parquet(path / "1.parquet")
    assert run(["fit", str(path), "y ~ s(x)"]) == 2
    assert "1.parquet: Column x, row 41: 'soon'" in capsys.readouterr().err


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(
    "dtype", [pa.string(), pa.string_view(), pa.large_string(), pa.binary(), pa.dictionary(pa.int8(), pa.string())]
)
def test_text_is_read_alike_in_every_encoding(path, assert_same_fit, dtype, in_folder):
    table = with_groups(pd.Series(["01", "02", "03", None])).assign(t=pd.date_range("2024", periods=N))
    table = table.sort_values("g")
    texts = {name: pa.array(table[name].astype("string"), pa.string()).cast(dtype) for name in ("x", "t", "g")}
    if in_folder:
        path.mkdir()
    pq.write_table(pa.table(texts | {"y": table.y}), path / "0.parquet" if in_folder else path)
    assert_same_fit("y ~ s(x, k=4) + s(t, k=4) + g", table)


@pytest.mark.parametrize("in_folder", [False, True])
def test_old_timestamps_do_not_wrap(path, assert_same_fit, in_folder):
    table = BASE.assign(x=np.datetime64("1500-01-01", "us") + (X * 300_000).astype("timedelta64[D]"))
    if in_folder:
        path.mkdir()
    table.to_parquet(path / "0.parquet" if in_folder else path, use_deprecated_int96_timestamps=True)
    assert_same_fit("y ~ x", table)


def test_periods_are_dates_in_a_process_that_has_not_met_them(path):
    table = BASE.assign(x=pd.period_range("2001-01", periods=N, freq="M"))
    table.loc[3, "x"] = pd.NaT
    table.to_parquet(path)
    script = """
import pyarrow.parquet, polars, bayes_smooth as bs
from bayes_smooth.cli.main import run
run(["fit", "data.parquet", "y ~ x", "--method", "reml", "--save", "command"])
bs.fit("y ~ x", pyarrow.parquet.read_table("data.parquet"), method="reml").save("arrow")
bs.fit("y ~ x", polars.read_parquet("data.parquet"), method="reml").save("polars")
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    for name in ("command", "arrow", "polars"):
        assert_allclose(bs.load(name).predict(table), bs.fit("y ~ x", table, method="reml").predict())
