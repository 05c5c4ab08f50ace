"""What must hold for every term, family and method. For a long run, set EXAMPLES=400, and FIRST for other seeds."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ordinary import MODELS, ROWS, Case, case_for
from questions import OWN_QUESTIONS, QUESTIONS, assert_band

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES
from bayes_smooth.posterior.sampling import sampler

pytestmark = pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")

FIRST, EXAMPLES = int(os.environ.get("FIRST", 0)), int(os.environ.get("EXAMPLES", len(MODELS)))
NEW = {"x": np.array([0.15, 0.4, 0.6, 0.85]), "z": np.array([0.5, 0.2, 0.7, 0.4]), "g": np.array(list("abba"))}
NEW |= {"id": np.array([0, 3, 3, 5]), "t": np.array([5, 9, 20, ROWS]), "w": np.full(4, 3.0)}


@pytest.fixture(scope="module", autouse=True)
def _no_sampler():
    """Two chains differ by chance, so their fits cannot be compared closely."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampler, "sample", lambda *_: pytest.skip("this posterior needs the sampler"))
        yield


@pytest.fixture(scope="module", params=range(FIRST, FIRST + EXAMPLES))
def case(request):
    return case_for(request.param)


@pytest.fixture(scope="module")
def fit(case):
    return case.fit()


@pytest.fixture
def rng(case):
    return np.random.default_rng([1, case.seed])


def answers(fit, rng):
    """By name, those to a few questions that are not refused. The same state of `rng` asks the same ones."""
    found, own = {}, OWN_QUESTIONS.get(fit.schema.family.name)
    for name, ask in [*((name, QUESTIONS[name]) for name in rng.choice(list(QUESTIONS), 3)), ("own", own)]:
        with suppress(bs.SmoothError):
            if ask and (table := ask(fit, NEW)) is not None:
                found[name] = table
    return found


def assert_same(got, expected, name=""):
    """To a hundredth of a standard error."""
    gap = np.max(abs(np.asarray(got) - expected.to_numpy()) / (expected[["se"]].to_numpy() + 1e-9), initial=0)
    assert gap < 0.01, name


def test_every_family_has_a_model():
    assert FAMILIES.keys() <= MODELS.keys()


def test_a_fit_converges_and_each_band_holds_its_estimate(fit, rng):
    assert fit.converged
    for name, table in (answers(fit, rng) | {"pointwise": fit.predict()}).items():
        assert_band(table, name)


def test_units(case, fit, rng):
    data, free, shift = case.data(), MODELS[case.model].free, rng.uniform(-1e4, 1e4)
    x_unit, time_unit, y_unit, w_unit, exposure = 10.0 ** rng.integers(-9, 10, 5)
    exposure, y_shift = exposure ** ("exposure" in free), shift * ("origin" in free)
    y_unit, w_unit = y_unit ** ("scale" in free) / exposure, w_unit ** ("weights" in free) * exposure
    changes = {"x": x_unit * (data["x"] + shift), "y": y_unit * (data["y"] + y_shift), "w": w_unit * data["w"]}
    other = case.fit(time=time_unit * data["time"], **changes)
    got = other.predict(NEW | {"x": x_unit * (NEW["x"] + shift)}) / y_unit - [y_shift, 0, y_shift, y_shift]
    assert_same(got, fit.predict(NEW))


@pytest.mark.parametrize("seed", [214, 329, 896, 1056])
def test_weights_in_an_extreme_unit(seed):
    test_units(case := case_for(seed), case.fit(), np.random.default_rng([1, seed]))


@pytest.mark.parametrize("seed", [125, 345, 385])
def test_a_skew_settles_beside_a_few_groups(seed):
    fit = (case := case_for(seed)).fit()
    assert fit.converged
    test_units(case, fit, np.random.default_rng([1, seed]))


def test_row_order(case, fit, rng):
    order = rng.permutation(ROWS)
    shuffled = case.fit(**{name: values[order] for name, values in case.data().items()})
    assert_same(shuffled.predict(), fit.predict().iloc[order])
    got, expected = (answers(one, np.random.default_rng(case.seed)) for one in (shuffled, fit))
    assert got.keys() == expected.keys()
    for name in expected:
        assert_same(got[name], expected[name], name)


def test_row_order_by_maximum_likelihood_with_several_predictors():
    test_row_order(case := case_for(645), case.fit(), np.random.default_rng([1, 645]))


def test_a_missing_value_or_a_zero_weight_deletes_its_row(case, fit, rng):
    gaps = [("x", np.nan), ("y", np.nan), ("w", np.nan), ("w", 0)]
    places = np.sort(rng.integers(ROWS, size=len(gaps)))
    data = {name: np.insert(values, places, values[: len(gaps)]) for name, values in case.data().items()}
    for row, (name, value) in zip(places + np.arange(len(gaps)), gaps, strict=True):
        data[name][row] = value
    other = case.fit(**data)
    assert (other.n, other.dropped) == (ROWS, len(gaps))
    assert_allclose(other.fitted, np.insert(fit.fitted, places, np.nan), rtol=1e-9)


def test_a_row_does_not_depend_on_its_batch(case, fit, rng):
    new, rows, band = NEW | {"x": np.array([0.3, 1.1, np.nan, -0.05])}, rng.integers(4, size=3), rng.choice(case.bands)
    some = fit.predict({name: values[rows] for name, values in new.items()}, band=band)
    assert_allclose(some, fit.predict(new, band=band).iloc[rows], rtol=1e-7)


def test_save_and_load(case, fit, rng, tmp_path):
    fit.save(tmp_path / "m.bsm")
    loaded, band = bs.load(tmp_path / "m.bsm"), rng.choice(case.bands)
    assert_allclose(loaded.predict(NEW, band=band), fit.predict(NEW, band=band), rtol=1e-9)
    assert loaded.summary() == fit.summary()
    got, expected = (answers(one, np.random.default_rng(case.seed)) for one in (loaded, fit))
    for name in got:
        assert_allclose(got[name], expected[name], rtol=1e-6, atol=1e-9, err_msg=name)


def test_eight_threads_give_the_numbers_of_one():
    def job(case):
        fit = shared if case is None else case.fit()
        return fit.predict(NEW, band="simultaneous").to_numpy()

    kinds = [Case("s(x)", "gaussian", "bayes"), Case("s(x, k=7) + s(z, k=5)", "gaussian", bs.Bayes(draws=2000))]
    kinds += [Case("s(x, k=6, by=g)", "poisson", "reml"), Case("lo(x)", "gamma", "gcv")]
    kinds += [Case("lo(x, span=0.7) + g", "gaussian", None)]
    jobs = [None] * 4 + [replace(case, seed=seed) for seed in range(3) for case in kinds]
    shared = kinds[0].fit()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(job, jobs))
    shared = kinds[0].fit()
    assert_array_equal(together, list(map(job, jobs)))
