import math

import numpy as np
import pytest
from scipy import stats

from bayes_smooth.posterior.student import CELLS, student_quantile, student_table


@pytest.mark.parametrize("dof", [1, 3.5, 11, 49, 120.7, 300, 1e6, math.inf])
def test_quantiles_equal_scipys(dof):
    for probability in (1e-12, 1e-4, 0.025, 0.3, 0.5, 0.9, 0.975, 1):
        assert student_quantile(dof, probability) == pytest.approx(stats.t.ppf(probability, dof), rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("dof", [3, 10, 500, math.inf])
def test_the_table_equals_scipys_distribution_function(dof):
    (intercepts, rises), t = student_table(dof, 3.0), np.linspace(-5, 5, 201)
    place = CELLS / 2 * (1 + t / (3 + abs(t)))
    found = intercepts[place.astype(int)] + place * rises[place.astype(int)]
    assert found == pytest.approx(stats.t.cdf(t, dof), rel=3e-4)
