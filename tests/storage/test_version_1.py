import json
import zipfile

import keep
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.data.series import Series
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.storage.records import RECORDS, VERSION
from bayes_smooth.storage.version_1 import from_version_1

OLD = sorted(keep.KEPT.glob("1/*.bsm"))


@pytest.mark.parametrize("file", OLD, ids=lambda file: file.stem)
def test_an_old_file_saved_again_is_in_the_present_format(file, tmp_path):
    (old := bs.load(file)).save(path := tmp_path / "again.bsm")
    assert json.loads(zipfile.Path(path, "header.json").read_text())["version"] == VERSION
    assert keep.record_names(path) <= set(RECORDS)
    got, expected = keep.results(bs.load(path)), keep.results(old)
    # The median of λ is found again, from the nodes.
    assert_allclose(got.pop("terms"), expected.pop("terms"), 0.05)
    for name, values in expected.items():
        # A simultaneous band's reach is worked out in single precision.
        assert_allclose(got[name], values, 1e-8, 1e-6 if "simultaneous" in name else 1e-12, err_msg=name)


@pytest.mark.parametrize("kind, field", [("exact", "target"), ("serial", "target"), ("sampled", "corner")])
def test_an_old_file_saved_again_loses_its_sums(kind, field, tmp_path):
    bs.load(file := keep.KEPT / f"1/{kind}.bsm").save(path := tmp_path / "again.bsm")
    objects = json.loads(zipfile.Path(file, "records.json").read_text())
    before, after = (zipfile.Path(one, "arrays.bin").read_bytes() for one in (file, path))
    places = [objects[one["fields"][field]["ref"]] for one in objects if field in one.get("fields", ())]
    sums = np.concatenate([np.frombuffer(before, count=np.prod(one["shape"]), offset=one["start"]) for one in places])
    # A line is not penalized, so its fit is the same with the penalty and without.
    kept = [value.tobytes() in after for value in sums if value not in (0, 1)]
    assert sum(kept) <= 2 * len(places) < len(kept) / 2


def test_an_old_series_has_its_draws_of_rho():
    fit = bs.load(keep.KEPT / "1/serial.bsm")
    # Rows of a group are two units of time apart.
    numbers = fit.smoother.posterior.draws.serial
    assert_allclose(fit.smoothness_draws()["rho"], np.sign(numbers) * abs(np.tanh(numbers)) ** 0.5)


def test_the_edf_of_an_old_files_draw_is_that_at_its_lam():
    table = bs.load(keep.KEPT / "1/exact.bsm").smoothness_draws().head(3)
    for edf, lam in zip(table.edf, table["lam s(day)"], strict=True):
        assert_allclose(bs.fit(f"y ~ s(day, k=6, lam={lam})", keep.table(), method="reml", weights="w").edf, edf, 1e-6)


@pytest.mark.parametrize("is_regular", [True, False])
@pytest.mark.parametrize("unit, middle", [(1, 0.5), (7, 0), (0.02, 1.5), (1e-5, 0.3)])
def test_the_rule_for_rho_is_found_from_its_interval(is_regular, unit, middle):
    numbers, series = np.random.default_rng(0).normal(middle, 0.2, 100), Series([], [], [], unit, is_regular, ())
    anchors = np.quantile(numbers, [0.5, 0.025, 0.975])
    old = dict(zip(("number", "rho", "lower", "upper"), (anchors[0], *series.rho(anchors)), strict=True))
    posterior = Draws(DrawTable(None, None, None, numbers), None, None, 0)
    fields = dict.fromkeys(("schema", "layout", "method", "n", "deviance")) | {"training": {"priors": ()}}
    found = from_version_1("spline_fit", fields | {"posterior": posterior, "serial": old, "deviations": {}}).serial
    assert_allclose(found.rhos, series.rho(np.sort(numbers)), atol=1e-9)
