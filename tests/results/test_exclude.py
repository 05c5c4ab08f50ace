import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(size=240), "z": RNG.uniform(size=240), "id": np.arange(240) // 6})
DATA["g"], DATA["w"] = RNG.choice(list("abc"), 240), RNG.uniform(1, 2, 240)
DATA["y"] = np.sin(6 * DATA.x) + RNG.normal(size=40)[DATA.id] * (1 + DATA.z) + RNG.normal(0, 0.3, 240)
NEW = DATA.head(5)


@pytest.mark.parametrize("method", ["reml", bs.Bayes(draws=400)])
@pytest.mark.parametrize("random", ["(1|id)", "(1|g)", "(1|g) + (1|id) + (0 + z|id)"])
def test_without_random_effects_it_is_the_populations_curve(random, method):
    fit = bs.fit(f"y ~ s(x, k=6) + {random}", DATA, method=method, noise="plain")
    for band in ("pointwise", "simultaneous"):
        assert_allclose(fit.predict(NEW.x, band=band, exclude="random"), fit.curve().predict(NEW.x, band=band), 1e-5)
    new = fit.predict(NEW.x, band="prediction", exclude="random")
    assert_allclose(new.se, np.hypot(fit.curve().predict(NEW.x).se, fit.sigma), 0.02)


@pytest.mark.parametrize("curve", ["s(x, k=6)", "lo(x, span=0.5)"])
def test_an_excluded_term_is_zero_and_its_column_is_not_needed(curve):
    fit = bs.fit(f"y ~ {curve} + z + g + offset(log(w)) + (1|id) + (0 + z|id)", DATA, method="gcv")
    got = fit.predict(NEW[["x", "id"]], exclude=["z", "g", "(0+z|id)", "offset(log(w))"])
    assert_allclose(got, fit.predict(NEW.assign(z=0, g="a", w=1)), 1e-6)
    label = curve.split(",")[0] + ")"
    rest = fit.predict(NEW.drop(columns="x"), exclude=label).estimate
    assert_allclose(rest + fit.curve(label).predict(NEW.x).estimate, fit.predict(NEW).estimate)


def test_partitions_leave_terms_out_too():
    fit, asked = (
        bs.fit("y ~ s(x, k=6) + g + (1|id)", DATA, method="reml"),
        {"band": "simultaneous", "exclude": "random"},
    )
    assert_allclose(fit.predict(dd.from_pandas(NEW[["x", "g"]], 2), **asked).compute(), fit.predict(NEW, **asked))


def test_a_label_that_the_model_lacks_is_refused():
    with pytest.raises(bs.SmoothError, match=r"Did you mean '\(1\|id\)'"):
        bs.fit("y ~ x + (1|id)", DATA, method="reml").predict(NEW, exclude=["(1|ID)"])
