import io
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayes_smooth as bs
from bayes_smooth.cli.main import run
from bayes_smooth.data.partitioned import survey
from bayes_smooth.files import data_sets
from bayes_smooth.terms.parser import parse

N = 3000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """So that a few thousand rows are more than are ever brought together."""
    monkeypatch.setattr("bayes_smooth.core.thresholds.SAMPLED_ROWS", 1000)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    """Sorted by x, with a level that is only in the last rows, and a partition with no usable z."""
    rng = np.random.default_rng(0)
    x, z, group = np.sort(rng.uniform(size=N)), rng.exponential(size=N).round(1), rng.integers(30, size=N)
    eta, noise = np.sin(6 * x) + 0.3 * np.sqrt(z) + rng.normal(0, 0.3, 30)[group], rng.normal(size=N)
    columns = {"x": x, "z": np.where(np.arange(N) < 750, np.nan, z), "id": group, "w": rng.integers(4, size=N)}
    columns |= {"g": [*rng.choice(["b", "c"], N - 3), *"aaa"], "y": eta + noise / 2, "fast": np.sin(150 * x) + noise}
    columns |= {"uneven": np.sin(6 * x) + noise * (0.2 + x), "bump": 3 * np.exp(-((50 * x - 25) ** 2)) + noise / 2}
    columns |= {"event": np.where(rng.logistic(size=N) < eta, "yes", "no"), "size": rng.gamma(4, np.exp(eta) / 4)}
    columns |= {"count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))), "day": pd.date_range("2020", periods=N)}
    return pd.DataFrame(columns, index=np.arange(N) * 2)


def split(table, count=4):
    return dd.from_pandas(table, npartitions=count)


def assert_alike(fit, twin, new, within):
    """Estimates and bounds agree `within` so many standard errors."""
    own, theirs = fit.predict(new).dropna(), twin.predict(new).dropna()
    assert len(own) and (own - theirs).abs().div(theirs.se, axis=0).to_numpy().max() < within
    assert (fit.n, fit.dropped, fit.converged) == (twin.n, twin.dropped, True)


@pytest.mark.parametrize(
    "formula, keywords, within",
    [
        ("y ~ s(day) + g", {}, 1e-6),
        ("fast ~ s(x)", {"method": "reml"}, 1e-6),
        ("y ~ s(x, k=9) + I(id == 7):I(w == 2):I(z == 0.2)", {"method": "gcv"}, 1e-4),
        ("bump ~ s(x)", {}, 1e-6),
        ("y ~ s(x) + s(log1p(z)) + g + (1|id) + offset(z)", {"weights": "w", "method": "ml"}, 1e-3),
        ("y ~ te(x, z) + s(x, id, k=15)", {"method": "reml"}, 1e-4),
        ("y ~ s(x) + s(log1p(z)) + (1|id)", {"noise": "plain"}, 1e-3),
        ("event ~ s(x, k=9) + (1|id)", {"family": "binomial", "method": "reml"}, 0.01),
        ("event ~ s(x, k=9) + s(z, k=5)", {"family": "binomial", "noise": "plain"}, 0.05),
        ("count ~ s(x, k=9)", {"family": "poisson", "method": bs.Bayes(draws=400), "noise": "plain"}, 0.01),
        ("count ~ s(x, k=9)", {"family": "poisson", "method": "reml", "noise": "auto"}, 0.01),
        ("count ~ s(x, k=9) + z", {"family": "negative_binomial", "method": "reml", "weights": "w"}, 0.01),
        ("size ~ s(x)", {"family": "gamma", "method": "reml"}, 0.01),
    ],
)
def test_the_answer_is_that_in_memory(data, formula, keywords, within):
    fit, twin = bs.fit(formula, split(data), **keywords), bs.fit(formula, data, **keywords)
    assert "passes over 4 partitions" in fit.summary()
    assert_alike(fit, twin, data[::-23], within)
    for name in ("edf", "sigma", "deviance"):
        assert_allclose(getattr(fit, name), getattr(twin, name), rtol=within / 5)
    assert fit.shapes == pytest.approx(twin.shapes, rel=1e-3)


def test_a_frame_no_larger_than_the_sample_is_fitted_whole(data):
    few = data[::5]
    assert_alike(bs.fit("uneven ~ s(x)", split(few)), bs.fit("uneven ~ s(x)", few), few, 1e-9)


@pytest.mark.parametrize("formula", ["uneven ~ s(x)", "uneven ~ s(x, k=12) + g + (1|id)"])
def test_uneven_noise_is_modelled_from_all_the_rows(data, formula):
    fit, twin, new = bs.fit(formula, split(data)), bs.fit(formula, data), data[100::200]
    assert "gave the evidence of uneven noise" in " ".join(fit.summary().split())
    assert_allclose(fit.noise(new), twin.noise(new), rtol=0.02)
    assert_alike(fit, twin, new, 0.05)


def test_the_sample_is_fair_to_data_drawn_from_the_same_seed():
    table = pd.DataFrame({"x": np.random.default_rng(0).uniform(size=N), "y": 0.0})
    sample = survey.Surveyor(parse("y ~ s(x)"), None, 0).survey(table, 0).sample
    assert sample.x.mean() == pytest.approx(0.5, abs=0.03)


def test_a_fit_with_no_noise_keeps_its_digits(data):
    exact = data.assign(y=1e6 + 3 * data.x + 1e-6 * data.fast)
    fit, twin = (bs.fit("y ~ s(x, k=8)", table, method="reml") for table in (split(exact), exact))
    assert fit.sigma == pytest.approx(twin.sigma, rel=1e-3)


def test_passes_are_few_and_prediction_waits(data):
    reads = []
    counted = split(data).map_partitions(lambda part: reads.append(len(part)) or part, meta=data[:0])
    fit = bs.fit("y ~ s(x, k=12) + z + (1|id)", counted, method="reml")
    assert sum(reads) == 2 * N
    lazy = {band: fit.predict(counted, band=band) for band in ("pointwise", "simultaneous", "prediction")}
    own = fit.predict()
    assert sum(reads) == 2 * N
    for band, table in lazy.items():
        pd.testing.assert_frame_equal(table.compute(), fit.predict(data, band=band))
    pd.testing.assert_frame_equal(own.compute(), fit.predict(data))


def test_any_fit_predicts_lazily_even_on_an_empty_partition(data):
    fit, new = bs.fit("y ~ lo(x, span=0.5)", data[::30]), split(data[::30])
    pd.testing.assert_frame_equal(fit.predict(new[new.x > 0.5]).compute(), fit.predict(data[::30].query("x > 0.5")))
    with pytest.raises(bs.SmoothError, match="no column 'x'"):
        fit.predict(new[["z"]])


def test_it_plots_saves_and_refuses_what_needs_rows(data, tmp_path):
    fit = bs.fit("y ~ s(x) + s(z)", split(data), method=bs.Bayes(draws=400))
    assert len(fit.plot().axes) == 2
    fit.save(tmp_path / "model")
    for copy in (bs.load(tmp_path / "model"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict(data[::99], band="simultaneous"), fit.predict(data[::99], band="simultaneous"))
        assert copy.summary() == fit.summary()
    needs_rows = [fit.check, fit.tests, fit.noise, fit.eigenvalues, fit.mixed_model, fit.to_arviz, fit.coverage]
    needs_rows += [lambda: fit.path("s(x)"), lambda: fit.fitted, lambda: fit.leverage, fit.smoother_matrix]
    for call in (*needs_rows, lambda: bs.compare("y ~ s(x)", split(data))):
        with pytest.raises(bs.SmoothError, match="partitions"):
            call()


@pytest.mark.parametrize(
    "formula, keywords, message",
    [
        ("y ~ lo(x)", {}, "lo"),
        ("y ~ s(x)", {"ar": "day"}, "ar is"),
        ("y ~ s(x)", {"sigma": "~ s(x)"}, "formula for sigma"),
        ("y ~ s(x)", {"method": "cv"}, "method cv"),
        ("y ~ s(x)", {"method": "nuts"}, "method nuts"),
        ("y ~ s(x)", {"family": "student"}, "student"),
        ("y ~ s(x)", {"weights": np.ones(N)}, "one of its columns"),
        ("y ~ s(x)", {"family": "poisson", "method": "gcv"}, "method gcv"),
        ("y ~ s(x, df=4)", {"family": "poisson"}, "df with"),
        ("y ~ s(dya)", {}, "Did you mean 'day'"),
        ("~ s(x)", {}, "no response"),
    ],
)
def test_what_is_not_supported_is_refused_before_any_row_is_read(data, formula, keywords, message):
    with pytest.raises(bs.SmoothError, match=message):
        bs.fit(formula, split(data).map_partitions(lambda part: 1 / 0, meta=data[:0]), **keywords)


@pytest.mark.parametrize(
    "column, value, keywords, message",
    [
        ("x", np.inf, {}, "infinite"),
        ("w", -1, {"weights": "w"}, "not negative"),
        ("y", 0.5, {"family": "binomial"}, "number of trials"),
        ("g", "d", {"family": "binomial"}, "separation"),
    ],
)
def test_one_bad_row_is_found(data, column, value, keywords, message):
    table = data.assign(y=(data.y > 0) * 1.0, g=np.where(data.id > 9, "a", "b"))
    table.loc[4444, column] = value
    with pytest.raises(bs.SmoothError, match=message):
        bs.fit("y ~ s(x, k=6) + g", split(table), method="reml", **keywords)


def test_rows_that_change_between_passes_are_refused(data):
    calls = []
    shrinking = split(data).map_partitions(lambda part: calls.append(1) or part[len(calls) :], meta=data[:0])
    with pytest.raises(bs.SmoothError, match="in one pass"):
        bs.fit("y ~ s(x)", shrinking)


def test_the_command_streams_a_folder(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = data[["x", "y", "g"]].reset_index(drop=True)
    split(table.assign(g=table.g.mask(table.x < 0.1, "NA")), 11).to_parquet("rows")
    assert run(["fit", "rows", "y ~ s(x) + g", "--save", "model"]) == 0
    assert "passes over" in capsys.readouterr().out
    assert run(["predict", "model", "rows"]) == 0
    table = table.assign(g=table.g.mask(table.x < 0.1))
    expected = bs.fit("y ~ s(x) + g", table).predict()
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out))[expected.columns], expected, atol=1e-8)
    for words in (["fit", "rows", "y ~ s(x)", "--tests"], ["predict", "model", "rows", "--json"]):
        assert run(words) == 2 and "read in parts" in capsys.readouterr().err
    monkeypatch.setattr(data_sets, "MOST_ROWS_AT_ONCE", 100)
    assert data_sets.is_streamed("rows/part.0.parquet")
    (tmp_path / "rows/part.5.parquet").write_text("damaged")
    assert run(["fit", "rows", "y ~ s(x)"]) == 2 and "cannot be read" in capsys.readouterr().err


def test_losing_a_worker_changes_nothing(data):
    from distributed import Client, LocalCluster, SchedulerPlugin

    class Stopper(SchedulerPlugin):
        """Stops the worker that is first to finish a partition of the second pass, and so loses its result."""

        finished = 0

        def transition(self, key, start, finish, *_, worker=None, **__):
            self.finished += (is_sum := finish == "memory" and str(key).startswith("run-"))
            if is_sum and self.finished == 9:
                cluster.scheduler.close_worker(worker)

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    expected = bs.fit("y ~ s(x)", split(data, 8)).predict(data.x)
    local |= {"protocol": "tcp", "processes": False, "silence_logs": 50}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        cluster.scheduler.add_plugin(Stopper())
        with dask.config.set(scheduler=client.get):
            fit = bs.fit("y ~ s(x)", split(data, 8))
        assert len(client.nthreads()) == 1
    assert_array_equal(fit.predict(data.x), expected)
