"""The likelihood of a family that is not simple: its rows, and a few binary pseudo-rows that are weak priors.

A pseudo-row is summed with the data's, so every search and posterior has its prior with no more said.
"""

from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.families import Binomial
from bayes_smooth.families.joint import Joint
from bayes_smooth.families.ordinal import Ordinal
from bayes_smooth.modes.joint_rows import JointRows
from bayes_smooth.modes.likelihood import Expansion, Likelihood
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.ordinal_rows import ordinal_rows
from bayes_smooth.modes.risk_rows import RiskRows

# A direction has run away if, under a ridge of this size, the sd of the range that it gives η is more than this.
_RIDGE, _RUN_AWAY = 1e-6, 30.0
# The slope of a limit's logistic wall. Beyond it, the loss rises by one for each case and each unit.
_STEEPNESS = 20.0


def observations_for(batch: Batch) -> Observations:
    """The rows as their family is fitted to them."""
    family, y = batch.frame.schema.family, batch.frame.response
    if family.is_simple:
        return Observations.of(batch)
    if isinstance(family, Ordinal):
        return ordinal_rows(batch, family)
    if isinstance(family, Joint):
        return JointRows(family, batch.predictors, y, batch.weights, batch.offsets)
    return RiskRows(family, batch.design, y, batch.weights, batch.offset, batch.risk_sets)


def likelihood_of(model: Model) -> Likelihood:
    """With the priors of a joint family's parameters. Cox's intercept, which has no column, is held near zero."""
    likelihood, family, width = Likelihood(observations_for(model.sample)), model.family, len(model.sums.gram.corner)
    if not isinstance(family, Joint):
        return _with_walls(model, likelihood, np.eye(1, width), np.zeros(1), np.zeros(1), np.full(1, 100.0))
    each = np.array([(one.centre, one.reach, one.strength) for one in family.parameters])
    centres, reaches, strengths = each[model.layout.predictor_of_each[:width]].T
    for parameter, terms in zip(family.parameters, model.layout.predictors, strict=True):
        if parameter.limits is not None:
            low, high = _STEEPNESS * np.array(parameter.limits)[:, None]
            row = _STEEPNESS * np.eye(1, width, model.layout.places[terms.dense[0].label].start)
            strength = model.sample.weights.sum(keepdims=True) / _STEEPNESS
            likelihood = _with_walls(model, likelihood, row, (low + high) / 2, (high - low) / 2, strength)
    own = model.layout.unpenalized[:width] & (strengths > 0)
    return _with_walls(model, likelihood, np.diag(_sizes(model))[own], centres[own], reaches[own], strengths[own])


@np.errstate(all="ignore")
def without_separation(model: Model, fit: Expansion, precision: Precision) -> tuple[Likelihood, int]:
    """The likelihood, with a weak prior along each direction in which unpenalized coefficients run away from this fit;
    and the number of rows that they take with them.

    The prior is half a success and half a failure on the range that the direction gives η, which for a level without
    events is its log ratio to the others (Greenland and Mansournia 2015).
    """
    likelihood, width, sizes = fit.likelihood, len(model.sums.gram.corner), _sizes(model)
    free = model.layout.unpenalized[:width] & (model.layout.predictor_of_each[:width] == 0)
    if model.family.link == "identity" or not free.any():
        return likelihood, 0
    ridge = np.pad(_RIDGE * free * sizes**2, (0, len(fit.coefficients) - width))
    if (found := likelihood.mode(precision.with_diagonal(precision.diagonal + ridge), fit, None)) is None:
        return likelihood, 0
    covariance = found[1].inverse().corner[free][:, free] * np.outer(sizes[free], sizes[free])
    variances, vectors = np.linalg.eigh(covariance)
    directions = np.zeros((len(variances), width))
    directions[:, free] = vectors.T / sizes[free]
    moves = model.sample.design._replace(level=None).times(directions[is_vague := variances * model.n > _RUN_AWAY**2])
    ranges = moves.max(1, initial=0) - moves.min(1, initial=0)
    if not (is_running := variances[is_vague] * ranges**2 > _RUN_AWAY**2).any():
        return likelihood, 0
    moves, ranges = moves[is_running], ranges[is_running, None]
    duals, count = directions[is_vague][is_running] * sizes**2 * ranges, len(moves)
    softened = _with_walls(model, likelihood, duals, duals @ model.start[:width], np.zeros(count), np.full(count, 0.5))
    return softened, max(int((abs(moves - np.median(moves, 1, keepdims=True)) > 0.02 * ranges).any(0).sum()), 1)


def _sizes(model: Model) -> Array:
    """The root mean square of each dense column."""
    return np.sqrt(model.sums.gram.corner.diagonal() / model.sample.weights.sum())


def _with_walls(
    model: Model, likelihood: Likelihood, rows: Array, centres: Array, reaches: Array, strengths: Array
) -> Likelihood:
    """With a failure at `reaches` above each of the `centres` of rows @ coefficients, and a success as far below."""
    if not len(rows):
        return likelihood
    parts = [rows.repeat(2, 0), np.tile([0.0, 1.0], len(rows)), strengths.repeat(2)]
    parts.append((np.outer(reaches, [-1, 1]) - centres[:, None]).ravel())
    if (old := likelihood.pseudo) is not None:
        parts = [
            np.concatenate(pair) for pair in zip((old.design.raw, old.y, old.weights, old.offset), parts, strict=True)
        ]
    design, own = Design(parts[0]), model.sample.design
    if own.level is not None:
        values = np.zeros((design.n, own.values.shape[1]))
        design = design._replace(level=np.zeros(design.n, np.intp), values=values, levels=own.levels)
    return replace(likelihood, pseudo=Observations(Binomial(), design, *parts[1:]))
