"""The short run. long.py beside this file is the long one."""

from collections import Counter

import pytest
import random_cases


@pytest.mark.parametrize("name, count", [("awkward_data", 70), ("mutated_formula", 500), ("damaged_model", 500)])
def test_every_case_ends_in_a_finite_result_or_a_refusal(name, count):
    outcomes = Counter(random_cases.outcome(getattr(random_cases, name), seed) for seed in range(count))
    assert min(outcomes["result"], outcomes["refusal"]) > count / 40


@pytest.mark.parametrize("seed", [3017, 4419], ids=["no residuals for a noise curve", "draws that run off"])
def test_cases_from_the_long_run_are_refused(seed):
    assert random_cases.outcome(random_cases.awkward_data, seed) == "refusal"
