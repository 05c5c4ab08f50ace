"""Correlated effects, random curves and sparse crossed factors, against the dense mixed model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import bayes_smooth as bs
from bayes_smooth.algebra.newton import Differenced
from bayes_smooth.modes.best import as_factored
from tests.simulated import in_ses, restricted_deviance, subjects


@pytest.mark.parametrize("count", [8, 40], ids=["dense", "blocks"])
def test_correlated_effects_are_the_optimum_of_the_dense_mixed_model(count):
    data = subjects(count, 5, bend=0)
    fit = bs.fit("y ~ t + (1 + t|who)", data, method="reml")
    X, same = np.column_stack([np.ones(len(data)), data.t]), np.equal.outer(*[data.who.to_numpy()] * 2)

    def covariance(root):
        columns = X @ np.array([[root[0], 0], root[1:]])
        return columns @ columns.T * same

    def criterion(root):
        return restricted_deviance(data.y.to_numpy(), X, np.eye(len(X)) + covariance(root))[0]

    shared = covariance(optimize.minimize(criterion, [1, 0, 1]).x)
    inverse = np.linalg.inv(np.eye(len(X)) + shared)
    beta = np.linalg.solve(X.T @ inverse @ X, X.T @ inverse @ data.y)
    assert_allclose(fit.coefficients.estimate, beta, atol=1e-4)
    assert_allclose(fit.fitted, X @ beta + shared @ inverse @ (data.y - X @ beta), atol=1e-4)
    own = fit.random_effects("(1 + t|who)").estimate.unstack().loc[data.who, ["Intercept", "t"]].to_numpy()
    assert_allclose(((own + beta) * X).sum(1), fit.fitted, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_derivatives_in_the_tilts_equal_differences(family):
    data = subjects(12, 12, family=family).assign(z=np.cos(np.arange(144)), site=np.arange(144) % 5)
    fit = bs.fit("y ~ s(t) + (s(t) + z|who) + (z|site)", data, family, "reml")
    point = as_factored(fit.smoother.training.inferred.mode).point
    point = point.moved(np.clip(point.position, -1, 2) + 0.2)
    assert_allclose(
        point.gradient(), Differenced(lambda at: point.moved(at).value, point.position).gradient(), atol=1e-3
    )
    steps = 1e-4 * np.eye(len(point.position))
    bends = [
        point.moved(point.position + step).gradient() - point.moved(point.position - step).gradient() for step in steps
    ]
    assert_allclose(point.hessian(), np.array(bends) / 2e-4, atol=2e-3)


def test_random_curves_do_not_depend_on_units_or_order():
    data = subjects(15, 8)
    moved = data.assign(t=2000 + 50 * data.t, y=1e3 * data.y, who=99 - data.who)[::-1]
    first, second = (bs.fit("y ~ s(t) + (s(t)|who)", one).predict() for one in (data, moved))
    assert in_ses(second[::-1].reset_index(drop=True) / 1e3, first) < 1e-3


def test_a_subject_the_population_and_a_new_subject_each_have_a_band():
    data = pd.concat([subjects(40, 10), pd.DataFrame({"who": [100], "t": 0.5, "y": 1.0})], ignore_index=True)
    fit, t = bs.fit("y ~ s(t) + (s(t)|who)", data), np.linspace(0.1, 0.9, 9)
    known, lone, new = (fit.predict({"t": t, "who": np.full(9, who)}) for who in (3, 100, -1))
    population = fit.predict({"t": t}, exclude="random")
    assert_allclose(new.estimate, population.estimate, atol=1e-9)
    assert (population.se < new.se / 3).all() and (known.se < lone.se).all() and (lone.se < new.se).all()
    assert 0.9 < np.mean(abs(fit.fitted - data.truth)[:-1] < 1.96 * fit.predict().se[:-1]) < 0.995


@pytest.mark.parametrize(("family", "formula"), [("gaussian", "(t|who)"), ("poisson", "(1|who)")])
def test_nodes_agree_with_the_sampler(family, formula):
    data = subjects(30, 4, family=family, bend=0)
    nodes, chain = (
        bs.fit(f"y ~ t + {formula}", data, family, method, noise="plain", backend="numpy")
        for method in ("bayes", bs.MCMC(draws=8000))
    )
    assert nodes.smoother.sampling is None and chain.converged
    got, expected = nodes.predict(scale="link"), chain.predict(scale="link")
    assert in_ses(got, expected, ("estimate", "se")) < 0.1 and in_ses(got, expected) < 0.2


@pytest.mark.parametrize("method", ["reml", "bayes"])
def test_sparse_crossed_factors_solve_the_mixed_model_equations(method):
    from scipy.sparse import csr_array, diags_array, hstack
    from scipy.sparse.linalg import splu

    rng, n = np.random.default_rng(0), 6000
    a, b = rng.permutation(n) % 200, np.arange(n) % 1500
    y = rng.normal(0, 0.5, 200)[a] + rng.normal(0, 0.7, 1500)[b] + rng.normal(0, 0.5, n)
    fit = bs.fit("y ~ 1 + (1|a) + (1|b)", {"a": a, "b": b, "y": y}, method=method)
    assert fit.smoother.layout.crossed

    def columns(a, b):
        each = ((0 * a, 1), (a, 200), (b, 1500))
        return hstack([csr_array((np.ones(len(a)), (np.arange(len(a)), at)), (len(a), size)) for at, size in each])

    X, new = columns(a, b), {"a": np.arange(20), "b": 7 * np.arange(20)}
    factor = splu((X.T @ X + diags_array(np.repeat([0, *fit.terms.lam], [1, 200, 1500]))).tocsc())
    rows = columns(**new).toarray()
    se = fit.sigma * np.sqrt((rows * factor.solve(rows.T).T).sum(1))
    expected = {"estimate": rows @ factor.solve(X.T @ y), "se": se}
    assert in_ses(fit.predict(new), expected, expected) < (1e-6 if method == "reml" else 0.02)


def test_a_double_bar_makes_effects_independent_and_a_curve_takes_in_the_intercept():
    data = subjects(10, 6)
    assert list(bs.fit("y ~ t + (1 + t||who)", data, method="reml").terms.index) == ["(1|who)", "(0 + t|who)"]
    assert list(bs.fit("y ~ t + (1|who) + (s(t, k=5)|who)", data, method="reml").terms.index) == ["(s(t)|who)"]


@pytest.mark.parametrize(
    ("term", "says"),
    [
        ("(0|who)", "needs a 1"),
        ("(te(t, y)|who)", "one s"),
        ("(0 + s(t)|who)", "needs its intercept"),
        ("(s(t)||who)", "single bar"),
        ("(s(t, df=3)|who)", "df"),
        ("(s(t, k=100)|who)", "Lower k"),
        ("s(t, who, bs='fs')", r"\(s\(t\)\|g\)"),
        ("s(who, bs='re')", r"\(1\|g\)"),
        ("s(t, bs='cc')", "cyclic"),
    ],
)
def test_a_random_effect_that_cannot_be_is_refused(term, says):
    with pytest.raises(bs.SmoothError, match=says):
        bs.fit(f"y ~ t + {term}", subjects(20, 6))
