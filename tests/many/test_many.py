from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayes_smooth as bs
from bayes_smooth.choose import policy
from bayes_smooth.choose.step import Step
from bayes_smooth.choose.steps.waves import RegularWaves

COLUMNS = ["estimate", "se", "lower", "upper"]
GRID = np.array([-0.1, 0.0, 0.13, 0.5, np.nan, 0.77, 1.0, 1.2])


def waves(count=12, n=60, seed=0):
    """From a straight line to a curve that outgrows the usual basis, in very different units."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(size=n))
    x[[0, -1]] = 0, 1
    y = np.sin(np.outer(np.linspace(0, 6, count) ** 2, x)) + rng.normal(0, 0.2, (count, n))
    return x, y * 10.0 ** rng.integers(-6, 6, (count, 1))


def scattered(count=12, n=60, seed=0):
    """Each curve has its own unsorted x, length and weights, and every third has uneven noise."""
    rng = np.random.default_rng(seed)
    x, weights = rng.uniform(size=(count, n)), rng.integers(0, 9, (count, n)) * 10.0 ** rng.integers(-9, 9, (count, 1))
    sd = 0.3 * np.exp(3 * (np.arange(count) % 3 == 1)[:, None] * (x - 0.7))
    y = np.sin(np.linspace(0, 4, count)[:, None] ** 2 * x) + rng.normal(0, sd)
    y[np.arange(n) > rng.integers(0.8 * n, n, (count, 1))] = np.nan
    return x, (y + 100) * 10.0 ** rng.integers(-30, 30, (count, 1)), weights


def in_batches(many):
    return sum(len(batch.curves) for batch in many._batches)


def assert_as_alone(many, fits, at=GRID, within=1e-5, **request):
    together, table = many.predict(at, **request), many.table
    for curve, fit in enumerate(fits):
        alone = fit.predict(at, **request)
        for column in COLUMNS:
            assert_allclose(together[column][curve] / alone.se, alone[column] / alone.se, rtol=1e-9, atol=within)
        expected = [fit.n, fit.edf, fit.sigma, fit.terms.lam.iloc[0]]
        assert_allclose(table.iloc[curve, :4].astype(float), expected, rtol=1e-3)


every_keyword = pytest.mark.parametrize(
    "keywords",
    [
        {},
        *({"method": name} for name in ("reml", "ml", "gcv", "gcv_squared", "cv", "cp", "aic", "aicc", "bic")),
        {"k": 12},
        {"knots": [0.2, 0.5, 0.6], "sigma": "constant"},
        {"method": "reml", "sigma": "auto"},
        {"lam": 1e-3},
        {"df": 5, "method": "gcv"},
        {"basis": "cyclic", "period": (0, 1.1)},
        {"basis": "natural", "method": "reml"},
        {"penalty": "difference", "degree": 2},
        {"basis": "truncated", "degree": 1},
        {"lam": 0, "k": 6, "method": "reml"},
        {"degree": 2},
        {"degree": 4},
        {"basis": "natural"},
        {"basis": "truncated"},
        {"adaptive": False},
    ],
    ids=str,
)


@pytest.fixture
def eager_sharing(monkeypatch):
    monkeypatch.setattr("bayes_smooth.many.together._FEWEST_SHARED", 3)


@every_keyword
def test_curves_with_their_own_x_are_as_if_fitted_alone(keywords):
    x, y, weights = scattered(10)
    many = bs.smooth_many(x, y, weights=weights, **keywords)
    fits = [bs.smooth(*pair, weights=own, **keywords) for *pair, own in zip(x, y, weights, strict=True)]
    assert in_batches(many) >= 6 and all(len(batch.space.breaks) == len(batch.curves) for batch in many._batches)
    assert_as_alone(many, fits)
    assert_as_alone(many, fits[:5], band="prediction")
    assert_allclose(many.fitted, [fit.fitted for fit in fits], rtol=1e-8)


@pytest.mark.parametrize("keywords", [{}, {"method": "reml", "sigma": "auto"}], ids=str)
@pytest.mark.parametrize("is_shared", [False, True])
def test_uneven_noise_is_fitted_together(keywords, is_shared, eager_sharing):
    rng = np.random.default_rng(0)
    x = np.broadcast_to(rng.uniform(size=(1 if is_shared else 9, 150)), (9, 150))
    y = np.sin(4 * x) + rng.standard_t(8, x.shape) * 0.1 * np.exp(2 * np.sin(np.linspace(2, 7, 9)[:, None] * x))
    many, fits = bs.smooth_many(x, y, **keywords), list(map(partial(bs.smooth, **keywords), x, y))
    assert sum(len(batch.curves) for batch in many._batches if batch.noise) >= 6
    for band in ("pointwise", "prediction", "simultaneous"):
        assert_as_alone(many, fits, band=band)


def series(design, count=10, n=90):
    """From independent errors to strongly correlated ones."""
    rng = np.random.default_rng(3)
    x = {
        "own x": np.sort(rng.uniform(size=(count, n))),
        "ties": np.linspace(0, 1, n // 2).repeat(2),
        "short": np.linspace(0, 1, 30),
    }.get(design, np.linspace(0, 1, n))
    errors = [lfilter([0.3], [1, -rho], rng.normal(size=x.shape[-1])) for rho in np.linspace(0, 0.8, count)]
    y = (np.sin(5 * x) + errors) * 10.0 ** rng.integers(-6, 6, (count, 1))
    y[rng.uniform(size=y.shape) < 0.05 * (design == "gaps")] = np.nan
    return np.broadcast_to(x, y.shape), y


def with_rivals(many):
    return sum((np.diff(batch.starts, append=len(batch.average.shares)) > 1).sum() for batch in many._batches)


@pytest.mark.parametrize(
    ("design", "keywords"),
    [
        *((design, {}) for design in ("even", "short", "own x", "gaps", "ties")),
        ("even", {"k": 12}),
        ("even", {"degree": 2}),
        ("ties", {"weights": np.linspace(1, 1.3, 90) * 1e4}),
    ],
)
def test_correlated_errors_are_fitted_together(design, keywords):
    x, y = series(design)
    many = bs.smooth_many(x[0] if "weights" in keywords else x, y, **keywords)
    fits = list(map(partial(bs.smooth, **keywords), x, y))
    assert with_rivals(many) >= 4
    for band in ("pointwise", "prediction", "simultaneous")[: 3 if design != "ties" else 2]:
        assert_as_alone(many, fits, band=band)
    assert_allclose(many.fitted, [fit.fitted for fit in fits], rtol=1e-7)


def test_a_finer_basis_and_correlated_errors_compete_as_they_do_alone(eager_sharing, monkeypatch):
    monkeypatch.setattr(RegularWaves, "is_open", lambda *_: False)
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 300)
    noise = [lfilter([0.3], [1, -rho], rng.normal(size=300)) for rho in np.tile([0, 0.5], 8)]
    y = np.sin(np.linspace(40, 130, 16)[:, None] * x) + noise
    many, fits = bs.smooth_many(x, y), [bs.smooth(x, row) for row in y]
    assert in_batches(many) >= 12 and 4 <= with_rivals(many) <= 12
    assert len({batch.space.breaks.shape[1] for batch in many._batches}) > 1
    assert_as_alone(many, fits)


@pytest.mark.parametrize("keywords", [{"noise": "plain"}, {"noise": "auto", "method": "reml"}, {"lam": 1e-3}], ids=str)
def test_series_under_other_keywords(keywords):
    x, y = series("even", 6)
    many = bs.smooth_many(x, y, **keywords)
    assert not with_rivals(many) and (in_batches(many) >= 4 or keywords.get("noise") != "plain")
    assert_as_alone(many, map(partial(bs.smooth, **keywords), x, y))


def test_series_that_are_long_enough_to_be_binned():
    x, y = series("even", 5, 9000)
    many = bs.smooth_many(x[0], y[::-1])
    assert in_batches(many)
    assert_as_alone(many, map(bs.smooth, x, y[::-1]))


def test_the_noise_model_settles_for_every_one_of_many_curves():
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 100)
    y = np.sin(rng.uniform(2, 12, (1000, 1)) * x) + rng.normal(0, 0.3, (1000, 100)) * np.exp(2 * x - 1)
    assert bs.smooth_many(x, y, method="reml", sigma="auto").table.converged.all()


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 999), st.sampled_from([4, 9, 40]), st.sampled_from([{}, {"method": "cv"}, {"df": 3}, {"lam": 0}]))
def test_tied_x_leaves_each_curve_a_basis_of_its_own_size(seed, distinct, keywords):
    rng = np.random.default_rng(seed)
    x = rng.integers(distinct, size=(8, 50)) / distinct
    y = np.sin(5 * x) + rng.normal(0, 0.3, x.shape)
    assert_as_alone(bs.smooth_many(x, y, **keywords), map(partial(bs.smooth, **keywords), x, y))


def test_skewed_x_leaves_most_of_an_even_basis_empty():
    rng = np.random.default_rng(0)
    x = rng.lognormal(-2, 1.5, (8, 200))
    y, keywords = np.sin(x) + rng.normal(0, 0.3, x.shape), {"penalty": "difference", "k": 60}
    many = bs.smooth_many(x, y, **keywords)
    assert in_batches(many) == 7
    assert_as_alone(many, map(partial(bs.smooth, **keywords), x, y))


@every_keyword
def test_curves_on_one_design_are_as_if_fitted_alone(keywords, eager_sharing):
    x, y = waves()
    many, fits = bs.smooth_many(x, y, **keywords), [bs.smooth(x, row, **keywords) for row in y]
    assert in_batches(many) >= 7
    assert_as_alone(many, fits)
    assert_as_alone(many, fits[:6], band="prediction", level=0.8)
    assert_allclose(many.fitted / y.std(1)[:, None], [fit.fitted for fit in fits] / y.std(1)[:, None], atol=1e-6)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 999), st.sampled_from([12, 30, 150]), st.sampled_from([None, "reml", "cv"]), st.booleans())
def test_gaps_and_weights(seed, n, method, is_weighted):
    (x, y), rng = waves(14, n, seed), np.random.default_rng(seed)
    weights = np.tile(rng.integers(0, 9, n) / 2 if is_weighted else np.ones(n), (14, 1))
    y[:10:2, :2], y[1:10:2, n // 2], y[10, -1], weights[11] = np.nan, np.nan, np.nan, 3
    many = bs.smooth_many(x, y, method=method, weights=weights)
    assert_as_alone(many, [bs.smooth(x, row, method=method, weights=own) for row, own in zip(y, weights, strict=True)])
    assert np.array_equal(np.isnan(many.fitted), np.isnan(y) | (weights == 0))


@pytest.mark.parametrize("missing", [0, 0.05])
def test_the_screens_find_every_curve_that_needs_more(missing):
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 200)
    noise, strength = rng.normal(0, 0.2, (4, 12, 200)), np.linspace(0, 1, 12)[:, None]
    wave, spike = np.sin(5 * x), np.exp(-(((x - 0.4) / 0.02) ** 2))
    y = np.vstack(
        [
            wave + noise[0] * np.exp(2 * strength * x),
            wave + 2 * strength * spike + noise[1],
            wave + strength / 2 * np.sin(120 * x) + noise[2],
            wave + noise[3] * 0.1 ** (12 * strength),
            3 * np.sin(80 * x) + noise[0, :4],
            [0 * x + 3, 2 * x],
        ]
    )
    y[rng.uniform(size=y.shape) < missing] = np.nan
    many, fits = bs.smooth_many(x, y), [bs.smooth(x, row) for row in y]
    assert any(fit.smoother.noise for fit in fits) and any("adaptive" in fit.summary() for fit in fits[12:24])
    assert any("includes a regular wave" in fit.summary() for fit in fits[24:36])
    assert_as_alone(many, fits)


@pytest.mark.parametrize(
    "keywords", [{"degree": 2}, {"basis": "natural"}, {"basis": "truncated"}, {"adaptive": False}, {"k": 30}], ids=str
)
def test_an_option_leaves_the_same_steps_open_as_it_does_alone(keywords):
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 200)
    spikes = np.linspace(0, 2, 8)[:, None] * np.exp(-(((x - 0.4) / 0.03) ** 2))
    y = np.sin(5 * x) + spikes + rng.normal(0, 0.2, spikes.shape)
    many, fits = bs.smooth_many(x, y, **keywords), [bs.smooth(x, row, **keywords) for row in y]
    is_adapted = any(fit.smoother.training.choice.profiles for fit in fits)
    assert in_batches(many) and is_adapted == keywords.keys().isdisjoint({"adaptive", "k"})
    assert_as_alone(many, fits)


@pytest.mark.parametrize("method", ["bayes", "reml"])
def test_a_step_without_a_screen_sends_every_curve_to_smooth_while_it_is_open(method, monkeypatch):
    class FewKnots(Step):
        def is_open(self, schema, settings):
            return settings.is_bayes

        def detect(self, choice):
            return True

        def amend(self, choice, evidence):
            return choice.resized({0: 3})

    monkeypatch.setattr(policy, "STEPS", (FewKnots(), *policy.STEPS[1:]))
    x, y = waves(8)
    many = bs.smooth_many(x, y, method=method)
    assert (in_batches(many) == 0) == (method == "bayes")
    assert_as_alone(many, [bs.smooth(x, row, method=method) for row in y])


@pytest.mark.parametrize("keywords", [{}, {"method": "reml"}], ids=str)
def test_jax_gives_the_same_bands(keywords):
    x, y, _ = scattered(6)
    many = bs.smooth_many(x, y, backend="jax", sigma="constant", **keywords)
    assert in_batches(many) == 5
    assert_as_alone(many, map(partial(bs.smooth, sigma="constant", **keywords), x, y))


def test_work_in_pieces_gives_the_same_numbers(monkeypatch):
    (x, y), at = waves(20), np.linspace(0, 1, 600)
    whole = bs.smooth_many(x, y).predict(at)
    for name, value in {"together._ENTRIES": 1, "posteriors._INTEGRATED": 2, "bands._COMPONENTS": 1}.items():
        monkeypatch.setattr(f"bayes_smooth.many.{name}", value)
    pieces = bs.smooth_many(x, y).predict(at)
    assert all((abs(pieces[column] - whole[column]) < 1e-6 * whole["se"]).all() for column in COLUMNS)
    assert_allclose(whole["upper"][7], bs.smooth(x, y[7]).predict(at).upper, atol=1e-5 * whole["se"][7].min())


@pytest.mark.parametrize(("level", "within"), [(1e-6, 1e-5), (0.99, 1e-5), (0.999999, 2e-3)])
def test_any_level_far_from_the_data(level, within):
    """The table of Student's law, which `smooth` uses too, is coarse in the far tail."""
    (x, y, _), at = scattered(6), np.array([-1e60, -30, 0.5, 1e9])
    many = bs.smooth_many(x, y)
    for band in ("pointwise", "prediction"):
        assert_as_alone(many, map(bs.smooth, x, y), at, within, level=level, band=band)


def test_a_users_prior():
    from numpyro.distributions import LogNormal

    (x, y), method = waves(5), bs.Bayes(priors={"s(x)": LogNormal(-8, 2)})
    assert_as_alone(bs.smooth_many(x, y, method=method), [bs.smooth(x, row, method=method) for row in y])


@pytest.mark.parametrize("keywords", [{}, {"method": "gcv"}, {"lam": 1e-3}, {"method": bs.Bayes(draws=40)}], ids=str)
def test_simultaneous_bands_follow_the_seed(keywords):
    x, y = waves(6)
    y[2, 20:25] = np.nan
    many = bs.smooth_many(x, y, seed=3, **keywords)
    assert in_batches(many) >= 4
    assert_as_alone(many, [bs.smooth(x, row, seed=3, **keywords) for row in y], band="simultaneous")


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9999])
def test_simultaneous_bands_at_any_level(level):
    x, y = waves(6)
    assert_as_alone(bs.smooth_many(x, y), [bs.smooth(x, row) for row in y], band="simultaneous", level=level)


def test_curves_on_one_design_are_screened_for_sharp_features_as_they_are_alone():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 150)
    y = np.sin(4 * x) + np.linspace(0.3, 1, 40)[:, None] * np.exp(-(((x - 0.6) / 0.05) ** 2))
    y += rng.normal(0, 0.2, y.shape)
    many = bs.smooth_many(x, y, noise="plain")
    assert 5 < in_batches(many) < 35
    assert_as_alone(many, [bs.smooth(x, row, noise="plain") for row in y])


@pytest.mark.parametrize(
    "keywords", [{"family": "poisson"}, {"ar": "x"}, {"sigma": "~ x"}, {"knots": "myopic"}, {"adaptive": True}], ids=str
)
def test_other_models_go_one_by_one(keywords):
    x = np.linspace(0, 1, 40)
    y = np.random.default_rng(0).poisson(np.exp(2 + np.sin(5 * x)), (4, 40))
    many = bs.smooth_many(x, y, method="reml", **keywords)
    assert_as_alone(many, [bs.smooth(x, row, method="reml", **keywords) for row in y])


def test_a_shuffled_long_table_with_dates():
    (x, y), rng = waves(8), np.random.default_rng(0)
    parts = [pd.DataFrame({"id": f"s{at}", "day": x * (100 + 9 * (at < 2)), "v": row}) for at, row in enumerate(y)]
    table = pd.concat([parts[0][5:], *parts[1:], parts[0][:1].assign(id=None)]).sample(frac=1, random_state=0)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.day, "D").dt.round("s")
    table["w"] = np.where(table.id == "s1", rng.uniform(1, 2, len(table)), 1)
    many = bs.smooth_many("day", "v", groups="id", weights="w", data=table)
    fits = [bs.smooth(part.day, part.v, weights=part.w) for _, part in table.groupby("id")]
    assert many.names == list(many.table.index) == [f"s{at}" for at in range(8)] and in_batches(many) >= 3
    assert_as_alone(many, fits, pd.date_range("2024-01-05", periods=5, freq="20D"))
    assert_allclose(many.fitted[table.id == "s5"], fits[5].fitted, rtol=1e-6)
    assert np.isnan(many.fitted).sum() == 1 and many.named("s5").edf == pytest.approx(fits[5].edf)
    with pytest.raises(bs.SmoothError, match="own x"):
        many.predict()


def test_a_matrix_of_x_and_a_frame_of_y():
    x, y = waves(5)
    own = np.outer([1, 2, 3, 4, 5], x)
    many = bs.smooth_many(own, pd.DataFrame(y, list("edcba")))
    assert many.names == list("edcba") and [fit.edf for fit in many] == pytest.approx(many.edf) and many[-1].n == 60
    assert_as_alone(many, map(bs.smooth, own, y))
    shared = bs.smooth_many(x, y)
    assert_allclose(shared.predict()["estimate"], shared.fitted, rtol=1e-8)
    assert shared.predict([])["se"].shape == (5, 0) and repr(shared).startswith("5 curves by bayes")


def test_a_curve_that_cannot_be_fitted_is_reported_and_spares_the_rest():
    x, y = waves(8)
    y[0], y[3, 2:] = np.nan, np.nan
    with pytest.warns(bs.SmoothWarning, match="2 of 8 curves could not be fitted"):
        many = bs.smooth_many(x, y)
    failed = np.isin(np.arange(8), [0, 3])
    assert list(many.failures) == [0, 3] and "3 distinct values" in many.table.problem[3] and "failures" in repr(many)
    for values in (np.isnan(many.edf), np.isnan(many.predict()["upper"]).any(1), ~many.table.converged):
        assert np.array_equal(values, failed)
    with pytest.raises(bs.SmoothError, match="3 distinct values"):
        many[3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: bs.smooth_many(x, y[0]), "a row for each curve"),
        (lambda x, y: bs.smooth_many(x, y.T), "x needs"),
        (lambda x, y: bs.smooth_many(x, y[:0]), "no curves"),
        (lambda x, y: bs.smooth_many(x, [[1, 2], [1]]), "differ in length"),
        (lambda x, y: bs.smooth_many(x, y.astype(str)), "must hold numbers"),
        (lambda x, y: bs.smooth_many(x, np.where(y == y[2, 7], np.inf, y)), "Curve 2 has inf in y"),
        (lambda x, y: bs.smooth_many(x, y, weights=-x), "in weights"),
        (lambda x, y: bs.smooth_many(x, y, metod="reml"), "Did you mean 'method'"),
        (lambda x, y: bs.smooth_many(x, y, method="rml"), "Did you mean 'reml'"),
        (lambda x, y: bs.smooth_many(x, y, backend="gpu"), "no backend"),
        (lambda x, y: bs.smooth_many("x", "y", groups="g"), "data="),
        (lambda x, y: bs.smooth_many(x, y[0], groups=[1, 2]), "differ in length"),
        (lambda x, y: bs.smooth_many(x, y).predict(x, level=95), "level"),
        (lambda x, y: bs.smooth_many(x, y)[5], "position"),
        (lambda x, y: bs.smooth_many(x, y).named("a"), "no curve"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bs.SmoothError, match=message):
        call(*waves(5))


@pytest.mark.parametrize("is_x_missing", [False, True])
def test_a_correlated_curve_that_ends_in_a_gap_is_forecast_from_its_last_value(is_x_missing):
    x, errors = np.linspace(0, 1, 200), np.random.default_rng(1).normal(size=(8, 200))
    y = np.sin(6 * x) + 0.2 * lfilter([1], [1, -0.85], errors)
    y[:, -10:] = np.nan
    fits = bs.smooth_many(np.where(np.isnan(y), np.nan, x) if is_x_missing else x, y)
    together = fits.predict(x[190:192], band="prediction")
    for curve, fit in enumerate(fits):
        alone = fit.predict(x[190:192], band="prediction")
        for name, values in together.items():
            assert_allclose(values[curve], alone[name], rtol=1e-6)
