import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.cli.main import run

BAND = ["estimate", "se", "lower", "upper"]
LABELS = ["=1+1", "z$a_$<b>", "@home"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, t = np.random.default_rng(0), np.arange(60)
    x = rng.uniform(size=60)
    frame = pd.DataFrame({"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.3, 60), "w": 1 + t % 4, "t": t, "id": t % 6})
    frame = frame.assign(day=pd.date_range("2024-01-01", periods=60), g=LABELS * 20, event=frame.y > 0.2)
    frame.assign(code=[f"{one:03}" for one in t]).to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def command(capsys):
    def command(*words, status=0):
        try:
            assert run(words) == status
        except SystemExit as stop:
            assert stop.code == status
        return capsys.readouterr()

    return command


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def process(*words, **options):
    program = [sys.executable, "-X", "importtime", "-m", "bayes_smooth", *words]
    return subprocess.run(program, capture_output=True, text=True, **options)


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "formula, words, keywords",
    [
        ("y ~ s(x)", "", {}),
        ("y ~ s(x)", "--method mcmc --draws 200", {"method": bs.MCMC(draws=200)}),
        ("y ~ s(x)", "--draws 200 --seed 3 --weights w", {"method": bs.Bayes(draws=200), "seed": 3, "weights": "w"}),
        ("y ~ s(x) + day + g + (1|id)", "--method reml", {"method": "reml"}),
        ("y ~ s(x)", "--sigma ~t+g --method reml", {"sigma": "~t+g", "method": "reml"}),
        ("y ~ s(x)", "--ar day|id --method reml", {"ar": "day|id", "method": "reml"}),
        ("event ~ lo(x)", "--family binomial --link probit", {"family": bs.Binomial("probit")}),
    ],
)
def test_fit_and_predict_give_what_the_library_gives(data, command, formula, words, keywords):
    fit = bs.fit(formula, data, **keywords)
    printed = command("fit", "data.csv", formula, *words.split(), "--save", "m.bsm")
    assert (printed.out, printed.err) == (f"{fit.summary()}\n", "Wrote m.bsm\n")
    for band in ("pointwise", "simultaneous", "prediction"):
        got = table(command("predict", "m.bsm", "data.csv", "--band", band, "--level", "0.8"))
        assert_allclose(got[BAND], fit.predict(data, level=0.8, band=band), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ s(x) + (1|day)", "y ~ s(day) + (1|day)"])
def test_dates_as_groups(data, command, formula):
    (data := data.assign(day=data.day[data.t // 4].to_numpy())).to_csv("data.csv", index=False)
    (fit := bs.fit(formula, data, method="reml")).save("m.bsm")
    assert command("fit", "data.csv", formula, "--method", "reml").out == f"{fit.summary()}\n"
    assert_allclose(table(command("predict", "m.bsm", "data.csv"))[BAND], fit.predict())


def test_json_is_strict(data, command):
    def read(*words):
        return json.loads(command(*words, "--json").out, parse_constant=pytest.fail)

    got = read("fit", "data.csv", "y ~ s(x, k=5, lam=0) + w", "--method", "gcv", "--tests", "--save", "m.bsm")
    fit = bs.fit("y ~ s(x, k=5, lam=0) + w", data, method="gcv")
    assert got["terms"]["s(x)"]["sd"] is None
    spreads = read("fit", "data.csv", "y ~ x + (1|id)", "--method", "reml")["variance_components"]
    expected = bs.fit("y ~ x + (1|id)", data, method="reml").variance_components()
    assert spreads["(1|id) sd"] == pytest.approx(dict(expected.iloc[0]))
    assert got["coefficients"]["w"] == pytest.approx(dict(fit.coefficients.loc["w"]))
    assert got["tests"]["s(x)"] == pytest.approx(dict(fit.tests().loc["s(x)"]))
    Path("new.csv").write_text("x,w\n0.5,1\n,1\n")
    known, missing = read("predict", "m.bsm", "new.csv")
    assert known["se"] == pytest.approx(fit.predict({"x": [0.5], "w": [1]}).se[0]) and missing["se"] is None
    assert read("compare", "data.csv", "y ~ s(x)")["gcv"]["edf"] == pytest.approx(
        bs.smooth(data.x, data.y, method="gcv").edf
    )


def test_a_term_and_its_derivative_with_and_without_data(data, command):
    command("fit", "data.csv", "y ~ s(day) + s(x)", "--method", "reml", "--save", "m.bsm")
    curve = bs.load("m.bsm").curve("s(day)", 1)
    got = table(command("predict", "m.bsm", "--term", "s(day)", "--derivative", "1"))
    assert_allclose(got[BAND], curve.predict())
    assert list(pd.to_datetime(got.day)) == list(curve.predict().index)
    got = table(command("predict", "m.bsm", "data.csv", "--term", "s(day)", "--derivative", "1", "--keep", "x"))
    assert_allclose(got[["x", *BAND]], data[["x"]].join(curve.predict(data)))


def test_labels_stay_text_in_the_table_the_picture_and_the_page(data, command):
    outputs = ["--save", "m.bsm", "--plot", "fit.svg", "--report", "fit.html"]
    command("fit", "data.csv", "y ~ g + s(x)", "--method", "reml", *outputs)
    assert "$a_$&lt;b&gt;" in Path("fit.html").read_text() and "$<b>" not in Path("fit.html").read_text()
    assert "$&lt;b&gt;" in Path("fit.svg").read_text()
    rows = list(csv.DictReader(io.StringIO(command("predict", "m.bsm", "data.csv", "--keep", "code").out)))
    assert [(row["code"], row["g"]) for row in rows[:3]] == [("000", "'=1+1"), ("001", LABELS[1]), ("002", "'@home")]


def test_checks_as_text_and_as_json(data, command):
    data.assign(y=data.y + 50 * (data.t == 7)).to_csv("typo.csv", index=False)
    words = ["fit", "typo.csv", "y ~ s(x)", "--method", "reml", "--check"]
    assert 'family="student"' in " ".join(command(*words).out.split())
    assert 'family="student"' in [finding["remedy"] for finding in json.loads(command(*words, "--json").out)["checks"]]


def test_compare_prints_the_table(data, command):
    got, expected = command("compare", "data.csv", "y ~ s(x)").out, str(bs.compare("y ~ s(x)", data))
    # The rest of each line holds the time taken.
    assert [line.split()[:3] for line in got.splitlines()] == [line.split()[:3] for line in expected.splitlines()]


@pytest.mark.parametrize(
    "words, message",
    [
        ("fit absent.csv y~s(x)", "absent.csv: No such file"),
        ("fit . y~s(x)", "no Parquet files"),
        ("fit data.csv y~s(x", "brackets"),
        ("fit data.csv y~s(dya)", "Did you mean 'day'"),
        ("fit data.csv ~s(x)", "no response"),
        ("fit data.csv ~1", "no response"),
        ("fit data.csv y~s(x) --family poison", "Did you mean 'poisson'"),
        ("fit data.csv y~s(x) --link probit", "link"),
        ("fit data.csv y~s(x) --method reml --draws 100", "--draws"),
        ("fit data.csv y~s(x) --encoding klingon", "--encoding"),
        ("fit data.csv y~s(x) --delimiter ab", "one character"),
        ("fit data.csv y~s(x) --save absent/m.bsm", "folder that exists"),
        ("fit data.csv y~s(x) --save ./data.csv", "would be overwritten"),
        ("fit data.csv y~s(x) --plot fit.doc", ".png"),
        ("predict data.csv data.csv", "not a saved model"),
        ("fit data.csv", "required: formula"),
    ],
)
def test_a_mistake_gives_status_2_and_a_message(data, command, words, message):
    printed = command(*words.split(), status=2)
    assert message in printed.err and not printed.out


def test_a_fit_that_did_not_converge_says_so_in_its_status(data, command, monkeypatch):
    monkeypatch.setattr(bs.Fit, "converged", False)
    assert json.loads(command("fit", "data.csv", "y ~ s(x)", "--json", status=3).out)["converged"] is False


def test_help_and_version(command):
    assert command("--version").out.startswith("bayes-smooth 0.")
    for words in ([], ["fit", "-h"], ["compare", "-h"], ["predict", "-h"], ["demo", "-h"]):
        assert "examples:\n  bayes-smooth " in command(*words).out


def test_standard_input_is_fitted_with_no_heavy_library(data):
    done = process("fit", "-", "y ~ s(day)", input=Path("data.csv").read_text() + "Total,1\n", check=True)
    assert done.stdout == f"{bs.fit('y ~ s(day)', data).summary()}\n"
    assert "warning: Row 62 is left out" in done.stderr
    assert "numpy" in imported(done) and not imported(done) & {"pandas", "jax", "matplotlib", "pyarrow", "scipy.stats"}


def test_a_parquet_file_is_predicted_without_pandas(data):
    (fit := bs.fit("y ~ s(x) + g", data, method="reml")).save("m.bsm")
    (data := data.assign(g=data.g.mask(data.t == 3))).to_parquet("data.parquet")
    done = process("predict", "m.bsm", "data.parquet", check=True)
    assert "pyarrow" in imported(done) and "pandas" not in imported(done)
    got = pd.read_csv(io.StringIO(done.stdout))
    assert_allclose(got[BAND], fit.predict(data))
    assert list(got.g.isna()) == list(data.t == 3)


def test_a_long_prediction_keeps_the_order_of_its_rows(data, command):
    (fit := bs.smooth(data.x, data.y, method="reml")).save("m.bsm")
    (new := pd.DataFrame({"x": np.random.default_rng(0).uniform(size=30_000)})).to_csv("new.csv", index=False)
    assert_allclose(table(command("predict", "m.bsm", "new.csv"))[["x", *BAND]], new.join(fit.predict(new)), atol=1e-12)


def test_a_new_observation_has_no_link_scale(data, command):
    bs.fit("event ~ x", data, "binomial", "reml").save("m.bsm")
    assert "response" in command("predict", "m.bsm", "data.csv", "--band=prediction", "--scale=link", status=2).err


def test_a_reader_that_stops_early_causes_no_traceback(data):
    bs.smooth(data.x, data.y).save("m.bsm")
    Path("new.csv").write_text("x\n" + "0.5\n" * 5000)
    words = [sys.executable, "-m", "bayes_smooth", "predict", "m.bsm", "new.csv"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "x,estimate,se,lower,upper\n"
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == ("", 141)


def test_effects_and_excluded_terms_are_those_of_the_library(data, command):
    (fit := bs.fit("y ~ s(x, k=6) + day + g + (1|id)", data, method="reml")).save("m.bsm")
    got = table(command("effect", "m.bsm", "x", "data.csv", "--at", "g=@home", "--values", "0.2", "0.7"))
    assert_allclose(got[BAND], fit.effect("x", {"g": "@home"}).predict([0.2, 0.7]))
    held = ["--at", "x=0.5", "--at", "day=2024-01-20", "--exclude", "random"]
    got = table(command("effect", "m.bsm", "g", *held, "--reference", "@home", "--plot", "g.svg"))
    assert_allclose(got[BAND], fit.effect("g", reference="@home").predict(), atol=1e-12)
    assert Path("g.svg").exists()
    got = table(command("effect", "m.bsm", "day", "data.csv", "--average-slope"))
    assert_allclose(got[BAND], fit.average_slopes().loc[["day"]], 1e-5)
    assert "no rows in which to find day" in command("effect", "m.bsm", "x", status=2).err
    data[["x", "g"]].to_csv("new.csv", index=False)
    got = table(command("predict", "m.bsm", "new.csv", "--exclude", "random", "--exclude", "day"))
    assert_allclose(got[BAND], fit.predict(data, exclude=["(1|id)", "day"]))


def test_survival_probabilities_and_parameters_are_printed(data, command):
    data.assign(grade=np.array(["low", "mid", "high"])[data.t % 3], count=data.event * data.w).to_csv("data.csv")
    common = "--method", "reml", "--save", "model.bsm"
    command("fit", "data.csv", "Surv(t, event) ~ x + strata(g)", "--family", "cox", *common)
    printed = table(command("predict", "model.bsm", "data.csv", "--times", "10", "30"))
    assert_allclose(printed[BAND], bs.load("model.bsm").survival(data, [10, 30]))
    command("fit", "data.csv", "grade ~ x", "--family", "ordinal", "--categories", "low,mid,high", *common)
    printed = table(command("predict", "model.bsm", "--probabilities"))
    assert list(printed.category[:3]) == ["low", "mid", "high"] and printed.estimate[:3].sum() == pytest.approx(1)
    command("fit", "data.csv", "count ~ 1", "--family", "poisson", "--zero", "~ x", *common)
    printed = table(command("predict", "model.bsm", "data.csv", "--parameter", "zero"))
    assert_allclose(printed[BAND], bs.load("model.bsm").parameter("zero", data))


def test_categories_may_be_numbers_and_times_may_be_dates(data, command):
    (data := data.assign(end=data.day + pd.to_timedelta(data.w * 9, "D"))).to_csv("data.csv")
    common = "--method", "reml", "--save", "model.bsm"
    printed = command("fit", "data.csv", "w ~ x", "--family", "ordinal", "--categories", "4,3,2,1", "--json", *common)
    assert json.loads(printed.out)["categories"] == [4, 3, 2, 1]
    command("fit", "data.csv", "Surv(day, end, event) ~ strata(g)", "--family", "cox", *common)
    printed = table(command("predict", "model.bsm", "data.csv", "--times", "2024-02-10"))
    assert_allclose(printed[BAND], bs.load("model.bsm").survival(data, pd.to_datetime(["2024-02-10"])))
    assert "needs rows" in command("predict", "model.bsm", "--times", "3", status=2).err


def test_centiles_and_the_noise_are_those_of_the_library(data, command):
    (fit := bs.fit("y ~ x", data, sigma="~ t", weights="w", method="reml")).save("m.bsm")
    for words, expected in [
        ("--quantile 0.9", fit.quantile(0.9).predict(data)),
        ("--centile", fit.centile(data)),
        ("--parameter sigma", fit.noise(data)),
    ]:
        assert_allclose(table(command("predict", "m.bsm", "data.csv", *words.split()))[list(expected)], expected)


def test_the_trials_of_cbind_are_read_from_new_rows(data, command):
    (fit := bs.fit("cbind(id, w) ~ x + t", data, "binomial", "reml")).save("m.bsm")
    got = table(command("predict", "m.bsm", "data.csv", "--band", "prediction"))
    assert_allclose(got[BAND], fit.predict(data, band="prediction"))


def test_parquet_keeps_the_order_and_the_categories_of_any_formula(data, command):
    grade = pd.Categorical.from_codes(data.t % 3, list("abc"), ordered=True)
    (data := data.assign(grade=grade, kind=pd.Categorical(data.w), count=data.event * data.w)).to_parquet("data.pq")
    for formula, family in [("grade ~ x", "ordinal"), ("y ~ x + (0 + kind|id)", "gaussian")]:
        expected = bs.fit(formula, data, family, "reml").summary()
        assert command("fit", "data.pq", formula, "--family", family, "--method", "reml").out == f"{expected}\n"
    words = "count ~ 1", "--family", "poisson", "--zero", "~ kind", "--method", "reml"
    assert "zero: kind[T.2]" in command("fit", "data.pq", *words).out
