"""The default band beside REML's, on simulated series whose true curve is known."""

from typing import Any

import numpy as np

from bayes_smooth.api.comparison import compare
from bayes_smooth.api.fitting import fit
from bayes_smooth.cli.destinations import check_destinations
from bayes_smooth.cli.streams import show
from bayes_smooth.core.arrays import Array
from bayes_smooth.plots.figure import AtomicFigure
from bayes_smooth.plots.style import COLOURS, axes_for, caption, curve_with_band, label, scatter

PICTURE = "bayes-smooth-demo.png"
_FORMULA, _DAYS, _RHO, _REPEATS = "reading ~ s(day)", np.arange(200.0), 0.6, 40
_TRUTH = np.sin(_DAYS / 32) + _DAYS / 200
_CALLS: dict[str, dict[str, Any]] = {
    "REML, with independent noise": {"method": "reml", "noise": "plain"},
    "The default": {},
}


def demo(report: str | None = None) -> None:
    """Print the methods' table and how often two bands hold, and write their picture to the working folder."""
    check_destinations({"the picture": PICTURE, "--report": report})
    series = [{"day": _DAYS, "reading": _TRUTH + noise} for noise in _noise(np.random.default_rng(0))]
    bands = {
        name: [fit(_FORMULA, data, **options).predict(band="simultaneous") for data in series]
        for name, options in _CALLS.items()
    }
    result = compare(_FORMULA, series[0])
    show(f"A simulated trend over {len(_DAYS)} days, whose noise lingers from day to day (ρ = {_RHO}).\n\n{result}\n")
    show(f"In {_REPEATS} such series, the 95% band held the whole true curve:")
    figure, axes = axes_for(len(bands), AtomicFigure())
    for ax, colour, (name, own) in zip(axes, COLOURS[1::-1], bands.items(), strict=True):
        held = sum(((band["lower"] <= _TRUTH) & (band["upper"] >= _TRUTH)).all() for band in own)
        show(f"  {name}: {held} times")
        scatter(ax, _DAYS, series[0]["reading"], "0.65")
        curve_with_band(ax, _DAYS, own[0], colour, "estimate and 95% band")
        ax.plot(_DAYS, _TRUTH, color="black", linestyle="dashed", linewidth=1.2, label="true curve", zorder=4)
        ax.legend(frameon=False, fontsize="small", loc="lower left")
        label(ax, "day", "reading")
        caption(ax, f"{name}: holds the truth in {held} of {_REPEATS} series")
    figure.savefig(PICTURE, dpi=130)
    show(f"\nWrote {PICTURE}")
    if report:
        result.report(report)
        show(f"Wrote {report}")


def _noise(rng: np.random.Generator) -> Array:
    """A stationary AR(1) series for each repeat."""
    correlations = _RHO ** abs(_DAYS[:, None] - _DAYS)
    return 0.4 * rng.normal(size=(_REPEATS, len(_DAYS))) @ np.linalg.cholesky(correlations).T
