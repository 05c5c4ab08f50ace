"""A family that the package does not have, whose parameter has a transform and a prior of its own."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from bayes_smooth.core.arrays import namespace
from bayes_smooth.families import Family
from bayes_smooth.families.shape import Shape, Transform

LOGIT = Transform(unconstrain=special.logit, constrain=special.expit)


@dataclass(frozen=True)
class InverseGaussian(Family):
    """Positive y with variance s² μ³ / w, where the spread s is uniform between 0 and 1 beforehand."""

    name = "inverse_gaussian"
    links = ("log", "identity")
    shapes = (Shape("spread", low=-9.0, high=9.0, log_prior=stats.logistic.logpdf, transform=LOGIT),)
    support = (0, np.inf)

    def _loss(self, y, t, w, shape, order):
        size, ratio = w * _precision(shape) / y, y * namespace(t).exp(-t)
        slopes = [size * ((-2) ** k * ratio**2 / 2 - (-1) ** k * ratio) for k in range(1, order + 1)]
        return [size * (ratio - 1) ** 2 / 2, *slopes]

    def _information(self, t, shape):
        return _precision(shape) * namespace(t).exp(-t)

    def normaliser(self, y, w, shape):
        return namespace(shape).log(2 * np.pi * y**3 / (w * _precision(shape))) / 2

    def distribution(self, mean, w, shape):
        return stats.invgauss(mean / (w * _precision(shape)), scale=w * _precision(shape))

    def starting_shape(self, y, eta, w):
        return np.zeros(1)


def _precision(shape):
    return (1 + namespace(shape).exp(-shape[0])) ** 2
