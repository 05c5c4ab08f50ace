"""The posterior of a Gaussian model with one λ, by quadrature over λ and a sum over whatever else is unknown."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.choose.correlation import correlation_nodes
from bayes_smooth.choose.sharp import Profile
from bayes_smooth.core.arrays import Array
from bayes_smooth.data import series as serial
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.modes.spectrum import Spectrum, spectrum_of
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.priors import HalfStudent, Prior, rescaled, sized_prior
from bayes_smooth.posterior.quadrature import Mixture, nodes
from bayes_smooth.splines.basis import Basis

# The stiffer penalty adds ∫f‴² over this share of the range, and the looser one has this power of the usual spectrum,
# which makes its order 1.3. Each has log prior odds against the usual one.
STIFFER_LENGTH, STIFFER_LOG_ODDS = 0.3, -0.25
LOOSER_POWER, LOOSER_LOG_ODDS = 0.65, -2.6
# The looser penalty is there for a feature that the data barely resolve, so its prior keeps clear of a straight line.
LOOSER_SCALE, LOOSER_RISE = 1.2, 5.0


def exact_posterior(
    pilot: Pilot, prior: Prior | None, profile: Profile | None, is_open: bool, count: int, seed: int
) -> Mixture | Blend:
    """With no `prior`, λ is the user's. If the penalty `is_open` and has no `profile`, its order is averaged over.

    With AR(1) errors, the sum is over the correlation alone.
    """
    model, own = pilot.model, pilot.spectrum
    assert own is not None

    part = partial(mixture_of, penalty=model.layout.penalties[0], backend=pilot.backend, count=count, seed=seed)
    over = prior or pilot.log_lam("reml")

    def with_profile(values: Array) -> tuple[Mixture, float]:
        assert profile is not None and prior is not None
        spectrum = spectrum_of(model, pilot.backend, profile.root(values)) or own
        return part(spectrum, rescaled(prior, own.half, spectrum.half))

    if pilot.serial is not None:
        values, models = correlation_nodes(pilot)
        parts, evidences = zip(*(part(spectrum_of(one, pilot.backend), over) for one in models), strict=True)
        jacobians = [one.log_jacobian(restricted=True) for one in models]
        return Blend(parts, _shares(np.add(evidences, jacobians) + serial.log_prior(values)), values)
    if profile is not None and prior is not None:
        each = part(own, prior)[1] + profile.log_integral - math.log(len(profile.points))
        found = [(with_profile(values)[0], each) for values in profile.points]
        # Unless an adaptive penalty was asked for, the even one is just as likely beforehand.
        return _blended(found + ([] if profile.is_asked else [with_profile(np.zeros(len(profile.mode)))]))
    if not (is_open and isinstance(prior, HalfStudent)):
        return part(own, over, is_rough=False)[0]
    (term,) = model.layout.owners
    basis, rough, stiffer = term.basis, term.penalties[0] > 0, None
    if can_be_stiffer(basis):
        root = stiffer_root(basis, term.transform[:, rough], term.penalties[0, rough])
        stiffer = spectrum_of(model, pilot.backend, root)
    return over_orders(part, own, stiffer, prior)


def mixture_of(
    spectrum: Any, prior: Any, is_rough: bool = True, *, penalty: Array, backend: str, count: int, seed: int
) -> tuple[Mixture, Any]:
    """One mixture over λ, and its log marginal likelihood. The first three arguments are those of `nodes`."""
    log_lam, weights, evidence = nodes(spectrum, prior, backend, is_rough)
    dof, prior = 1.0 * (spectrum.n - spectrum.free), prior if callable(prior) else None
    scales = np.sqrt(spectrum.penalized_rss(spectrum.shrinkage(log_lam)) / dof)
    return Mixture(spectrum, penalty, log_lam, weights, scales, dof, prior, False, count, seed), evidence


def over_orders(part: Callable[..., Any], own: Spectrum, stiffer: Spectrum | None, prior: Prior) -> Mixture | Blend:
    """The average of the usual penalty, a looser one and a `stiffer` one. `part` is `mixture_of`, with its keywords.

    The others are scaled so that a λ near the usual one's posterior means about the same edf.
    """
    usual, evidence = part(own, prior, is_rough=False)
    # This only sets the units of λ, so many curves can share the first one's.
    pivot = pivot_of(usual).flat[0]
    looser = _matched(own, LOOSER_POWER, own, pivot)
    others = [(looser, sized_prior(looser.half, own.n, (LOOSER_SCALE, 1.0, LOOSER_RISE)), LOOSER_LOG_ODDS)]
    if stiffer is not None:
        stiffer = _matched(stiffer, 1.0, own, pivot)
        others.append((stiffer, rescaled(prior, own.half, stiffer.half), STIFFER_LOG_ODDS))  # type: ignore[arg-type]
    found = [(usual, evidence)]
    for spectrum, its_prior, log_odds in others:
        mixture, evidence = part(spectrum, its_prior)
        found.append((mixture, evidence + log_odds))
    return _blended(found)


def _matched(spectrum: Spectrum, power: float, own: Spectrum, pivot: int) -> Spectrum:
    """With half-points in proportion to a `power` of the present ones, and equal to those of `own` at the `pivot`."""
    free, at = spectrum.free, pivot_within(pivot, spectrum, own).min()
    half = np.maximum(spectrum.seen[..., free:] / spectrum.roughness[..., free:], spectrum.least_half[..., None])
    change = half ** (1 - power) * (half[..., at, None] ** power / own.half[..., at, None])
    roughness = np.concatenate([spectrum.roughness[..., :free], spectrum.roughness[..., free:] * change], -1)
    return spectrum._replace(half=spectrum.half / change[..., : spectrum.rank - free], roughness=roughness)


def pivot_of(usual: Mixture) -> Array:
    """The number of penalized columns that a typical λ shrinks by less than half."""
    return (usual.spectrum.half > np.exp(np.vecdot(usual.weights, usual.nodes))[..., None]).sum(-1)


def pivot_within(pivot: Any, first: Spectrum, second: Spectrum) -> Any:
    """At most the last column that the data see in both."""
    return np.minimum(pivot, np.minimum((first.half > 0).sum(-1), (second.half > 0).sum(-1)) - 1)


def can_be_stiffer(basis: Basis) -> Any:
    """Not if the knots are so uneven that third derivatives would swamp everything else."""
    widths = basis.splines.half_widths()
    return widths.max(-1) <= 1e4 * widths.min(-1)


def stiffer_root(basis: Basis, transform: Array, roughness: Array) -> Array:
    """On the penalized columns, which have this `transform` and this usual penalty."""
    span = np.ptp(basis.splines.breaks, axis=-1)[..., None, None]
    third = basis.integral_root(3) @ transform * (STIFFER_LENGTH * span**-1.5)
    return np.concatenate([np.eye(roughness.shape[-1]) * np.sqrt(roughness)[..., None], third], -2)


def _blended(found: list[tuple[Mixture, Any]]) -> Mixture | Blend:
    shares = _shares(np.array([evidence for _, evidence in found]))
    shares = shares * (shares > 1e-5)
    return blend_of([part for part, _ in found], shares / shares.sum(0))


def blend_of(parts: list[Mixture], shares: Array) -> Mixture | Blend:
    """Of the parts that have a share. Many curves keep all of them."""
    kept = shares.nonzero()[0] if shares.ndim == 1 else np.arange(len(parts))
    return parts[kept[0]] if len(kept) == 1 else Blend(tuple(parts[at] for at in kept), shares[kept])


def _shares(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(0))
    return weights / weights.sum(0)
