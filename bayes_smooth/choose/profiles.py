"""A penalty whose strength varies along x.

The spline's penalty is a sum of squares Σ b_k² of coordinates that each belong to one place. An adaptive penalty is
Σ exp(g_k) b_k², where the profile g has a Gaussian process prior, and is fitted by its marginal likelihood.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import embedded
from bayes_smooth.algebra.diagonal import diagonalise
from bayes_smooth.algebra.newton import minimise
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.spectrum import times
from bayes_smooth.splines.basis import Roughness
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.penalty import Penalty
from bayes_smooth.terms.spline import Spline

# The profile's prior: its sd, the share of the knots over which it changes, and its number of components.
_PROFILE_SD, _PROFILE_LENGTH, _COMPONENTS = 2.5, 0.15, 15
# The sd of the overall log λ about its REML value, which is all but flat.
_LEVEL_SD = 10.0
# A profile is worth fitting if a first-order estimate of its log Bayes factor exceeds this.
WORTH_FITTING = 1.5
# A curve with a smaller edf has no sharp feature.
LEAST_EDF = 4
# Each of these options states a penalty, or the functions that it acts on.
_PINNING = ("knots", "k", "penalty", "order", "lam", "df")


@dataclass(frozen=True)
class Profile:
    """The posterior of one term's profile, in Laplace's approximation.

    `local` takes the term's penalized coefficients to b. `points` are sixteen profiles with that posterior's mean and
    covariance. `log_integral` is what integrating over the profile adds to the log-likelihood at `mode`.
    `used` is each b's share of a degree of freedom there.
    """

    local: Array
    mode: Array
    points: Array
    log_integral: float
    log_bayes_factor: float
    is_asked: bool
    used: Array

    def root(self, profile: Array) -> Array:
        return np.exp((profile - profile.mean()) / 2)[:, None] * self.local


def is_pinned(model: Model, term: Term, priors: Collection[str]) -> bool:
    """Whether the user has settled the term's penalty. That of any other spline is open to doubt."""
    if not isinstance(term.source, Spline):
        return True
    call = model.call_of(term)
    return term.label in priors or call.label in priors or any(call.options.get(name) is not None for name in _PINNING)


def is_penalty_open(model: Model, term: Term, settings: Settings) -> bool:
    """Whether a Bayesian fit may change the form of the term's penalty."""
    return settings.is_bayes and not is_pinned(model, term, settings.priors)


def may_be_refined(model: Model, term: Term, settings: Settings) -> bool:
    """Whether the data may add knots around a term's narrow features, which also eases its penalty there."""
    return is_penalty_open(model, term, settings) and model.call_of(term).options.get("adaptive") is not False


def with_profile(model: Model, term: Term, profile: Profile) -> tuple[Profile, Callable[[Model], Model]]:
    """The profile in the term's new coordinates, and the function that gives a model its most probable penalty."""
    layout, rotation = _reshaped(model, term, profile)
    relaid = partial(_relaid, layout=layout, own=_places(model, term), rotation=rotation)
    return replace(profile, local=profile.local @ rotation), relaid


@lru_cache(maxsize=64)
def _prior_root(size: int) -> Array:
    """The overall level, then the leading components of a Matérn (3/2) process, at `size` even steps."""
    distance = abs(np.subtract.outer(*[np.linspace(0, math.sqrt(3) / _PROFILE_LENGTH, size)] * 2))
    values, vectors = np.linalg.eigh((1 + distance) * np.exp(-distance))
    root = (_PROFILE_SD * vectors * np.sign(vectors[0]) * np.sqrt(abs(values)))[:, ::-1][:, :_COMPONENTS]
    return np.column_stack([np.full(size, _LEVEL_SD), root])


def _places(model: Model, term: Term) -> Array:
    return model.layout.places[term.label].start + term.penalties[0].nonzero()[0]


def fitted_profile(fit: Mode, term: Term, is_asked: bool) -> Profile | None:
    """The posterior of a spline's profile, with the other λ held as in `fit`; or None if it cannot be computed."""
    if term.siblings or len(own := _places(model := fit.model, term)) < 4:
        return None
    log_lam, (penalty, sizes, rows) = fit.log_lam, _penalty_rows(model, term)
    # The eigenvectors of position are the most local orthonormal coordinates there are.
    turn = np.linalg.eigh(rows.T * np.arange(len(rows)) @ rows)[1]
    others = model.layout.penalty.at(log_lam)
    others.diagonal[own] = 0
    sums = fit.working_sums.plus_penalty(others).turned(own, turn / sizes[:, None])
    penalties = Penalty((own[:, None] == np.arange(len(sums.cross))).astype(float))
    level = min(log_lam[penalty], model.log_lam_range[1][penalty] - 17)
    dof = model.residual_dof if model.family.has_dispersion else None
    try:
        flat = Restricted.at(sums, penalties, dof, np.full(len(own), level))
    except np.linalg.LinAlgError:
        return None
    start = _Joint(flat, _prior_root(len(own)), level, np.zeros(_prior_root(len(own)).shape[1]))
    best = minimise(_Joint.moved, start, start.position - 6, start.position + 6, 1e-4)[0]
    hessian = best.hessian()
    values, vectors = np.linalg.eigh(np.linalg.inv(hessian)[1:, 1:])
    if not values.min() > 0:
        return None
    mode, shape = best.position[1:], best.root[:, 1:]
    signs = reduce(np.kron, [np.array([[1.0, 1.0], [1.0, -1.0]])] * 4)[:, 1 : len(mode) + 1]
    points = (mode + signs @ (vectors * np.sqrt(values) @ vectors.T)) @ shape.T
    log_factor = flat.value - best.value + (math.log(start.hessian()[0, 0]) - np.linalg.slogdet(hessian)[1]) / 2
    return Profile(
        local=turn.T * sizes,
        mode=shape @ mode,
        points=points,
        log_integral=(np.log(values).sum() - mode @ mode) / 2,
        log_bayes_factor=log_factor,
        is_asked=is_asked,
        used=1 - np.exp(best.point.position) * best.point.inverse.diagonal()[own],
    )


def _penalty_rows(model: Model, term: Term) -> tuple[int, Array, Array]:
    """The number of the term's penalty, and its root as rows * sizes, with orthonormal columns and rows along x."""
    rough = term.penalties[0] > 0
    sizes = np.sqrt(term.penalties[0, rough])
    rows = local_rows(term.basis.penalty(), term.transform[:, rough], sizes)
    return model.layout.penalties_of(term)[0], sizes, rows


def local_rows(penalty: Roughness, transform: Array, sizes: Array) -> Array:
    """The penalty's root on the columns of `transform`, each over its length, which is in `sizes`."""
    return penalty.root @ (transform * (np.sqrt(penalty.unit)[..., None] / sizes)[..., None, :])


def may_be_sharp(fit: Mode, term: Term, least: float = WORTH_FITTING) -> bool:
    """Whether a spline's profile has this `promise`."""
    if term.siblings or fit.term_edf(term) < LEAST_EDF or np.count_nonzero(term.penalties) < 4:
        return False
    own, (penalty, sizes, rows) = _places(fit.model, term), _penalty_rows(fit.model, term)
    units = sizes * math.exp(fit.log_lam[penalty] / 2)
    left = fit.inverse.corner[own[:, None], own] * units[:, None] * units
    return promise(rows, left, units * fit.coefficients[own] / math.sqrt(fit.dispersion())) >= least


def promise(rows: Array, left: Array, coefficients: Array) -> Any:
    """A profile's log Bayes factor, as the score and the expected information at an even penalty foretell it.

    The `coefficients` and their covariance, `left`, are in units of their prior sd. Leading axes are curves.
    """
    root, kept = _prior_root(rows.shape[-2]), rows @ (np.eye(left.shape[-1]) - left) @ rows.mT
    score = (times(coefficients, rows.mT) ** 2 - kept.diagonal(0, -2, -1)) @ root / 2
    information = root.T @ np.square(kept, out=kept) @ (root / 2) + np.eye(root.shape[1])
    if information.ndim > 2 and len(information) == 1:
        # Curves that share their information share one factorisation.
        gain = np.vecdot(score, np.linalg.solve(information[0], score.T).T)
    else:
        gain = np.vecdot(score, np.linalg.solve(information, score[..., None])[..., 0])
    return (gain + np.log(information[..., 0, 0]) - np.linalg.slogdet(information)[1]) / 2


@dataclass(frozen=True)
class _Joint:
    """−log posterior of the standard normal `position`, where each b has the log precision level + root @ position."""

    point: Restricted
    root: Array
    level: float
    position: Array

    @property
    def value(self) -> Any:
        return self.point.value + self.position @ self.position / 2

    def moved(self, position: Array) -> "_Joint | None":
        point = self.point.moved(self.level + self.root @ position)
        return None if point is None else _Joint(point, self.root, self.level, position)

    def gradient(self) -> Array:
        return self.point.gradient() @ self.root + self.position

    def hessian(self) -> Array:
        """The likelihood is not allowed to make the posterior wider than the prior."""
        values, vectors = np.linalg.eigh(self.root.T @ self.point.hessian() @ self.root)
        return vectors * (1 + np.maximum(values, 0)) @ vectors.T


def _reshaped(model: Model, term: Term, profile: Profile) -> tuple[Layout, Array]:
    """The layout with the most probable profile, and the rotation that makes that penalty diagonal."""
    own, rough = _places(model, term), term.penalties[0].nonzero()[0]
    columns = np.eye(len(own))
    rotation, _, roughness = diagonalise(
        model.sums.gram.corner[own[:, None], own], profile.root(profile.mode), columns[:, :0], columns
    )
    penalties, transform = term.penalties.copy(), term.transform @ embedded(rotation, rough, term.penalties.shape[1])
    penalties[0, rough] = roughness
    new = replace(term, transform=transform, penalties=penalties, profile=profile.mode - profile.mode.mean())
    return Layout(
        tuple(new if other is term else other for other in model.layout.dense), model.layout.grouped
    ), rotation


def _relaid(model: Model, layout: Layout, own: Array, rotation: Array) -> Model:
    design = model.sample.built_design and model.sample.built_design._replace(transform=layout.transform_of(0))
    sample, sums = Batch(model.frame, layout, design), model.sums.turned(own, rotation)
    start = model.start if model.start is None else model.start.copy()
    if start is not None:
        start[own] = np.linalg.solve(rotation, start[own])
    return replace(model, sample=sample, sums=sums, is_diagonal=False, start=start)
