"""The posterior of λ around a fit that picked one, which gives its variance components their intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.choose.methods import USUAL_DRAWS
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.pooled import PooledNodes
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.several_lam import integrated, lam_posterior


def lam_spread(mode: Mode, priors: Sequence[Prior], seed: int) -> Mixture:
    """Nodes that keep one token coefficient. Outside least squares, they are those of the last working problem."""
    model = mode.model
    target = lam_posterior(model, priors, mode.log_lam)
    if isinstance(mode, LaplaceMode):
        target = replace(target, sums=mode.working_sums, dof=target.dof if model.family.has_dispersion else None)
    nodes = integrated(target, [target.settled(mode.log_lam[target.free])], model.layout, importance=1)
    return Mixture(
        (_of_lam_alone(nodes.pooled()),),
        np.ones(1),
        target.dof or math.inf,
        plug_in=False,
        count=USUAL_DRAWS,
        seed=seed,
        known_shape=mode.shape,
    )


def _of_lam_alone(nodes: PooledNodes) -> PooledNodes:
    one = np.ones((len(nodes.weights), 1))
    influence = nodes.influence._replace(edf=np.ones(1))
    return replace(
        nodes, means=one, variances=one, factor=Factor(np.eye(1)), influence=influence, terms=np.zeros(1, int)
    )
