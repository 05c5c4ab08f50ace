"""The posterior of curves with a known shape: each draw of the free posterior is moved to the nearest that has it.

Unlike a prior that is cut down to the shape, this gives a flat stretch a real chance of being exactly flat, so it is
not pushed into a slope (Lin and Dunson 2014). It serves every family and method alike.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.banded import Banded
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.factored import Influence
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import Posterior
from bayes_smooth.posterior.marginals import Sample, StudentMixture
from bayes_smooth.splines.cone import Cone
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.options import shapes_of
from bayes_smooth.terms.penalty import Penalty

# The draws by which a shape is tested.
_TESTED = 1000
# The most by which a cone's masses may overstate the size of the draws' errors at the rows.
_MOST_OVERSTATED = 4.0
# With more functions than this, a whole matrix would take many seconds for the draws, and its diagonal stands in.
_LARGEST_ROOT = 64


class Constraint(NamedTuple):
    """The term with this `label` has its coefficients from `start` on. `transform` takes them into the `cone`'s.

    If it `moves_intercept`, that takes the constant part of each move, which a centred term cannot hold.
    """

    label: str
    start: int
    transform: Array
    cone: Cone
    moves_intercept: bool = False

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + self.transform.shape[1])

    def moves(self, coefficients: Array) -> Array:
        """In the B-spline coefficients, for each row of all the model's."""
        raw = coefficients[:, self.place] @ self.transform.T
        return self.cone.nearest(raw) - raw

    def applied(self, coefficients: Array) -> Array:
        """A centred term stays centred, since a constant changes no shape."""
        size, width = self.transform.shape
        whole = np.column_stack([self.transform, np.ones(size)])[:, :size]
        moved, steps = coefficients.copy(), np.linalg.solve(whole, self.moves(coefficients).T)
        moved[:, self.place] += steps[:width].T
        moved[:, 0] += self.moves_intercept * steps[width:].sum(0)
        return moved


@dataclass(frozen=True)
class Shaped(Draws):
    """The estimate is the nearest curve to the `free` posterior's mean. The edf and λ are that posterior's."""

    free: Posterior
    constraints: tuple[Constraint, ...]

    @cached_property
    def mean(self) -> Array:
        return _applied(self.constraints, self.free.mean[None])[0]

    @property
    def shape(self) -> Array:  # type: ignore[override]
        return self.free.shape

    @property
    def log_lam(self) -> Array:  # type: ignore[override]
        return self.free.log_lam

    @property
    def influence(self) -> Influence:
        return self.free.influence

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> Sample | StudentMixture:
        found = super().marginals(rows, offset, noise)
        return found._replace(estimate=rows.times(self.mean) + offset) if isinstance(found, Sample) else found

    def solve(self, vectors: Array) -> Array:
        return self.free.solve(vectors)

    def edf_draws(self, membership: Array) -> Array:
        return self.free.edf_draws(membership)

    def p_values(self) -> dict[str, float]:
        """By term, how often error alone would take a flat curve as far from its shape as the free estimate is."""
        mean, found = self.free.mean, {}
        errors = self.free.draws.coefficients[:: max(self.count // _TESTED, 1)] - mean
        for one in self.constraints:
            observed, *by_chance = one.cone.distances(one.moves(np.vstack([mean, errors])))
            found[one.label] = float((1 + np.sum(np.array(by_chance) >= observed)) / (1 + len(errors)))
        return found


def shaped(free: Posterior, constraints: tuple[Constraint, ...], blocks: tuple[int, int] | None) -> Shaped:
    """`blocks` counts the largest factor's levels, and the columns of each."""
    draws, size = free.draws, len(free.mean)
    draws = draws._replace(coefficients=_applied(constraints, draws.coefficients))
    return Shaped(draws, Arrow.of_shape(size, blocks), Penalty(np.zeros((0, size))), free.seed, free, constraints)


def free_of(posterior: Posterior) -> Posterior:
    """The posterior before any shape was imposed on it."""
    return posterior.free if isinstance(posterior, Shaped) else posterior


def has_own_estimate(posterior: Posterior) -> bool:
    """Whether its estimate is one curve, on every scale, and not the mean of its draws on that scale."""
    return free_of(posterior) is not posterior


def constraints_of(model: Model) -> tuple[Constraint, ...]:
    """One for each term that has a `shape`, or a refusal if the model cannot give it one."""
    terms = (model.layout.term(label) for label in model.positions)
    each = ((term, shapes_of(term.label, model.call_of(term).options)) for term in terms)
    return tuple(_constraint(model, term, shapes) for term, shapes in each if shapes)


def _constraint(model: Model, term: Term, shapes: tuple[str, ...]) -> Constraint:
    basis, size = term.basis, term.source.width
    if term.siblings or term.transform.shape[1] < size - 1:
        raise SmoothError(
            f"{term.label} shares its line with another term, so it cannot have a shape by itself. Remove the other "
            "term in the same predictor."
        )
    nodes, ends = basis.nodes(), basis.splines.breaks[[0, -1]]
    places = np.linalg.lstsq(basis.splines.evaluate(nodes), (nodes - ends[0]) / np.ptp(ends))[0]
    cone = Cone(shapes, places, _gram(model, term).sum(0) + 1e-4)
    return Constraint(term.label, model.layout.places[term.label].start, term.transform, cone)


def across_gaps(mode: Mode, constraint: Constraint, free: Posterior) -> Constraint:
    """With distance measured at the rows themselves, if the masses cannot stand for them.

    Between far doses a free curve swings widely, and the masses would drag the curve at the doses after those swings.
    A slight ridge, in units of each coefficient's own spread, settles what the rows leave open. Outside least
    squares a row counts by its information, since η is all but free where the mean has reached its limit.
    """
    model, term = mode.model, mode.model.layout.term(constraint.label)
    by_information = not model.family.is_least_squares and model.frame.schema.formula.intercept and term.by is None
    gram = _gram(model, term, mode.working_weights if by_information else None)
    draws = free.draws.coefficients[:, constraint.place]
    errors = (draws - draws.mean(0)) @ constraint.transform.T
    variances, at_rows = errors.var(0), np.vecdot(errors @ gram, errors).mean()
    if not variances @ constraint.cone.masses > _MOST_OVERSTATED * at_rows > 0:
        return constraint
    ridge = 1e-4 * at_rows / np.maximum(variances, 1e-6 * at_rows) / len(gram) + 1e-12 * gram.diagonal().max()
    cone = constraint.cone._replace(masses=gram.diagonal() + ridge)
    if len(gram) <= _LARGEST_ROOT:
        # Stored by rows, as a model file has it, so that a loaded fit rounds alike.
        cone = cone._replace(root=np.linalg.cholesky(gram + np.diag(ridge)).T.copy())
    return constraint._replace(cone=cone, moves_intercept=by_information)


def _gram(model: Model, term: Term, weights: Array | None = None) -> Array:
    """The weighted products of the term's B-splines over the rows, such that its columns have a mean sum of one."""
    frame = model.frame
    if weights is None:
        weights = model.sample.weights if frame.whitener is None else np.ones(frame.n)
    gram = Banded((term.source.entries(frame.columns, frame.n),)).gram(weights * term.multiplier(frame.columns) ** 2)
    return gram / gram.sum(0).mean()


def _applied(constraints: tuple[Constraint, ...], coefficients: Array) -> Array:
    for one in constraints:
        coefficients = one.applied(coefficients)
    return coefficients
