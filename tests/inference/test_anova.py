import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_smooth as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(size=(200, 3)), columns=["x", "z", "w"]).assign(id=np.arange(200) // 5)
DATA["y"] = np.sin(9 * DATA["x"]) + 3 * DATA["x"] * DATA["z"] + RNG.normal(0, 0.4, 40)[DATA["id"]]
DATA["y"] += RNG.normal(0, 0.2, 200)


def fit(terms, data=DATA, **keywords):
    return bs.fit(f"y ~ {terms}", data, method=None if "lo(" in terms else "reml", **keywords)


def test_linear_models_get_the_f_test():
    small, large = fit("x"), fit("x + w + I(w**2)")
    ratio = (small.deviance - large.deviance) / 2 / (large.deviance / 196)
    result = bs.anova(small, large)
    assert result.p_value == pytest.approx(stats.f.sf(ratio, 2, 196))
    assert result.table["edf"].tolist() == pytest.approx([2, 4]) and "p = " in repr(result)


@pytest.mark.parametrize(
    "smaller, larger",
    [
        ("x", "s(x)"),
        ("x", "lo(x)"),
        ("lo(x, span=0.9)", "lo(x, span=0.2)"),
        ("s(x, df=2)", "s(x)"),
        ("s(x)", "s(x) + lo(z)"),
        ("s(x) + z", "s(x) + z + (1|id)"),
        ("s(x) + s(z) + (1|id)", "te(x, z) + (1|id)"),
    ],
)
def test_a_real_addition_is_found_and_the_order_matters(smaller, larger):
    small, large = fit(smaller), fit(larger)
    assert bs.anova(small, large).p_value < 1e-4
    with pytest.raises(bs.SmoothError, match="not nested"):
        bs.anova(large, small)


@pytest.mark.parametrize("term", ["s(w)", "(0 + w|id)"])
def test_an_idle_addition_is_seldom_found(term):
    small, rng = fit("s(x) + x * z + (1|id)"), np.random.default_rng(0)
    larger = (fit(f"s(x) + x * z + (1|id) + {term}", DATA.assign(w=rng.uniform(size=200))) for _ in range(40))
    assert (
        stats.kstest([bs.anova(small, one).p_value for one in larger], "uniform", alternative="greater").pvalue > 0.01
    )


def test_refusals():
    small = fit("s(x)")
    for other, message in [
        (fit("s(x) + z", DATA.assign(z=DATA["z"].mask(DATA.index == 3))), "different rows"),
        (fit("s(x) + z", DATA.assign(x=DATA["w"])), "different rows"),
        (fit("s(x) + z", weights="w"), "different rows or weights"),
        (fit("s(x) + z + offset(w)"), "offsets"),
        (fit("s(z) + s(w)"), "not nested"),
        (small, "adds nothing"),
        ("y ~ s(x)", "not a fit"),
    ]:
        with pytest.raises(bs.SmoothError, match=message):
            bs.anova(small, other)
