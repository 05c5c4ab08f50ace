"""The one conversion of format version 1. A record that has become part of another is passed on as its fields."""

from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.core.arrays import Array
from bayes_smooth.families import FAMILIES
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.mixture import weighted_quantiles
from bayes_smooth.posterior.nodes import DiagonalNodes
from bayes_smooth.results.quantity import PREDICTION
from bayes_smooth.storage.first_mixture import FirstMixture
from bayes_smooth.storage.records import built
from bayes_smooth.terms.penalty import Penalty

_RENAMED = {
    "schema": "inputs",
    "smooth_call": "smooth",
    "layout": "terms",
    "parametric": "products",
    "convergence": "sampler",
}
_PARTS = {
    "column_kind",
    "basis_style",
    "bsplines",
    "thin_plate",
    "no_rows",
    "correlation",
    "influence",
    "draws",
    "spectrum",
}
_MIXTURE = ("dof", "plug_in", "count", "seed")


def from_version_1(name: str, old: dict[str, Any]) -> Any:
    """The object that a record stands for. Those that it refers to have been converted already."""
    match name:
        case _ if name in _PARTS:
            return old
        case _ if name in FAMILIES:
            return built("family", {"name": name, "keywords": old})
        case "arrow_matrix":
            return old["corner"], old["border"], old["blocks"]
        case "arrow_factor":
            return old["lower"], old["coupling"], old["block_root"]
        case "predictor":
            kind = old["kind"]
            return built(name, old | {"kind": kind["name"], "levels": kind["levels"], "zone": kind["zone"]})
        case "basis":
            return built("bsplines", old["style"] | old["splines"])
        case "surface":
            return built(name, {"variables": old["variables"]} | old["plate"])
        case "fit":
            frame = old.pop("frame")
            rows = None if isinstance(frame, dict) else frame
            return built("model", {"inputs": old.pop("schema"), "fit": old.pop("smoother"), "rows": rows} | old)
        case "spline_fit":
            old["deviations"] = {curve or PREDICTION: largest for curve, largest in old["deviations"].items()}
            old["serial"] = old["serial"] and _correlation(old["serial"], old["posterior"])
            moved = {"inputs": old.pop("schema"), "terms": old.pop("layout"), "priors": old.pop("training")["priors"]}
            return built(name, moved | old)
        case "normal_posterior" | "mixture_posterior" | "blended_posterior" | "sampled_posterior":
            return _posterior(name, old)
    return built(_RENAMED.get(name, name), old)


def _posterior(name: str, old: dict[str, Any]) -> Any:
    if name == "sampled_posterior":
        table, gram, penalty = DrawTable(**old["draws"]), Arrow(*old["gram"]), Penalty(old["penalties"])
        return Draws(draws=table, gram=gram, penalty=penalty, seed=old["seed"])
    if name == "blended_posterior":
        common = {field: getattr(old["parts"][0], field) for field in _MIXTURE}
        parts, sources = zip(*((part.parts[0], part.sources[0]) for part in old["parts"]), strict=True)
        return FirstMixture(parts=parts, shares=old["shares"], serial=old["serial"], sources=sources, **common)
    common = {field: old[field] for field in _MIXTURE} | {"shares": np.ones(1)}
    if name == "mixture_posterior":
        spectrum = Spectrum(**old["spectrum"])
        nodes = DiagonalNodes.of(spectrum, old["nodes"], old["weights"], old["scales"], old["penalty"] > 0)
        return FirstMixture(parts=(nodes,), sources=((spectrum, old["prior"]),), **common)
    figures = {"root": old["factor"], "covariance": old["influence"].pop("inverse")} | old["influence"]
    node = built("normal", {field: old[field] for field in ("mean", "scale", "log_lam")} | figures)
    return built("mixture", common | {"parts": (node,), "known_shape": old["shape"]})


def _correlation(old: dict[str, float], posterior: Any) -> Any:
    """With the ρ of each of the posterior's numbers, from the three that the file has: the median and two bounds.

    A number a stands for tanh(a) in a regular series, and for exp(−e⁻²ᵃ) in any other. ρ is a power of that, with the
    same sign. The file says neither which series it had nor the power, but only one choice fits all three.
    """
    numbers = posterior.draws.serial if isinstance(posterior, Draws) else posterior.serial
    if numbers is None:
        return built("correlation", old | {"numbers": np.zeros(0), "rhos": np.zeros(0)})
    levels, known = [0.5, 0.025, 0.975], np.array([old["rho"], old["lower"], old["upper"]])
    is_drawn = isinstance(posterior, Draws)
    anchors = np.quantile(numbers, levels) if is_drawn else weighted_quantiles(numbers, posterior.shares, levels)
    points, clearest = np.append(anchors, np.unique(numbers)), abs(abs(known) - 0.5).argmin()

    @np.errstate(divide="ignore")
    def powered(signs: Any, logs: Array) -> Array:
        return signs * np.exp(logs / logs[clearest] * np.log(abs(known[clearest])))

    regular = powered(np.sign(points), np.log(abs(np.tanh(points)).clip(1e-300)))
    rhos = min(regular, powered(1, -np.exp(-2 * points)), key=lambda rhos: abs(rhos[:3] - known).max())
    return built("correlation", old | {"numbers": points[3:], "rhos": rhos[3:]})
