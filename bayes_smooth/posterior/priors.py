"""Priors on λ, each as a log density of log λ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayes_smooth.core.arrays import Array, using_jax
from bayes_smooth.core.errors import SmoothError, unknown
from bayes_smooth.core.forks import jax_access
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.penalty import MOST_TILT


@dataclass(frozen=True)
class EdfPrior:
    """A NumPyro distribution for a term's edf, cut to the range that the term allows.

    It fixes a prior on λ through the edf that the term would have if it were fitted alone.
    """

    distribution: Any


@dataclass(frozen=True)
class HalfStudent:
    """The default: √(λ₀ / λ) is half Student's t on `dof` degrees, where `centre` is log λ₀.

    Near zero its density goes as the power `rise` − 1, so a `rise` above one keeps the curve away from a line.
    """

    centre: Any
    dof: float
    rise: float = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, self.centre + 60

    def __call__(self, log_lam: Array) -> Array:
        excess, a, b = self.centre - math.log(self.dof) - log_lam, self.rise / 2, self.dof / 2
        return a * excess - (a + b) * np.logaddexp(0, excess) + (math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))


@dataclass(frozen=True)
class Tabulated:
    """A user's prior, interpolated between even steps of log λ."""

    log_lam: Array
    log_density: Array

    @property
    def support(self) -> tuple[float, float]:
        return self.log_lam[0], self.log_lam[-1]

    def __call__(self, log_lam: Array) -> Array:
        return np.interp(log_lam, self.log_lam, self.log_density, -np.inf, -np.inf)


@dataclass(frozen=True)
class Selective:
    """Half is the `slab`. The rest lies beyond the log λ `edge`, where the penalty leaves next to nothing."""

    slab: HalfStudent
    edge: float

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, max(self.slab.support[1], self.edge + 20)

    def __call__(self, log_lam: Array) -> Array:
        excess = (log_lam - self.edge - _SPIKE_MIDDLE) / _SPIKE_WIDTH
        spike = -excess - 2 * np.logaddexp(0, -excess) - math.log(_SPIKE_WIDTH)
        return np.logaddexp(self.slab(log_lam), spike) - math.log(2)


@dataclass(frozen=True)
class Tilt:
    """The prior of a tilt z. One standardised effect's regression on another, sinh z, is a standard Cauchy variable."""

    @property
    def support(self) -> tuple[float, float]:
        return -MOST_TILT, MOST_TILT

    def __call__(self, tilt: Array) -> Array:
        return math.log(2 / math.pi) - np.logaddexp(tilt, -tilt)


Prior: TypeAlias = HalfStudent | Tabulated | Selective | Tilt


class SizePrior(NamedTuple):
    """A half-Student prior on the size of a term's penalized part, against the noise of one observation."""

    scale: Array | float
    dof: float
    rise: float = 1.0


_CURVE, _GROUPS = SizePrior(scale=25.0, dof=1.0), SizePrior(scale=5.0, dof=1.0)
# Outside least squares the likelihood can level off as a curve grows, so the tail must be lighter.
_LINKED_CURVE, _LINKED_GROUPS = SizePrior(scale=5.0, dof=5.0), SizePrior(scale=2.5, dof=5.0)
LOG_SIGMA = SizePrior(scale=2.0, dof=5.0)
_LEAST_SCALE, _ROWS_PER_FOLD = 0.3, 4.0
# A wide slab would make "nothing" win against any modest effect, so that of a selected term is the size of the noise.
_SLAB = 1.0
# At the edge a penalty leaves this edf. The spike is logistic in log λ, this far beyond the edge and this wide.
_EDGE_EDF, _SPIKE_MIDDLE, _SPIKE_WIDTH = 0.02, 2.5, 0.5


def priors_for(model: Model, chosen: Mapping[str, Any]) -> tuple[Prior, ...]:
    """A prior for each penalty. A name in `chosen` is that of a penalty, a term, or a smooth with several levels."""
    layout = model.layout
    if not chosen:
        return tuple(default_prior(model, at) for at in range(len(layout.owners)))
    calls = {label: model.call_of(layout.term(label)).label for label in model.positions}
    names = [
        (own, term.label, calls.get(term.label, own))
        for own, term in zip(layout.penalty_labels, layout.owners, strict=True)
    ]
    for name in chosen:
        if not any(name in aliases for aliases in names):
            raise unknown("term for a prior called", name, layout.penalty_labels)
    found: list[Prior] = []
    for at, aliases in enumerate(names):
        name, term = next((alias for alias in aliases if alias in chosen), ""), layout.owners[at]
        if name and not term.is_free:
            raise SmoothError(f"{name} has a prior, but its lam or df is fixed. Remove one of them.")
        is_given = name and not layout.penalty.is_tilt[at]
        found.append(_tabulated(model, at, name, chosen[name]) if is_given else default_prior(model, at))
    return tuple(found)


def default_prior(model: Model, penalty: int, size: SizePrior | None = None) -> Prior:
    """The prior on one λ that gives its term's penalized part this `size`, or else the size that suits the family.

    Σ half-points / (n λ) is that part's prior mean square over σ², which no change of units alters.
    """
    if model.layout.penalty.correlated and model.layout.penalty.is_tilt[penalty]:
        return Tilt()
    layout, halves, term = model.layout, model.half_points(penalty), model.layout.owners[penalty]
    is_curve = term.label in model.positions
    size = LOG_SIGMA if term.predictor else size
    if size is not None and not term.predictor:
        return sized_prior(halves, model.n, size)
    if model.family.has_dispersion or (model.family.link == "identity" and model.family.is_joint and size is None):
        rows_each = (model.n - layout.unpenalized.sum()) / max(sum(one.is_free for one in layout.owners), 1)
        share = 1.0 if term.level is None else term.multiplier(model.frame.columns).mean()
        cases = model.frame.schema.mean_weight if model.family.is_joint else 1.0
        count, size = model.n * cases, size_against_noise(rows_each, is_curve, share)
    else:
        # Without a noise level of its own, the size is measured on the scale of the link.
        count, own = model.n * model.frame.schema.mean_weight, layout.places[term.label]
        size = size or (_LINKED_CURVE if is_curve else _LINKED_GROUPS)
        if term.predictor or model.family.link not in ("identity", "sqrt"):
            count *= model.information[own].sum() / model.sums.gram.diagonal()[own].sum()
    if not term.is_selected:
        return sized_prior(halves, count, size)
    slab = sized_prior(halves, count, size._replace(scale=np.minimum(size.scale, _SLAB)))
    return Selective(slab, edge=math.log(halves.sum() / _EDGE_EDF))


def size_against_noise(rows_each: Array | float, is_curve: bool = True, share: float = 1.0) -> SizePrior:
    """The default size of a term on this `share` of the rows, with `rows_each` residual degrees of freedom for each λ.

    A wide prior on a ratio to σ pulls σ down. With few rows to resist it, the fit would pass through every point.
    """
    widest = _CURVE if is_curve else _GROUPS
    bearable = share**0.5 * _LEAST_SCALE * np.exp(np.minimum(rows_each / _ROWS_PER_FOLD, 20))
    return widest._replace(scale=np.minimum(widest.scale, bearable))


def sized_prior(halves: Array, count: Array | float, size: SizePrior) -> HalfStudent:
    """The prior on λ for a `SizePrior` on `count` rows. The half-points of many curves give a column of centres."""
    return HalfStudent(centre=np.log(total_of(halves) / (count * size.scale**2)), dof=size.dof, rise=size.rise)


def rescaled(prior: Prior, before: Array, after: Array) -> Prior:
    """The prior once a penalty's half-points have changed. The default follows them, and a user's stays as it is."""
    if not isinstance(prior, HalfStudent):
        return prior
    return replace(prior, centre=prior.centre + np.log(total_of(after) / total_of(before)))


def total_of(halves: Array) -> Array:
    """The sum of the half-points, as a column if there are many curves."""
    return halves.sum(-1, keepdims=halves.ndim > 1)


def _tabulated(model: Model, penalty: int, name: str, given: Any) -> Tabulated:
    """A user's prior on λ or on the edf, as a table over the log λ to which it gives any weight."""
    jax_access.require(f"The prior for {name}", "keep the default prior")
    distribution = given.distribution if isinstance(given, EdfPrior) else given
    if not hasattr(distribution, "log_prob") or distribution.shape() != () or distribution.support.is_discrete:
        raise SmoothError(
            f"The prior for {name} must be a continuous NumPyro distribution of one number, not {given!r}."
        )
    row = model.layout.penalty.diagonals[penalty]
    halves = model.half_points(penalty)
    free = model.layout.owners[penalty].penalties.shape[1] - np.count_nonzero(row)
    # A blocked factor has thousands of half-points, which their quantiles summarise.
    sample = halves if len(halves) < 200 else np.quantile(halves, (np.arange(200) + 0.5) / 200)

    def log_density(log_lam: Array) -> Array:
        value, log_slope = np.exp(log_lam), log_lam
        if isinstance(given, EdfPrior):
            shrunk, kept = 1 / (1 + sample / value[:, None]), 1 / (1 + value[:, None] / sample)
            value, log_slope = free + len(halves) * kept.mean(1), np.log((kept * shrunk).mean(1))
        with using_jax():
            inside = np.asarray(distribution.support(value))
            found = np.full(len(value), -np.inf)
            found[inside] = np.asarray(distribution.log_prob(value[inside])) + log_slope[inside]
        return np.nan_to_num(found, nan=-np.inf, neginf=-np.inf)

    low, high = (end[penalty] for end in model.log_lam_range)
    grid = np.linspace(low - 20, high + 60, 16_001)
    for _ in range(2):
        values = log_density(grid)
        if not np.isfinite(values).any():
            raise SmoothError(
                f"The prior for {name} gives no weight to λ from {math.exp(low):.3g} to {math.exp(high):.3g}, where "
                "these data can tell its values apart. Check its support and its units."
            )
        first, last = np.flatnonzero(values > values.max() - 5000)[[0, -1]]
        table = Tabulated(grid[first : last + 1], np.maximum(values[first : last + 1], values.max() - 1e6))
        grid = np.linspace(grid[max(first - 1, 0)], grid[min(last + 1, len(grid) - 1)], len(grid))
    return table


def draw_log_lam(prior: Prior, count: int, rng: np.random.Generator) -> Array:
    """Draws of log λ from a prior. Under the default, λ₀ / λ is `rise` times an F variable, or t² if that is one."""
    if isinstance(prior, HalfStudent) and prior.rise == 1:
        return prior.centre - 2 * np.log(abs(rng.standard_t(prior.dof, count)))
    if isinstance(prior, HalfStudent):
        return prior.centre - np.log(prior.rise * rng.f(prior.rise, prior.dof, count))
    if isinstance(prior, Selective):
        spike = rng.logistic(prior.edge + _SPIKE_MIDDLE, _SPIKE_WIDTH, count)
        return np.where(rng.uniform(size=count) < 0.5, spike, draw_log_lam(prior.slab, count, rng))
    if isinstance(prior, Tilt):
        return np.arcsinh(rng.standard_cauchy(count)).clip(*prior.support)
    return quantiles(prior.log_lam, np.exp(prior.log_density - prior.log_density.max()), rng.uniform(size=count))


def quantiles(grid: Array, density: Array, probabilities: Array) -> Array:
    """Quantiles of the distribution whose density on the grid is proportional to `density`."""
    return np.interp(probabilities, cumulative(grid, density), grid)


def cumulative(grid: Array, density: Array) -> Array:
    """The distribution function on the grid, by the trapezoid rule."""
    total = np.concatenate([[0], np.cumsum((density[1:] + density[:-1]) * np.diff(grid))])
    return total / total[-1]
