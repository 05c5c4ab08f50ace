"""What must hold for every basis, family and method. For a long run, set EXAMPLES=400."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")

ROWS = 70
NEW = {"x": np.array([0.15, 0.4, 0.6, 0.85]), "z": np.array([0.5, 0.2, 0.7, 0.4]), "g": np.array(list("abba"))}
ONE_CURVE = [
    "s(x)",
    *(f"s(x, k=8, basis='{basis}')" for basis in ("truncated", "natural", "radial")),
    *("s(x, k=9, penalty='difference')", "s(x, k=7, degree=2, order=1)"),
]
SEVERAL = ["s(x, k=7) + s(z, k=5)", "g + s(x, k=6, by=g)", "s(x, k=7) + z + (1|g)", "te(x, z, k=4)"]
LOCAL = ["lo(x)", "lo(x, degree=2, kernel='gaussian')", "lo(x, z, span=0.9)", "lo(x, span=0.7) + g"]
SIMPLE = tuple(name for name, family in FAMILIES.items() if family.is_simple)
NOT_LOCAL = ("student", "tweedie", "beta")
CRITERIA = ["gcv", "cv", "cp", "aic", "aicc", "bic"]


@dataclass(frozen=True)
class Case:
    terms: str
    family: str
    method: object
    seed: int

    def data(self):
        rng = np.random.default_rng(self.seed)
        x, z = rng.uniform(size=(2, ROWS))
        eta = np.sin(5 * x) + z / 2
        w = rng.integers(2, 7, ROWS) * 1.0
        y = {
            "binomial": rng.binomial(w.astype(int), 1 / (1 + np.exp(-eta))) / w,
            "poisson": rng.poisson(w * np.exp(eta)) / w,
            "negative_binomial": rng.negative_binomial(3 * w, 3 / (3 + np.exp(1 + eta))) / w,
            "gamma": rng.gamma(3 * w, np.exp(eta) / w),
            "tweedie": rng.gamma(rng.poisson(w * np.exp(eta / 2)), np.exp(eta / 2) / w),
            "beta": rng.beta(3 * w / (1 + np.exp(-eta)), 3 * w / (1 + np.exp(eta))),
        }.get(self.family, eta + rng.normal(0, 0.5 / np.sqrt(w)))
        return {"x": x, "z": z, "g": rng.choice(["a", "b"], ROWS), "y": y, "w": w}

    def fit(self, **changes):
        return bs.fit(f"y ~ {self.terms}", self.data() | changes, self.family, self.method, "w", backend="numpy")


def cases(families=SIMPLE):
    """Only fits that use no sampler, so that two fits can be compared closely."""
    family, seed = st.sampled_from(families), st.integers(0, 10**6)
    return st.one_of(
        st.builds(Case, st.sampled_from(ONE_CURVE), st.just("gaussian"), st.just("bayes"), seed),
        st.builds(Case, st.sampled_from(ONE_CURVE), family, st.sampled_from(["reml", "ml", *CRITERIA]), seed),
        st.builds(Case, st.sampled_from(SEVERAL), family, st.sampled_from(["reml", "ml"]), seed),
        st.builds(
            Case,
            st.sampled_from(LOCAL),
            family.filter(lambda name: name not in NOT_LOCAL),
            st.sampled_from(CRITERIA),
            seed,
        ),
    )


def assert_same(got, expected):
    """To a hundredth of a standard error."""
    assert np.max(abs(np.asarray(got) - expected.to_numpy()) / expected[["se"]].to_numpy()) < 0.01


few = settings(max_examples=int(os.environ.get("EXAMPLES", 40)), phases=[Phase.generate])
powers, bands = st.integers(-9, 9), st.sampled_from(["pointwise", "simultaneous", "prediction"])


@few
@given(cases(), powers, powers, st.floats(-1e4, 1e4))
def test_units(case, x_power, y_power, shift):
    data, family = case.data(), FAMILIES[case.family]
    y_unit, y_shift = 10.0**y_power if family.has_dispersion else 1, shift if family.link == "identity" else 0
    fit = case.fit(x=10.0**x_power * (data["x"] + shift), y=y_unit * (data["y"] + y_shift))
    got = fit.predict(NEW | {"x": 10.0**x_power * (NEW["x"] + shift)}) / y_unit - [y_shift, 0, y_shift, y_shift]
    assert_same(got, case.fit().predict(NEW))


@few
@given(cases(), st.permutations(range(ROWS)))
def test_row_order(case, order):
    shuffled = case.fit(**{name: values[order] for name, values in case.data().items()})
    assert_same(shuffled.predict(), case.fit().predict().iloc[order])


@few
@given(cases([name for name, family in FAMILIES.items() if family.has_dispersion]), powers)
def test_the_unit_of_precision_weights(case, power):
    assert_same(case.fit(w=10.0**power * case.data()["w"]).predict(NEW), case.fit().predict(NEW))


@few
@given(cases(), st.dictionaries(st.integers(0, ROWS - 1), st.sampled_from(["x", "y", "w", "zero"]), max_size=8))
def test_a_missing_value_or_a_zero_weight_deletes_its_row(case, gaps):
    data, kept = case.data(), np.delete(np.arange(ROWS), list(gaps))
    expected = case.fit(**{name: values[kept] for name, values in data.items()})
    for row, name in gaps.items():
        data["w" if name == "zero" else name][row] = 0 if name == "zero" else np.nan
    fit = case.fit(**data)
    assert (fit.n, fit.dropped, np.isnan(fit.fitted).sum()) == (len(kept), len(gaps), len(gaps))
    assert_allclose(fit.fitted[kept], expected.fitted, rtol=1e-9)


@few
@given(cases(), bands, st.lists(st.integers(0, 3), min_size=1, max_size=6))
def test_a_row_does_not_depend_on_its_batch(case, band, rows):
    new = NEW | {"x": np.array([0.3, 1.1, np.nan, -0.05])}
    some = case.fit().predict({name: values[rows] for name, values in new.items()}, band=band)
    assert_allclose(some, case.fit().predict(new, band=band).iloc[rows], rtol=1e-7)


@few
@given(cases(), bands)
def test_save_and_load(case, band):
    with tempfile.TemporaryDirectory() as folder:
        (fit := case.fit()).save(f"{folder}/m.bsm")
        loaded = bs.load(f"{folder}/m.bsm")
    assert_allclose(loaded.predict(NEW, band=band), fit.predict(NEW, band=band), rtol=1e-9)
    assert loaded.summary() == fit.summary()


def test_eight_threads_give_the_numbers_of_one():
    def job(case):
        fit = shared if case is None else case.fit()
        return fit.predict(NEW, band="simultaneous").to_numpy()

    kinds = [Case("s(x)", "gaussian", "bayes", 0), Case(SEVERAL[0], "gaussian", bs.Bayes(draws=2000), 0)]
    kinds += [
        Case(SEVERAL[1], "poisson", "reml", 0),
        Case("lo(x)", "gamma", "gcv", 0),
        Case(LOCAL[3], "gaussian", None, 0),
    ]
    jobs = [None] * 4 + [replace(case, seed=seed) for seed in range(3) for case in kinds]
    shared = kinds[0].fit()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(job, jobs))
    shared = kinds[0].fit()
    assert_array_equal(together, list(map(job, jobs)))
