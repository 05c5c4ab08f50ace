"""The random numbers that `Mixture.draws` takes from its seed, for many degrees of freedom at once."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander

from bayes_smooth.core.arrays import Array
from bayes_smooth.posterior.mixture import Strata, scale_ratios

# Draws of σ are made at this many degrees of freedom, and joined by a parabola if it meets them all this closely.
_SAMPLES, _CLOSE = 4, 1e-7


class Chance(NamedTuple):
    """Curve i has the draws sigma[i] of σ over its estimate, and then the stream normals[i]."""

    sigma: Array
    normals: list[Array]
    strata: Strata

    @classmethod
    def of(cls, seed: int, count: int, dofs: Array, width: int) -> "Chance":
        """For `count` draws of `width` coefficients."""
        distinct, places = np.unique(dofs, return_inverse=True)
        sigma, streams = _along_dof(seed, count, distinct)
        normals = {one: _normals(one, count * width) for one in dict.fromkeys(streams)}
        return cls(sigma[places], [normals[streams[at]] for at in places], _strata(seed, count))


@dataclass(frozen=True)
class _Stream:
    """The normal numbers that follow the draws of σ. Many a `dof` leads to the same ones, which the `first` tells."""

    seed: int
    count: int
    first: float
    dof: float = field(compare=False)


def _along_dof(seed: int, count: int, dofs: Array) -> tuple[Array, list[_Stream]]:
    """The draws of σ and the stream after them, for each of some rising `dofs`.

    Each draw is a smooth function of dof^(−1/2), except at the few dof where the sampler rejects another proposal.
    """
    if len(dofs) <= _SAMPLES:
        ratios, streams = zip(*(_drawn(seed, count, dof) for dof in dofs.tolist()), strict=True)
        return np.array(ratios, np.float32), list(streams)
    roots, even = dofs**-0.5, np.linspace(0, 1, _SAMPLES)
    sampled = np.interp(even, [0, 1], roots[[0, -1]]) ** -2
    ratios, streams = zip(*(_drawn(seed, count, dof) for dof in sampled.tolist()), strict=True)
    parabolas = np.linalg.pinv(powers := polyvander(even, 2)) @ ratios
    if len(set(streams)) == 1 and abs(powers @ parabolas - ratios).max() < _CLOSE:
        places = (roots - roots[0]) / (roots[-1] - roots[0] - 1e-300)
        return (polyvander(places, 2) @ parabolas).astype(np.float32), [streams[0]] * len(dofs)
    low, high = (_along_dof(seed, count, half) for half in np.array_split(dofs, 2))
    return np.concatenate([low[0], high[0]]), low[1] + high[1]


@lru_cache(maxsize=16)
def _drawn(seed: int, count: int, dof: float) -> tuple[Array, _Stream]:
    ratios = scale_ratios(dof, count, rng := np.random.default_rng(seed))
    return ratios, _Stream(seed, count, rng.standard_normal(), dof)


@lru_cache(maxsize=16)
def _normals(stream: _Stream, size: int) -> Array:
    scale_ratios(stream.dof, stream.count, rng := np.random.default_rng(stream.seed))
    return rng.standard_normal(size).astype(np.float32)


_strata = lru_cache(maxsize=1)(Strata.of)
