import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES
from bayes_smooth.terms import planning as terms
from tests.simulated import in_ses, restricted_deviance, table

FORMULA = "y ~ s(a, k=7) + te(b, z, k=4) + f + (1|g)"


@pytest.mark.parametrize(
    "family",
    [bs.Gaussian(), bs.Binomial("cloglog"), bs.Poisson(), bs.NegativeBinomial(), bs.Gamma(), bs.Student()],
    ids=lambda family: family.name,
)
def test_newtons_derivatives_equal_autodiffs(family):
    solution = bs.fit(FORMULA, table(150, family=family.name), family, "reml").smoother.training.inferred.mode
    model, count = solution.model, len(solution.log_lam)
    position = np.append(model.log_lam_range[1] - 18, solution.point.position[count:] + 0.2)
    point, X = solution.point.moved(position), model.sample.design.transposed_matrix().T
    y, w, penalties, rough = (
        model.frame.response,
        model.sample.weights,
        model.layout.penalty.diagonals,
        ~model.layout.unpenalized,
    )

    def criterion(position):
        """The definition, with dense matrices. Two Newton steps from the mode carry its first two derivatives."""
        shape = jnp.zeros(1) if family.is_least_squares else position[count:]
        precision, beta = jnp.exp(position[:count]) @ penalties / family.dispersion(shape), point.coefficients
        for _ in range(3):
            loss, slope, curvature = family.loss(y, jnp.asarray(X) @ beta, w, shape, 2)
            hessian, penalized = X.T * curvature @ X + jnp.diag(precision), loss.sum() + precision @ beta**2 / 2
            beta = beta - jnp.linalg.solve(hessian, slope @ X + precision * beta)
        if family.has_heavy_tails:
            expected = family.working_weights(jnp.asarray(X) @ beta, w, shape) / family.dispersion(shape)
            hessian = X.T * expected @ X + jnp.diag(precision)
        log_det_ratio = (jnp.linalg.slogdet(hessian)[1] - jnp.log(precision[rough]).sum()) / 2
        if family.is_least_squares:
            return (len(y) - (~rough).sum()) / 2 * jnp.log(2 * penalized) + log_det_ratio
        return penalized + log_det_ratio + (family.normaliser(y, w, shape).sum() if family.shapes else 0)

    with jax.enable_x64(True):
        gradient, hessian = jax.jit(lambda at: (jax.jacfwd(criterion)(at), jax.jacfwd(jax.jacfwd(criterion))(at)))(
            position
        )
    assert_allclose(point.gradient(), gradient, rtol=1e-5, atol=1e-4)
    assert_allclose(point.hessian(), hessian, rtol=1e-4, atol=1e-4)


def test_reml_is_the_optimum_of_the_dense_mixed_model():
    data = table(120)
    fit = bs.fit("y ~ s(a, k=8) + s(b, k=6) + f + (1|g) + (0 + z|g)", data, method="reml")
    form = fit.mixed_model()
    squares = [form.Z[:, block] @ form.Z[:, block].T for block in form.blocks.values()]

    def criterion(log_lam):
        return restricted_deviance(data["y"], form.X, np.eye(120) + np.tensordot(np.exp(-log_lam), squares, 1))[0]

    ours = np.log(list(form.lam.values()))
    assert criterion(ours) < optimize.minimize(criterion, np.minimum(ours, 3) + 1).fun + 1e-4
    assert_allclose(form.X @ form.beta + form.Z @ form.b, fit.fitted, atol=1e-8)
    assert_allclose(fit.random_effects("(1|g)").estimate, form.b[form.blocks["(1|g)"]][:-1])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ s(a) + (1|g) + (0 + z|g)", "y ~ s(a) + C(g)"])
def test_a_factor_in_blocks_equals_dense_columns(formula, family, monkeypatch):
    data = table(1500, family=family, groups=110)
    blocked = bs.fit(formula, data, family, "reml")
    monkeypatch.setattr(terms, "_BLOCKED_RANDOM", 1000)
    monkeypatch.setattr(terms, "_BLOCKED_FIXED", 1000)
    dense = bs.fit(formula, data, family, "reml")
    assert blocked.smoother.layout.grouped and not dense.smoother.layout.grouped
    assert in_ses(blocked.predict(), dense.predict()) < 2e-3
    assert in_ses(blocked.coefficients, dense.coefficients.loc[blocked.coefficients.index]) < 2e-3
    assert blocked.df_residual == pytest.approx(dense.df_residual, abs=0.01)


def test_a_sparse_design_equals_a_dense_one():
    data = table(40_000, groups=3000)
    fit = bs.fit("y ~ s(a, k=40) + s(b, k=20) + f + (1|g)", data, method="reml")
    assert not isinstance(fit.smoother.training.model.sample.design.raw, np.ndarray)
    assert_allclose(
        fit.predict({name: values[:9] for name, values in data.items()}).se ** 2, fit.leverage[:9] * fit.sigma**2
    )
    assert_allclose([fit.sigma, fit.terms.sd["(1|g)"]], 0.4, rtol=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_the_best_of_several_optima_is_found(seed):
    rng = np.random.default_rng(seed)
    a, c = rng.uniform(size=(2, 70))
    data = {
        "a": a,
        "b": a + rng.normal(0, 0.04, 70),
        "c": c,
        "y": np.sin(7 * a) + 0.3 * np.sin(20 * c) + rng.normal(0, 0.5, 70),
    }
    solution = bs.fit("y ~ s(a, k=12) + s(b, k=12) + s(c, k=12)", data, method="reml").smoother.training.inferred.mode
    low, high = solution.model.log_lam_range
    restarts = [
        solution.point.moved(high - rng.uniform(10, 28, 3)).descend(low, high, 1e-8)[0].value for _ in range(12)
    ]
    assert solution.point.value < min(restarts) + 1e-3


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma"])
@pytest.mark.parametrize("method", ["ml", "gcv", "gcv_squared", "cv", "aic"])
def test_every_criterion_ends_at_the_bottom_of_each_path(method, family):
    fit = bs.fit("y ~ s(a, k=8) + s(b, k=6)", table(family=family), family, method)
    for term, lam in fit.terms.lam.items():
        path = fit.path(term, lam=lam * np.exp([0, -6, -3, -1, -0.2, 0.2, 1, 3, 9]))[fit.method]
        assert path[0] <= path.min() + 1e-6


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_df_fixes_one_term_while_the_others_are_chosen(family):
    fit = bs.fit("y ~ s(a) + s(b, df=4.5) + te(a, z, k=4, df=5)", table(family=family), family, "reml")
    assert_allclose(fit.terms.edf[["s(b)", "te(a, z)"]], [4.5, 5], atol=1e-3)


def test_parametric_terms_are_ordinary_least_squares():
    data = table() | {"far": 1.7e9 + 1e4 * table()["z"]}
    fit = bs.fit("y ~ f * a + log(b) + far + offset(2 * z)", data, method="reml")
    q, r = (data["f"] == level for level in "qr")
    X = np.column_stack(
        [np.ones(240), q, r, data["a"], np.log(data["b"]), data["far"] - 1.7e9, q * data["a"], r * data["a"]]
    )
    beta, (rss,), *_ = np.linalg.lstsq(X, data["y"] - 2 * data["z"])
    assert list(fit.coefficients.index) == [
        "Intercept",
        "f[T.q]",
        "f[T.r]",
        "a",
        "log(b)",
        "far",
        "f[T.q]:a",
        "f[T.r]:a",
    ]
    assert_allclose(fit.coefficients.estimate[1:], beta[1:], rtol=1e-6)
    assert_allclose(fit.coefficients.se[1:], np.sqrt(rss / 232 * np.linalg.inv(X.T @ X).diagonal())[1:], rtol=1e-6)


@pytest.mark.parametrize(
    "family", [bs.Binomial("probit"), bs.Poisson("sqrt"), bs.Gamma("inverse"), bs.Gaussian("log")], ids=str
)
def test_other_links_recover_the_same_mean(family):
    name = "gamma" if family.name == "gaussian" else family.name
    data = table(2000, family=name)
    usual, other = (bs.fit("y ~ s(a)", data, one, "reml").predict(np.linspace(0.05, 0.95, 9)) for one in (name, family))
    assert in_ses(other, usual, ["estimate"]) < 2


@pytest.mark.parametrize("method", ["reml", bs.Bayes(draws=800)], ids=["reml", "bayes"])
def test_separation_by_a_curve_gives_a_useful_band_and_a_warning(method):
    x = np.random.default_rng(0).uniform(size=200)
    with pytest.warns(bs.SmoothWarning, match="separation"):
        fit = bs.smooth(x, abs(x - 0.5) > 0.2, family="binomial", method=method)
    band = fit.predict([0.1, 0.5])
    assert fit.converged and band.upper[1] < 0.3 and band.estimate[0] > 0.9


SHORT = bs.Bayes(draws=400)


@pytest.mark.parametrize("method", ["reml", SHORT], ids=["reml", "bayes"])
class TestHardCases:
    def test_a_level_with_no_events_gets_half_of_one(self, method):
        data = table(family="binomial")
        data["y"][data["f"] == "p"] = 0
        with pytest.warns(bs.SmoothWarning, match="separation"):
            fit = bs.fit("y ~ s(a) + f", data, "binomial", method, backend="numpy")
        assert 0.2 < fit.fitted[data["f"] == "p"].sum() < 0.8
        assert fit.fitted[data["f"] != "p"].mean() == pytest.approx(data["y"][data["f"] != "p"].mean(), abs=0.01)

    def test_all_zero_counts_give_a_rate_near_zero(self, method):
        with pytest.warns(bs.SmoothWarning):
            band = bs.smooth(np.arange(50), np.zeros(50), family="poisson", method=method, backend="numpy").predict()
        assert band.estimate.max() < 0.2 and np.isfinite(band).all().all()

    def test_duplicated_and_collinear_terms_change_nothing(self, method):
        data = table() | {"copy": 2 * table()["a"]}
        plain = bs.fit("y ~ s(a)", data, method=method).predict(data)
        for formula in ("y ~ s(a) + s(a)", "y ~ a + s(a)", "y ~ s(a) + s(copy)"):
            assert in_ses(bs.fit(formula, data, method=method).predict(data), plain, ["estimate"]) < 0.5
        with pytest.warns(bs.SmoothWarning, match="copy: left out"):
            bs.fit("y ~ a + copy", data, method=method)

    def test_a_group_of_one_row(self, method):
        data = table()
        data["g"][0], data["f"][0] = 999, "s"
        assert np.isfinite(bs.fit("y ~ s(a) + f + (1|g)", data, method=method).predict()).all().all()
        with pytest.raises(bs.SmoothError, match=r"s\(a\):s needs at least 3"):
            bs.fit("y ~ f + s(a, by=f)", data, method=method)

    def test_more_coefficients_than_rows(self, method):
        fit = bs.fit("y ~ s(a, k=30) + s(b, k=30) + s(z, k=30)", table(25), method=method)
        assert fit.edf < 25 and np.isfinite(fit.predict()).all().all()
        with pytest.raises(bs.SmoothError, match="rows"):
            bs.fit("y ~ a * b * z", table(8), method=method)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "gamma", "student"])
def test_the_route_for_many_rows_ends_at_the_same_fit(family, monkeypatch):
    data, formula = table(32_000, family=family), "y ~ s(a, k=8) + s(b, k=8)"
    quick = bs.fit(formula, data, family, "reml")
    monkeypatch.setattr("bayes_smooth.modes.likelihood.Likelihood.is_dear", False)
    monkeypatch.setattr("bayes_smooth.modes.likelihood.Likelihood.has_plenty", lambda *_: False)
    monkeypatch.setattr("bayes_smooth.core.thresholds.SAMPLED_START_PER_COEFFICIENT", np.inf)
    full, new = bs.fit(formula, data, family, "reml"), {name: values[:100] for name, values in data.items()}
    assert quick.converged
    assert (abs(quick.predict(new) - full.predict(new)).max(axis=1) / full.predict(new)["se"]).max() < 0.02
    assert quick.shapes == pytest.approx(full.shapes, rel=1e-3)


@pytest.mark.parametrize(
    ("family", "effect", "rows"),
    [
        ("binomial", 2, slice(1, 16)),
        ("poisson", 4, slice(1, 12)),
        ("gamma", 7, slice(1, 12)),
        ("student", 100, slice(1, 6)),
        ("student", 100, slice(1, None, 2)),
    ],
)
def test_a_far_level_that_the_starting_sample_misses_is_still_fitted(family, effect, rows):
    rng, level = np.random.default_rng(0), np.zeros(24_000)
    x, level[rows] = rng.uniform(size=len(level)), 1
    law = FAMILIES[family]
    y = law.simulate(law.mean(np.sin(6 * x) + effect * level), 1.0, np.log([0.7, 3]), rng)
    fit = bs.fit("y ~ s(x, k=8) + level", {"x": x, "y": y, "level": level}, family, "reml")
    estimate, se, *_ = fit.coefficients.loc["level"]
    assert fit.converged
    assert abs(estimate - effect) < 3 * se < 4
