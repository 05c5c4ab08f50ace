"""The posterior of a Gaussian model with one λ: an integral over λ, and a sum over whatever else is unknown."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.profiles import Profile, is_pinned
from bayes_smooth.choose.rival_fits import RivalFits, one_spectrum, shares_within
from bayes_smooth.choose.shared_errors import LEAST_WEIGHT, SharedErrors
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import one_row, take
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.modes.spectrum import Spectrum, spectrum_of, variance_at
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.priors import HalfStudent, Prior, SizePrior, rescaled, sized_prior, total_of
from bayes_smooth.posterior.quadrature import Integral, integrate
from bayes_smooth.splines.basis import Basis

# The stiffer penalty adds ∫f‴² over this share of the range, and the looser one has this power of the usual spectrum,
# which makes its order 1.3. Each has log prior odds against the usual one.
STIFFER_LENGTH, STIFFER_LOG_ODDS = 0.3, -0.25
LOOSER_POWER, LOOSER_LOG_ODDS = 0.65, -2.6
# The looser penalty is there for a feature that the data barely resolve, so its prior keeps clear of a straight line.
LOOSER_SIZE = SizePrior(scale=1.2, dof=1.0, rise=5.0)
# Knots around a feature can outnumber its rows. The looser penalty keeps this share of the usual one in every
# direction, or the curve would run free between those rows.
_LOOSEST_IN_FEATURES = 0.1
# Of the many pairs of a rival and a penalty, those with a smaller share are left out.
_LEAST_SHARE = 1e-3


class Average(NamedTuple):
    """Integrals over λ under rival assumptions, with their posterior `shares` along the last axis.

    `over` says in words what the rivals differ in. With AR(1) errors, `serial` sets the correlation of each.
    """

    integrals: tuple[Integral, ...]
    shares: Array
    over: str = ""
    serial: Array | None = None
    plug_in_dof: Any = None

    @classmethod
    def of(cls, integrals: list[Integral], log_weights: list[Any], over: str = "") -> "Average":
        """Rivals with next to no share are left out, unless there are many curves."""
        shares = shares_of(np.array(log_weights).T)
        shares = shares * (shares > 1e-5)
        kept = shares.nonzero()[0] if shares.ndim == 1 else np.arange(len(integrals))
        return cls(tuple(integrals[at] for at in kept), (shares / shares.sum(-1, keepdims=True))[..., kept], over)

    @classmethod
    def alone(cls, spectrum: Spectrum, over_lam: Prior | Array) -> "Average":
        """Under one penalty, with no rivals. `over_lam` is the prior, or else a fixed log λ."""
        only = integrate(spectrum, over_lam, is_rough=False)
        return cls((only,), np.ones((*only.weights.shape[:-1], 1)))

    @classmethod
    def plug_in(cls, spectrum: Spectrum, log_lam: Array, criterion: str) -> "Average":
        """All the weight on the λ that a criterion chose, with σ by that criterion's rule."""
        variance, dof = variance_at(spectrum, log_lam, criterion)
        only = Integral(spectrum, None, log_lam, np.ones(variance.shape), np.sqrt(variance), 0.0)
        return cls((only,), only.weights, plug_in_dof=np.maximum(dof if dof.ndim > 1 else dof.item(), 1))

    @property
    def dof(self) -> Any:
        """The degrees of freedom on which σ is estimated."""
        spectrum = self.integrals[0].spectrum
        return 1.0 * (spectrum.n - spectrum.free) if self.plug_in_dof is None else self.plug_in_dof

    def mixture(self, is_penalized: Array, count: int, seed: int) -> Mixture:
        """The posterior, which keeps none of the data's sums."""
        parts, is_plug_in = tuple(one.nodes(is_penalized) for one in self.integrals), self.plug_in_dof is not None
        return Mixture(parts, self.shares, self.dof, plug_in=is_plug_in, count=count, seed=seed, serial=self.serial)


def _one(integral: Integral, row: int) -> Integral:
    count = integral.weights[row].nonzero()[0][-1] + 1
    log_lam, weights, scales = (one[row, :count] for one in (integral.log_lam, integral.weights, integral.scales))
    prior = integral.prior
    if isinstance(prior, HalfStudent) and np.ndim(prior.centre):
        prior = replace(prior, centre=one_row(prior.centre, row).item())
    return Integral(one_spectrum(integral.spectrum, row), prior, log_lam, weights, scales, 0.0)


def averaged(choice: Choice, mode: SpectrumMode, prior: Prior) -> Average:
    """Over the correlation if the errors have one; or else over an adaptive penalty's profile; or else, unless the
    spline is pinned, over the order of its penalty.
    """
    model, (term,) = mode.model, mode.model.layout.owners
    over_lam = prior if term.is_free else mode.log_lam
    is_open = not is_pinned(model, term, choice.settings.priors)
    has_features = is_open and term.basis.fineness is not None
    if choice.serial is not None:
        has_orders = is_open and not (choice.profiles or has_features) and isinstance(choice.serial, SharedErrors)
        return _over_correlations(choice.serial, over_lam, has_orders)
    if term.label in choice.profiles and term.is_free:
        return _over_profiles(mode, prior, choice.profiles[term.label])
    if not is_open:
        return Average.alone(mode.spectrum, over_lam)
    return over_orders(mode.spectrum, _stiffer(model), prior, _LOOSEST_IN_FEATURES * has_features)


def _stiffer(model: Model) -> Spectrum | None:
    return None if (root := _stiffer_root(model)) is None else spectrum_of(model, root)


def _stiffer_root(model: Model) -> Array | None:
    (term,) = model.layout.owners
    return stiffer_root(term.basis, term.transform, term.penalties[0])


def _over_correlations(serial: SerialFit | SharedErrors, over_lam: Any, has_orders: bool) -> Average:
    plain, over = serial.plain, "the correlation" + " and the order of the penalty" * has_orders
    plain_size = plain.half_points(0).sum()
    if isinstance(serial, SharedErrors) and serial.fits is not None:
        kept = np.flatnonzero(serial.weights > LEAST_WEIGHT)
        fits, root = take(serial.fits, kept), _stiffer_root(plain) if has_orders else None
        stiffer = None if root is None else fits.sums.spectrum(plain.layout.penalty.diagonals, plain.n, root[None])
        average = over_rivals(fits, stiffer, over_lam, plain_size, serial.rivals.log_priors[kept], has_orders)
        rows, orders = average.shares.nonzero()
        each = tuple(_one(average.integrals[order], row) for row, order in zip(rows.tolist(), orders, strict=True))
        return Average(each, average.shares[rows, orders], over, kept[rows].astype(float))
    integrals, log_weights, numbers = list[Integral](), list[float](), list[float]()
    for number, model, log_prior in zip(*serial.nodes(), strict=True):
        spectrum = spectrum_of(model)
        assert spectrum is not None
        own, logs = _whitened_orders(
            spectrum, _stiffer(model) if has_orders else None, over_lam, plain_size, has_orders
        )
        integrals, numbers = integrals + own, numbers + [number] * len(own)
        log_weights += [log + log_prior + model.log_jacobian(restricted=True) for log in logs]
    shares = shares_of(np.array(log_weights))
    kept = np.flatnonzero(shares > (_LEAST_SHARE if has_orders else -1))
    return Average(
        tuple(integrals[at] for at in kept), shares[kept] / shares[kept].sum(), over, np.array(numbers)[kept]
    )


def over_rivals(
    fits: RivalFits, stiffer: Spectrum | None, prior: Prior, plain_size: Any, log_priors: Array, has_orders: bool
) -> Average:
    """With a row for each of the `fits`. The shares of one curve's rows add up to one.

    `plain_size` is the sum of the half-points under independent errors.
    """
    integrals, logs = _whitened_orders(fits.spectrum, stiffer, prior, plain_size, has_orders)
    log_weights, owners = np.array(logs).T + (log_priors + fits.log_jacobians)[:, None], fits.sums.owners
    log_weights[shares_within(log_weights, owners) <= _LEAST_SHARE * has_orders] = -np.inf
    return Average(tuple(integrals), shares_within(log_weights, owners))


def _whitened_orders(
    own: Spectrum, stiffer: Spectrum | None, over_lam: Any, plain_size: Any, has_orders: bool
) -> tuple[list[Integral], list[Any]]:
    if not has_orders:
        return [only := integrate(own, over_lam)], [only.log_evidence]
    # The prior measures a curve against the noise itself, and not against what whitening leaves of it.
    return _orders(own, stiffer, over_lam, own.n * total_of(own.half) / plain_size)


def _over_profiles(mode: SpectrumMode, prior: Prior, profile: Profile) -> Average:
    own = mode.spectrum

    def under(values: Array) -> Integral:
        spectrum = spectrum_of(mode.model, profile.root(values)) or own
        return integrate(spectrum, rescaled(prior, own.half, spectrum.half))

    integrals = [under(values) for values in profile.points]
    log_weights = [integrate(own, prior).log_evidence + profile.log_integral - math.log(len(integrals))] * len(
        integrals
    )
    if not profile.is_asked:
        # The even penalty is just as likely beforehand.
        integrals.append(under(np.zeros(len(profile.mode))))
        log_weights.append(integrals[-1].log_evidence)
    return Average.of(integrals, log_weights, "the profile of the penalty")


def over_orders(own: Spectrum, stiffer: Spectrum | None, prior: Prior, loosest: float = 0) -> Average:
    """The average over the usual penalty, a `stiffer` one, and a looser one that is at least `loosest` of it."""
    return Average.of(*_orders(own, stiffer, prior, own.n, loosest), "the order of the penalty")


def _orders(
    own: Spectrum, stiffer: Spectrum | None, prior: Prior, count: Any, loosest: float = 0
) -> tuple[list[Integral], list[Any]]:
    """The integral under each penalty, and its log weight. A curve's size is its sum of squares over `count` rows.

    The others are scaled so that a λ near the usual one's posterior means about the same edf.
    """
    usual = integrate(own, prior)
    # This only sets the units of λ, so curves that share their half-points can share the first one's.
    pivot = pivot_of(usual)[: len(own.half)] if own.half.ndim > 1 else pivot_of(usual)
    looser = _matched(own, LOOSER_POWER, own, pivot, loosest)
    integrals = [usual, integrate(looser, sized_prior(looser.half, count, LOOSER_SIZE))]
    if stiffer is not None:
        stiffer = _matched(stiffer, 1.0, own, pivot)
        integrals.append(integrate(stiffer, rescaled(prior, own.half, stiffer.half)))
    odds = zip(integrals, (0.0, LOOSER_LOG_ODDS, STIFFER_LOG_ODDS), strict=False)
    return integrals, [one.log_evidence + log_odds for one, log_odds in odds]


def _matched(spectrum: Spectrum, power: float, own: Spectrum, pivot: Array, loosest: float = 0) -> Spectrum:
    """With half-points in proportion to a `power` of the present ones, and equal to those of `own` at the `pivot`."""
    free, at = spectrum.free, pivot_within(pivot, spectrum, own)[..., None]
    half = np.maximum(spectrum.seen[..., free:] / spectrum.roughness[..., free:], spectrum.least_half[..., None])
    change = half ** (1 - power) * (np.take_along_axis(half, at, -1) ** power / np.take_along_axis(own.half, at, -1))
    change = np.maximum(change, loosest)
    roughness = np.concatenate([spectrum.roughness[..., :free], spectrum.roughness[..., free:] * change], -1)
    return spectrum._replace(half=spectrum.half / change[..., : spectrum.rank - free], roughness=roughness)


def pivot_of(usual: Integral) -> Array:
    """The number of penalized columns that a typical λ shrinks by less than half."""
    return (usual.spectrum.half > np.exp(np.vecdot(usual.weights, usual.log_lam))[..., None]).sum(-1)


def pivot_within(pivot: Any, first: Spectrum, second: Spectrum) -> Any:
    """At most the last column that the data see in both."""
    return np.minimum(pivot, np.minimum((first.half > 0).sum(-1), (second.half > 0).sum(-1)) - 1)


def _can_be_stiffer(basis: Basis) -> Any:
    """Whether a third derivative can join the second in the penalty."""
    style = basis.style
    return (
        style.degree >= 3 and (style.penalty, style.order) == ("derivative", 2) and basis.waves is None
    ) & has_like_knots(basis)


def has_like_knots(basis: Basis) -> Any:
    """Between knots that are more uneven than this, third derivatives would swamp everything else."""
    widths = basis.splines.half_widths()
    return widths.max(-1) <= 1e4 * widths.min(-1)


def stiffer_root(basis: Basis, transform: Array, roughness: Array) -> Array | None:
    """The root of the stiffer penalty on the penalized ones among columns with this `transform` and usual penalty.

    None unless every curve's basis can have one.
    """
    if not _can_be_stiffer(basis).all():
        return None
    rough = np.atleast_2d(roughness)[0] > 0
    transform, roughness = transform.compress(rough, -1), roughness[..., rough]
    span = np.ptp(basis.splines.breaks, axis=-1)[..., None, None]
    third = basis.integral_root(3) @ transform * (STIFFER_LENGTH * span**-1.5)
    return np.concatenate([np.eye(roughness.shape[-1]) * np.sqrt(roughness)[..., None], third], -2)
