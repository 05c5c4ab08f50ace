import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayes_smooth.inference.ratio import Projections, p_value

HALF = 1 / np.arange(1, 13) ** 4.0


def plain_statistics(half, energy, total, dof):
    """For each row of `energy`, the greatest restricted log-likelihood ratio over a fine grid of λ."""
    kept = 1 / (1 + np.logspace(-9, 4, 120)[:, None] / half)
    gain = energy @ kept.T if dof is None else -dof * np.log(1 - energy @ kept.T / total[:, None])
    return (gain + np.log(1 - kept[:, np.isfinite(half)]).sum(1)).max(1)


@pytest.mark.parametrize("dof", [None, 15, 200])
@pytest.mark.parametrize("half", [HALF, np.append(np.inf, HALF), np.ones(12)], ids=["curve", "with line", "groups"])
def test_the_p_value_is_that_of_plain_simulation(half, dof):
    rng = np.random.default_rng(0)
    energy = rng.chisquare(1, (100_000, len(half)))
    total = energy.sum(1) + rng.chisquare((dof or 50) - len(half), len(energy))
    order = np.argsort(-plain_statistics(half, energy, total, dof))
    for share in (0.2, 0.05, 0.01):
        row = order[int(share * len(order))]
        assert p_value(Projections(half, energy[row], total[row], dof)) == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("ratio", [3, 10, 100])
def test_the_far_tail_of_balanced_groups_is_that_of_the_f_test(ratio):
    evidence = Projections(np.ones(9), np.full(9, float(ratio)), 9.0 * ratio + 90, 99)
    assert np.log(p_value(evidence)) == pytest.approx(stats.f.logsf(ratio, 9, 90), abs=0.15)


@given(st.lists(st.floats(0, 1e6), min_size=12, max_size=12), st.floats(1e-3, 1e3), st.sampled_from([None, 12, 40]))
def test_a_p_value_is_a_probability_whatever_the_units(energy, unit, dof):
    energy = np.array(energy)
    found = p_value(Projections(HALF, energy, energy.sum() + 20, dof))
    assert 0 < found <= 1
    assert p_value(Projections(unit * HALF, energy, energy.sum() + 20, dof)) == pytest.approx(found, rel=1e-6)
