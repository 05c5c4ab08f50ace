"""Terms that repeat part of each other get a p-value, or NaN where nothing of theirs is left to test."""

import numpy as np
import pandas as pd
import pytest

import bayes_smooth as bs

SHARED = "s(x) + s(x, by=g)"


def table(seed=0, gap=0.6, n=180):
    rng = np.random.default_rng(seed)
    x, subject, g = rng.uniform(size=n), np.arange(n) // 6, rng.choice(["a", "b"], n)
    eta = np.sin(6 * x) + gap * (g == "b") + rng.normal(0, 0.5, n // 6)[subject]
    columns = {"x": x, "double": 2 * x, "g": g, "subject": subject, "label": [f"s{one}" for one in subject]}
    return pd.DataFrame(columns | {"gaussian": eta + rng.normal(0, 0.3, n), "poisson": rng.poisson(np.exp(2 + eta))})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "terms, found, untestable",
    [
        (f"g + {SHARED} + (1|subject)", ["g", "(1|subject)"], []),
        ("x + s(x) + (1|subject)", ["s(x)", "(1|subject)"], ["x"]),
        ("g * x + s(x, by=g) + (1|subject)", ["s(x):a", "s(x):b"], ["g:x"]),
        ("s(x) + s(double) + (1|subject)", ["(1|subject)"], []),
        ("label + s(x) + (1|subject)", ["s(x)"], ["(1|subject)"]),
        ("0 + x + (1|subject)", ["x", "(1|subject)"], []),
    ],
)
def test_each_term_has_a_p_value_unless_the_others_hold_all_of_it(terms, found, untestable, family):
    p = bs.fit(f"{family} ~ {terms}", table(), family=family, method="reml").tests()["p_effect"]
    assert (p[found] < 0.01).all() and list(p.index[p.isna()]) == untestable


def test_a_factor_beside_shared_and_group_curves_is_seldom_found_when_it_is_idle():
    fits = (bs.fit(f"gaussian ~ g + {SHARED} + (1|subject)", table(seed, gap=0), method="reml") for seed in range(12))
    p = np.array([fit.tests()["p_effect"]["g"] for fit in fits])
    assert (p < 0.05).sum() <= 2 and 0.25 < p.mean() < 0.75


def test_anova_of_overlapping_terms():
    def fit(terms):
        return bs.fit(f"gaussian ~ {terms}", table(), method="reml")

    assert bs.anova(fit(f"g + {SHARED}"), fit(f"g + {SHARED} + (1|subject)")).p_value < 1e-6
    assert bs.anova(fit("g + s(x) + (1|subject)"), fit(f"g + {SHARED} + (1|subject)")).p_value > 0.05
    with pytest.raises(bs.SmoothError, match="adds nothing"):
        bs.anova(fit("s(x) + (1|subject)"), fit("x + s(x) + (1|subject)"))
