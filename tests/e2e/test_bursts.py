"""Replicas that preempt together, with grace periods and victims that come back."""

import pytest

from loadtests.bench.bursts import wired
from loadtests.bursts import BURSTS, run


@pytest.mark.parametrize("profile", ["guard", "offload"])
@pytest.mark.parametrize("burst", BURSTS.values(), ids=BURSTS)
def test_a_burst_evicts_little_more_than_it_must(plane, burst, profile):
    result = run(plane, burst, wired(plane, profile), limit=150)
    assert result.bound == burst.placeable
    assert burst.fewest_victims <= result.evicted <= 1.05 * burst.fewest_victims
