"""The posterior of a least-squares model with several λ, by weighted nodes and with no Markov chain.

The nodes fill a guess at the posterior of log λ evenly. At each the coefficients and σ are integrated out exactly, and
its weight is the posterior density over the guessed one. How even the weights are is the check on the guess.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.lattice import even_points
from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.least_squares import RestrictedMode, restricted_mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted, is_shared
from bayes_smooth.posterior.conditionals import Conditionals, LamPosterior
from bayes_smooth.posterior.marginals import nodes_at
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.weighted import WeightedNodes, evaluated
from bayes_smooth.terms.layout import Layout

# The number of nodes in each try, and the number of guesses that are mixed for the later ones.
_COUNTS, _CENTRES = (64, 256, 1024), 8
# With so few λ, each of whose logs has its quartiles this close together, half as many are tried first.
_FEW, _NARROW = 3, 2.0
# The most variance that the weights may add to a mean over the nodes, as a share of the variance between them.
_MOST_NOISE = 0.012
# With more free λ than this, weights add more noise than they remove bias. The log weights may vary so much for each.
_MOST_WEIGHTED, _MOST_VARIANCE_EACH = 12, 0.1
# Rivals with less of the posterior than this are left out.
_LEAST_SHARE = 1e-4


def over_nodes(
    models: Sequence[Model],
    log_priors: Array,
    priors: Sequence[Prior],
    count: int,
    seed: int,
    serial: Array | None,
    start: RestrictedMode,
) -> Mixture | None:
    """The average over λ and over rival `models` for the noise, which share a layout and have these `log_priors`.

    It has a part for each rival that keeps some weight, labelled by its entry in `serial`. None means that a lone
    model's nodes failed their check. `start` is the REML fit of one of the models, or of one like them.
    """
    layout, is_alone = start.model.layout, len(models) == 1
    targets = [lam_posterior(_precise(model, start), priors, start.log_lam) for model in models]
    # `Restricted` has the determinant of the unpenalized columns already.
    offsets = log_priors + np.array([model.log_jacobian(restricted=False) for model in models])
    centres = starting_centres(start.point, targets[0])
    guesses = [[target.settled(centre) for centre in centres] for target in targets]
    rough = shares_of(offsets + [max(one.log_evidence for one in each) for each in guesses])
    kept = np.flatnonzero(rough > _LEAST_SHARE)
    # The rivals' errors partly cancel, and those of a slight one hardly count.
    found = [integrated(targets[at], guesses[at], layout, importance=rough[at]) for at in kept]
    if is_alone and not found[0].is_accurate:
        return None
    return Mixture(
        parts=tuple(nodes.pooled() for nodes in found),
        shares=shares_of(offsets[kept] + [nodes.log_evidence for nodes in found]),
        dof=float(start.model.residual_dof),
        plug_in=False,
        count=count,
        seed=seed,
        serial=None if serial is None else np.asarray(serial)[kept],
    )


def lam_posterior(model: Model, priors: Sequence[Prior], log_lam: Array) -> LamPosterior:
    """A λ that `lam` or `df` fixes stays as it is in `log_lam`."""
    free, (low, high) = np.flatnonzero([term.is_free for term in model.layout.owners]), model.log_lam_range
    return LamPosterior(model.sums, model.residual_dof, model.layout.penalty, priors, free, log_lam, low, high)


def _precise(model: Model, start: RestrictedMode) -> Model:
    """A fit so close that its sums lose their digits is summed again."""
    is_close = model.sums.is_cancelled(model.sums.at(start.coefficients))
    return restricted_mode(model).model if is_close and model is not start.model else model


def starting_centres(best: Restricted, target: LamPosterior) -> list[Array]:
    """The free log λ at REML's optimum, and wherever terms that explain the same thing have traded places."""
    found = [best]
    if 1 < len(target.free) <= _MOST_WEIGHTED and any(
        is_shared(best.sums.gram, best.penalty, at) for at in target.free
    ):
        low, high = target.whole(target.low[target.free]), target.whole(target.high[target.free])
        optima = best.optima(low, high, np.clip((high - 20) * ~target.penalty.is_tilt, low, high), 1e-3)[0]
        found = [point for point in optima[:4] if point.value < best.value + 6]
    return [point.position[target.free] for point in found]


def integrated(target: LamPosterior, guesses: list[Conditionals], layout: Layout, importance: float) -> WeightedNodes:
    """More nodes and a better guess, until the weights pass their check. Less `importance` than 1 relaxes it.

    If some node's λ is so small that its matrix cannot be factored, one node at the centre stands in, and fails.
    """
    try:
        return _refined(target, guesses, layout, importance)
    except np.linalg.LinAlgError:
        centre = guesses[0].medians[None]
        only = evaluated(target, centre, guesses[0].log_density(centre), layout, is_weighted=True)
        return replace(only, is_accurate=False)


def _refined(target: LamPosterior, guesses: list[Conditionals], layout: Layout, importance: float) -> WeightedNodes:
    if not len(target.free):
        return evaluated(target, np.zeros((1, 0)), np.zeros(1), layout, is_weighted=True)
    if len(target.free) > _MOST_WEIGHTED:
        return _unweighted(target, guesses[0], layout)
    best = max(one.log_evidence for one in guesses)
    guesses = [one for one in guesses if one.log_evidence >= best - 5]
    halvings = min(int(-math.log(importance, 4)) + _is_large(target), 3)
    is_easy = len(guesses) == 1 and len(target.free) <= _FEW and np.ptp(guesses[0].quartiles, 0).max() < _NARROW
    for count in (_COUNTS[0] // 2,) * int(is_easy and not halvings) + _COUNTS:
        nodes = _weighted(target, guesses, max(count >> halvings, len(guesses)), layout)
        if nodes.noise * importance < _MOST_NOISE:
            return nodes
        order = nodes.log_lam[:, 0].argsort()
        chosen = order[nodes_at(nodes.weights[order], (np.arange(_CENTRES) + 0.5) / _CENTRES)]
        guesses = [target.given(centre, target.grids_around(centre)) for centre in nodes.log_lam[chosen]]
    return replace(nodes, is_accurate=False)


def _is_large(target: LamPosterior) -> bool:
    """Whether a node costs so much that half as many are taken."""
    return len(target.sums.cross) * len(target.sums.gram.corner) > 100_000


def _weighted(target: LamPosterior, guesses: list[Conditionals], count: int, layout: Layout) -> WeightedNodes:
    """The guesses take turns, and are widened a little so that some nodes reach the tails."""
    dimensions = len(target.free)
    guesses = [one.tempered(1 - 0.5 * math.sqrt(min(count / _COUNTS[0], 1) / dimensions)) for one in guesses]
    points, log_lam, step = even_points(count, dimensions), np.empty((count, dimensions)), len(guesses)
    for at, guess in enumerate(guesses):
        log_lam[at::step] = guess.quantiles(points[at::step])
    log_guess = np.logaddexp.reduce([one.log_density(log_lam) for one in guesses]) - math.log(step)
    return evaluated(target, log_lam, log_guess, layout, is_weighted=True)


def _unweighted(target: LamPosterior, guess: Conditionals, layout: Layout) -> WeightedNodes:
    """Each λ takes every one of its quantiles once, so its own effect is integrated whatever the others do.

    The guess for each is first averaged over a few values of the others, as in mean-field variational Bayes.
    """
    dimensions = len(target.free)
    others = [target.given(centre, guess.grids) for centre in guess.quantiles(even_points(4, dimensions))]
    guess = replace(guess, log_densities=np.mean([one.log_densities for one in others], 0))
    log_lam = guess.quantiles(even_points(_COUNTS[0] >> _is_large(target), dimensions))
    nodes = evaluated(target, log_lam, guess.log_density(log_lam), layout, is_weighted=False)
    return replace(nodes, is_accurate=bool(nodes.log_ratios.var() < _MOST_VARIANCE_EACH * dimensions))
