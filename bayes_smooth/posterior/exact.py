"""The posterior of a Gaussian model with one λ, by quadrature over λ and a sum over whatever else is unknown."""

import math
from collections.abc import Iterator

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.model import serial
from bayes_smooth.model.layout import Term
from bayes_smooth.penalized.adaptive import Profile
from bayes_smooth.penalized.correlation import correlation_nodes
from bayes_smooth.penalized.pilot import Pilot
from bayes_smooth.penalized.spectrum import Spectrum, spectrum_of
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.priors import HalfStudent, Prior, rescaled
from bayes_smooth.posterior.quadrature import Mixture, nodes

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

    def part(spectrum: Spectrum | None, prior: Prior | None, is_rough: bool = True) -> tuple[Mixture, float]:
        """One mixture over λ, and its log marginal likelihood."""
        assert spectrum is not None
        log_lam, weights, evidence = nodes(spectrum, prior or pilot.log_lam("reml"), pilot.backend, is_rough)
        dof, penalty = float(spectrum.n - spectrum.free), model.layout.penalties[0]
        scales = np.sqrt(spectrum.penalized_rss(spectrum.shrinkage(log_lam)) / dof)
        return Mixture(spectrum, penalty, log_lam, weights, scales, dof, prior, False, count, seed), evidence

    def with_profile(values: Array) -> tuple[Mixture, float]:
        assert profile is not None and prior is not None
        spectrum = spectrum_of(model, pilot.backend, profile.root(values)) or own
        return part(spectrum, rescaled(prior, own.half, spectrum.half))

    if pilot.serial is not None:
        values, models = correlation_nodes(pilot)
        parts, evidences = zip(*(part(spectrum_of(one, pilot.backend), prior) for one in models), strict=True)
        jacobians = [one.log_jacobian(restricted=True) for one in models]
        return Blend(parts, _shares(np.add(evidences, jacobians) + serial.log_prior(values)), values)
    if profile is not None and prior is not None:
        each = part(own, prior)[1] + profile.log_occam - math.log(len(profile.points))
        found = [(with_profile(values)[0], each) for values in profile.points]
        # Unless an adaptive penalty was asked for, the even one is just as likely beforehand.
        return _blended(found + ([] if profile.is_asked else [with_profile(np.zeros(len(profile.mode)))]))
    found = [part(own, prior, is_rough=False)]
    if is_open and isinstance(prior, HalfStudent):
        for spectrum, its_prior, log_odds in _other_orders(pilot, prior, found[0][0]):
            mixture, evidence = part(spectrum, its_prior)
            found.append((mixture, evidence + log_odds))
    return _blended(found)


def _other_orders(pilot: Pilot, prior: HalfStudent, usual: Mixture) -> Iterator[tuple[Spectrum, Prior, float]]:
    """Each is scaled so that a λ near the usual one's posterior means about the same edf."""
    own, (term,) = usual.spectrum, pilot.model.layout.owners
    # This only sets the units of λ, so many responses can share the first one's.
    pivot = pivot_of(usual).flat[0]

    def matched(spectrum: Spectrum, half: Array) -> Spectrum:
        at = min(pivot, len(half) - 1, len(own.half) - 1)
        half, roughness = half * (own.half[at] / half[at]), spectrum.roughness.copy()
        seen = slice(spectrum.free, spectrum.free + len(half))
        change = spectrum.half / half
        roughness[seen.start :] *= np.append(change, np.full(len(roughness) - seen.stop, change[-1]))
        return spectrum._replace(half=half, roughness=roughness)

    looser = matched(own, own.half**LOOSER_POWER)
    centre = math.log(looser.half.sum() / (own.n * LOOSER_SCALE**2))
    yield looser, HalfStudent(centre, 1.0, LOOSER_RISE), LOOSER_LOG_ODDS
    if (root := _stiffer_root(term)) is not None and (stiffer := spectrum_of(pilot.model, pilot.backend, root)):
        stiffer = matched(stiffer, stiffer.half)
        yield stiffer, rescaled(prior, own.half, stiffer.half), STIFFER_LOG_ODDS


def pivot_of(usual: Mixture) -> Array:
    """The number of penalized columns that a typical λ shrinks by less than half."""
    return (usual.spectrum.half > np.exp(np.vecdot(usual.weights, usual.nodes))[..., None]).sum(-1)


def _stiffer_root(term: Term) -> Array | None:
    """None if the knots are so uneven that third derivatives would swamp everything else."""
    basis, rough = term.source.basis, term.penalties[0] > 0  # type: ignore[attr-defined]
    widths = basis.splines.half_widths()
    if widths.max() > 1e4 * widths.min():
        return None
    span = basis.splines.breaks[-1] - basis.splines.breaks[0]
    third = basis.integral_root(3) @ term.transform[:, rough] * (STIFFER_LENGTH * span**-1.5)
    return np.vstack([np.diag(np.sqrt(term.penalties[0, rough])), third])


def _blended(found: list[tuple[Mixture, float]]) -> Mixture | Blend:
    shares = _shares(np.array([evidence for _, evidence in found]))
    shares = shares * (shares > 1e-5)
    kept = shares.nonzero()[0] if shares.ndim == 1 else np.arange(len(found))
    return (
        found[kept[0]][0] if len(kept) == 1 else Blend(tuple(found[at][0] for at in kept), shares[kept] / shares.sum(0))
    )


def _shares(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(0))
    return weights / weights.sum(0)
