import datetime as dt
import io
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.cli.main import run

LONG = [2**60 + 1, 2**60 + 2]
DAYS = [dt.date(2024, 3, 1), dt.date(2024, 3, 13)]
ZONED = list(pd.DatetimeIndex(DAYS, tz="Asia/Tokyo"))


def fitted(first, second, formula="y ~ (1|g)"):
    """The first group's mean is 0, and the second's is 10. A new group gets 5."""
    y = np.tile([0, 10], 10) + np.random.default_rng(0).normal(0, 0.01, 20)
    return bs.fit(formula, {"g": [first, second] * 10, "y": y}, method="reml")


SAME = [
    (["003", "010"], [3, 10]),
    (["003", "010"], [3.0, 10.0]),
    (["3.0", "0.10"], [3, 0.1]),
    ([f"0{one}" for one in LONG], LONG),
    (["FALSE", "true"], [False, True]),
    (["0", "1"], [False, True]),
    ([0, 1], [False, True]),
    (["2024-03-01", "2024-03-13"], DAYS),
    (["2024-03-01T00:00", "2024-03-13T00:00"], DAYS),
    (ZONED, [one.tz_convert("UTC") for one in ZONED]),
]


@pytest.mark.parametrize("formula", ["y ~ (1|g)", "y ~ C(g)"])
@pytest.mark.parametrize("old, new", SAME + [pair[::-1] for pair in SAME])
def test_labels_of_another_type_are_the_same_groups(old, new, formula):
    assert_allclose(fitted(*old, formula).predict({"g": new}).estimate, [0, 10], atol=0.1)


@pytest.mark.parametrize("old, new", SAME + [pair[::-1] for pair in SAME])
def test_they_are_the_same_in_files_and_partitions(old, new, tmp_path, capsys):
    (fit := fitted(*old)).save(tmp_path / "model")
    table = pd.DataFrame({"g": new})
    assert_allclose(fit.predict(dd.from_pandas(table, npartitions=2)).compute().estimate, [0, 10], atol=0.1)
    table.to_csv(tmp_path / "new.csv", index=False)
    table.to_parquet(tmp_path / "new.parquet")
    for name in ("new.csv", "new.parquet"):
        assert run(["predict", str(tmp_path / "model"), str(tmp_path / name)]) == 0
        assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)).estimate, [0, 10], atol=0.1)


@pytest.mark.parametrize(
    "old, cells, expected",
    [(DAYS, "1/3/2024 13/3/2024 new", [0, 10, 5]), (["NA", "ZA"], "NA ZA", [0, 10]), (["1.1", "2"], "1.10 2", [5, 10])],
)
def test_a_files_spellings_of_fitted_groups(old, cells, expected, tmp_path, capsys):
    fitted(*old).save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("\n".join(["g", *cells.split()]))
    assert run(["predict", str(tmp_path / "model"), str(tmp_path / "new.csv")]) == 0
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)).estimate, expected, atol=0.1)


@pytest.mark.parametrize("old, new", [(["003", "010"], 4), ([3, 10], "new"), (["1.1", "2"], "1.10"), (LONG, 5)])
def test_other_labels_are_new_groups(old, new):
    assert fitted(*old).predict({"g": [new]}).estimate[0] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(
    "old, new, message",
    [
        (["03", "003"], 3, "may be '003' or '03'"),
        (LONG, float(LONG[0]), "as floats"),
        (DAYS, ZONED[0], "time zone"),
        (ZONED, "2024-03-01", "time zone"),
        (["1/3/2024", "13/3/2024"], DAYS[0], "as dates"),
    ],
)
def test_a_doubtful_label_is_refused(old, new, message):
    with pytest.raises(bs.SmoothError, match=message):
        fitted(*old).predict({"g": [new]})


@pytest.mark.parametrize(
    "container",
    [
        list,
        lambda ids: [np.nan if one is None else one for one in ids],
        lambda ids: [one and Decimal(one) for one in ids],
        pa.array,
        lambda ids: pa.array(ids).dictionary_encode(),
        lambda ids: pa.array(ids, pa.decimal128(20, 0)),
        lambda ids: pd.Series(ids, dtype="uint64[pyarrow]"),
        *(lambda ids, dtype=dtype: pl.Series(ids, dtype=dtype) for dtype in (pl.Int64, pl.UInt64, pl.Int128)),
    ],
)
def test_long_identifiers_stay_apart_beside_a_missing_one(container):
    data = {"g": container([*LONG, *LONG, None]), "y": [0, 10, 0.01, 10.01, 99]}
    assert_allclose(bs.fit("y ~ C(g)", data, method="reml").predict({"g": LONG}).estimate, [0, 10], atol=0.1)


def test_partitions_with_their_own_categories_have_the_levels_of_the_whole():
    table = pd.DataFrame({"g": list("ccddaabb"), "y": np.arange(8.0)})
    parts = dd.from_pandas(table, npartitions=2).astype({"g": "category"})
    expected = bs.fit("y ~ g", table, method="reml").coefficients
    pd.testing.assert_frame_equal(bs.fit("y ~ g", parts, method="reml").coefficients, expected)
