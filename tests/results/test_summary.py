import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

import bayes_smooth as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(size=120), "z": RNG.normal(size=120), "id": np.arange(120) // 10})
DATA["y"] = np.sin(6 * DATA.x) + RNG.normal(0, 0.5, 12)[DATA.id] + RNG.normal(0, 0.3, 120)


def test_a_line_explains_r_squared_and_holds_out_its_press():
    fit, total = bs.fit("y ~ x", DATA, method="reml"), DATA.y.var(ddof=0)
    assert fit.scores.explained == pytest.approx(DATA.x.corr(DATA.y) ** 2)
    assert fit.scores.held_out == pytest.approx(1 - np.mean((fit.residuals / (1 - fit.leverage)) ** 2) / total)
    assert f"deviance explained {fit.scores.explained:.1%}, and {fit.scores.held_out:.1%}" in fit.summary()


def test_the_constant_of_a_rate_has_the_offset():
    data = DATA.assign(w=np.exp(DATA.z), y=RNG.poisson(np.exp(DATA.z + 2 * DATA.x)))
    fit, mean = bs.fit("y ~ x + offset(log(w))", data, "poisson", "ml"), data.w * data.y.sum() / data.w.sum()
    assert fit.scores.explained == pytest.approx(1 - fit.deviance / (2 * xlogy(data.y, data.y / mean).sum()))


def test_terms_have_their_evidence_and_random_effects_their_own_table_and_no_lam():
    fit = bs.fit("y ~ s(x) + s(z) + (1|id)", DATA, method="reml")
    _, fixed, random, spreads, *_ = (part.splitlines() for part in fit.summary().split("\n\n"))
    assert fixed[1].split()[2:] == ["<0.0001"] * 2 and fixed[2].split()[2] == f"{fit.tests().p_effect['s(z)']:.2g}"
    assert random[0].split()[:3] == ["random", "effect", "edf"] and random[1].startswith("(1|id)")
    assert spreads[1].split()[:3] == ["(1|id)", "sd", f"{fit.terms.sd['(1|id)']:.4g}"]
    assert "lam" not in fit.summary() and "e+" not in fit.summary()


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
def test_a_constant_response_has_no_deviance_to_explain():
    fit = bs.fit("y ~ x", {"x": range(9), "y": [0] * 9}, "poisson", "reml")
    assert np.isnan(fit.scores.explained) and "deviance explained" not in fit.summary()
