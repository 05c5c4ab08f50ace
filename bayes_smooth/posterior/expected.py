"""The posterior outside least squares, by nodes over λ on the quadratic that the likelihood is expected to be.

Each row's slope and curvature are averaged over the posterior of its η, which is then found again, until the two agree.
That gives the posterior mean where the mode's quadratic gives the mode. The third derivatives then give the skewness,
and the check: a posterior that is too skewed is left to the sampler.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.newton import STEP, Differenced
from bayes_smooth.core.arrays import Array, chunks, sum_by
from bayes_smooth.families import Family
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.observations import Observations, floored
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.posterior.conditionals import Conditionals, LamPosterior
from bayes_smooth.posterior.pooled import PooledNodes, total_covariance
from bayes_smooth.posterior.priors import Prior, quantiles
from bayes_smooth.posterior.row_normals import RowNormals, row_normals
from bayes_smooth.posterior.sampling.shapes import StandIn, stand_in
from bayes_smooth.posterior.sampling.transport import grid_around
from bayes_smooth.posterior.several_lam import integrated, lam_posterior, starting_centres
from bayes_smooth.posterior.skewed import LevelSkew, Skew, SkewedMixture, level_loadings
from bayes_smooth.posterior.weighted import WeightedNodes

# The rounds end when no row's η moves by this many sds, in its mean or its sd, or when the next round would move it by
# only `_NEXT_MOVE`. That move is about the last one times the row's bend.
_MOST_ROUNDS, _SETTLED, _NEXT_MOVE = 8, 0.15, 0.04
# A row's bend is the change in the log of its curvature over one sd of its η. Where the greatest is above the first of
# these, each node takes its own expectations. Above the second, no quadratic will do.
_SOME_BEND, _MOST_BEND = 0.3, 0.75
# A skewness moves a 95% bound by half as many sds, and is ignored if slight. What is left once it is allowed for goes
# as the skewness times the bend, and as the skewness that the few coordinates of a `Skew` miss.
_SLIGHT, _MOST_SECOND_ORDER, _MOST_MISSED = 0.12, 0.22, 0.2
_MOST_COORDINATES, _MOST_COUPLING = 32, 0.9
# The nodes take the rows' information as known, so the posterior sd of its log must be less than this. Where a
# shape's likelihood levels off, that sd understates its reach, and half as much is allowed.
_MOST_SHAPE_DOUBT = 0.2
# Under heavy tails, a σ that is known to fewer degrees of freedom may hang on whether a few rows are outliers.
_LEAST_SCALE_DOF = 90
_MOST_OUTLYING = 0.3


@dataclass(frozen=True)
class NormalGuess:
    """A normal law for the coefficients, and the logs of the family's shapes."""

    mean: Array
    covariance: Arrow
    shape: Array
    _known: list[RowNormals] = field(default_factory=list, init=False)

    def at(self, rows: Observations) -> RowNormals:
        known = next((one for one in self._known if one.rows is rows), None)
        return known or row_normals(rows, self.mean, self.covariance, self.shape)

    def knowing(self, likelihood: Likelihood) -> "NormalGuess":
        """The same guess, which works out each thing at the sample's rows only once.

        Partitions are sent the guess, which must not take those rows along.
        """
        guess = replace(self)
        guess._known.extend([] if likelihood.partitioned else [self.at(likelihood.sample)])
        return guess

    def sums(self, rows: Observations) -> tuple[Arrow, Array, float]:
        return self.at(rows).sums()

    def at_nodes(self, nodes: PooledNodes, rows: Observations) -> tuple[Array, Array]:
        return self.at(rows).at_nodes(nodes)


@np.errstate(all="ignore")
def over_expected_nodes(mode: LaplaceMode, priors: Sequence[Prior], count: int, seed: int) -> SkewedMixture | None:
    """None if a check fails. Separation gives a posterior a wall, which no quadratic has."""
    layout, likelihood, family = mode.model.layout, mode.likelihood, mode.model.family
    if len(family.shapes) > 1 + family.has_dispersion or mode.is_walled:
        return None
    # With so few rows the quadratic can promise less than no deviance, which would send σ to zero.
    if family.has_dispersion and likelihood.n < 2 * len(mode.coefficients):
        return None
    shapes, scale_dof = np.zeros(0), None
    if len(family.shapes) > family.has_dispersion:
        shapes = _shape_quantiles(family, of_shapes := stand_in(likelihood, mode.coefficients, mode.shape, mode.edf))
    # A count's variance is linear in 1 / θ, and a share's nearly so in 1 / φ.
    shape = -np.log(np.exp(-shapes).mean(keepdims=True)) if len(shapes) and not family.has_dispersion else mode.shape
    if family.has_heavy_tails:
        shape, scale_dof = of_shapes.mode, 0.5 / of_shapes.variances[0]
    is_known = _doubt(mode, shapes) < _MOST_SHAPE_DOUBT if scale_dof is None else scale_dof > _LEAST_SCALE_DOF
    if not is_known or (family.has_heavy_tails and _may_side_with_outliers(mode, shape)):
        return None
    if (found := _agreed(mode, priors, shape, scale_dof)) is None:
        return None
    site, conditionals, nodes, bend = found
    target, is_gentle = nodes.target, site.at(likelihood.sample).greatest_bend < _SOME_BEND
    others = starting_centres(Restricted.at(target.sums, target.penalty, target.dof, mode.log_lam), target)[1:]
    if others or not is_gentle:
        nodes = integrated(target, [conditionals, *map(target.settled, others)], layout, importance=1)
    if not nodes.is_accurate:
        return None
    if bend > _SOME_BEND:
        nodes = nodes.shifted(layout, *_remainders(likelihood, site, nodes))
    guess = _guess_from(nodes, shape, family).knowing(likelihood)
    at_rows = site if is_gentle else guess
    is_mild, skew = (True, None) if bend < _SLIGHT else _skew(likelihood, at_rows, guess.covariance, nodes)
    if not is_mild:
        return None
    if skew is not None:
        # To second order, skewness adds half the square of the cumulants to the covariance.
        flat = np.linalg.qr(skew.cumulants.reshape(len(skew.cumulants), -1).T, "r")
        added = nodes.within.products(flat @ skew.loadings).scaled(0.5)
        if skew.levels is not None:
            added = added._replace(blocks=added.blocks + skew.levels.blocks)
        nodes = replace(nodes, within=nodes.within.plus(added))
    slopes = None
    if len(shapes) and family.shapes[-1].is_coupled:
        slopes = -shapes.var() * likelihood.summed(partial(_gradient_by_shape, guess))
        factor = guess.covariance.factor_of_inverse()
        moves = factor.solve(slopes)
        # Of the shape's variance, the coefficients explain this share.
        if not (share := slopes @ moves / shapes.var()) < _MOST_COUPLING:
            return None
        added = nodes.within.products(moves[None]).scaled(1 / (shapes.var() * (1 - share)))
        nodes = replace(nodes, within=nodes.within.plus(added))
        # Only the dense coefficients are always drawn.
        slopes = factor.lower @ (factor.lower.T @ moves[: len(factor.lower)])
    return SkewedMixture(
        parts=(nodes.pooled(),),
        shares=np.ones(1),
        dof=target.dof or math.inf,
        plug_in=False,
        count=count,
        seed=seed,
        known_shape=np.append(guess.shape[:-1], np.median(shapes)) if len(shapes) else guess.shape,
        skew=skew,
        shape_quantiles=shapes,
        shape_slopes=slopes,
    )


def _agreed(
    mode: LaplaceMode, priors: Sequence[Prior], shape: Array, scale_dof: float | None
) -> tuple[NormalGuess, Conditionals, WeightedNodes, float] | None:
    """A guess that the posterior under its own quadratic bears out; that posterior; and the rows' greatest bend.

    A round whose rows hardly bend is likely to be the last, and takes all its nodes. With `scale_dof`, σ has a
    posterior of its own, on those degrees of freedom.
    """
    model, sample = mode.model, mode.likelihood.sample
    guess = NormalGuess(mode.coefficients, mode.inverse.scaled(model.family.dispersion(shape)), shape)
    target, guess = lam_posterior(model, priors, mode.log_lam), guess.knowing(mode.likelihood)
    centre, before = mode.log_lam[target.free], guess.at(sample)
    for _ in range(_MOST_ROUNDS):
        target = _expected_target(target, mode.likelihood, guess)
        target = target if scale_dof is None else _with_known_scale(target, model, shape, scale_dof)
        if not np.isfinite(target.sums.cross).all():
            break
        if not math.isfinite((conditionals := target.settled(centre)).log_evidence):
            break
        nodes = integrated(target, [conditionals], model.layout, 1 if before.greatest_bend < _SOME_BEND else 1 / 16)
        improved = _guess_from(nodes, shape, model.family).knowing(mode.likelihood)
        centre, watched = conditionals.medians, before.watched
        after = improved.at(sample if isinstance(watched, slice) else sample.rows(watched))
        if not (bend := (bends := after.bends()).max()) < _MOST_BEND:
            break
        moves = np.maximum(abs(after.eta - before.eta[..., watched]), abs(after.sd - before.sd[..., watched]))
        if (moves <= np.clip(_NEXT_MOVE / (bends + 1e-9), _SETTLED, 1) * after.sd).all():
            return guess, conditionals, nodes, bend
        guess, before = improved, after if isinstance(watched, slice) else improved.at(sample)
    return None


def _expected_target(target: LamPosterior, likelihood: Likelihood, guess: NormalGuess) -> LamPosterior:
    """A dispersion is integrated out as a Gaussian's is, on degrees of freedom that match its likelihood's slope."""
    sums, dof = Sums(*likelihood.summed(guess.sums), guess.mean), None
    if likelihood.family.has_dispersion:
        slope = likelihood.summed(partial(_normaliser_slope, guess.shape))
        dof = max(slope - target.penalty.unpenalized.sum(), 3.0)
    return replace(target, sums=sums, dof=dof)


def _may_side_with_outliers(mode: LaplaceMode, shape: Array) -> bool:
    """Whether far rows hold so much of the information in some direction that the posterior may have a mode at them."""
    rows = mode.likelihood.sample
    is_far = rows.weights * (rows.y - mode.eta) ** 2 > 4 * np.exp(2 * shape[0] + shape[1])
    corner, _, blocks = mode.factor.congruence(rows.design.gram(is_far * mode.working_weights))
    return any(np.linalg.eigvalsh(part).max() > _MOST_OUTLYING for part in (corner, blocks) if part is not None)


def _with_known_scale(target: LamPosterior, model: Model, shape: Array, dof: float) -> LamPosterior:
    """Under heavy tails no sum of squares gives σ. So the quadratic is raised until it has σ's own posterior."""
    family, sums = model.family, target.sums._replace(total=0.0)
    if sums.gram.blocks is None:
        expected = model.sums.gram.scaled(family.working_weights(np.zeros(1), 1.0, shape).item())
        sums = sums._replace(gram=floored(sums.gram, expected))
    total = dof * family.dispersion(shape) - sums.penalized(target.penalty.at(target.held))[2]
    return replace(target, sums=sums._replace(total=total), dof=dof)


def _remainders(likelihood: Likelihood, site: NormalGuess, nodes: WeightedNodes) -> tuple[Array, Array]:
    """What each node adds to the `cross` and `total` of the sums at `site`, when it takes its own expectations.

    A node with a small λ leaves η vaguer than the others do, and its mean lies further from the mode.
    """
    (losses, changes), sums = likelihood.summed(partial(site.at_nodes, nodes.pooled())), nodes.target.sums
    size, steps = likelihood.family.dispersion(site.shape), nodes.means - site.mean
    cross = sums.gram.times(steps) - size * changes
    total = 2 * size * losses - sums.at(nodes.means) + 2 * np.vecdot(cross, steps)
    return cross, total - nodes.weights @ total


def _normaliser_slope(shape: Array, rows: Observations) -> float:
    return float(Differenced(lambda first: rows.normaliser(np.append(first, shape[1:])), shape[:1]).gradient()[0])


def _gradient_by_shape(guess: NormalGuess, rows: Observations) -> Array:
    """The change in the loss's gradient with the last shape."""
    eta, step = rows.predictor(guess.mean), STEP * np.eye(len(guess.shape))[-1]
    above, below = (rows.loss(eta, guess.shape + sign * step, 1)[1] for sign in (1, -1))
    return rows.design.transpose_times(above - below) / (2 * STEP)


def _guess_from(nodes: WeightedNodes, shape: Array, family: Family) -> NormalGuess:
    mean = nodes.weights @ nodes.means
    if family.has_dispersion and not family.has_heavy_tails:
        shape = np.append(np.log(nodes.weights @ nodes.dispersions) / 2, shape[1:])
    return NormalGuess(mean, total_covariance(nodes.within, nodes.means - mean, nodes.weights), shape)


def _shape_quantiles(family: Family, found: StandIn) -> Array:
    """Even quantiles of the posterior of a family's last shape, given the coefficients."""
    last = family.shapes[-1]
    grid = grid_around(found.mode[-1], found.spread(-1), last.low, last.high)
    log_density = found.log_marginal(len(found.mode) - 1, grid) + last.log_prior(grid)
    return quantiles(grid, np.exp(log_density - log_density.max()), (np.arange(255) + 0.5) / 255)


def _doubt(mode: LaplaceMode, shapes: Array) -> float:
    """The posterior sd of the log of the rows' total information, as the last shape varies."""
    if not len(shapes):
        return 0.0
    rows, ends = mode.likelihood.sample, np.quantile(shapes, [0.16, 0.84])
    low, high = (rows.working_weights(mode.eta, np.append(mode.shape[:-1], end)).sum() for end in ends)
    return abs(math.log(high / low)) / 2 * (1 + rows.family.shapes[-1].levels_off)


def _skew(
    likelihood: Likelihood, guess: NormalGuess, covariance: Arrow, nodes: WeightedNodes
) -> tuple[bool, Skew | None]:
    """Whether the skewness is mild enough, and the skewness if it is more than slight. The rows are as at the `guess`.

    The third cumulant of any linear function is −Σ ℓ‴ c³, where c is its covariance with a row's η. That is found in
    full at a few rows, and is kept for the coordinates about which the data say most.
    """
    sample, factor = guess.at(likelihood.sample), covariance.factor_of_inverse()
    probes, bend = sample.probes(), sample.higher[0].max()
    cubed_sd = np.concatenate([one.quadratic(covariance) for one in probes]) ** 1.5 + 1e-300

    def summed(work: Callable[..., Array], argument: Any) -> Array:
        return likelihood.summed(partial(_at_guess, work, argument, guess))

    matrices = [one.transposed_matrix().T for one in probes]
    vectors = np.vstack([np.pad(one, ((0, 0), (0, len(guess.mean) - one.shape[1]))) for one in matrices])
    exact = summed(_cubes, factor.solve(vectors)) / cubed_sd
    if not _SLIGHT < abs(exact).max() < _MOST_SECOND_ORDER / bend:
        return bool(abs(exact).max() <= _SLIGHT), None
    root = factor.colour(np.eye(len(factor.lower) - probes[0].crossed, len(guess.mean)))
    shares, vectors = np.linalg.eigh(root @ nodes.target.sums.gram.times(root).T / (nodes.weights @ nodes.dispersions))
    vectors = vectors[:, shares > min(0.02, shares[-1] / 2)][:, -_MOST_COORDINATES:].T
    levels = None if factor.coupling is None else LevelSkew(summed(_level_cumulants, factor), factor)
    duals = vectors @ factor.lower.T[: len(root)]
    skew = Skew(summed(_cumulants, vectors @ root), vectors @ root, duals, levels)
    missed = abs(np.concatenate([skew.third(one) for one in probes]) / cubed_sd - exact).max()
    return bool(missed < _MOST_MISSED), skew


def _at_guess(work: Callable[..., Array], argument: Any, guess: NormalGuess, rows: Observations) -> Array:
    return work(argument, guess.at(rows))


def _cubes(vectors: Array, rows: RowNormals) -> Array:
    """−Σ ℓ‴ (xᵀv)³ for each of the `vectors`."""
    total = np.zeros(len(vectors))
    for values, third in rows.pieces(vectors):
        if third.ndim == 1:
            total -= (values * values * values) @ third
        else:
            by_row = values.T
            twice = (third.reshape(-1, len(third), len(by_row)).transpose(2, 0, 1) @ by_row).reshape(
                len(by_row), len(third), *by_row.shape[1:]
            )
            total -= np.einsum("nkja,nka,nja->a", twice, by_row, by_row)
    return total


def _level_cumulants(factor: Factor, rows: RowNormals) -> Array:
    """−Σ ℓ‴ u ⊗ u ⊗ u within each level, where u has a row's entries in that level's standard coordinates."""
    design, third, (levels, each, _) = rows.rows.design, rows.higher[1], factor.block_root.shape
    design, third = (design, third) if third.ndim == 1 else (design.first, third[0, 0, 0])
    total = np.zeros((levels, each, each, each))
    for some in chunks(design.n, each * each, least=levels):
        level = design.level[some]
        own = level_loadings(factor, level, design.values[some])
        for at, column in enumerate(own.T):
            total[:, at] -= sum_by(level, (own * (column * third[some])[:, None])[..., None] * own[:, None], levels)
    return total


def _cumulants(loadings: Array, rows: RowNormals) -> Array:
    """−Σ ℓ‴ u ⊗ u ⊗ u, where u = loadings @ x. Only one corner of it is summed, since it is symmetric."""
    total = np.zeros((len(loadings),) * 3)
    for values, third in rows.pieces(loadings):
        flat = values.reshape(len(values), -1)
        for at, row in enumerate(values):
            if third.ndim == 1:
                pulled = values[at:] * (row * third)
            else:
                pulled = np.einsum("akn,kjn->ajn", values[at:], np.einsum("kjmn,mn->kjn", third, row))
            total[at, at:, at:] -= pulled.reshape(len(pulled), -1) @ flat[at:].T
    return total[tuple(np.sort(np.indices(total.shape), 0))]
