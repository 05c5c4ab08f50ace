import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure

import bayes_smooth as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(size=120), "z": RNG.uniform(size=120), "id": np.arange(120) // 10})
DATA = DATA.assign(g=["_a", r"$\b$"] * 60, y=np.sin(6 * DATA["x"]) + RNG.normal(0, 0.3, 120))


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def test_a_plot_draws_its_table_on_the_given_axes():
    fit, (figure, ax) = bs.smooth(DATA["x"], DATA["y"]), pyplot.subplots()
    assert fit.plot(ax=ax, band="simultaneous") is figure
    (panel,) = fit.plot_data(band="simultaneous")
    assert panel.table["upper"].tolist() == pytest.approx(
        fit.predict(panel.table["x"], band="simultaneous")["upper"].tolist()
    )
    assert ax.lines[-1].get_ydata().tolist() == panel.table["estimate"].tolist()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title("left")) == ("x", "y", "95% simultaneous band")


def test_each_term_has_a_panel_and_too_few_axes_are_refused():
    fit = bs.fit("y ~ s(x) + te(z, id, k=4) + g + (1|id)", DATA, method="reml")
    assert [panel.kind for panel in fit.plot_data()] == ["curve", "surface", "se", "effects", "effects"]
    assert len(drawn(fit.plot(ax=Figure())).axes) == 7 and not pyplot.get_fignums()
    for ax in (Figure().subplots(), "left"):
        with pytest.raises(bs.SmoothError, match="5 Matplotlib axes"):
            fit.plot(ax=ax)


def test_labels_stay_text():
    (ax,) = drawn(bs.fit(r"y ~ g + s(`$\x$`, by=g)", DATA.rename(columns={"x": r"$\x$"}), method="reml").plot()).axes
    assert len(ax.get_legend().get_texts()) == 2


def test_dates_show_as_dates():
    result = bs.compare(
        "y ~ s(day)", {"day": pd.date_range("2020-01-01", periods=120, tz="Europe/Paris"), "y": DATA["y"]}
    )
    for figure in (result.plot(), result.fits["loess"].plot()):
        assert isinstance(drawn(figure).axes[0].xaxis.get_major_formatter(), dates.ConciseDateFormatter)


def test_many_points_are_thinned_but_an_outlier_stays():
    x, y = RNG.normal(size=(2, 200_000))
    y[7] = 30
    points = bs.smooth(x, y, method="reml").plot().axes[0].lines[0].get_ydata()
    assert len(points) < 20_000 and max(points) == 30


def test_the_comparison_marks_each_optimum_under_its_path():
    result = bs.compare("y ~ s(x)", DATA)
    (view,), (_, below) = result.plot_data(), drawn(result.plot()).axes
    assert view.draws["bayes"].mean() == pytest.approx(result.table["edf"]["bayes"], rel=0.01)
    for name in ("reml", "gcv", "cv"):
        path = view.paths[view.paths["method"] == name]
        assert path["edf"][path["excess"].idxmin()] == pytest.approx(result.table["edf"][name], rel=0.03)
    marks = [line.get_xdata()[0] for line in below.lines if line.get_marker() == "^"]
    assert marks == result.table["edf"].tolist()


def test_groups_are_overlaid_in_the_responses_units():
    data = DATA.assign(y=DATA["y"] + 10 * (DATA["g"] == "_a"))
    panel, *_ = bs.fit("y ~ s(x, by=g, k=6) + z + (1|id)", data, method="reml").plot_data()
    heights = panel.table.groupby("group")["estimate"].mean()
    assert panel.y_label == "y" and heights.tolist() == pytest.approx(data.groupby("g")["y"].mean().tolist(), abs=0.3)


def test_binary_data_are_binned_and_no_point_leaves_the_range_of_a_probability():
    data = DATA.assign(y=DATA["y"] > 0.3)
    (panel,) = bs.fit("y ~ s(x, k=5)", data, "binomial", "reml").plot_data()
    assert len(panel.points) == 5 and panel.points["y"].mean() == pytest.approx(data["y"].mean())
    fit = bs.fit("y ~ s(x, k=5) + z", data, "binomial", "reml")
    points = fit.plot_data("s(x)", scale="response", data="points")[0].points
    assert points[["y", "lower", "upper"]].stack().between(0, 1).all()
    shown = [fit.plot_data("s(x)", data=choice)[0] for choice in (None, "points", "none")]
    assert [(one.points is None, one.rug is None) for one in shown] == [(True, False), (False, True), (True, True)]
    assert shown[0].y_label == "s(x), logit scale"

    (ax,) = drawn(fit.effect("x", reference=0.5, contrast="odds_ratio").plot()).axes
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "odds ratio of y, against x = 0.5")
    assert ax.lines[-1].get_xydata().tolist() == [[0.5, 1]]


def test_the_envelope_holds_right_counts_and_not_overdispersed_ones():
    def is_held(y):
        table = bs.fit("y ~ x", DATA.assign(y=y), "poisson", "ml").check().residuals
        return table["residual"].between(table["lower"], table["upper"]).all()

    rng, mean = np.random.default_rng(1), np.exp(2 * DATA["x"] - 2)
    assert sum(is_held(rng.poisson(mean)) for _ in range(20)) >= 18
    assert not is_held(rng.poisson(10 * mean * rng.exponential(size=120)))
