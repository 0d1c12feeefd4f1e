"""What docs/development.md says of adding a watched kind and a scheduler filter."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pytest
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube import kinds
from extender.kube.incoming import read_incoming
from extender.kube.schema import NamedMetadata
from extender.model.fit import filters
from extender.model.fit.need import Attempt, Filter, Need
from extender.policy.file import Loaded
from extender.policy.protection_index import ProtectionIndex
from extender.sources import snapshot
from extender.tools.engine import Engine
from extender.tools.explain.dry_run import explain
from tests import build, fake_api
from tests.build import NOW, node, pod
from tests.fake_api import until

GUIDE = (build.DEPLOY.parent / "docs" / "development.md").read_text()
ROW, FILTER = map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", GUIDE, re.S))
LEASE = {"kind": "Lease", "metadata": {"name": "l", "namespace": "team"}}


class Lease(NamedTuple):
    key: str


class LeaseSchema(TypedDict):
    metadata: NamedMetadata


def read_lease(lease):
    return Lease("{namespace}/{name}".format(**lease["metadata"]))


@pytest.fixture
def leases(monkeypatch, live):
    monkeypatch.setitem(kinds.KINDS, "Lease", eval(f"{{{ROW}}}", vars(kinds) | globals())["Lease"])
    monkeypatch.setitem(fake_api.PLURALS, "leases", "Lease")
    live.cluster = Cluster()
    return live


async def test_one_row_has_a_kind_watched_and_read_from_snapshots(leases):
    await leases.synced(LEASE)
    assert leases.cluster.get("Lease", "team/l") == Lease("team/l")
    leases.fake.delete(LEASE)
    await until(lambda: not leases.cluster.count("Lease"))
    assert snapshot.records_of([snapshot.Found("Lease", LEASE, "")]) == [Lease("team/l")]


@pytest.mark.parametrize("status", [403, 404])
async def test_an_optional_kind_is_done_without_until_it_can_be_read(leases, status):
    leases.fake.faults["list", "Lease"] = [status] * 1000
    await leases.synced(LEASE)
    assert (leases.watcher.unavailable - kinds.FOR_SCORING, leases.cluster.count("Lease")) == ({"Lease"}, 0)
    await leases.watcher.list_once()
    leases.fake.faults.clear()
    await until(lambda: "Lease" not in leases.watcher.unavailable)
    assert (leases.cluster.count("Lease"), leases.total("failures")) == (1, {})


async def test_an_optional_kind_that_fails_in_another_way_is_waited_for(leases):
    leases.fake.faults["list", "Lease"] = [500] * 1000
    await leases.start()
    await until(lambda: leases.total("failures").get("Lease") and leases.watcher.behind() == ["Lease"])
    assert not leases.watcher.in_sync.is_set()


def test_one_filter_is_obeyed_by_preempt_stock_explain_and_the_simulator():
    names = {"np": np, "Attempt": Attempt, "Need": Need, "Iterator": Iterator}
    exec(FILTER, names)
    daemons = pod("old", "a", daemon=True, age=9), pod("new", "a", daemon=True, age=1)
    cluster, incoming = build.cluster(node("a"), *daemons), read_incoming(pod("p", priority=10))
    simulator = Engine(cluster, ProtectionIndex(cluster, Loaded().policy))
    assert simulator.choose(incoming).node == "a"

    filters.FILTERS.append(Filter("OneDaemonPod", names["one_daemon_pod"]))
    try:
        found, chosen = explain(cluster, Loaded(), incoming, NOW), simulator.choose(incoming)
    finally:
        filters.FILTERS.pop()
    assert (chosen, found["failed"]) == (
        None,
        [{"node": "a", "reasons": ["node(s) had too many daemon pods"]}],
    )
    ours, stock = found["preemption"], found["preemption"]["stock"]
    assert [each["uid"] for each in ours["victims"] + stock["victims"]] == ["new", "new"]
    assert ours["shortOf"] == {"daemon-pods": 1}
