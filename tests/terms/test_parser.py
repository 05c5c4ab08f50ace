import numpy as np
import pytest

import bayes_smooth as bs
from bayes_smooth.formula.parameters import along_the_same
from bayes_smooth.terms.parser import DEEPEST_NESTING, LONGEST_FORMULA, MOST_TERMS, parse


def parametric(text):
    return [":".join(variable.label for variable in term) for term in parse(text).parametric]


@pytest.mark.parametrize(
    "text, terms",
    [
        ("y ~ a * b", ["a", "b", "a:b"]),
        ("y ~ a:b + b:a + a", ["a", "a:b"]),
        ("y ~ a * b - a:b", ["a", "b"]),
        ("y ~ a / b", ["a", "a:b"]),
        ("y ~ (a + b + c)^2", ["a", "b", "c", "a:b", "a:c", "b:c"]),
        ("y ~ a:b * c", ["c", "a:b", "a:b:c"]),
        ("y ~ log(a) + I(a^2) + C(b)", ["log(a)", "I(a ** 2)", "C(b)"]),
        ("y ~ `a ~ (b)` + class + sepal.width + größe", ["a ~ (b)", "class", "sepal.width", "größe"]),
    ],
)
def test_term_algebra_is_that_of_r(text, terms):
    assert parametric(text) == terms


def test_each_kind_of_term():
    formula = parse("log(y) ~ s(x, k=5, by=g, basis='natural') + lo(a, b) + (1|g/h) + offset(log(n)) - 1")
    spline, local = formula.smooths
    assert (spline.options, spline.by.label, local.label) == ({"k": 5, "basis": "natural"}, "g", "lo(a, b)")
    assert [effect.label for effect in formula.random] == ["(1|g)", "(1|g:h)"]
    assert (formula.response.label, formula.offsets[0].label, formula.intercept) == ("log(y)", "log(n)", False)


@pytest.mark.parametrize("term", ["I(print(x))", "s(x, k=len('abc'))", "I((lambda: x)())", "I(x[0])", "np.log(x)"])
def test_nothing_is_run(term, capsys):
    with pytest.raises(bs.SmoothError):
        parse(f"y ~ {term}")
    assert not capsys.readouterr().out


def nested(depth):
    return f"y ~ {'abs(' * depth}x{')' * depth}"


def summed(count):
    return "y ~ " + " + ".join(f"x{at}" for at in range(count))


@pytest.mark.parametrize(
    "formula, limit",
    [(nested, DEEPEST_NESTING), (summed, MOST_TERMS), ("y ~ x".ljust, LONGEST_FORMULA)],
    ids=["nesting", "terms", "length"],
)
def test_a_limit_is_met_and_then_stated(formula, limit):
    assert parse(formula(limit)).parametric
    with pytest.raises(bs.SmoothError, match=f"{limit:,}"):
        parse(formula(limit + 1))


@pytest.mark.parametrize(
    "text",
    [
        "y ~ " + "*".join(f"x{at}" for at in range(60)),
        "y ~ (" + "+".join(f"x{at}" for at in range(190)) + ")^9",
        "y ~ " + "(" * 29 + "a + b" + ")^1" * 29 + " + 2",
        "y ~ I(x" + "+x" * 300 + ")",
        "y ~ " + "-" * 20_000 + "x",
    ],
    ids=["product", "power", "nested powers", "long arithmetic", "signs"],
)
def test_a_short_formula_cannot_ask_for_endless_work(text):
    with pytest.raises(bs.SmoothError):
        parse(text)


def test_a_period_makes_a_spline_cyclic_and_carries_over_to_the_scale():
    x, z, noise = np.random.default_rng(0).uniform(size=(3, 80))
    data = {"x": x, "z": z, "y": np.sin(2 * np.pi * x) + noise}
    short, long = (bs.fit(f"y ~ s(x, {more}period=(0, 1))", data, method="reml") for more in ("", "basis='cyclic', "))
    assert (short.fitted == long.fitted).all()
    with pytest.raises(bs.SmoothError, match="Leave basis out"):
        bs.fit("y ~ s(x, basis='natural', period=(0, 1))", data)
    scale = along_the_same(parse("y ~ te(x, z, period=[(0, 1), None])"))
    assert [call.options for call in scale.smooths] == [{"period": (0, 1)}, {}]
