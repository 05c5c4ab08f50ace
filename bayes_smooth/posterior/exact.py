"""The posterior of a Gaussian model with one λ, by quadrature over whatever else is unknown too."""

import math
from dataclasses import replace

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.model import serial
from bayes_smooth.penalized.adaptive import Profile
from bayes_smooth.penalized.correlation import correlation_nodes
from bayes_smooth.penalized.pilot import Pilot
from bayes_smooth.penalized.spectrum import Spectrum, spectrum_of
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.priors import HalfStudent, Prior
from bayes_smooth.posterior.quadrature import Mixture, nodes


def exact_posterior(
    pilot: Pilot, prior: Prior | None, profile: Profile | None, count: int, seed: int
) -> Mixture | Blend:
    """With no `prior`, λ is the user's. With AR(1) errors, an adaptive penalty keeps its most probable profile."""
    model, own = pilot.model, pilot.spectrum
    assert own is not None

    def part(spectrum: Spectrum | None, prior: Prior | None, is_rough: bool) -> tuple[Mixture, float]:
        """One mixture over λ, and its log marginal likelihood."""
        assert spectrum is not None
        log_lam, weights, evidence = nodes(spectrum, prior or pilot.log_lam("reml"), pilot.backend, is_rough)
        dof = float(spectrum.n - spectrum.free)
        scales = np.sqrt(spectrum.penalized_rss(spectrum.shrinkage(log_lam)) / dof)
        return Mixture(
            spectrum, model.layout.penalties[0], log_lam, weights, scales, dof, prior, False, count, seed
        ), evidence

    def with_profile(values: Array) -> tuple[Mixture, float]:
        """The default prior is scaled to each penalty anew."""
        assert profile is not None and prior is not None
        spectrum = spectrum_of(model, pilot.backend, profile.root(values)) or own
        shift = math.log(spectrum.half.sum() / own.half.sum())
        return part(
            spectrum, replace(prior, centre=prior.centre + shift) if isinstance(prior, HalfStudent) else prior, True
        )

    if pilot.serial is not None:
        values, models = correlation_nodes(pilot)
        parts, evidences = zip(*(part(spectrum_of(one, pilot.backend), prior, True) for one in models), strict=True)
        jacobians = [one.log_jacobian(restricted=True) for one in models]
        return Blend(parts, _shares(np.add(evidences, jacobians) + serial.log_prior(values)), values)
    if profile is None or prior is None:
        return part(own, prior, False)[0]
    parts = tuple(with_profile(values)[0] for values in profile.points)
    if profile.is_asked:
        return Blend(parts, np.full(len(parts), 1 / len(parts)))
    # The even penalty and the adaptive one are equally likely beforehand.
    even, evidence = with_profile(np.zeros(len(profile.mode)))
    each = part(own, prior, True)[1] + profile.log_occam - math.log(len(parts))
    return Blend((*parts, even), _shares(np.array([each] * len(parts) + [evidence])))


def _shares(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
