"""What can be asked of a fit, given its rows. Each answer is a band, or else is checked where it is asked."""

import tempfile
from contextlib import suppress

import numpy as np
from numpy.testing import assert_allclose

import bayes_smooth as bs


def assert_band(table, name):
    assert np.isfinite(table.to_numpy()).all(), f"{name} is not finite"
    assert (table.lower <= table.upper).all() and (table.se >= 0).all(), f"{name} is upside down"
    # The mean of a count, or of very skewed noise, need not lie among its usual values.
    if name not in ("prediction", "forecast"):
        slack = 1e-9 * abs(table.estimate)
        is_inside = (table.lower - slack <= table.estimate) & (table.estimate <= table.upper + slack)
        assert is_inside.all(), f"{name} misses its estimate"


def draws(fit, rows):
    assert np.isfinite(fit.draws(rows)).all(), "a draw is not finite"


def probabilities(fit, rows):
    table = fit.probabilities(rows)
    assert_allclose(table.estimate.unstack().sum(axis=1), 1, atol=0.02)
    return table


def survival(fit, rows):
    """Past the end of the follow-up there is none."""
    table = fit.survival(rows, [0, 1, 3, 8])
    assert not (table.estimate.unstack().diff(axis=1) > 0).any(axis=None), "survival rises"
    return table.dropna(how="all")


def quantile(fit, rows):
    low, high = (fit.quantile(share).predict(rows) for share in (0.2, 0.9))
    assert not (low.estimate > high.estimate + 1e-9 * abs(high.estimate)).any(), "centiles cross"
    return high


def saved(fit, rows):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(f"{folder}/model.bsm")
        loaded = bs.load(f"{folder}/model.bsm")
    assert_allclose(
        loaded.predict(rows).estimate, (table := fit.predict(rows)).estimate, rtol=1e-6, atol=1e-6 * table.se.max()
    )


QUESTIONS = {
    "simultaneous": lambda fit, rows: fit.predict(rows, band="simultaneous"),
    "prediction": lambda fit, rows: fit.predict(rows, band="prediction"),
    "forecast": lambda fit, rows: fit.predict(rows | {"t": rows["t"] + 2 * fit.n}, band="prediction"),
    "exclude": lambda fit, rows: fit.predict(rows, exclude="random" if fit.schema.formula.random else ["s(x)"]),
    "effect": lambda fit, rows: fit.effect("x").predict(rows["x"]),
    "contrast": lambda fit, rows: fit.effect("x", reference=rows["x"][0]).predict(rows["x"], band="simultaneous"),
    "average_slopes": lambda fit, rows: fit.average_slopes(),
    "variance_components": lambda fit, rows: fit.variance_components(),
    "parameter": lambda fit, rows: fit.parameter(fit.smoother.family.predictors[-1], rows),
    **{question.__name__: question for question in (draws, quantile, saved)},
}
OWN_QUESTIONS = {"ordinal": probabilities, "cox": survival}


def question(fit, rows, names):
    """Ask those that are named, and the family's own. Any of them may be refused."""
    own = OWN_QUESTIONS.get(fit.schema.family.name)
    for name, ask in [*((name, QUESTIONS[name]) for name in names), *([(own.__name__, own)] if own else [])]:
        with suppress(bs.SmoothError):
            if (table := ask(fit, rows)) is not None:
                assert_band(table, name)
