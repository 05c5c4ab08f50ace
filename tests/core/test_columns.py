import copy
import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal

import bayes_smooth as bs
from bayes_smooth.core.columns import read_column

GAPPY = [3, None, 5]
DAYS = [dt.date(1970, 1, 4), None, dt.date(1970, 1, 6)]
MOMENTS = [day and dt.datetime(day.year, day.month, day.day) for day in DAYS]
SPANS = [days and dt.timedelta(days) for days in GAPPY]
LABELS = ["b", None, "a"]


def read_only(values):
    values.flags.writeable = False
    return values


COLUMNS = {
    "number": [
        GAPPY,
        (3, pd.NA, 5.0),
        [decimal.Decimal(3), None, decimal.Decimal(5)],
        [decimal.Decimal(3), np.nan, 5],
        read_only(np.array([3, np.nan, 5], np.float32)),
        np.array([[3], [np.nan], [5]], ">f8"),
        np.array([[3], [np.nan], [5]]).view(np.matrix),
        np.ma.masked_equal(np.array([3, 9, 5], np.uint8), 9),
        *(pd.Series(GAPPY, dtype=dtype) for dtype in ("Int8", "UInt64", "Float32", "int64[pyarrow]", object)),
        pd.Series([3, np.nan, 5], dtype="Sparse[float]"),
        pd.DataFrame({"x": GAPPY}),
        *(pl.Series(GAPPY).cast(dtype) for dtype in (pl.Int16, pl.Float32, pl.Decimal(10, 2))),
        pa.array(GAPPY),
        pa.chunked_array([GAPPY[:1], GAPPY[1:]]),
    ],
    "date": [
        DAYS,
        MOMENTS,
        *(np.array(DAYS, f"datetime64[{unit}]") for unit in ("D", "s", "ns")),
        [np.datetime64("1970-01-04"), None, np.datetime64("1970-01-06")],
        np.ma.array(np.array([3, 9, 5], "datetime64[D]"), mask=[0, 1, 0]),
        pd.DatetimeIndex(MOMENTS),
        pd.PeriodIndex(MOMENTS, freq="D"),
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pd.Series(MOMENTS, dtype="timestamp[ms][pyarrow]"),
        pd.Series(MOMENTS, dtype="timestamp[ms, tz=UTC][pyarrow]"),
        pd.DatetimeIndex(MOMENTS, tz="UTC").tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("America/Lima"),
        pa.array(DAYS),
    ],
    "duration": [
        SPANS,
        np.array([72, "NaT", 120], "timedelta64[h]"),
        pd.Series(SPANS, dtype="duration[s][pyarrow]"),
        pl.Series(SPANS),
        pa.array(SPANS),
    ],
}


@pytest.mark.parametrize("kind, given", [(kind, given) for kind, columns in COLUMNS.items() for given in columns])
def test_every_container_gives_the_same_floats(kind, given):
    column = read_column(given, "x")
    assert column.kind.name == kind
    assert_array_equal(column.values, [3, np.nan, 5])


@pytest.mark.parametrize(
    "given",
    [
        LABELS,
        np.ma.array(["b", "z", "a"], mask=[0, 1, 0]),
        *(pd.Series(LABELS, dtype=dtype) for dtype in (object, "string", "category", pd.ArrowDtype(pa.string()))),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([1, None, 0], ["a", "b"]))),
        *(pl.Series(LABELS, dtype=dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(["a", "b"]))),
        pa.array(LABELS),
    ],
)
def test_every_container_gives_the_same_labels(given):
    column = read_column(given, "g")
    assert column.kind.levels == ("a", "b")
    assert_array_equal(column.values, [1, np.nan, 0])


@pytest.mark.parametrize("dtype", ["float32", "int32", "bfloat16"])
def test_jax_arrays(dtype):
    import jax.numpy as jnp

    assert_array_equal(read_column(jnp.array([3, 5], dtype), "x").values, [3, 5])


@pytest.mark.parametrize(
    "given",
    [
        3.0,
        {1, 2},
        iter([1, 2]),
        [[1, 2], [3]],
        [10**400, 1],
        np.ones((3, 2)),
        np.ones(3, complex),
        [1, "a"],
        [1, DAYS[0]],
        [MOMENTS[0], MOMENTS[2].replace(tzinfo=dt.UTC)],
        pl.Series([[1], [2]]),
    ],
)
def test_what_is_not_a_column_is_refused_by_name(given):
    with pytest.raises(bs.SmoothError, match="dose"):
        read_column(given, "dose").numbers("dose")


@pytest.mark.parametrize("zone", ["Europe/Paris", dt.timezone(dt.timedelta(hours=-3.5)), tz.gettz("Asia/Kolkata")])
def test_moments_come_back_with_their_offset(zone):
    moments = pd.date_range("2024-03-30 12:00", periods=3, tz=zone)
    column = read_column(moments, "t")
    assert list(map(str, column.kind.restore(column.values))) == list(map(str, moments))


def test_dates_beyond_the_range_of_nanoseconds():
    days = np.array(["1200-01-01", "2900-01-01"], "datetime64[D]")
    for given in (days, days.tolist()):
        column = read_column(given, "t")
        assert_array_equal(column.values, days.astype(int))
        assert list(column.kind.restore(column.values).year) == [1200, 2900]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.permutation(60)
    return {"x": x, "g": np.array(["u", "v", "w"])[x % 3], "y": np.sin(x / 10) + x % 3 + rng.normal(0, 0.2, 60)}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_every_table_gives_the_same_fit(table, container):
    expected = bs.fit("y ~ s(x) + g", table).predict()
    assert_array_equal(bs.fit("y ~ s(x) + g", container(table)).predict(container(table)), expected)


@pytest.mark.parametrize("formula", ["y ~ s(x) + g", "y ~ lo(x)"])
def test_the_callers_data_and_the_fit_share_nothing(table, formula):
    table |= {"x": table["x"] * 1.0, "w": np.linspace(1, 2, 60)}
    before = copy.deepcopy(table)
    fit = bs.fit(formula, table, weights="w")
    np.testing.assert_equal(table, before)
    for name in "xyw":
        table[name][:] = 1
    assert_array_equal(fit.predict(), bs.fit(formula, before, weights="w").predict())


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, lambda values: pd.Series(values, dtype="Int64")])
def test_long_integers_are_numbers_and_yet_distinct_as_labels(table, container):
    data = table | {"t": container(2**60 + 10**12 * table["x"]), "id": container(2**60 + table["x"] % 3)}
    fit = bs.fit("y ~ t + C(id)", data, method="reml")
    assert_allclose(fit.fitted, bs.fit("y ~ x + g", table, method="reml").fitted, atol=1e-7)


def test_a_model_without_predictors_predicts_each_row(table):
    assert_allclose(bs.fit("y ~ 1", table).predict(table).estimate, np.full(60, table["y"].mean()), strict=True)


def test_numbers_left_as_text_do_not_become_a_factor(table):
    data = table | {"dose": ["n.d.", *map(str, table["x"][1:] % 20)]}
    with pytest.raises(bs.SmoothError, match=r"dose.*n\.d\..*C\(dose\)"):
        bs.fit("y ~ dose", data)
    assert len(bs.fit("y ~ C(dose)", data).coefficients) == 21
