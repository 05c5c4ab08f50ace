"""The same posterior by NumPyro's No-U-Turn sampler.

The coefficients are written as mean(λ) + σ K(λ)⁻ᵀz, where K is the factor of the penalized Hessian and z is standard
normal under the quadratic. That is centred where the data are strong and non-centred where they are weak, so no
funnel is left for a trajectory to diverge in.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, run, special, using_backend
from bayes_smooth.core.forks import jax_access
from bayes_smooth.core.progress import Task, working
from bayes_smooth.families import Family
from bayes_smooth.modes.restricted import misfit
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.sampling.chain import Target, condition, remainder
from bayes_smooth.posterior.sampling.convergence import Convergence
from bayes_smooth.posterior.sampling.problem import Problem, problem_for
from bayes_smooth.posterior.sampling.start import Start, first_draws
from bayes_smooth.posterior.sampling.transport import CELLS, REACH, Guess

_WARM_UP, _SEGMENT, _MOST_THINNING = 500, 125, 8


class Ranges(NamedTuple):
    """Each free coordinate lies between `low` and `high`, and `log_priors` tabulates its prior at even steps there.

    The logit of its place in that range has about this `centre` and `spread` in the posterior.
    """

    low: Array
    high: Array
    centre: Array
    spread: Array
    log_priors: Array


def sample(start: Start, count: int, seed: int, chains: int) -> tuple[DrawTable, Convergence]:
    """`count` draws. The run is repeated with smaller steps if it diverges, and for longer if it has not mixed."""
    jax_access.require("NUTS", 'use method="bayes", which gives the same posterior')
    problem, rng = problem_for(start, exact=True), np.random.default_rng(seed)
    length, thinning, acceptance = -(-count // chains), 1, 0.9
    with working("Sampling", "draws") as progress:
        while True:
            progress.total += chains * (_WARM_UP + length * thinning)
            runs = [_chain(problem, length * thinning, acceptance, rng, progress) for _ in range(chains)]
            coefficients, positions, log_sigma, diverged = (
                np.concatenate(column) for column in zip(*runs, strict=True)
            )
            kept = slice(thinning - 1, None, thinning)
            draws = start.draws(coefficients[kept], positions[kept], log_sigma[kept])
            verdict = start.monitor.judge(draws, chains, "NUTS")
            if diverged.any() and acceptance < 0.995:
                acceptance = 1 - (1 - acceptance) / 5
            elif verdict.trouble and thinning < _MOST_THINNING:
                thinning *= 2
            else:
                trouble = verdict.trouble or (f"{diverged.sum()} trajectories diverged" if diverged.any() else "")
                return first_draws(draws, count), replace(verdict, draws=count, trouble=trouble)


def _ranges(guess: Guess) -> Ranges:
    grids = np.array([np.linspace(one.grid[0], one.grid[-1], 8001) for one in guess.marginals]).reshape(-1, 8001)
    log_priors = np.reshape(
        [one.log_prior(grid) for one, grid in zip(guess.marginals, grids, strict=True)], grids.shape
    )
    low, high = grids[:, 0], grids[:, -1]
    # The guess's quantiles at the normal scores zero and one.
    quantiles = guess.transport.values.reshape(len(grids), CELLS + 1)[
        :, [CELLS // 2, round(CELLS * (1 + 1 / REACH) / 2)]
    ]
    centre, upper = special(low).logit((quantiles.T - low) / (high - low))
    return Ranges(low=low, high=high, centre=centre, spread=upper - centre, log_priors=log_priors)


@using_backend("jax")
def _chain(problem: Problem, length: int, acceptance: float, rng: np.random.Generator, progress: Task) -> list[Array]:
    """One chain after its warm-up: the coefficients, the positions, log σ, and which trajectories diverged."""
    ranges = _ranges(problem.guess)
    initial = {"hyper": rng.uniform(-1, 1, len(ranges.low)), "z": rng.uniform(-0.1, 0.1, len(problem.start.sums.cross))}
    if problem.start.family.is_least_squares:
        initial["noise"] = rng.uniform(-1, 1, ())
    arguments, options = (problem.target, ranges, np.float64(acceptance)), {"family": problem.start.family}
    state = run(_begin, *arguments, initial, rng.integers(2**31, size=2, dtype=np.uint32), **options)
    parts = []
    for _ in range(math.ceil((_WARM_UP + length) / _SEGMENT)):
        state, output = run(_advance, *arguments, state, **options)
        parts.append(output)
        progress.done += _SEGMENT
    return [np.concatenate(column)[_WARM_UP : _WARM_UP + length] for column in zip(*parts, strict=True)]


def _potential(target: Target, ranges: Ranges, family: Family, point: dict[str, Any]) -> tuple[Any, Any]:
    """Minus the log posterior, and the coefficients, position and log σ that `point` stands for.

    Its parts are standardised: "hyper" for each log λ and shape, "noise" for log σ, and "z" for the coefficients. This
    is a plain function because NumPyro's handlers are global: a user's model, in any thread, would catch our sites.
    """
    import jax

    low, high, centre, spread, log_priors = ranges
    xp = namespace(low)
    logit = centre + spread * point["hyper"]
    share = jax.nn.sigmoid(logit)
    log_prior = jax.vmap(xp.interp, (0, None, 0))(share, xp.linspace(0, 1, log_priors.shape[1]), log_priors)
    log_prior += jax.nn.log_sigmoid(logit) + jax.nn.log_sigmoid(-logit)
    position = target.transport.fixed + (low + (high - low) * share) @ target.transport.placing
    factor, whitened, rss, log_likelihood = condition(target, family, position)
    log_sigma = xp.zeros(())
    if target.dof is not None:
        log_sigma = xp.log(rss / target.dof) / 2 + point["noise"] / xp.sqrt(2 * target.dof)
        log_likelihood += misfit(rss, target.dof) - target.dof * log_sigma - rss * xp.exp(-2 * log_sigma) / 2
    z = point["z"]
    coefficients = target.sums.centre + factor.colour(whitened + xp.exp(log_sigma) * z)
    if target.rows is not None:
        log_likelihood += remainder(target, family, position, coefficients)[0]
    return z @ z / 2 - log_prior.sum() - log_likelihood, (coefficients, position, log_sigma)


def _kernel(target: Target, ranges: Ranges, acceptance: Any, family: Family, initial: Any, key: Any) -> tuple[Any, Any]:
    """NumPyro's functional interface, so that the whole run compiles once and is safe to call from threads."""
    from numpyro.infer.hmc import hmc

    begin, step = hmc(lambda point: _potential(target, ranges, family, point)[0], algo="NUTS")
    return begin(initial, _WARM_UP, target_accept_prob=acceptance, trajectory_length=None, rng_key=key), step


def _begin(target: Target, ranges: Ranges, acceptance: Any, initial: Any, key: Any, family: Family) -> Any:
    return _kernel(target, ranges, acceptance, family, initial, key)[0]


def _advance(target: Target, ranges: Ranges, acceptance: Any, state: Any, family: Family) -> Any:
    import jax

    step = _kernel(target, ranges, acceptance, family, state.z, state.rng_key)[1]

    def iterate(state: Any, _: None) -> tuple[Any, Any]:
        state = step(state)
        return state, (*_potential(target, ranges, family, state.z)[1], state.diverging)

    return jax.lax.scan(iterate, state, length=_SEGMENT)
