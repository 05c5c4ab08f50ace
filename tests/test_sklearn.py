import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import bayes_smooth as bs
from bayes_smooth.sklearn import SmoothClassifier, SmoothRegressor


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
@pytest.mark.parametrize("estimator", [SmoothRegressor, SmoothClassifier])
def test_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator(method="reml"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.uniform(size=150), "site": rng.choice(["a", "b"], 150), "few": np.arange(150) % 3})
    return frame, np.sin(6 * frame.y) + (frame.site == "a") + rng.normal(0, 0.2, 150)


def test_a_frame_gives_the_fit_of_its_formula(data):
    frame, y = data
    weights = np.linspace(1, 2, 150)
    model = SmoothRegressor(method="reml").fit(frame, y, weights=weights)
    expected = bs.fit("z ~ s(y) + site + few", frame.assign(z=y), method="reml", weights=weights).predict(level=0.8)
    assert_allclose(model.predict(frame), expected.estimate)
    assert_allclose(model.predict_band(frame, level=0.8), expected)


def test_terms_name_the_columns_of_an_array(data):
    x, y = data[0][["y"]].to_numpy(), data[1]
    assert_allclose(SmoothRegressor("lo(x0, span=0.4)").fit(x, y).predict(x), bs.loess(x, y, span=0.4).fitted)


def test_the_classifier_cross_validates_on_labels(data):
    frame, y = data
    labels = np.where(y + np.random.default_rng(1).normal(0, 0.3, 150) > 0.5, "high", "low")
    assert cross_val_score(SmoothClassifier(method="reml"), frame, labels, cv=3).min() > 0.75


@pytest.mark.parametrize("estimator", [SmoothRegressor, SmoothClassifier])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(150)[::-1] // 2, name="repeated"),
        pd.date_range("2024-03-01", periods=150, tz="Europe/Oslo"),
        pd.MultiIndex.from_product([list("abc"), range(50)], names=["plot", "plant"]),
    ],
)
def test_bands_keep_the_index_and_rows_pair_by_position(data, estimator, index):
    frame, y, weights = data[0][["y"]], 1 * (data[1] > 0.5), pd.Series(1 + np.arange(150) % 2)
    model = estimator(method="reml").fit(indexed := frame.set_axis(index), y, weights)
    expected = estimator(method="reml").fit(frame.to_numpy(), y, weights.to_numpy()).predict_band(frame.to_numpy())
    pd.testing.assert_frame_equal(model.predict_band(indexed.iloc[[7, 5]]), expected.set_axis(index).iloc[[7, 5]])
    pd.testing.assert_frame_equal(model.fit_.predict(), expected.set_axis(index))
