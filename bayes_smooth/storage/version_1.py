"""Records of format version 1, as those of version 2."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.mixture import Mixture, scale_ratios
from bayes_smooth.posterior.nodes import DiagonalNodes, FactoredNode
from bayes_smooth.posterior.priors import Prior, quantiles
from bayes_smooth.posterior.quadrature import log_posterior
from bayes_smooth.results.fitted_model import SAVED, NoRows
from bayes_smooth.results.quantity import PREDICTION, Contrast
from bayes_smooth.terms.penalty import Penalty


@dataclass(frozen=True)
class FirstMixture(Mixture):
    """A version 1 file holds a seed in place of draws. This makes the draws that the seed stood for.

    They take λ from its exact density, for which each part has its spectrum and its prior among the `sources`.
    """

    sources: tuple[tuple[Spectrum, Prior | None], ...] = ()

    @cached_property
    def log_lam(self) -> Array:
        return self._log_lam_at(0, np.array([0.5])) if len(self.parts) == 1 else super().log_lam

    @cached_property
    def draws(self) -> DrawTable:
        if len(self.parts) == 1:
            return self._table(*self._drawn(0, self.count, self.seed), np.zeros(self.count, int))
        counts = np.diff(np.round(self.shares.cumsum() * self.count), prepend=0).astype(int)
        seeds, parts = np.random.default_rng(self.seed).integers(2**62, size=len(counts)), np.arange(len(counts))
        order = np.random.default_rng(self.seed).permutation(self.count)
        columns = (*joined(map(self._drawn, parts.tolist(), counts.tolist(), seeds.tolist())), parts.repeat(counts))
        return self._table(*(column[order] for column in columns))

    def _drawn(self, at: int, count: int, seed: int) -> tuple[Array, Array, Array]:
        (spectrum, prior), rng = self.sources[at], np.random.default_rng(seed)
        ranks, probabilities = rng.permutation(count), np.arange(count, dtype=float)
        probabilities[ranks] += rng.uniform(size=count)
        log_lam = self._log_lam_at(at, probabilities / count)[ranks]
        sigma, variances = scale_ratios(self.dof, count, rng), spectrum.variances(log_lam)
        rss = spectrum.penalized_rss(spectrum.shrinkage(log_lam))
        sigma *= self.parts[at].scales[0] if prior is None else np.sqrt(rss / self.dof)
        errors = (
            rng.standard_normal(variances.shape[::-1]).T * sigma[:, None] * np.copysign(variances**0.5, spectrum.target)
        )
        return spectrum.coefficients(variances * spectrum.seen * spectrum.target + errors), log_lam[:, None], sigma

    def _log_lam_at(self, at: int, probabilities: Array) -> Array:
        (spectrum, prior), nodes = self.sources[at], self.parts[at].log_lam
        if prior is None:
            return np.full(len(probabilities), nodes[0])
        margin = (nodes[1] - nodes[0]) / 2
        values = log_posterior(
            spectrum, prior, grid := np.linspace(nodes[0] - margin, nodes[-1] + margin, 12 * len(nodes))
        )
        return quantiles(grid, np.exp(values - values.max()), probabilities)


def from_version_1(name: str, old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A record's name and fields. Those that it refers to have been converted already."""
    common = {key: old.get(key) for key in ("dof", "plug_in", "count", "seed")} | {"shares": np.ones(1)}
    match name:
        case "fit":
            frame = old.pop("frame")
            return name, old | {"rows": SAVED if isinstance(frame, NoRows) else frame}
        case "no_rows":
            return name, {"reason": SAVED.reason, "input": old["priors"]}
        case "spline_fit":
            old["deviations"] = {key or PREDICTION: largest for key, largest in old["deviations"].items()}
            return name, {"priors": old.pop("training").input, "origin": SAVED} | old
        case "curve":
            return "quantity", old | {"contrast": old["contrast"] and Contrast(*old["contrast"])}
        case "sampled_posterior":
            return name, {"penalty": Penalty(old.pop("penalties"))} | old
        case "normal_posterior":
            node = FactoredNode(*(old[field] for field in FactoredNode._fields))
            return "mixture", common | {"parts": (node,), "known_shape": old["shape"]}
        case "mixture_posterior":
            nodes = DiagonalNodes.of(old["spectrum"], old["nodes"], old["weights"], old["scales"], old["penalty"] > 0)
            return "first_mixture", common | {"parts": (nodes,), "sources": ((old["spectrum"], old["prior"]),)}
        case "blended_posterior":
            first = {key: getattr(old["parts"][0], key) for key in common}
            parts, sources = zip(*((part.parts[0], part.sources[0]) for part in old["parts"]), strict=True)
            return "first_mixture", first | old | {"parts": parts, "sources": sources}
    return name, old
