"""The collapsed sampler's transition, as a kernel for NumPy or JAX. All chains advance together.

Under a quadratic log-likelihood the coefficients integrate out, and given λ they are β = mean(λ) + K(λ)⁻ᵀz with z
standard normal. For least squares that is exact: only λ is sampled, and σ and z are drawn afresh. Any other
likelihood is that quadratic times a remainder r(β). Then λ moves with z held, which carries the coefficients along,
and z moves by Hamiltonian Monte Carlo, which solves the Gaussian part exactly and takes steps only for the remainder
(Shahbaba, Lan, Johnson and Neal 2014).
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.algebra.risk_sets import RiskSets
from bayes_smooth.core.arrays import Array, added, namespace, repeat, scan
from bayes_smooth.families import Binomial, Family
from bayes_smooth.modes.restricted import solved
from bayes_smooth.posterior.sampling.shapes import StandIn
from bayes_smooth.posterior.sampling.transport import Transport
from bayes_smooth.terms.penalty import Penalty


class PaddedRows(NamedTuple):
    """The data. Rows with `counted` zero are padding, which lets JAX reuse its compiled code.

    `tally` is that of the family's normaliser, if it has shapes. Cox's model has its `risk` sets, and a prior on some
    coefficients its binary `pseudo` rows.
    """

    design: Design | Predictors
    y: Array
    weights: Array
    offset: Array
    counted: Array
    tally: Any = None
    risk: RiskSets | None = None
    pseudo: Any = None


class SerialSums(NamedTuple):
    """Least squares at even steps of the last coordinate, with what whitening adds to each log-likelihood."""

    nodes: Array
    sums: Sums
    log_jacobians: Array

    def at(self, value: Array) -> tuple[Sums, Array]:
        xp, place = namespace(value), (value - self.nodes[0]) / (self.nodes[1] - self.nodes[0])
        below = xp.clip(place, 0, len(self.nodes) - 2).astype(int)

        def between(table: Array) -> Array:
            share = (place - below).reshape(*place.shape, *[1] * (table.ndim - 1))
            return (1 - share) * table[below] + share * table[below + 1]

        return self.sums.mapped(between), between(self.log_jacobians)


class Target(NamedTuple):
    """The posterior to be sampled, in arrays that JAX can trace. `sums` is −2 times the quadratic log-likelihood.

    Least squares integrates σ out on `dof` degrees, and with AR(1) errors takes its sums from `serial`. Any other
    likelihood has `rows`, which give the remainder; or else that is dropped, and the shapes have a `stand_in`. Each λ
    acts between the logs `low` and `high`, and is divided by σ² where `is_over_dispersion` is one.
    """

    sums: Sums
    dof: float | None
    penalty: Penalty
    low: Array
    high: Array
    is_over_dispersion: Array
    transport: Transport
    rows: PaddedRows | None
    stand_in: StandIn | None
    serial: SerialSums | None


class Conditional(NamedTuple):
    """The quadratic model at one position. `log_weight` is its log posterior density over the standard normal one."""

    normal: Array
    position: Array
    factor: Factor
    whitened: Array
    rss: Array
    log_weight: Array


class Location(NamedTuple):
    """Where z puts the coefficients. `remainder` is log r, less its part in the shapes alone; `slope` is ∂ log r/∂β."""

    z: Array
    coefficients: Array
    remainder: Array
    slope: Array


class State(NamedTuple):
    """A chain's state: the quadratic model `given` its position, and where its coefficients are `at`."""

    given: Conditional
    at: Location


class Randomness(NamedTuple):
    """One iteration's random numbers. A coordinate of the normal position retains the share `keep` of itself."""

    z: Array
    keep: Array
    normal: Array
    log_uniform: Array
    angle: Array
    chi_square: Array


class Record(NamedTuple):
    """What iterations leave. `moved` and `accepted` say whether the proposals for the position and for z were taken."""

    coefficients: Array
    positions: Array
    sigma: Array
    moved: Array
    accepted: Array


def condition(target: Target, family: Family, position: Array) -> tuple[Factor, Array, Array, Array]:
    """K, the whitened mean, the penalized RSS and the log marginal likelihood, at each log λ and shape."""
    xp, count = namespace(position), target.penalty.lam_count
    log_lam = xp.minimum(xp.maximum(position[..., :count], target.low), target.high)
    if family.has_dispersion and not family.is_least_squares:
        log_lam = log_lam - 2 * target.is_over_dispersion * position[..., count, None]
    precision = target.penalty.at(log_lam)
    sums, log_jacobian = (target.sums, 0.0) if target.serial is None else target.serial.at(position[..., -1])
    factor, whitened, rss, value = solved(sums, precision, target.dof, like=target.sums)
    log_likelihood = log_jacobian - value
    if target.rows is not None and family.shapes:
        y, weights, counts = target.rows.tally
        log_likelihood -= family.normaliser(y, weights, _shape(target, position)) @ counts
    if target.stand_in is not None:
        log_likelihood -= target.stand_in.misfit(position[..., count:])
    return factor, whitened, rss, log_likelihood


def remainder(target: Target, family: Family, position: Array, coefficients: Array) -> tuple[Array, Array]:
    """log r, which is the log-likelihood less its quadratic, and its gradient in the coefficients."""
    rows, sums = target.rows, target.sums
    assert rows is not None
    loss, gradient = _loss(rows, family, _shape(target, position), coefficients)
    step = coefficients - sums.centre
    pull = sums.gram.times(step) - sums.cross
    return ((pull - sums.cross) * step).sum(-1) / 2 - loss, pull - gradient


def _loss(rows: PaddedRows, family: Family, shape: Array, coefficients: Array) -> tuple[Array, Array]:
    """The total loss, and its gradient in the coefficients."""
    eta = rows.design.times(coefficients) + rows.offset
    if rows.risk is None:
        losses, slope = family.fitting_loss(rows.y, eta, rows.weights, shape, 1)
        loss, slope = losses @ rows.counted, slope * rows.counted
    else:
        risks = rows.risk.at(eta)
        loss, slope = risks.losses.sum(-1), risks.hazards - rows.risk.died
    own = loss, rows.design.transpose_times(slope)
    return own if rows.pseudo is None else added(own, _loss(rows.pseudo, Binomial(), shape, coefficients))


def _state_at(target: Target, family: Family, normal: Array, z: Array) -> State:
    position, log_prior = target.transport.apply(normal)
    factor, whitened, rss, log_likelihood = condition(target, family, position)
    log_weight = log_prior + log_likelihood + (normal**2).sum(-1) / 2
    given = Conditional(
        normal=normal, position=position, factor=factor, whitened=whitened, rss=rss, log_weight=log_weight
    )
    if target.rows is None:
        # Without a remainder the coefficients are drawn afresh, and the state's are never read.
        return State(given, Location(z=z, coefficients=z, remainder=0 * rss, slope=z))
    return State(given, _located(target, family, given, z))


def advance(
    target: Target, normal: Array, z: Array, noise: Randomness, steps: Array, family: Family
) -> tuple[Array, Array, Record]:
    """Iterate once for each row of `noise`: the last `normal` and z, and the record of every iteration."""
    xp = namespace(noise.z)

    def iterate(state: State, noise: Randomness) -> tuple[State, Record]:
        # This proposal keeps the standard normal distribution, so only the weights enter the ratio.
        normal = noise.keep * state.given.normal + xp.sqrt(1 - noise.keep**2) * noise.normal
        trial = _state_at(target, family, normal, state.at.z)
        gain = trial.given.log_weight + trial.at.remainder - state.given.log_weight - state.at.remainder
        state = _choose(moved := noise.log_uniform[:, 0] < gain, trial, state)
        given, sigma = state.given, xp.ones_like(gain)
        if target.rows is None:
            sigma = sigma if target.dof is None else xp.sqrt(given.rss / noise.chi_square)
            coefficients = target.sums.centre + given.factor.colour(given.whitened + sigma[:, None] * noise.z)
            return state, Record(coefficients, given.position, sigma, moved=moved, accepted=moved)
        end, gain = _trajectory(target, family, state, noise.z, noise.angle[:, None] / steps, steps)
        accepted = noise.log_uniform[:, 1] < gain
        state = State(given, _choose(accepted, end, state.at))
        return state, Record(state.at.coefficients, given.position, sigma, moved=moved, accepted=accepted)

    last, emitted = scan(iterate, _state_at(target, family, normal, z), noise)
    return last.given.normal, last.at.z, Record._make(emitted)


def _located(target: Target, family: Family, given: Conditional, z: Array) -> Location:
    coefficients = target.sums.centre + given.factor.colour(given.whitened + z)
    value, slope = remainder(target, family, given.position, coefficients)
    return Location(z=z, coefficients=coefficients, remainder=value, slope=slope)


def _trajectory(
    target: Target, family: Family, state: State, momentum: Array, angle: Array, steps: Array
) -> tuple[Location, Array]:
    """Rotations of (z, momentum) between half kicks from the remainder: the end, and the log acceptance ratio."""
    xp, (given, start) = namespace(momentum), state
    cosine, sine = xp.cos(angle), xp.sin(angle)

    def step(carried: tuple[Location, Array, Array]) -> tuple[Location, Array, Array]:
        here, momentum, force = carried
        momentum = momentum + angle / 2 * force
        there = _located(target, family, given, cosine * here.z + sine * momentum)
        force = given.factor.whiten(there.slope)
        return there, cosine * momentum - sine * here.z + angle / 2 * force, force

    end, last_momentum, _ = repeat(steps, step, (start, momentum, given.factor.whiten(start.slope)))
    energies = (end.z**2 + last_momentum**2 - start.z**2 - momentum**2).sum(-1) / 2
    # Far out on a diverging trajectory, the two changes cancel to a rounding error that could pass for a gain.
    return end, xp.where(abs(energies) < 1e9, end.remainder - start.remainder - energies, -xp.inf)


def _shape(target: Target, position: Array) -> Array:
    """The shapes in each chain's position, laid out to broadcast against the rows."""
    return position[..., target.penalty.lam_count :].T[..., None]


def _choose(first: Array, one: Any, other: Any) -> Any:
    """`one` for the chains where `first` holds and `other` for the rest, through nested named tuples of arrays."""
    if one is other:
        return one
    if isinstance(first, np.ndarray) and len(first) == 1:
        return one if first[0] else other
    if isinstance(one, tuple):
        return type(one)(*(_choose(first, a, b) for a, b in zip(one, other, strict=True)))
    return namespace(first).where(first.reshape(-1, *[1] * (one.ndim - 1)), one, other)
