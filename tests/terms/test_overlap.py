"""Terms that could explain the same thing, and selection among terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from tests.simulated import in_ses

GRID = np.linspace(0.1, 0.9, 9)


def grouped(count):
    rng = np.random.default_rng(count)
    t, code = rng.uniform(size=80 * count), np.arange(80 * count) % count
    slopes = np.linspace(-2, 2, count)
    y = np.sin(6 * t) + slopes[code] * (t - 0.5) + np.cos(code) + rng.normal(0, 0.2, len(t))
    return t, code, y, slopes


@pytest.mark.parametrize("method", ["reml", "bayes"])
@pytest.mark.parametrize("count", [2, 4])
def test_departures_sum_to_zero_in_any_order(count, method):
    t, code, y, slopes = grouped(count)
    names = np.array(list("abcd"[:count]))
    first, second = (
        bs.fit(formula, {"t": t, "y": y, "g": own[code]}, method=method)
        for formula, own in (("y ~ s(t) + s(t, by=g)", names), ("y ~ s(t, by=g) + s(t)", names[::-1]))
    )
    shared = first.curve("s(t)").predict(GRID)
    assert_allclose(shared.estimate, np.sin(6 * GRID) - np.sin(6 * t).mean(), atol=0.15)
    assert in_ses(second.curve("s(t)").predict(GRID), shared) < (1e-3 if method == "reml" else 0.1)
    own = np.array([first.curve(f"s(t):{name}").predict(GRID).estimate for name in names])
    assert_allclose(own.sum(0), 0, atol=1e-9)
    assert_allclose(own, slopes[:, None] * (GRID - t.mean()), atol=0.15)
    assert (first.tests().p_effect[["s(t)", "s(t):a"]] < 1e-6).all()
    rows = {"t": GRID, "g": np.full(9, "a")}
    parts = first.predict(rows).estimate - first.predict(rows, exclude=[f"s(t):{name}" for name in names]).estimate
    assert_allclose(parts, own[0], atol=1e-9)


@pytest.fixture(scope="module")
def surface():
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(size=(3, 400)) ** [[1], [2], [1]]
    y = 2 * a + np.cos(4 * b) + 3 * (a - a.mean()) * (b - b.mean()) + rng.normal(0, 0.2, 400)
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y})


def test_a_tensor_gives_its_main_effects_up(surface):
    alone, whole = (bs.fit(f"y ~ {kind}(a, b) + s(b) + s(a)", surface, method="reml") for kind in ("ti", "te"))
    assert in_ses(whole.predict(), alone.predict()) < 1e-6
    assert_allclose(alone.curve("s(a)").predict(GRID).estimate, 2 * (GRID - surface.a.mean()), atol=0.08)
    assert (alone.tests().p_effect < 1e-6).all()
    # The interaction averages to zero over either margin.
    assert alone.curve("ti(a, b)").predict(surface.assign(a=0.9)).estimate.mean() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("terms", [["te(a, b)", "te(a, c)"], ["s(a, b)", "s(a)"]])
def test_the_order_of_overlapping_terms_changes_nothing(surface, terms):
    first, second = (bs.fit(f"y ~ {' + '.join(order)}", surface, method="reml") for order in (terms, terms[::-1]))
    assert in_ses(first.curve(terms[1]).predict(surface), second.curve(terms[1]).predict(surface)) < 0.01


@pytest.mark.parametrize("term", ["te", "s(a, basis='cyclic', period=(0, 1)) + s(b) + ti"])
def test_a_cyclic_margin_wraps_smoothly(surface, term):
    data = surface.assign(y=surface.y - 2 * surface.a + np.sin(2 * np.pi * surface.a) * (1 + surface.b))
    fit = bs.fit(f"y ~ {term}(a, b, period=[(0, 1), None])", data, method="reml")
    near = np.array([-0.01, 0, 0.01, 0.25])
    start, end = (fit.predict({"a": near + turn, "b": np.full(4, 0.4)}).estimate for turn in (0, 1))
    assert_allclose(start, end)
    assert start[3] - start[1] > 1
    with pytest.raises(bs.SmoothError, match="each margin"):
        bs.fit("y ~ te(a, b, period=(0, 1))", data)


@pytest.mark.parametrize("period", ["(0, [])", "(0, [1, 2])", "([0], [1, 2])", "'ab'", "True", "[[0, 1], [2, 3]]"])
def test_a_margins_period_that_is_not_two_values_is_refused(surface, period):
    with pytest.raises(bs.SmoothError, match="period in"):
        bs.fit(f"y ~ te(a, b, period=[{period}, None])", surface)


@pytest.mark.parametrize("method", ["reml", "gcv", "bayes"])
def test_selection_shrinks_idle_terms_below_a_line(surface, method):
    data = surface.assign(**dict(zip("def", np.random.default_rng(1).uniform(size=(3, 400)), strict=True)))
    formula = "y ~ ti(a, b) + " + " + ".join(f"s({name})" for name in "abcdef")
    edf, before = (bs.fit(formula, data, method=method, select=select).terms.edf for select in (True, False))
    assert before.iloc[3:].min() > 0.99 and edf.iloc[3:].min() < 0.3 and edf.iloc[3:].sum() < before.iloc[3:].sum() - 1
    assert edf["s(a)"] > 0.95 and edf["s(b)"] > 3


@pytest.mark.parametrize("surface", ["ti", "te"])
def test_a_main_effect_is_tested_without_the_interaction_that_contains_it(surface):
    rng = np.random.default_rng(0)
    a, b = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 150).T
    data = {"a": a, "b": b, "y": np.sin(a) + 0.3 * b + 0.3 * a * b + rng.normal(0, 0.5, 150)}
    main = "y ~ s(a, k=8) + s(b, k=8)"
    alone, beside = (bs.fit(one, data, method="reml").tests() for one in (main, f"{main} + {surface}(a, b, k=5)"))
    assert np.log(beside.p_effect["s(b)"]) == pytest.approx(np.log(alone.p_effect["s(b)"]), rel=0.1)
    assert beside.p_effect.max() < 0.01
