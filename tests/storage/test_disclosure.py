"""What a spline file holds of the data, and what its predictions give away in any format."""

import zipfile

import keep
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import bayes_smooth as bs

KNOTS = [0.2, 0.4, 0.6, 0.8, 1.0]


def with_a_lone_person():
    """The last row is alone beyond the last knot, and alone in its group."""
    data = keep.table(80).assign(id=np.arange(80) // 4)
    data.loc[79, ["x", "id", "y", "count"]] = 1.1, 99, 2.345678, 17
    return data


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "model.bsm")
    return bs.load(tmp_path / "model.bsm")


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
@pytest.mark.parametrize(
    "formula, keywords",
    [
        ("y ~ s(x)", {}),
        (f"y ~ s(x, knots={KNOTS})", {"method": "reml"}),
        (f"y ~ s(x, knots={KNOTS})", {"method": keep.FEW, "ar": "t"}),
        ("y ~ s(x, k=6) + (1|id)", {"method": "reml"}),
        ("y ~ s(x, k=6) + s(z, k=6)", {"method": keep.FEW}),
        ("y ~ s(x, k=6) + (1|id)", keep.SAMPLED),
    ],
)
def test_a_file_holds_no_response_no_sum_and_no_unpenalized_fit(formula, keywords, tmp_path):
    data = with_a_lone_person()
    (fit := bs.fit(formula, data, **keywords)).save(path := tmp_path / "model.bsm")
    model = fit.smoother.training.model
    gram = model.sums.gram.times(np.eye(len(model.sums.cross)))
    unpenalized = np.linalg.lstsq(gram, model.sums.cross, 1e-10)[0]
    penalized = ~model.layout.unpenalized
    secrets = np.concatenate([data.y, gram.diagonal()[penalized], model.sums.cross[penalized], unpenalized[penalized]])
    secrets = secrets[(abs(secrets) > 1e-6) & (abs(secrets - secrets.round()) > 1e-6)]
    content = zipfile.Path(path, "arrays.bin").read_bytes()
    with np.errstate(all="ignore"):
        held = np.concatenate([np.frombuffer(content, count=len(content) // 8 - 1, offset=at) for at in range(8)])
        held = np.sort(held[np.isfinite(held)])
    assert (
        held.searchsorted(secrets - 1e-11 * abs(secrets)) == held.searchsorted(secrets + 1e-11 * abs(secrets))
    ).all()


def test_a_lone_persons_response_follows_from_their_groups_effect(tmp_path):
    data = with_a_lone_person()
    loaded = reloaded(bs.fit("y ~ s(x, k=6) + (1|id)", data, method="reml"), tmp_path)
    effect, lam = loaded.random_effects("(1|id)").estimate[99], loaded.terms.lam["(1|id)"]
    assert_allclose(loaded.predict(data.tail(1)).estimate + lam * effect, 2.345678)


def test_a_lone_persons_response_follows_from_a_bayesian_fits_predictions(tmp_path):
    """Any responses that give the same estimates and standard errors have that person's among them."""
    data, options = with_a_lone_person(), {"knots": KNOTS, "noise": "plain"}
    shown = reloaded(bs.smooth(data.x, data.y, **options), tmp_path).predict(data.x)
    columns = (mixed := bs.smooth(data.x, shown.estimate, lam=1, method="reml", **options).mixed_model()).X
    full = np.linalg.qr(np.hstack([columns, mixed.Z]), "complete")[0][:, : columns.shape[1] + mixed.Z.shape[1] + 1]

    def misfit(guess):
        return (bs.smooth(data.x, full @ guess, **options).predict(data.x) - shown)[["estimate", "se"]].stack()

    found = least_squares(misfit, np.append((shown.estimate @ full)[:-1], 3)).x
    assert_allclose((full @ found)[-1], 2.345678, 1e-4)
