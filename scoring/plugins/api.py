"""What a plugin sees, and how it is declared.

Amounts are in the scheduler's units: millicores for "cpu", bytes for "memory", and a count for "pods" and for
devices. A name that no resource can have, such as "gpu", raises ValueError.
Only under `simulate --share-gpus` can an amount of "nvidia.com/gpu" be a fraction.
Every array is read-only, and a view is valid only during the call.
"""

import functools
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Concatenate, Generic, Literal, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Texts = NDArray[np.object_]  # of str


class Pod(Protocol):
    """The pod that is being scheduled."""

    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str: ...

    @property
    def priority(self) -> int: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]: ...

    def request(self, resource: str) -> float:
        """The pod's request as the scheduler counts it, with init containers and overhead; 0 if none."""


class Candidates(Protocol):
    """The nodes that a pod fits on or, for a filter, all nodes; at least one. An array has an item each."""

    def __len__(self) -> int: ...

    @property
    def pod(self) -> Pod: ...

    @property
    def names(self) -> Texts: ...

    def allocatable(self, resource: str) -> Floats: ...

    def requested(self, resource: str) -> Floats:
        """The total request of the pods that are bound to each node."""

    def free(self, resource: str) -> Floats:
        """Allocatable less requested, before this pod is added."""

    def label(self, key: str, default: str = "") -> Texts: ...

    def annotation(self, key: str, default: str = "") -> Texts: ...

    def count_pods(
        self, labels: Mapping[str, str], namespace: str | None = None, topology_key: str | None = None
    ) -> Floats:
        """How many of the node's pods have all of these labels; in any namespace, by default.

        With a topology key, on all nodes that share the node's value of that label, candidates or not.
        """

    def gpus(self, resource: str = "nvidia.com/gpu") -> Floats:
        """(nodes, devices): how much of each device is free, from 0 to 1. One that a node lacks has 0.

        Where GPUs are whole, a node's free devices come first, and at most 32 of them are shown.
        """

    def pick_gpus(self, devices: ArrayLike) -> None:
        """Say which column of `gpus()` gets a pod's share of a GPU, for each node. The last call counts.

        By default the fullest device with room gets it. For a pod that asks for no share, it does nothing.
        """

    def affinity(self) -> Floats:
        """The summed weights of the pod affinity terms that draw the pod there, less those that repel it."""

    def mix(self, *resources: str) -> tuple[Floats, Floats]:
        """What the cluster's bound and pending pods ask for, without DaemonSet pods.

        Returns M requests as an (M, resources) table, and (M,) how many pods make each. Rows can repeat.
        Under `simulate --share-gpus` it is the whole list of pods, from the start.
        """

    def mix_by_node(self, *resources: str) -> tuple[Floats, Floats, Ints]:
        """As `mix`, but for groups of nodes, counting only the pods whose node affinity allows the group.

        Returns the requests, (groups, M) pods, and each node's group. Only `simulate --share-gpus` tells
        nodes apart; elsewhere there is one group, with every pod.
        """


class Paid(Enum):
    """How a part of a cost adds up over a set of victims."""

    BY_POD = auto()
    BY_READY_POD_LOST = auto()
    IF_NO_ROOM_LEFT = auto()


class Part(NamedTuple):
    """A part of a cost that is no plain sum over pods. `Victims` has the methods that make one."""

    values: Floats
    paid: Paid


class Victims(Protocol):
    """The running pods that could make room for a preemptor; at least one. An array has an item for each."""

    def __len__(self) -> int: ...

    @property
    def preemptor(self) -> Pod: ...

    @property
    def namespaces(self) -> Texts: ...

    @property
    def priority(self) -> Floats: ...

    @property
    def runtime(self) -> Floats:
        """Seconds since the pod started; 0 if it has not."""

    @property
    def since_checkpoint(self) -> Floats:
        """Seconds since its containers started or since its last checkpoint, whichever is later.

        It is 0 while no container runs.
        """

    @property
    def work_seconds(self) -> Floats:
        """As `since_checkpoint`, but 0 for a service's replica, an idle game server and a terminating pod."""

    @property
    def ready(self) -> Bools:
        """True if it is Ready, and is neither terminating nor being evicted."""

    @property
    def has_local_data(self) -> Bools:
        """True if it has an emptyDir or an ephemeral volume, which goes with it."""

    @property
    def grace_seconds(self) -> Floats:
        """How long it may take to go: its grace period, or what is left of that. 0 if no container runs."""

    @property
    def runs_to_completion(self) -> Bools:
        """True for a Job's pod, and for any whose restartPolicy is Never or OnFailure."""

    @property
    def will_be_replaced(self) -> Bools:
        """True if the pod has a controller, which is taken to create another."""

    @property
    def tied_to_node(self) -> Bools:
        """True for a DaemonSet's pod, and for one whose node affinity or volumes allow no second node."""

    @property
    def fits_elsewhere(self) -> Bools:
        """True if another node has room for it now, and suits its node affinity, tolerations and volumes.

        Each is judged alone, after the pods in the queue. Pod affinity, spread and ports are not checked.
        """

    @property
    def trusted(self) -> Bools:
        """True for a pod in one of the policy's trustedNamespaces."""

    @property
    def deletion_cost(self) -> Floats:
        """Each pod's pod-deletion-cost annotation, an int32; 0 outside the trusted namespaces."""

    @property
    def gang_size(self) -> Floats:
        """The number of running pods in each pod's gang; 1 if it has none."""

    @property
    def dependents(self) -> Floats:
        """How many running pods depend on it, as on their owner, their driver or their head."""

    @property
    def workload(self) -> Ints:
        """A number shared by a gang, by a pod and its dependents, or else by one controller's pods."""

    @property
    def deletion_cost_in_workload(self) -> Floats:
        """As `deletion_cost`, but in every namespace. Compare it only among the pods of one workload."""

    @property
    def replicas(self) -> Floats:
        """How many pods its service has, pending ones too. It is 0 for a pod that is no service's replica."""

    @property
    def ready_replicas(self) -> Floats:
        """How many of those are `ready`."""

    @property
    def outage_at(self) -> Floats:
        """How many of the ready ones it takes for an outage: all of them, or a StatefulSet's majority."""

    def per_ready_pod_lost(self, cost: Callable[[Floats], ArrayLike]) -> Part:
        """Make a part that a service pays for each ready pod that it loses, whichever pod that is.

        `cost` is given an array `nth`, of 1 or more, and returns the cost to each pod's service of losing
        an nth ready pod on top of those before.
        """

    def if_no_room_left(self, cost: ArrayLike) -> Part:
        """Make a part that a pod pays if it `fits_elsewhere`, but the other victims take that room."""

    def request(self, resource: str) -> Floats: ...

    def size(self, *resources: str) -> Floats:
        """Each pod's requests as shares of the cluster's allocatable, summed over these resources or all."""

    def node_share(self, *resources: str) -> Floats:
        """The largest of each pod's requests as a share of a node, among these resources or all.

        The node is the mean of those that have that resource, so equal pods have equal shares.
        """

    def label(self, key: str, default: str = "") -> Texts: ...

    def annotation(self, key: str, default: str = "") -> Texts: ...

    def node_label(self, key: str, default: str = "") -> Texts: ...

    def node_annotation(self, key: str, default: str = "") -> Texts: ...


class Binding(NamedTuple):
    """Where a pod went."""

    pod: Pod
    node: str
    gpus: tuple[int, ...]  # its columns of `Candidates.gpus()`, under `simulate --share-gpus`


Listener = Callable[[Binding], object]
Kind = Literal["filter", "scorer", "cost"]
View = TypeVar("View")
Args = ParamSpec("Args")
Result = TypeVar("Result", bound=ArrayLike | Part | Mapping[str, ArrayLike | Part])


class Plugin(Generic[View, Args, Result]):
    """A function with one of the decorators below. It can still be called, so plugins can build on it."""

    def __init__(
        self, kind: Kind, function: Callable[Concatenate[View, Args], Result], *, whole_gangs: bool = False
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.kind, self.function, self.whole_gangs = kind, function, whole_gangs
        self.listener: Listener | None = None

    def when_bound(self, listener: Listener) -> Listener:
        """Declare a function to be told of each pending pod that is bound, whether or not it was scored."""
        self.listener = listener
        return listener

    def __call__(self, view: View, /, *args: Args.args, **kwargs: Args.kwargs) -> Result:
        return self.function(view, *args, **kwargs)


def node_filter(
    function: Callable[Concatenate[Candidates, Args], Result],
) -> Plugin[Candidates, Args, Result]:
    """Declare a function that gives True for each node that the pod may use, and False for the others.

    The view has every node of the cluster as it is now, full ones too. No eviction cures a rejection.
    Its other parameters are as for a scorer.
    """
    return Plugin("filter", function)


def scorer(function: Callable[Concatenate[Candidates, Args], Result]) -> Plugin[Candidates, Args, Result]:
    """Declare a function that gives each candidate a finite number. Higher is better, on any scale.

    Its other parameters are filled from the policy's `args`, and checked against their annotations.
    """
    return Plugin("scorer", function)


def cost(function: Callable[Concatenate[Victims, Args], Result]) -> Plugin[Victims, Args, Result]:
    """Declare a function that gives each possible victim a finite cost of 0 or more, on any scale.

    Costs are summed and compared within one priority. Its other parameters are as for a scorer.
    It may return a dict of named parts instead. Their sum is the cost, and `explain` shows each.
    """
    return Plugin("cost", function)


def gang_cost(function: Callable[Concatenate[Victims, Args], Result]) -> Plugin[Victims, Args, Result]:
    """As `cost`, but evicting any pods of a gang costs the sum for all of its pods, once.

    Likewise a pod costs its dependents too. So the view has every running pod that would stop with a victim,
    and the function gives each its own cost alone.
    """
    return Plugin("cost", function, whole_gangs=True)
