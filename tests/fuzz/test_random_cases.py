"""The short run. long.py beside this file is the long one."""

from collections import Counter

import pytest
import random_cases


@pytest.mark.parametrize("name, count", [("awkward_data", 150), ("mutated_formula", 800), ("damaged_model", 800)])
def test_every_case_ends_in_a_finite_result_or_a_refusal(name, count):
    outcomes = Counter(random_cases.outcome(getattr(random_cases, name), seed) for seed in range(count))
    assert min(outcomes["result"], outcomes["refusal"]) > count / 40
