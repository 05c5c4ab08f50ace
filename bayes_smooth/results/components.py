"""The sds and correlations of the random effects, in the user's units."""

from typing import Any

import numpy as np

from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.level_curves import LevelCurves
from bayes_smooth.terms.levels import Levels

Components = dict[tuple[str, str], Array]


def components(schema: Schema, layout: Layout, log_lam: Array, sigma: Array) -> Components:
    """By term and name, the value at each row of `log_lam` and each σ.

    A curve's sd is the root mean square of a level's departure from its own line.
    """
    found: Components = {}
    correlated = {int(one.lams[0]): one for one in layout.penalty.correlated}
    for term in (term for term in layout.terms if isinstance(term.source, Levels) and term.source.random):
        first, source = layout.penalties_of(term)[0], term.source
        sds = sigma[:, None] * np.exp(-log_lam[:, first:] / 2)
        if not isinstance(source, LevelCurves):
            found[term.label, "sd"] = sds[:, 0]
            continue
        names, mixing = source.lines.names, source.reported_mixing(schema)
        own = correlated[first].root(log_lam) * sigma[:, None, None] if first in correlated else sds[:, :1, None]
        covariance = (root := mixing @ own) @ root.mT
        spreads = np.sqrt(covariance.diagonal(0, 1, 2))
        found |= {(term.label, f"sd of {name}"): spreads[:, at] for at, name in enumerate(names)}
        if source.curve is not None:
            found[term.label, "sd of curve"] = sds[:, len(names)]
        for row, column in np.transpose(np.tril_indices(len(names), -1)):
            correlation = covariance[:, row, column] / (spreads[:, row] * spreads[:, column] + 1e-300)
            found[term.label, f"correlation of {names[column]} and {names[row]}"] = correlation.clip(-1, 1)
    return found


def component_table(smoother: Any, level: float) -> tuple[list[tuple[str, str]], Band]:
    """Posterior medians, or a criterion's own estimates. The intervals are the posterior's for every method."""
    if not smoother.schema.formula.random:
        return [], Band(*np.zeros((4, 0)))
    own = components(smoother.schema, smoother.layout, smoother.posterior.log_lam[None], np.array([smoother.scale]))
    estimate = np.concatenate(list(own.values()))
    if smoother.lam_spread is None:
        return list(own), Band(estimate, *np.full((3, len(own)), np.nan))
    values = np.array(list(_drawn(smoother, smoother.lam_spread).values()))
    median, lower, upper = np.quantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], axis=1)
    estimate = median if smoother.method in BAYESIAN else estimate
    return list(own), Band(estimate, values.std(1), lower, upper).holding_estimate()


def level_variances(smoother: Any, term: Term, rows: Points) -> Array:
    """The variance of a random term's effect at each row, among levels: at the estimate, and then in each draw."""
    layout, source = smoother.layout, term.levels
    draws = (smoother.lam_spread or smoother.posterior).without_levels.draws
    taken = np.arange(smoother.draw_count) % len(draws.log_lam)
    log_lam = np.vstack([smoother.posterior.log_lam, draws.log_lam[taken]])
    dispersions = np.append(smoother.scale**2, smoother.family.dispersion(draws.shape[taken].T))
    own = layout.penalties_of(term)
    values = source.values(rows.columns, rows.count) * np.reshape(term.multiplier(rows.columns), (-1, 1))
    effects = next((one for one in layout.penalty.correlated if one.lams[0] == own[0]), None)
    count = 0 if effects is None else source.correlated
    found = 1 / (np.exp(log_lam[:, own]) @ term.penalties[:, count : source.each]) @ values[:, count:].T ** 2
    if effects is not None:
        found += ((values[:, :count] @ effects.root(log_lam)) ** 2).sum(-1)
    return dispersions[:, None] * found


def correlated_draws(smoother: Any) -> Components:
    """A Bayesian fit's draws of the components that are not simply σ / √λ."""
    if not any(isinstance(term.source, LevelCurves) for term in smoother.layout.terms):
        return {}
    return {key: values for key, values in _drawn(smoother, smoother.posterior).items() if key[1] != "sd"}


def _drawn(smoother: Any, posterior: Any) -> Components:
    draws = posterior.without_levels.draws
    sigma = np.sqrt(smoother.family.dispersion(draws.shape.T)) * np.ones(len(draws.log_lam))
    return components(smoother.schema, smoother.layout, draws.log_lam, sigma)
