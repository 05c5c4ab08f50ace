import copy
import io
import json
import os
import pickle
import zipfile
from functools import cache
from pathlib import Path

import keep
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.storage import archive
from bayes_smooth.storage.records import RECORDS, VERSION

fitted = cache(keep.fitted)
every_kind = pytest.mark.parametrize("kind", keep.KINDS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a model.bsm"


def reloaded(fit, path):
    fit.save(path)
    return bs.load(path)


def assert_same(got, expected, bands=1e-12):
    for name, values in expected.items():
        assert_allclose(got[name], values, 1e-8, 1e-12 if name == "figures" else bands, err_msg=name)


def assert_same_smoothness(got, expected):
    """Only the edf of a sampler's draws is interpolated."""
    assert list(got) == list(expected)
    for name, values in expected.items():
        if name.startswith("edf"):
            assert (got[name] - values).pow(2).mean() ** 0.5 <= 0.03 * values.std() + 1e-9, name
        else:
            assert_allclose(got[name], values, err_msg=name)


def rewrite(path, compression=zipfile.ZIP_DEFLATED, **changes):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, content in members.items():
            new.writestr(name, changes.get(Path(name).stem, bytes)(content))


@every_kind
def test_a_loaded_model_gives_the_same_numbers_and_the_same_file(kind, path):
    fit = fitted(kind)
    loaded, first = reloaded(fit, path), path.read_bytes()
    assert_same(keep.results(loaded), keep.results(fit))
    assert loaded.summary() == fit.summary()
    loaded.save(path)
    assert path.read_bytes() == first


@every_kind
def test_pickle_and_copy(kind, path):
    expected = keep.results(fit := fitted(kind))
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit), copy.deepcopy(reloaded(fit, path))):
        assert_same(keep.results(twin), expected)


@pytest.mark.parametrize("file", sorted(keep.KEPT.glob("*/*.bsm")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_files_of_every_version_still_open(file):
    # Bounds and medians are solved for, to about 10⁻⁵ standard errors, by whatever method the release has.
    assert_same(keep.results(bs.load(file)), json.loads(file.with_suffix(".json").read_text()), bands=1e-5)


def test_every_version_has_its_kept_files_and_no_field_is_dropped():
    assert sorted(int(folder.name) for folder in keep.KEPT.iterdir()) == sorted(archive.READERS)
    for name, fields in json.loads((keep.KEPT / str(VERSION) / "records.json").read_text()).items():
        assert set(fields.split()) <= set(RECORDS[name].fields), f"{name}: see docs/file-format.md"


def test_every_record_is_in_a_kept_file_and_in_the_manual():
    assert set().union(*map(keep.record_names, keep.KEPT.glob(f"{VERSION}/*.bsm"))) == set(RECORDS)
    page = (Path(__file__).parents[2] / "docs/file-format.md").read_text(encoding="utf-8")
    assert [name for name, fields in keep.record_fields().items() if f"| `{name}` | {fields} |" not in page] == []


def test_what_the_default_found_is_kept(path):
    assert reloaded(fitted("shared"), path).shapes["rho"] == fitted("shared").shapes["rho"]
    assert reloaded(fitted("scatter"), path).smoother.scatter.correlation > 0.05
    assert reloaded(fitted("dispersed"), path).shapes["theta"] == fitted("dispersed").shapes["theta"]


@pytest.mark.parametrize(
    "kind", [kind for kind, (_, given) in keep.KINDS.items() if not isinstance(given.get("method", ""), str)]
)
def test_a_loaded_model_has_its_smoothness_draws(kind, path):
    assert_same_smoothness(reloaded(fitted(kind), path).smoothness_draws(), fitted(kind).smoothness_draws())


def test_the_edf_of_many_draws_is_interpolated_closely(path):
    sampled = keep.SAMPLED | {"method": bs.MCMC(draws=1000), "sigma": "constant"}
    fit = bs.fit("y ~ te(x, z, k=4) + s(t, k=6) + (1|id)", keep.table(200), **sampled)
    assert_same_smoothness(reloaded(fit, path).smoothness_draws(), fit.smoothness_draws())


def test_one_of_many_curves_is_saved(path):
    x, y = keep.table().x, keep.table()[["y", "drift"]].to_numpy().T
    for fit in bs.smooth_many(x, y):
        assert_allclose(reloaded(fit, path).predict(x), fit.predict(x))


@pytest.mark.parametrize("method", ["reml", keep.FEW])
def test_a_file_grows_in_step_with_the_levels(method, path):
    def size(levels):
        data = keep.table(2 * levels)
        (fit := bs.fit("y ~ s(x, k=5) + (1|id)", data, method=method, noise="plain")).save(path)
        return path.stat().st_size / len(fit.smoother.posterior.weights)

    assert size(4000) < 4 * size(1000)


def test_curves_and_differences_need_no_rows(path):
    fit, new = fitted("surface"), keep.table(3)
    loaded, both = reloaded(fit, path), {"band": "simultaneous"}
    assert_allclose(*(one.difference("g", "é", "a").predict(new, **both) for one in (fit, loaded)))
    fit, loaded = fitted("exact"), reloaded(fitted("exact"), path)
    assert loaded.curve().peak() == fit.curve().peak()
    assert_allclose(loaded.curve(derivative=1).predict(**both), fit.curve(derivative=1).predict(**both))
    assert_allclose(reloaded(fitted("noise"), path).noise(new), fitted("noise").noise(new))
    assert_allclose(loaded.prior_curves(), fit.prior_curves())
    assert_allclose(loaded.smoothness_draws(), fit.smoothness_draws())


@pytest.mark.parametrize("kind", ["exact", "random", "surface", "tensor"])
def test_a_loaded_model_draws_its_curves_without_the_data(kind, path):
    for got, expected in zip(reloaded(fitted(kind), path).plot_data(), fitted(kind).plot_data(), strict=True):
        assert got.kind in ("surface", "se") or np.allclose(got.table["upper"], expected.table["upper"])
        assert got.points is None or got.points.empty


def test_a_spline_file_holds_no_rows(path):
    def saved(n):
        data = keep.table(n)
        bs.fit("y ~ g + s(x, k=8) + s(z, k=8)", data, method="reml").save(path)
        content = zipfile.Path(path, "arrays.bin").read_bytes()
        assert not any(value.tobytes() in content for value in data.y.to_numpy())
        return len(content)

    assert saved(100) == saved(1000)


@pytest.mark.parametrize(
    "use", ["predict", "fitted", "leverage", "path", "eigenvalues", "check", "tests", "report", "to_arviz"]
)
def test_what_needs_the_rows_is_refused(use, path):
    with pytest.raises(bs.SmoothError, match="training rows"):
        getattr(reloaded(fitted("exact"), path), use)()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.RangeIndex(100, 40, -1),
        pd.date_range("2024-01-01", periods=60, name="when"),
        pd.Index([f"row {at}" for at in range(60)]),
        pd.MultiIndex.from_product([["a", "b"], range(30)], names=["site", "visit"]),
    ],
)
def test_a_local_fit_keeps_its_rows_and_their_index(index, path):
    fit = bs.fit("y ~ lo(x)", keep.table().assign(y=lambda data: data.y.mask(data.id == 3)).set_axis(index))
    loaded = reloaded(fit, path)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(), check_freq=False)
    assert_allclose(loaded.residuals, fit.residuals)
    assert_allclose(loaded.tests(), fit.tests())


def test_options_in_any_container(path):
    data = keep.table()
    for x, knots in [(data.day, data.day.quantile([0.3, 0.6])), (data.t, range(10, 50, 10)), (data.t, np.int8(4))]:
        fit = bs.smooth(x, data.y, knots=knots, method="reml", lam=np.array([2.0]))
        assert_allclose(reloaded(fit, path).predict(x), fit.predict())


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    fitted("exact").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(bs.SmoothError, match="No space"):
        fitted("local").save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest.bsm")).symlink_to(path)
    fitted("exact").save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and bs.load(path).n == 60


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"header": lambda text: json.dumps(json.loads(text) | {"version": VERSION + 1})}, "newer.*Upgrade"),
        ({"header": lambda text: b"[]"}, "not a saved model"),
        ({"records": lambda text: text.replace(b'"n":60', b'"n":61')}, "damaged"),
        ({"arrays": lambda content: content[::-1]}, "damaged"),
        ({"header": lambda text: text + b" " * archive.LARGEST["header.json"]}, "may unpack to 10,000 bytes"),
        ({"arrays": lambda content: bytes(10**7)}, "100 times its size"),
        ({"compression": zipfile.ZIP_BZIP2}, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(changes, message, path):
    fitted("exact").save(path)
    rewrite(path, **changes)
    with pytest.raises(bs.SmoothError, match=message):
        bs.load(path)


def test_a_path_that_cannot_be_used(path):
    for place in (path / "no folder.bsm", path.parent, io.BytesIO(), "a\0b"):
        for use in (bs.load, fitted("exact").save):
            with pytest.raises(bs.SmoothError):
                use(place)


def test_a_family_of_the_users_own_is_refused(path):
    class Counts(bs.Poisson):
        pass

    with pytest.raises(bs.SmoothError, match=r"Counts.*pickle"):
        bs.fit("count ~ x", keep.table(), family=Counts(), method="reml").save(path)


@pytest.mark.parametrize("period", ["[(0, 1), None]", "[(0, 1), (0, 2)]"])
def test_cyclic_margins_are_saved(period, path):
    fit = bs.fit(f"y ~ te(x, z, k=4, period={period})", data := keep.table(), method="reml")
    assert_allclose(reloaded(fit, path).predict(data), fit.predict(data))
