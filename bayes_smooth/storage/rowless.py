"""A spline fit without its training rows."""

import itertools
from dataclasses import replace

from bayes_smooth.results.fitted_model import SAVED, FittedModel
from bayes_smooth.results.quantity import PREDICTION, Quantity, crossed_keys, difference_quantity, prediction_quantity
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.storage.first_mixture import FirstMixture

MOST_CONTRASTED = 10
# With more draws of the coefficients than this, the band that holds for every group at once is kept only if known.
MOST_DRAWN = 100_000_000


def without_rows(fit: FittedModel, findings: tuple[str, ...]) -> FittedModel:
    """A simultaneous band over several predictors holds over the observed rows, so each is worked out first.

    So is that of each curve from a version 1 file, whose draws are not those of the file that it becomes.
    """
    schema, smoother = fit.schema, fit.smoother
    if not isinstance(smoother, SplineSmoother):
        return FittedModel(schema=schema, smoother=smoother, n=fit.n, dropped=fit.dropped, rows=fit.rows)
    is_redrawn = isinstance(smoother.posterior, FirstMixture)
    wanted = [Quantity(keys, term=term) for term, keys in smoother.curves.items() if len(keys) > 1 or is_redrawn]
    is_vast = smoother.posterior.count * len(smoother.posterior.mean) > MOST_DRAWN
    if is_redrawn or (len(schema.predictors) > 1 and (not is_vast or PREDICTION in smoother.deviations)):
        wanted.insert(0, PREDICTION)
    population = prediction_quantity(schema, smoother.layout, "link", "random")
    if len(population.columns) > 1 and (fit.sample is not None or population in smoother.deviations):
        wanted.append(population)
    deviations = {quantity: smoother.largest_deviations(quantity) for quantity in wanted}
    for quantity in wanted if smoother.family.is_joint else ():
        if quantity.term is None:
            bent = replace(quantity, scale="response")
            deviations[bent] = smoother.drawn(bent).deviations
        else:
            deviations[replace(quantity, predictor=smoother.layout.term(quantity.term).predictor)] = deviations[
                quantity
            ]
    for by in (call.by_factor for call in schema.formula.smooths if call.by_factor):
        levels = schema.kind_of(by).levels
        for pair in itertools.combinations(levels if len(levels) <= MOST_CONTRASTED else (), 2):
            quantity, mirrored = (difference_quantity(schema, by.names[0], a, b, 0) for a, b in (pair, pair[::-1]))
            for keys in ([], crossed_keys(schema, quantity)):
                if len((wider := quantity.also_along(keys)).columns) > 1:
                    deviations[wider] = deviations[mirrored.also_along(keys)] = smoother.largest_deviations(wider)
    spread = None if smoother.lam_spread is smoother.posterior else smoother.lam_spread
    kept = replace(
        smoother,
        origin=SAVED,
        kept_spread=spread,
        kept_law=smoother.residual_law,
        kept_baseline=smoother.baseline,
        deviations=deviations,
        notes=smoother.notes + findings,
    )
    return FittedModel(
        schema=schema, smoother=kept, n=fit.n, dropped=fit.dropped, rows=SAVED, kept_scores=fit.kept_scores
    )
