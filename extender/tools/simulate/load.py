"""--load: drawing pods, or scaling the time between jobs, until they ask for a share of the cluster."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from extender.kube.pod import Pod
from extender.kube.resources import PODS
from extender.kube.schema import InputError
from extender.tools.simulate.trace import MAX_PODS, Arrival, Trace, total


def resampled(trace: Trace, load: float, random: np.random.Generator) -> Trace:
    """Draw pods until all ask for this share of the scarcest resource, each once before any twice."""
    resource = trace.scarcest()
    in_use = total(record.requests for record in trace.fixed if isinstance(record, Pod))[resource]
    wanted, per_round = (
        math.ceil(load * trace.capacity()[resource]) - in_use,
        trace.runnable().demand()[resource],
    )
    if not per_round:
        raise InputError("--load needs pods that the nodes can hold")
    if wanted <= 0:
        raise InputError(f"the pods that stay on their nodes already make a load of {load:.0%}")
    if wanted / per_round * trace.pods > MAX_PODS:
        raise InputError(f"a load of {load:.0%} would take more than {MAX_PODS:,} pods")
    arrivals, copies = list[Arrival](), Counter[int]()
    for i in _draws(len(trace.arrivals), random, trace.shares):
        copies[i] += 1
        arrivals.append(copy_of(trace.arrivals[i], copies[i]))
        if (wanted := wanted - arrivals[-1].load(resource)) <= 0:
            break
    if trace.shares:
        arrivals = [arrivals[i] for i in random.permutation(len(arrivals)).tolist()]
    return trace._replace(arrivals=arrivals)


def _draws(size: int, random: np.random.Generator, with_replacement: bool) -> Iterator[int]:
    """After the first round, Weng et al. draw with replacement."""
    rounds = (
        random.integers(size, size=size) if i and with_replacement else random.permutation(size)
        for i in count()
    )
    return chain.from_iterable(each.tolist() for each in rounds)


def copy_of(arrival: Arrival, number: int) -> Arrival:
    """Return an arrival as it is drawn for this time, from 1, with a name of its own."""
    if number == 1:
        return arrival
    pod = arrival.incoming.pod
    pod = pod._replace(uid=f"{pod.uid}\0{number}", name=f"{pod.name}~{number}")
    return arrival._replace(incoming=arrival.incoming._replace(pod=pod))


def _offered_load(trace: Trace, resource: str) -> tuple[float, float]:
    """Return the mean share of a resource in demand while jobs arrive: by those that end, and the rest."""
    first, last = (trace.arrivals[i].created or 0 for i in (0, -1))
    ending = sum(each.total(resource) * (each.duration or 0) for each in trace.arrivals)
    endless = sum(
        each.total(resource) * (last - (each.created or 0))
        for each in trace.arrivals
        if each.duration is None
    )
    supply = trace.capacity()[resource] * (last - first)
    return ending / supply, endless / supply


def stretched(trace: Trace, load: float) -> Trace:
    """Scale the time between arrivals, so that jobs offer this load of the scarcest resource."""
    first, stretches, runnable = trace.arrivals[0].created or 0, {}, trace.runnable()
    if len({each.created for each in runnable.arrivals}) < 2:
        raise InputError("--load needs jobs that arrive at different times, and that the nodes can hold")
    for resource in sorted(trace.capacity().keys() - {PODS}):
        ending, endless = _offered_load(runnable, resource)
        if endless >= load:
            raise InputError(f"the jobs that never finish already make a load of {endless:.0%} of {resource}")
        stretches[resource] = ending / (load - endless)
    if not any(stretches.values()):
        raise InputError("--load needs jobs that take some time, and ask for what the nodes have")
    resource = max(stretches, key=stretches.__getitem__)
    stretch = stretches[resource]
    arrivals = [
        each._replace(created=first + ((each.created or 0) - first) * stretch) for each in trace.arrivals
    ]
    note = (
        f"For a load of {load:.0%} of {resource}, the time between arrivals was multiplied by {stretch:.4g}."
    )
    return trace._replace(arrivals=arrivals, notes=(*trace.notes, note))
