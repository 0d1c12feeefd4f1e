import copy

import pytest

from extender.kube.incoming import read_incoming
from extender.kube.resources import MAX_AMOUNT, HostPort
from tests import build
from tests.build import GPU, container, pod, record


def resized(name, actual, allocated="0"):
    resources = None if actual is None else {"requests": {"cpu": actual}}
    return {"name": name, "resources": resources, "allocatedResources": {"cpu": allocated}}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
ONE_CPU = [container(cpu="1")]

REQUESTS = {
    "containers add up": ({"containers": [container(cpu="1"), container(cpu="250m")]}, {"cpu": 1250}),
    "the largest init container counts, resource by resource": (
        {
            "containers": [container(cpu="1", memory="10")],
            "initContainers": [container(cpu="3", memory="5"), container(cpu="2")],
        },
        {"cpu": 3000, "memory": 10},
    ),
    "a sidecar runs beside the containers": (
        {"containers": ONE_CPU, "initContainers": [container(sidecar=True, cpu="2")]},
        {"cpu": 3000},
    ),
    "an init container runs beside earlier sidecars only": (
        {
            "containers": ONE_CPU,
            "initContainers": [
                container(sidecar=True, cpu="1"),
                container(cpu="5"),
                container(sidecar=True, cpu="2"),
            ],
        },
        {"cpu": 6000},
    ),
    "pod-level requests replace cpu, memory and hugepages, and overhead is added": (
        {
            "containers": [container(cpu="1", memory="10", **{GPU: "1", "hugepages-2Mi": "2Mi"})],
            "resources": {"requests": {"cpu": "4", "hugepages-2Mi": "4Mi", GPU: "8"}},
            "overhead": {"cpu": "100m", "memory": "1"},
        },
        {"cpu": 4100, "memory": 11, GPU: 1, "hugepages-2Mi": 2**22},
    ),
    "rounding happens once for the pod": ({"containers": [container(memory="400m")] * 2}, {"memory": 1}),
    "names that the scheduler ignores are dropped": ({"containers": [container(CPU="1", storage="1")]}, {}),
    "limits are not requests": ({"containers": [{"resources": {"limits": {"cpu": "1"}}}]}, {}),
    "absurd amounts are capped": ({"containers": [container(memory="1e30")]}, {"memory": MAX_AMOUNT}),
    "a shrinking container holds its old size": (
        {"containers": ONE_CPU, "status": {"containerStatuses": [resized("main", "2", allocated="3")]}},
        {"cpu": 3000},
    ),
    "a growing container holds its new size": (
        {"containers": ONE_CPU, "status": {"containerStatuses": [resized("main", "500m")]}},
        {"cpu": 1000},
    ),
    "unless it can never grow": (
        {
            "containers": ONE_CPU,
            "status": {"containerStatuses": [resized("main", "500m")], "conditions": INFEASIBLE},
        },
        {"cpu": 500},
    ),
    "a status without resources is not a resize": (
        {"containers": ONE_CPU, "status": {"containerStatuses": [resized("main", None, allocated="3")]}},
        {"cpu": 1000},
    ),
}


@pytest.mark.parametrize(("fields", "expected"), REQUESTS.values(), ids=REQUESTS)
def test_requests(fields, expected):
    assert dict(record(pod("p", "n1", **fields)).requests) == {**expected, "pods": 1}


def test_an_unbound_pod_asks_for_its_spec():
    status = {"containerStatuses": [resized("main", "3")]}
    assert dict(record(pod("p", cpu=1, status=status)).requests)["cpu"] == 1000


def test_host_ports_come_from_containers_and_sidecars():
    init = [
        container(ports=[{"hostPort": 1}]),
        container(ports=[{"hostPort": 2, "protocol": "UDP"}], sidecar=True),
    ]
    raw = pod("p", ports=[{"hostPort": 3, "hostIP": "::"}, {"hostPort": 0}, {}], initContainers=init)
    assert record(raw).ports == (HostPort("UDP", 2, "0.0.0.0"), HostPort("TCP", 3, "::"))


def test_a_bound_pods_old_nomination_is_forgotten():
    assert record(pod("p", "n1", nominated="n2")).nominated_node == ""


@pytest.mark.parametrize(
    ("spec", "has_claims", "has_volumes"),
    [
        (
            {"volumes": [{"name": "v", "emptyDir": {}, "rbd": None}, {"name": "c", "configMap": {}}]},
            False,
            False,
        ),
        ({"volumes": [{"name": "v", "iscsi": {}}]}, False, True),
        ({"volumes": [{"name": "v", "ephemeral": {}}]}, True, True),
        ({"volumes": build.claim()}, True, True),
        ({"resourceClaims": [{"name": "gpu"}]}, True, False),
    ],
)
def test_volumes(spec, has_claims, has_volumes):
    assert (record(pod("p", **spec)).has_claims, record(pod("p", **spec)).has_volumes) == (
        has_claims,
        has_volumes,
    )


@pytest.mark.parametrize(
    ("status", "millicores"),
    [
        ({}, 2000),
        ({"allocatedResources": {"cpu": "5"}}, 2000),
        ({"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "1"}}, 3000),
        ({"resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "4"}}, 4000),
        ({"resources": {"requests": {"cpu": "1"}}}, 2000),
        (
            {
                "resources": {"requests": {"cpu": "1"}},
                "conditions": [{"type": "PodResizePending", "reason": "Infeasible"}],
            },
            1000,
        ),
    ],
)
def test_a_pod_level_resize_holds_the_larger_amount(status, millicores):
    resizing = pod("p", "a", 0.5, resources={"requests": {"cpu": "2"}}, status=status)
    assert dict(record(resizing).requests)["cpu"] == millicores


EMPTY = {
    "metadata.labels": {},
    "metadata.ownerReferences": [],
    "metadata.namespace": "",
    "spec": {},
    "spec.nodeName": "",
    "spec.priority": 0,
    "spec.containers": [],
    "spec.initContainers": [],
    "spec.overhead": {},
    "spec.resources.requests": {},
    "spec.volumes": [],
    "spec.tolerations": [],
    "spec.nodeSelector": {},
    "spec.topologySpreadConstraints": [],
    "spec.affinity": {},
    "spec.affinity.nodeAffinity": {},
    "spec.affinity.podAffinity": {},
    f"spec.affinity.podAntiAffinity.{build.REQUIRED}": [],
    f"spec.affinity.podAntiAffinity.{build.PREFERRED}": [],
    "status": {},
    "status.conditions": [],
}


@pytest.mark.parametrize(("path", "empty"), EMPTY.items())
def test_null_absent_and_empty_mean_the_same(path, empty):
    bare = {"metadata": {"name": "p"}}
    for value in (None, empty):
        raw = holder = copy.deepcopy(bare)
        *parents, last = path.split(".")
        for key in parents:
            holder = holder.setdefault(key, {})
        holder[last] = value
        assert read_incoming(raw) == read_incoming(bare)


@pytest.mark.parametrize(("minor_version", "millicores"), [(None, 4000), (36, 4000), (37, 3000)])
def test_from_1_37_containers_that_are_resized_in_opposite_ways_count_by_their_totals(
    minor_version, millicores
):
    containers = [container("growing", cpu="2"), container("shrinking", cpu="1")]
    status = {"containerStatuses": [resized("growing", "1", "2"), resized("shrinking", "2", "1")]}
    cluster = build.cluster()
    cluster.minor_version = minor_version
    cluster.put(record(pod("p", "n1", containers=containers, status=status)))
    assert dict(cluster.pod("p").requests)["cpu"] == millicores
