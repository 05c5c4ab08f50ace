"""The posterior outside least squares, by nodes over λ on the quadratic that the likelihood is expected to be.

Each row's slope and curvature are averaged over the posterior of its η, which is then found again, until the two agree.
That gives the posterior mean where the mode's quadratic gives the mode. The third derivatives then give the skewness,
and the check: a posterior that is too skewed is left to the sampler.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.newton import Differenced
from bayes_smooth.algebra.quadrature import gauss_hermite
from bayes_smooth.core.arrays import Array, chunks, sum_by
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.posterior.conditionals import Conditionals, LamPosterior
from bayes_smooth.posterior.pooled import PooledNodes
from bayes_smooth.posterior.priors import Prior, quantiles
from bayes_smooth.posterior.sampling.shapes import stand_in
from bayes_smooth.posterior.sampling.transport import grid_around
from bayes_smooth.posterior.several_lam import integrated, lam_posterior, starting_centres
from bayes_smooth.posterior.skewed import LevelSkew, Skew, SkewedMixture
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
_MOST_COORDINATES, _PROBES = 32, 12
# The nodes take the rows' information as known, so the posterior sd of its log must be less than this.
_MOST_SHAPE_DOUBT = 0.1


@dataclass(frozen=True)
class NormalGuess:
    """A normal law for the coefficients, and the logs of the family's shapes."""

    mean: Array
    covariance: Arrow
    shape: Array
    _known: list[tuple[Observations, tuple[Array, Array]]] = field(default_factory=list, init=False)

    def of_eta(self, rows: Observations) -> tuple[Array, Array]:
        """The mean and sd at each row."""
        if (known := next((found for own, found in self._known if own is rows), None)) is not None:
            return known
        return rows.predictor(self.mean), np.sqrt(np.maximum(rows.design.quadratic(self.covariance), 0))

    def knowing(self, rows: Observations) -> "NormalGuess":
        """The same guess, which works out `of_eta` for these rows only once."""
        guess = replace(self)
        guess._known.append((rows, self.of_eta(rows)))
        return guess

    def expected(self, rows: Observations, order: int) -> tuple[list[Array], Array]:
        """The means of each row's loss and of its first `order` derivatives; and the sd of its η."""
        (eta, sd), (nodes, weights) = self.of_eta(rows), gauss_hermite(5)

        def averaged(some: slice) -> list[Array]:
            drawn = eta[some] + nodes[:, None] * sd[some]
            return [
                weights @ one for one in rows.family.loss(rows.y[some], drawn, rows.weights[some], self.shape, order)
            ]

        return rows.rowwise(averaged, order + 1), sd

    def sums(self, rows: Observations) -> tuple[Arrow, Array, float]:
        """The quadratic with the expected value, slope and curvature of twice the loss times the dispersion."""
        (loss, slope, curvature), sd = self.expected(rows, 2)
        size = rows.family.dispersion(self.shape)
        total = size * (2 * loss.sum() - curvature @ sd**2) if rows.family.has_dispersion else 0.0
        return rows.design.gram(size * curvature), rows.design.transpose_times(-size * slope), total


@np.errstate(all="ignore")
def over_expected_nodes(mode: LaplaceMode, priors: Sequence[Prior], count: int, seed: int) -> SkewedMixture | None:
    """None if a check fails. Heavy tails can give a posterior several modes, and separation gives it a wall."""
    layout, likelihood, family = mode.model.layout, mode.likelihood, mode.model.family
    if family.has_heavy_tails or len(family.shapes) > 1 or mode.separated or mode.is_softened:
        return None
    # With so few rows the quadratic can promise less than no deviance, which would send σ to zero.
    if family.has_dispersion and likelihood.n < 2 * len(mode.coefficients):
        return None
    shapes = _shape_quantiles(mode) if family.shapes and not family.has_dispersion else np.zeros(0)
    # A count's variance is linear in 1 / θ.
    shape = -np.log(np.exp(-shapes).mean(keepdims=True)) if len(shapes) else mode.shape
    if not _doubt(mode, shapes) < _MOST_SHAPE_DOUBT or (found := _agreed(mode, priors, shape)) is None:
        return None
    site, target, conditionals, bend = found
    others = starting_centres(Restricted.at(target.sums, target.penalty, target.dof, mode.log_lam), target)[1:]
    nodes = integrated(target, [conditionals, *map(target.settled, others)], layout, importance=1)
    if not nodes.is_accurate:
        return None
    if bend > _SOME_BEND:
        nodes = nodes.shifted(layout, *likelihood.summed(partial(_remainders, site, nodes.pooled())))
    guess = _guess_from(nodes, shape)
    is_mild, skew = (True, None) if bend < _SLIGHT else _skew(likelihood, guess, nodes)
    if not is_mild:
        return None
    if skew is not None:
        # To second order, skewness adds half the square of the cumulants to the covariance.
        flat = np.linalg.qr(skew.cumulants.reshape(len(skew.cumulants), -1).T, "r")
        added = nodes.within.products(flat @ skew.loadings).scaled(0.5)
        if skew.levels is not None:
            added = added._replace(blocks=added.blocks + skew.levels.blocks)
        nodes = replace(nodes, within=nodes.within.plus(added))
    return SkewedMixture(
        parts=(nodes.pooled(),),
        shares=np.ones(1),
        dof=target.dof or math.inf,
        plug_in=False,
        count=count,
        seed=seed,
        known_shape=np.median(shapes, keepdims=True) if len(shapes) else guess.shape,
        skew=skew,
        shape_quantiles=shapes,
    )


def _agreed(
    mode: LaplaceMode, priors: Sequence[Prior], shape: Array
) -> tuple[NormalGuess, LamPosterior, Conditionals, float] | None:
    """A guess that the posterior under its own quadratic bears out; that posterior; and the rows' greatest bend."""
    model, sample = mode.model, mode.likelihood.sample
    guess = NormalGuess(mode.coefficients, mode.inverse.scaled(model.family.dispersion(shape)), shape)
    # Partitions are sent the guess, which must not take the sample's rows along.
    known = (lambda one: one) if mode.likelihood.partitioned else (lambda one: one.knowing(sample))
    target, guess = lam_posterior(model, priors, mode.log_lam), known(guess)
    centre, before = mode.log_lam[target.free], guess.of_eta(sample)
    for _ in range(_MOST_ROUNDS):
        target = _expected_target(target, mode.likelihood, guess)
        if not np.isfinite(target.sums.cross).all():
            break
        conditionals = target.settled(centre)
        improved = known(_guess_from(integrated(target, [conditionals], model.layout, importance=1 / 16), shape))
        centre, after = conditionals.medians, improved.of_eta(sample)
        if not (bend := (bends := _bends(sample.loss(after[0], shape, 4), after[1])).max()) < _MOST_BEND:
            break
        if (abs(np.subtract(after, before)) <= np.clip(_NEXT_MOVE / (bends + 1e-9), _SETTLED, 1) * after[1]).all():
            return guess, target, conditionals, bend
        guess, before = improved, after
    return None


def _bends(derivatives: list[Array], sd: Array) -> Array:
    """The change in the log of each row's curvature over one sd of its η, by the third derivative or the fourth."""
    third, fourth = np.abs(derivatives[3:]) / np.maximum(derivatives[2], 1e-300)
    return np.maximum(third, np.sqrt(fourth)) * sd


def _expected_target(target: LamPosterior, likelihood: Likelihood, guess: NormalGuess) -> LamPosterior:
    """A dispersion is integrated out as a Gaussian's is, on degrees of freedom that match its likelihood's slope."""
    sums, dof = Sums(*likelihood.summed(guess.sums), guess.mean), None
    if likelihood.family.has_dispersion:
        slope = likelihood.summed(partial(_normaliser_slope, guess.shape))
        dof = max(slope - target.penalty.unpenalized.sum(), 3.0)
    return replace(target, sums=sums, dof=dof)


def _remainders(site: NormalGuess, nodes: PooledNodes, rows: Observations) -> tuple[Array, Array]:
    """What each node adds to the `cross` and `total` of the sums at `site`, when it takes its own expectations.

    A node with a small λ leaves η vaguer than the others do, and its mean lies further from the mode.
    """
    (_, slope, curvature), family, (places, weights) = site.expected(rows, 2)[0], rows.family, gauss_hermite(3)
    cross, total = np.zeros(nodes.means.shape), np.zeros(len(nodes.means))
    for some in chunks(rows.n, 3 * len(total)):
        own = rows.rows(some)
        centres, variances = nodes.moments(own.design.dense())
        variances, steps = variances * nodes.scales[:, None] ** 2, centres - own.design.times(site.mean)
        eta = centres + own.offset + places[:, None, None] * np.sqrt(variances)
        losses, slopes = (np.tensordot(weights, one, 1) for one in family.loss(own.y, eta, own.weights, site.shape, 1))
        total += losses.sum(1) - steps @ slope[some] - (steps * steps + variances) @ curvature[some] / 2
        cross -= own.design.transpose_times(slopes - slope[some] - curvature[some] * steps)
    total += np.vecdot(cross, nodes.means - site.mean)
    size = family.dispersion(site.shape)
    return size * cross, 2 * size * (total - nodes.weights @ total)


def _normaliser_slope(shape: Array, rows: Observations) -> float:
    return float(Differenced(rows.normaliser, shape).gradient()[0])


def _guess_from(nodes: WeightedNodes, shape: Array) -> NormalGuess:
    mean = nodes.weights @ nodes.means
    between = nodes.within.products((nodes.means - mean) * np.sqrt(nodes.weights)[:, None])
    shape = shape if nodes.target.dof is None else np.log([nodes.weights @ nodes.dispersions]) / 2
    return NormalGuess(mean, nodes.within.plus(between), shape)


def _shape_quantiles(mode: LaplaceMode) -> Array:
    """Even quantiles of the posterior of the log of a family's one shape."""
    family, found = mode.model.family, stand_in(mode.likelihood, mode.coefficients, mode.shape, mode.edf)
    grid = grid_around(found.mode[0], min(found.variances[0] ** 0.5, 1), family.shapes[0].low, family.shapes[0].high)
    log_density = found.log_marginal(0, grid) + family.log_shape_prior(grid[None])
    return quantiles(grid, np.exp(log_density - log_density.max()), (np.arange(255) + 0.5) / 255)


def _doubt(mode: LaplaceMode, shapes: Array) -> float:
    """The posterior sd of the log of the rows' total information, as the shape varies."""
    if not len(shapes):
        return 0.0
    rows, ends = mode.likelihood.sample, np.quantile(shapes, [[0.16], [0.84]])
    low, high = (rows.family.working_weights(mode.eta, rows.weights, end).sum() for end in ends)
    return abs(math.log(high / low)) / 2


def _skew(likelihood: Likelihood, guess: NormalGuess, nodes: WeightedNodes) -> tuple[bool, Skew | None]:
    """Whether the skewness is mild enough, and the skewness if it is more than slight.

    The third cumulant of any linear function is −Σ ℓ‴ c³, where c is its covariance with a row's η. That is found in
    full at a few rows, and is kept for the coordinates about which the data say most.
    """
    derivatives, sd = guess.expected(sample := likelihood.sample, 4)
    bends, third = _bends(derivatives, sd), derivatives[3]
    places = np.append(np.linspace(0, sample.n - 1, _PROBES), sample.n - 1.5 ** np.arange(_PROBES)).astype(int)
    probes, factor = sample.design.rows(bends.argsort()[places.clip(0)]).dense(), guess.covariance.factor_of_inverse()
    cubed_sd = probes.quadratic(guess.covariance) ** 1.5 + 1e-300

    def summed(work: partial) -> Array:
        return (
            work(sample, third)
            if likelihood.partitioned is None
            else likelihood.summed(partial(_with_third, guess, work))
        )

    exact = summed(partial(_cubes, factor.solve(probes.transposed_matrix().T))) / cubed_sd
    if not _SLIGHT < abs(exact).max() < _MOST_SECOND_ORDER / bends.max():
        return bool(abs(exact).max() <= _SLIGHT), None
    root = factor.colour(np.eye(len(factor.lower) - sample.design.crossed, len(guess.mean)))
    shares, vectors = np.linalg.eigh(root @ nodes.target.sums.gram.times(root).T / (nodes.weights @ nodes.dispersions))
    vectors = vectors[:, shares > min(0.02, shares[-1] / 2)][:, -_MOST_COORDINATES:].T
    levels = None if factor.coupling is None else LevelSkew(summed(partial(_level_cumulants, factor)), factor)
    duals = vectors @ factor.lower.T[: len(root)]
    skew = Skew(summed(partial(_cumulants, vectors @ root)), vectors @ root, duals, levels)
    missed = abs(skew.third(probes) / cubed_sd - exact).max()
    return bool(missed < _MOST_MISSED), skew


def _with_third(guess: NormalGuess, work: partial, rows: Observations) -> Array:
    return work(rows, guess.expected(rows, 3)[0][3])


def _cubes(vectors: Array, rows: Observations, third: Array) -> Array:
    """−Σ ℓ‴ (xᵀv)³ for each of the `vectors`."""
    total = np.zeros(len(vectors))
    for some in chunks(rows.n, len(vectors)):
        values = rows.design.rows(some).times(vectors)
        total -= (values * values * values) @ third[some]
    return total


def _level_cumulants(factor: Factor, rows: Observations, third: Array) -> Array:
    """−Σ ℓ‴ u ⊗ u ⊗ u within each level, where u has a row's entries in that level's standard coordinates."""
    design, (levels, each, _) = rows.design, factor.block_root.shape
    total = np.zeros((levels, each, each, each))
    for some in chunks(rows.n, each * each, least=levels):
        level = design.level[some]
        own = np.einsum("nqr,nr->nq", factor.block_root[level], design.values[some])
        for at, column in enumerate(own.T):
            total[:, at] -= sum_by(level, (own * (column * third[some])[:, None])[..., None] * own[:, None], levels)
    return total


def _cumulants(loadings: Array, rows: Observations, third: Array) -> Array:
    """−Σ ℓ‴ u ⊗ u ⊗ u, where u = loadings @ x. Only one corner of it is summed, since it is symmetric."""
    total = np.zeros((len(loadings),) * 3)
    for some in chunks(rows.n, len(loadings)):
        values = np.ascontiguousarray(rows.design.rows(some).times(loadings))
        for at, row in enumerate(values):
            total[at, at:, at:] -= (values[at:] * (row * third[some])) @ values[at:].T
    return total[tuple(np.sort(np.indices(total.shape), 0))]
