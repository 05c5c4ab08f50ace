"""Runs the collapsed sampler: tunes it, then draws until the diagnostics pass."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, is_compiling, preferring_jax, run
from bayes_smooth.core.progress import Task, working
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.posterior.interface import CHAINS, DrawTable
from bayes_smooth.posterior.sampling.chain import Randomness, Record, advance
from bayes_smooth.posterior.sampling.convergence import Convergence
from bayes_smooth.posterior.sampling.problem import Problem, problem_for
from bayes_smooth.posterior.sampling.start import Start, first_draws

# With many rows, the quadratic alone may stand for the likelihood, if the variance of its log importance weights
# over so many draws is below the limit. That is an effective share of exp(−variance). The mode's quadratic must pass
# easily, and the more so on few draws. One that has been fitted to the draws gets a longer check.
_CHECKS = (((16, 0.004), (48, 0.02)), ((128, 0.1),))
_MOST_STEPS, _MOST_THINNING, _SMALL_WORK, _MOST_WORK = 96, 32, 2e6, 1e11
_STUCK = 0.1
# Chains with this R-hat are too far apart for the last and dearest doubling of the run to bring them together.
_FAR_APART = 1.5
_SEGMENT, _BATCH_ENTRIES = 125, 2**17


class Segment(NamedTuple):
    """A stretch of a run, in arrays of shape (lanes, iterations, ...).

    `moved` and `accepted` mark the proposals for the position and for z that were taken. `fresh` marks
    the proposals that kept nothing of the last position.
    """

    coefficients: Array
    positions: Array
    sigma: Array
    moved: Array
    accepted: Array
    fresh: Array

    def pooled(self, count: int) -> tuple[Array, Array]:
        """About `count` of the coefficients and positions, from after the chains have left their start."""
        settled = self.sigma.shape[1] // 5
        chosen = np.s_[:, settled :: max(1, self.sigma[:, settled:].size // count)]
        return _flat(self.coefficients[chosen]), _flat(self.positions[chosen])

    @property
    def fresh_acceptance(self) -> float:
        return float(self.moved[self.fresh].mean())


class Chains:
    """The state of a run, which goes in short segments so that it can be tuned, watched and interrupted.

    A warmed-up chain forks into lanes, which advance as one batch and are then laid end to end. Lanes that share a
    start and do not mix leave their chain apart from the others, so R-hat still shows it (Margossian et al. 2024).
    """

    def __init__(self, problem: Problem, rng: np.random.Generator, progress: Task) -> None:
        self.rng, self.progress = rng, progress
        self.steps, self.fresh_share = 3, 0.8
        self.restart(problem)

    def restart(self, problem: Problem) -> None:
        self.problem = problem
        self.normal = np.clip(self.rng.standard_normal((CHAINS, len(problem.guess.free))), -1.5, 1.5)
        self.z = np.zeros((CHAINS, len(problem.start.sums.cross)))

    @property
    def predictions(self) -> int:
        """The number of values of η in one evaluation of the remainder."""
        rows = self.problem.target.rows
        return 0 if rows is None else rows.offset.size

    @property
    def work(self) -> float:
        """Roughly, the multiplications for one draw."""
        target = self.problem.target
        width, size = len(target.sums.gram.corner), len(target.sums.cross)
        return size * width**2 / 3 + self.predictions * (2 * width + 100) * (self.steps + 1) + 1e5

    @property
    def batch(self) -> int:
        """The number of lanes whose matrices fit in the cache together."""
        target = self.problem.target
        entries = len(target.sums.cross) * len(target.sums.gram.corner)
        return 1 << max(0, int(math.log2(_BATCH_ENTRIES / (entries + 4 * self.predictions))))

    def segment(self) -> Segment:
        target, rng, (lanes, size) = self.problem.target, self.rng, self.z.shape
        is_long = self.predictions * len(target.sums.gram.corner) > 5e6
        shape = (25 if is_long else _SEGMENT, lanes)
        each = (*shape, self.normal.shape[1])
        # Most proposals are independent. The rest renew about three coordinates, or nudge them all.
        kind = rng.uniform(size=(*shape, 1))
        some = rng.uniform(size=each) > min(0.5, 3 / max(each[2], 1))
        nudge = np.cos(0.8 * rng.uniform(size=(*shape, 1)) ** 2)
        keep = np.where(kind < self.fresh_share, 0, np.where(kind < (2 + self.fresh_share) / 3, some, nudge))
        # A quarter turn gives an independent draw. A few short ones free a chain from a steep part of the tail.
        angle = rng.uniform(1.3, 1.9, shape) * np.where(rng.uniform(size=shape) < 0.08, 0.25, 1)
        normal, log_uniform = rng.standard_normal(each), -rng.standard_exponential((*shape, 2))
        chi_square = rng.chisquare(target.dof or 1, shape)
        generators = rng.spawn(lanes)

        @np.errstate(all="ignore")
        def advanced(own: slice) -> tuple[Array, Array, Record]:
            z = np.stack([one.standard_normal((shape[0], size)) for one in generators[own]], axis=1)
            noise = Randomness(
                z=z,
                keep=keep[:, own],
                normal=normal[:, own],
                log_uniform=log_uniform[:, own],
                angle=angle[:, own],
                chi_square=chi_square[:, own],
            )
            family = self.problem.start.family
            return run(advance, target, self.normal[own], self.z[own], noise, np.int64(self.steps), family=family)

        with nullcontext() if target.rows is None else preferring_jax():
            # JAX would compile again for another number of lanes.
            width = CHAINS if is_compiling() else self.batch
            batches = (slice(first, first + width) for first in range(0, lanes, width))
            normals, zs, records = zip(*in_parallel(advanced, batches), strict=True)
        self.normal, self.z = np.concatenate(normals), np.concatenate(zs)
        self.progress.done += math.prod(shape)
        record = Record._make(
            np.concatenate([part.swapaxes(0, 1) for part in column]) for column in zip(*records, strict=True)
        )
        return Segment(**record._asdict(), fresh=(kind[..., 0] < self.fresh_share).T)

    def is_stuck(self, segment: Segment) -> bool:
        """Whether hardly any trajectory was accepted. Chains that stand still together can pass R-hat."""
        return self.problem.target.rows is not None and segment.accepted.mean() < _STUCK

    def is_hopeless(self, segment: Segment) -> bool:
        """Whether the chains are stuck even on their shortest steps."""
        return self.steps == _MOST_STEPS and self.is_stuck(segment)

    def tune(self, segment: Segment) -> None:
        """Adapt to what a segment showed, until a new one shows nothing to mend."""
        has_remainder = self.problem.target.rows is not None
        refits, guesses = int(has_remainder), 2
        before = None
        for _ in range(12):
            # A quadratic that was fitted to a long tail can have its centre behind a wall.
            if before is not None and self.is_stuck(segment):
                self.restart(before)
                segment = self.segment()
            before = None
            if self.is_hopeless(segment):
                break
            if has_remainder and (rate := segment.accepted.mean()) < 0.8 and self.steps < _MOST_STEPS:
                self.steps = min(_MOST_STEPS, math.ceil(self.steps * (1.3 if rate > 0.6 else 2)))
                if rate < 0.5 or not refits:
                    self.restart(self.problem)
                    segment = self.segment()
                    continue
            if refits:
                refits, before = refits - 1, self.problem
                self.restart(self.problem.relinearised(*segment.pooled(200)))
            elif guesses and len(self.problem.guess.free) and segment.fresh_acceptance < 0.55:
                guesses -= 1
                self.restart(replace(self.problem, guess=self.problem.guess.learned_from(segment.pooled(1000)[1])))
            else:
                break
            self.fresh_share = min(0.8, max(0.15, 2 * segment.fresh_acceptance))
            segment = self.segment()
        self.fresh_share = min(0.95, max(0.15, 2 * segment.fresh_acceptance))

    def collect(self, lanes: int, length: int, thinning: int) -> Segment:
        """`length` iterations in each lane, each the last of `thinning`."""
        self.normal, self.z = (part.repeat(lanes // len(part), 0) for part in (self.normal, self.z))
        kept, done = None, 0
        while (start := done // thinning) < length:
            segment = self.segment()
            kept = kept or Segment(*(np.empty((lanes, length, *part.shape[2:]), part.dtype) for part in segment))
            for whole, part in zip(kept, segment, strict=True):
                chosen = part[:, (thinning - 1 - done) % thinning :: thinning][:, : length - start]
                whole[:, start : start + chosen.shape[1]] = chosen
            done += segment.sigma.shape[1]
        assert kept is not None
        return kept


def sample(start: Start, count: int, seed: int) -> tuple[DrawTable, Convergence]:
    """`count` draws, thinned from a longer run if the diagnostics ask for one."""
    with working("Sampling", "draws") as progress:
        chains, name = _warmed_up(start, np.random.default_rng(seed), progress)
        # Successive draws of HMC are correlated. In a small model, skipping every other costs little.
        thinning = 2 if chains.problem.target.rows is not None and chains.work < _SMALL_WORK else 1
        lanes = CHAINS * int(np.clip(count // (CHAINS * _SEGMENT), 1, min(8, max(1, chains.batch // 2))))
        length, progress.total = -(-count // lanes), progress.done + count * thinning
        kept = chains.collect(lanes, length, thinning)
        while True:
            draws = start.draws(_flat(kept.coefficients), _flat(kept.positions), np.log(kept.sigma).ravel())
            verdict = start.monitor.judge(draws, CHAINS, name)
            is_spent = thinning >= _MOST_THINNING or (thinning > 2 and thinning * count * chains.work > _MOST_WORK)
            is_spent |= 2 * thinning >= _MOST_THINNING and verdict.r_hat > _FAR_APART
            if chains.is_stuck(kept):
                verdict = replace(verdict, trouble=verdict.trouble or "The chains have hardly moved")
                is_spent |= chains.is_hopeless(kept)
            if is_spent or not verdict.trouble:
                return first_draws(draws, count), replace(verdict, draws=count)
            progress.total += count * thinning
            if thinning in (4, 16):
                chains.tune(kept)
            more, thinning = chains.collect(lanes, length, thinning), 2 * thinning
            kept = Segment(*(np.concatenate(pair, axis=1)[:, 1::2] for pair in zip(kept, more, strict=True)))


def _flat(lanes: Array) -> Array:
    return lanes.reshape(lanes.shape[0] * lanes.shape[1], lanes.shape[2])


def _warmed_up(start: Start, rng: np.random.Generator, progress: Task) -> tuple[Chains, str]:
    """Tuned chains, and the name of the sampler that they turned out to need."""
    is_exact = (
        start.likelihood is None or start.likelihood.n * len(start.family.predictors) < thresholds.ROWS_FOR_QUADRATIC
    )
    chains = Chains(problem_for(start, is_exact), rng, progress)
    segment, name = chains.segment(), "Collapsed sampler" if start.likelihood is None else "Collapsed sampler with HMC"
    for checks in () if is_exact else _CHECKS:
        variance, passes = _importance_check(chains.problem, segment, checks)
        if passes:
            name = f"Laplace mixture (an approximation; importance check {math.exp(-variance):.1%} efficient)"
            break
        is_hopeful, problem = checks is _CHECKS[0] and variance < 20, chains.problem
        chains.restart(problem.relinearised(*segment.pooled(200)) if is_hopeful else problem_for(problem.start, True))
        segment = chains.segment()
        if not is_hopeful:
            break
    chains.tune(segment)
    return chains, name


def _importance_check(problem: Problem, segment: Segment, checks: tuple[tuple[int, float], ...]) -> tuple[float, bool]:
    """The variance of the log importance weights, and whether it is below the limit of any of the `checks`."""
    for count, limit in checks:
        log_weights = problem.log_weights(*segment.pooled(count))
        if (variance := np.nan_to_num(log_weights, nan=-1e100, neginf=-1e100).var()) < limit:
            break
    return variance, variance < limit
