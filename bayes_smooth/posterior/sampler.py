"""Runs the collapsed sampler: tunes it, then draws until the diagnostics pass."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, run
from bayes_smooth.posterior.chain import Noise, advance, state_at
from bayes_smooth.posterior.convergence import Convergence
from bayes_smooth.posterior.problem import Problem, problem_for
from bayes_smooth.posterior.start import Start
from bayes_smooth.posterior.types import CHAINS, Draws

# From this many rows, the quadratic alone may stand for the likelihood, if the variance of its log importance weights
# is below the limit. That is an effective share of exp(−variance).
_MANY_ROWS, _LOG_WEIGHT_VARIANCE = 2000, 0.1
_MOST_STEPS, _MOST_THINNING, _SMALL_WORK, _MOST_WORK = 96, 32, 2e6, 1e11


class Segment(NamedTuple):
    """Each has shape (iterations, chains, ...). `fresh` marks the proposals that kept nothing of the last position."""

    coefficients: Array
    positions: Array
    sigma: Array
    moved: Array
    accepted: Array
    fresh: Array

    def pooled(self, count: int) -> tuple[Array, Array]:
        """About `count` of the coefficients and positions, from after the chains have left their start."""
        settled = len(self.sigma) // 5
        every = max(1, (len(self.sigma) - settled) * CHAINS // count)
        return np.concatenate(self.coefficients[settled::every]), np.concatenate(self.positions[settled::every])

    @property
    def fresh_acceptance(self) -> float:
        return float(self.moved[self.fresh].mean())


class Chains:
    """The state of a run, which goes in short segments so that it can be tuned, watched and interrupted."""

    def __init__(self, problem: Problem, rng: np.random.Generator, backend: str, progress: Any) -> None:
        self.rng, self.backend, self.progress = rng, backend, progress
        self.steps, self.fresh_share = 3, 0.8
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        self.problem = problem
        normal = np.clip(self.rng.standard_normal((CHAINS, len(problem.guess.free))), -1.5, 1.5)
        with np.errstate(all="ignore"):
            self.state = state_at(
                problem.target, problem.start.family, normal, np.zeros((CHAINS, len(problem.start.sums.cross)))
            )

    @property
    def work(self) -> float:
        """Roughly, the multiplications for one draw."""
        target = self.problem.target
        width, size = len(target.sums.gram.corner), len(target.sums.cross)
        rows = 0 if target.rows is None else len(target.rows.y) * (2 * width + 100) * (self.steps + 1)
        return size * width**2 / 3 + rows + 1e5

    def segment(self) -> Segment:
        target, rng, (_, size) = self.problem.target, self.rng, self.state.z.shape
        is_long = target.rows is not None and target.rows.design.raw.size > 5e6
        shape = (25 if is_long else 125, CHAINS)
        each = (*shape, self.state.given.normal.shape[1])
        # Most proposals are independent. The rest renew about three coordinates, or nudge them all.
        kind = rng.uniform(size=(*shape, 1))
        some = rng.uniform(size=each) > min(0.5, 3 / max(each[2], 1))
        nudge = np.cos(0.8 * rng.uniform(size=(*shape, 1)) ** 2)
        keep = np.where(kind < self.fresh_share, 0, np.where(kind < (2 + self.fresh_share) / 3, some, nudge))
        # A quarter turn gives an independent draw. A few short ones free a chain from a steep part of the tail.
        angle = rng.uniform(1.3, 1.9, shape) * np.where(rng.uniform(size=shape) < 0.08, 0.25, 1)
        log_uniform = -rng.standard_exponential((shape[0], 2, CHAINS))
        chi_square = rng.chisquare(target.dof or 1, shape)
        noise = Noise(
            keep, rng.standard_normal(each), rng.standard_normal((*shape, size)), log_uniform, angle, chi_square
        )
        backend = self.backend if self.backend != "auto" else "numpy" if target.rows is None else "jax"
        family = self.problem.start.family
        with np.errstate(all="ignore"):
            self.state, output = run(backend, advance, target, self.state, noise, np.int64(self.steps), family=family)
        self.progress.update(math.prod(shape))
        return Segment(*output, kind[..., 0] < self.fresh_share)  # type: ignore[call-arg]

    def tune(self, segment: Segment) -> None:
        """Adapt to what a segment showed, until a new one shows nothing to mend."""
        has_remainder = self.problem.target.rows is not None
        refits, guesses = int(has_remainder), 2
        for _ in range(12):
            if has_remainder and (rate := segment.accepted.mean()) < 0.8 and self.steps < _MOST_STEPS:
                self.steps = min(_MOST_STEPS, math.ceil(self.steps * (1.3 if rate > 0.6 else 2)))
                if rate < 0.5 or not refits:
                    self.restart(self.problem)
                    segment = self.segment()
                    continue
            if refits:
                refits -= 1
                self.restart(self.problem.relinearised(*segment.pooled(200)))
            elif guesses and len(self.problem.guess.free) and segment.fresh_acceptance < 0.55:
                guesses -= 1
                self.restart(replace(self.problem, guess=self.problem.guess.learned_from(segment.pooled(1000)[1])))
            else:
                break
            self.fresh_share = min(0.8, max(0.15, 2 * segment.fresh_acceptance))
            segment = self.segment()
        self.fresh_share = min(0.95, max(0.15, 2 * segment.fresh_acceptance))

    def collect(self, length: int, thinning: int) -> Segment:
        """`length` iterations, each the last of `thinning`."""
        parts, done = [], 0
        while done < length * thinning:
            segment = self.segment()
            parts.append([part[(thinning - 1 - done) % thinning :: thinning].copy() for part in segment])
            done += len(segment.sigma)
        return Segment(*(np.concatenate(column)[:length] for column in zip(*parts, strict=True)))


def sample(start: Start, count: int, seed: int, backend: str) -> tuple[Draws, Convergence]:
    """`count` draws, thinned from a longer run if the diagnostics ask for one."""
    from tqdm import tqdm

    rng, length = np.random.default_rng(seed), -(-count // CHAINS)
    with tqdm(desc="Sampling", unit=" draws", disable=None, delay=2, leave=False) as progress:
        chains, name = _warmed_up(start, rng, backend, progress)
        # Successive draws of HMC are correlated. In a small model, skipping every other costs far less than compiling.
        thinning = 2 if chains.problem.target.rows is not None and chains.work < _SMALL_WORK else 1
        progress.total = progress.n + count * thinning
        kept = chains.collect(length, thinning)
        while True:
            coefficients, positions, sigma = (np.concatenate(part.swapaxes(0, 1)) for part in kept[:3])
            verdict = start.monitor.judge(start.draws(coefficients, positions, np.log(sigma)), CHAINS, name)
            if (
                not verdict.trouble
                or thinning >= _MOST_THINNING
                or (thinning > 2 and thinning * count * chains.work > _MOST_WORK)
            ):
                draws = start.draws(coefficients[:count], positions[:count], np.log(sigma[:count]))
                return draws, replace(verdict, draws=count)
            progress.total += count * thinning
            if thinning in (4, 16):
                chains.tune(kept)
            more, thinning = chains.collect(length, thinning), 2 * thinning
            kept = Segment(*(np.concatenate(pair)[1::2] for pair in zip(kept, more, strict=True)))


def _warmed_up(start: Start, rng: np.random.Generator, backend: str, progress: Any) -> tuple[Chains, str]:
    name = "Collapsed sampler" if start.likelihood is None else "Collapsed sampler with HMC"
    is_exact = start.likelihood is None or start.likelihood.n < _MANY_ROWS
    chains = Chains(problem_for(start, is_exact), rng, backend, progress)
    segment = chains.segment()
    # The mode's quadratic must pass easily. One that has been fitted to the draws gets a second, longer check.
    for checks, limit in () if is_exact else ((48, _LOG_WEIGHT_VARIANCE / 5), (128, _LOG_WEIGHT_VARIANCE)):
        variance = np.nan_to_num(chains.problem.log_weights(*segment.pooled(checks)), nan=-1e100, neginf=-1e100).var()
        if variance < limit:
            name = f"Laplace mixture (an approximation; importance check {math.exp(-variance):.1%} efficient)"
            break
        is_hopeful = limit < _LOG_WEIGHT_VARIANCE and variance < 20
        chains.restart(
            chains.problem.relinearised(*segment.pooled(200)) if is_hopeful else problem_for(chains.problem.start, True)
        )
        segment = chains.segment()
        if not is_hopeful:
            break
    chains.tune(segment)
    return chains, name
