"""The filters for what pods take up on a node: host ports and resources."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from extender.kube.resources import PODS, PortSet
from extender.verbs.fit.need import Attempt, Need
from scoring.arrays import Ints


def host_ports(attempt: Attempt) -> Iterator[Need]:
    """Every pod that holds one of the wanted ports must go."""
    cluster, ports = attempt.cluster, attempt.incoming.pod.ports
    if ports:
        holders = cluster.pods.holding(wanted := PortSet(ports))
        short = np.bincount(cluster.pods.nodes_of(holders), minlength=cluster.nodes.names.limit)[
            attempt.nodes
        ]
        for i, other in attempt.ahead:
            short[i] += wanted.conflicts(other.ports)
        message = "node(s) didn't have free ports for the requested pod ports"
        yield Need("host-ports", message, short, partial(np.isin, test_elements=holders))


def resources(attempt: Attempt) -> Iterator[Need]:
    cluster, nodes = attempt.cluster, attempt.nodes

    def requests(name: str, rows: Ints) -> Ints:
        return cluster.pods.requests.amounts(rows, [name])[:, 0]

    for name, amount in attempt.incoming.pod.requests:
        short = cluster.pods.requested(name)[nodes] - cluster.nodes.allocatable_of(name)[nodes] + amount
        for i, other in attempt.ahead:
            short[i] += dict(other.requests).get(name, 0)
        yield Need(
            name, "Too many pods" if name == PODS else f"Insufficient {name}", short, partial(requests, name)
        )
