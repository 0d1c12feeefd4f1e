"""The precondition on a nomination, as the real API server judges it."""

import asyncio
from unittest.mock import Mock

import pytest

from extender.cache.cluster import Cluster
from extender.pending.writer import PodWriter
from extender.sources.api import connect
from extender.sources.clock import Clock
from tests.build import pod, record
from tests.e2e.support import nomination


@pytest.mark.parametrize(
    ("actual", "believed", "wanted", "is_written"),
    [
        ({}, {}, "a", True),
        ({"nominated": "a"}, {"nominated_node": "a"}, "b", True),
        ({"nominated": "a"}, {"nominated_node": "a"}, "", True),
        ({"nominated": "b"}, {"nominated_node": ""}, "a", False),
        ({"nominated": "b"}, {"nominated_node": "a"}, "", False),
        ({}, {"nominated_node": "a"}, "b", False),
        ({"on": "b"}, {}, "a", False),
        ({}, {"uid": "an-earlier-pod"}, "a", False),
    ],
)
async def test_a_nomination_is_written_only_over_the_one_that_we_saw(
    plane, actual, believed, wanted, is_written
):
    [created] = plane.api.create(pod("p", **actual))
    api = await connect(plane.kubeconfig("kube-reprieve"))
    writer = PodWriter(api, Cluster(), Clock(), Mock(), asyncio.Lock())
    assert await writer.set_nomination(record(created)._replace(**believed), wanted) == is_written
    await api.close()
    assert nomination(plane.api, created) == ((wanted or None) if is_written else actual.get("nominated"))
