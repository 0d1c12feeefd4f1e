"""Possible victims as a cost plugin sees them. `scoring.plugins.api` says what each member means."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from extender.cache import elsewhere
from extender.cache.node_texts import Field
from extender.kube.pod import Pod
from extender.policy.plugins.views import PodView, checked, floats, in_plugin_units, read_only
from extender.policy.workloads import Services, Workloads
from scoring.arrays import NONE, Ints
from scoring.groups import number_within
from scoring.plugins.api import Bools, Floats, Paid, Part, Texts


class VictimsView:
    """The plugin API's `Victims`, over some pod rows. The first few members are not part of that API."""

    def __init__(self, workloads: Workloads, preemptor: Pod, rows: Ints) -> None:
        self.preemptor = PodView(workloads.cluster, preemptor)
        self.workloads, self.rows = workloads, rows
        self._cluster, self._inputs, self._now = workloads.cluster, workloads.inputs, workloads.now
        self._preemptor_uid = preemptor.uid

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def serving(self) -> Bools:
        """True for a service's ready replica."""
        return self.workloads.serving[self.rows]

    @cached_property
    def services(self) -> Services:
        return self.workloads.services(self.rows)

    @cached_property
    def workload_numbers(self) -> Ints:
        return self.workloads.workload_of(self.rows)

    @cached_property
    def nth(self) -> Ints:
        """Each workload's ready replicas here, numbered from 1. Other pods have 0."""
        count = self.workload_numbers[self.serving].max(initial=NONE) + 1
        return number_within(self.workload_numbers, self.serving, int(count))

    @cached_property
    def places(self) -> Ints:
        """How many copies of it would fit on other nodes."""
        ahead = elsewhere.ahead_of_victims(self._cluster, self.workloads.evicted, self._preemptor_uid)
        return elsewhere.places_elsewhere(self._cluster, self.rows, ahead)

    @property
    def namespaces(self) -> Texts:
        return _texts([pod.namespace for pod in self._records()])

    @property
    def priority(self) -> Floats:
        return floats(self._cluster.pods.facts["priority"][self.rows])

    @property
    def runtime(self) -> Floats:
        return floats(np.maximum(self._now - self._cluster.pods.facts["started"][self.rows], 0))

    @property
    def since_checkpoint(self) -> Floats:
        return read_only(self._inputs.since_checkpoint(self.rows, self._now))

    @property
    def work_seconds(self) -> Floats:
        return read_only(self.workloads.work_seconds(self.rows))

    @property
    def ready(self) -> Bools:
        ready: Bools = self.workloads.staying & self._cluster.pods.facts["ready"]
        return read_only(ready[self.rows])

    @property
    def has_local_data(self) -> Bools:
        return read_only(self._cluster.pods.facts["has_local_data"][self.rows])

    @property
    def grace_seconds(self) -> Floats:
        facts = self._cluster.pods.facts
        seconds = np.minimum(facts["grace"][self.rows], facts["due"][self.rows] - self._now).clip(min=0)
        is_idle = (facts["running_since"] == np.inf) & ~facts["ready"]
        return read_only(np.where(is_idle[self.rows], 0, seconds))

    @property
    def runs_to_completion(self) -> Bools:
        return read_only(self._cluster.pods.facts["runs_to_completion"][self.rows])

    @property
    def will_be_replaced(self) -> Bools:
        return read_only(self._cluster.pods.facts["controlled"][self.rows])

    @property
    def tied_to_node(self) -> Bools:
        return read_only(elsewhere.tied_to_node(self._cluster, self.rows))

    @property
    def fits_elsewhere(self) -> Bools:
        return read_only(self.places > 0)

    @property
    def trusted(self) -> Bools:
        return read_only(self._inputs.trusted[self.rows])

    @property
    def deletion_cost(self) -> Floats:
        return floats(self._inputs.deletion_cost[self.rows] * self.trusted)

    @property
    def gang_size(self) -> Floats:
        return floats(self.workloads.gang_sizes(self.rows))

    @property
    def dependents(self) -> Floats:
        return floats(self.workloads.dependents[self.rows])

    @property
    def workload(self) -> Ints:
        return read_only(self.workload_numbers.copy())

    @property
    def deletion_cost_in_workload(self) -> Floats:
        return floats(self._inputs.deletion_cost[self.rows])

    @property
    def replicas(self) -> Floats:
        return floats(self.services.replicas)

    @property
    def ready_replicas(self) -> Floats:
        return floats(self.services.ready)

    @property
    def outage_at(self) -> Floats:
        return floats(self.services.outage_at)

    def per_ready_pod_lost(self, cost: Callable[[Floats], ArrayLike]) -> Part:
        return Part(np.asarray(cost(floats(np.maximum(self.nth, 1)))), Paid.BY_READY_POD_LOST)

    def if_no_room_left(self, cost: ArrayLike) -> Part:
        return Part(np.asarray(cost), Paid.IF_NO_ROOM_LEFT)

    def request(self, resource: str) -> Floats:
        amounts = self._cluster.pods.requests.amounts(self.rows, [checked(resource)])
        return in_plugin_units(self._cluster, resource, amounts[:, 0])

    def size(self, *resources: str) -> Floats:
        units = _only(self._cluster.nodes.unit_sizes(), resources)
        return read_only(self._cluster.pods.requests.sizes(self.rows, units))

    def node_share(self, *resources: str) -> Floats:
        nodes = self._cluster.nodes
        units = _only(nodes.unit_shares(), resources)
        # A pod that names its own node can ask for any amount. Beside it, other costs would round to 0.
        most = max((unit * nodes.allocatable_of(name).max() for name, unit in units.items()), default=0)
        return read_only(np.minimum(self._cluster.pods.requests.largest_shares(self.rows, units), most))

    def label(self, key: str, default: str = "") -> Texts:
        return _texts([dict(pod.labels).get(key, default) for pod in self._records()])

    def annotation(self, key: str, default: str = "") -> Texts:
        return _texts([dict(pod.annotations).get(key, default) for pod in self._records()])

    def node_label(self, key: str, default: str = "") -> Texts:
        return self._of_nodes(Field("labels", key, default))

    def node_annotation(self, key: str, default: str = "") -> Texts:
        return self._of_nodes(Field("annotations", key, default))

    def _records(self) -> "map[Pod]":
        return map(self._cluster.pods.records.__getitem__, self.rows.tolist())

    def _of_nodes(self, field: Field) -> Texts:
        return read_only(self._cluster.nodes.texts.column(field)[self._cluster.pods.nodes_of(self.rows)])


def _only(units: dict[str, float], resources: tuple[str, ...]) -> dict[str, float]:
    return {name: units.get(name, 0) for name in map(checked, resources)} or units


def _texts(values: list[str]) -> Texts:
    return read_only(np.array(values, object))
