"""A distribution that SciPy lacks, with the methods of SciPy's that bands, residuals and simulations call."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array


class Law(ABC):
    """Its parameters broadcast against each other and against each method's argument. A discrete one has a `pmf`."""

    @abstractmethod
    def cdf(self, y: Any) -> Array: ...

    @abstractmethod
    def ppf(self, probability: Any) -> Array:
        """The least y whose `cdf` reaches the probability."""

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def var(self) -> Array: ...

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.ppf(random_state.uniform(size=size))
