"""Past a stated limit, the refusal comes before the memory is spent. Formulas and files have their own tests."""

import tracemalloc

import numpy as np
import pytest

import bayes_smooth as bs

ROWS = 10_001
x, z, noise = np.random.default_rng(0).uniform(size=(3, ROWS))
DATA = {"x": x, "z": z, "y": x + noise, "g": np.arange(ROWS) // 3}


def few(draws):
    return bs.smooth(x[:200], np.sin(6 * x[:200]) + noise[:200], k=6, method=bs.Bayes(draws=draws), sigma="constant")


@pytest.mark.parametrize(
    "call, stated",
    [
        (lambda: bs.fit("y ~ s(x, k=2001)", DATA), "2,000"),
        (lambda: bs.fit("y ~ s(x, knots=1000000000)", DATA), "1,996"),
        (lambda: bs.smooth(x, noise, knots=np.linspace(0.1, 0.9, 5000)), "1,996"),
        (lambda: bs.fit("y ~ s(x, z, k=2001)", DATA), "2,000"),
        (lambda: bs.fit("y ~ te(x, z, k=45)", DATA), "2,000"),
        (lambda: bs.fit("y ~ C(g):x", DATA), "2,000"),
        (lambda: bs.fit("y ~ s(x, by=C(g))", DATA), "5,000"),
        (lambda: bs.fit("y ~ s(x, k=2000) + s(z, k=2000) + s(g, k=2000)", DATA), "5,000"),
        (lambda: bs.fit("y ~ s(x, degree=10)", DATA), "to 9"),
        (lambda: bs.fit("y ~ lo(x, degree=13)", DATA), "to 12"),
        (lambda: bs.Bayes(draws=10**6 + 1), "1,000,000"),
        (lambda: bs.smooth(x, noise, method="reml").smoother_matrix(), "100,000,000"),
        (lambda: bs.loess(x, noise, span=0.5).smoother_matrix(), "100,000,000"),
        (lambda: bs.smooth(x, noise, method="reml").curve().draws(np.linspace(0, 1, 30_000)), "100,000,000"),
        (lambda: bs.smooth(x, noise, k=200, method=bs.Bayes(draws=10**6)), "100,000,000"),
        (lambda: bs.fit("y ~ s(x) + (1|g)", DATA, method=bs.Bayes(draws=10**5)), "100,000,000"),
        (lambda: few(10**6).curve().draws(), "100,000,000"),
        (lambda: few(10**6).to_arviz(), "100,000,000"),
        (lambda: few(4000).prior_curves(x, count=100_000), "100,000,000"),
        (lambda: bs.smooth(1e101 * x, noise), "too extreme"),
    ],
)
def test_a_refusal_states_the_limit_and_costs_little(call, stated):
    tracemalloc.start()
    try:
        with pytest.raises(bs.SmoothError, match=stated):
            call()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "ask",
    [
        lambda curve: curve.peak().upper,
        lambda curve: curve.crossing(0.0).lower,
        lambda curve: curve.probability_rising(0.1, 0.25, throughout=True),
        lambda curve: curve.predict(band="simultaneous").upper.max(),
    ],
)
def test_many_draws_are_taken_in_batches(ask):
    """All the draws on a grid would take 400 MB or more."""
    many, usual = few(250_000).curve(), ask(few(4000).curve())
    tracemalloc.start()
    try:
        assert ask(many) == pytest.approx(usual, abs=0.03)
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()


def test_nodes_need_no_room_for_the_draws_of_every_level():
    levels = 250_001
    rng, g = np.random.default_rng(0), np.arange(2 * levels) // 2
    fit = bs.fit("y ~ (1|g)", {"g": g, "y": rng.normal(size=levels)[g] + rng.normal(size=len(g))}, noise="plain")
    assert fit.converged and fit.sigma == pytest.approx(1, abs=0.01)
    assert fit.draws({"g": [0, 1]}).shape == (4000, 2)


def test_a_plate_on_many_rows_is_refused_or_stops_growing_at_its_limit(monkeypatch):
    rough = DATA | {"y": np.sin(25 * x) * np.sin(25 * z) + noise}
    monkeypatch.setattr("bayes_smooth.terms.plate.MOST_PLATE_ENTRIES", 70 * ROWS)
    with pytest.raises(bs.SmoothError, match="70 centres"):
        bs.fit("y ~ s(x, z, k=71)", rough)
    fit = bs.fit("y ~ s(x, z)", rough, method="reml")
    assert 50 < fit.rank <= 70 and "basis size" in fit.check().table.name.values
