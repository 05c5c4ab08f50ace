import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from tests.simulated import table, wave

X, Y = wave(30)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bs.smooth([], []), "no rows"),
        (lambda: bs.smooth(X, Y[:-1]), "differ in length"),
        (lambda: bs.smooth(X, np.append(Y[1:], np.inf)), "infinite.*NaN"),
        (lambda: bs.smooth(list("abcde" * 6), Y), "text such as 'a'"),
        (lambda: bs.smooth(np.ones(30), Y), "at least 3 distinct"),
        (lambda: bs.smooth(np.ones((30, 2)), Y), "one column"),
        (lambda: bs.smooth(X, Y, weights=-np.ones(30)), "not negative"),
        (lambda: bs.smooth(X, Y, weights=np.ones(3)), "3 weights for 30 rows"),
        (lambda: bs.smooth(X, Y, metod="reml"), "Did you mean 'method'"),
        (lambda: bs.smooth(X[:4], Y[:4]), "at least 5"),
        (lambda: bs.smooth(pd.Series(X), pd.Series(Y)[::-1]), "different indexes"),
        (lambda: bs.smooth(X, abs(Y).round(), family="poisson", sigma="auto"), "Gaussian or Student"),
        (lambda: bs.fit("y ~ s(dose)", {"Dose": X, "y": Y}), "Did you mean 'Dose'"),
        (lambda: bs.fit("y ~ s(x)", {"x": X, "y": Y}, weight="x"), "Did you mean 'weights'"),
        (lambda: bs.fit("y ~ s(log(x))", {"x": X - 0.5, "y": Y}), "not finite where x is"),
        (lambda: bs.fit("y ~ s(x)", [X, Y]), "mapping of columns"),
        (lambda: bs.smooth(X, Y).predict(levl=0.9), "Did you mean 'level'"),
        (lambda: bs.smooth(X, Y).predict(level=95), "below 1"),
        (lambda: bs.smooth(X, Y).predict([np.inf]), "infinite"),
        (lambda: bs.smooth(X, Y).predict(pd.date_range("2020", periods=2)), "given as dates"),
        (lambda: bs.smooth(X, Y).curve("s(z)"), r"s\(x\)"),
        (lambda: bs.smooth(X, Y, method="reml").to_arviz(), 'method="bayes"'),
        (lambda: bs.Bayes(draw=100), "Did you mean 'draws'"),
    ],
)
def test_a_refusal_names_the_cause_and_the_remedy(call, words):
    with pytest.raises(bs.SmoothError, match=words):
        call()


def test_a_fit_is_immutable_and_keeps_its_own_copy_of_the_data():
    x, y = wave()
    fit, expected = bs.smooth(x, y), bs.smooth(x, y).residuals
    x[:], y[:] = 0, 0
    assert np.array_equal(fit.residuals, expected) and not fit.fitted.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.n = 3


def test_dropped_rows_are_counted_and_can_still_be_predicted():
    x, y = wave()
    y[3], x[5] = np.nan, np.nan
    fit = bs.smooth(x, y, weights=np.arange(120) != 7)
    assert fit.n == 117 and "3 dropped" in fit.summary()
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [3, 5, 7]
    assert np.flatnonzero(fit.predict().estimate.isna()).tolist() == [5]


def test_lambda_is_in_the_users_units():
    x, y = wave()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * x, "D")
    lam = [bs.smooth(one, 7 * y, method="reml").terms.lam.iloc[0] for one in (x, 100 * x, days)]
    assert_allclose(lam, lam[0] * np.array([1, 1e6, 1e6]), rtol=1e-5)


def test_the_terms_add_up_to_the_prediction():
    data = pd.DataFrame(table())
    fit = bs.fit("y ~ s(a) + s(b, by=z) + offset(b)", data, method="reml")
    parts = fit.curve("s(a)").predict(data.a).estimate + data.z * fit.curve("s(b):z").predict(data.b).estimate
    assert_allclose(fit.coefficients.estimate["Intercept"] + parts + data.b, fit.fitted)
    assert fit.edf == pytest.approx(1 + fit.terms.edf.sum())


def test_an_unseen_group_has_the_populations_curve_and_spread():
    fit = bs.fit("y ~ s(a) + (1|g)", table(), method="reml")
    new, population = fit.predict({"a": [0.4], "g": [777]}), fit.curve().predict([0.4])
    assert_allclose(new.estimate, population.estimate)
    assert_allclose(new.se**2, population.se**2 + fit.terms.sd["(1|g)"] ** 2)


def test_a_group_is_the_same_as_a_number_or_as_text():
    fit = bs.fit("y ~ s(a) + (1|g)", table(), method="reml")
    pd.testing.assert_frame_equal(fit.predict({"a": [0.4], "g": ["7"]}), fit.predict({"a": [0.4], "g": [7]}))


def test_the_response_scale_is_a_posterior_mean_or_the_transformed_estimate():
    data, at = table(family="poisson"), np.array([0.2, 0.7])
    point, full = (
        bs.fit("y ~ s(a, k=8)", data, "poisson", method, backend="numpy") for method in ("reml", bs.MCMC(400))
    )
    link = point.predict(at, scale="link")
    assert_allclose(point.predict(at), np.exp(link).assign(se=np.exp(link.estimate) * link.se))
    assert_allclose(full.predict(at).estimate, full.curve().draws(at).mean(0))
    assert_allclose(full.predict().estimate, full.fitted)


def test_a_notebook_shows_names_as_text():
    page = bs.fit("y ~ s(`<b>`)", {"<b>": X, "y": Y})._repr_html_()
    assert "<b>" not in page and "s(&lt;b&gt;)" in page
