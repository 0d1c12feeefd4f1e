"""The metrics of waiting pods, and of the writes to them."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class PendingMetrics:
    """They exist with a snapshot too, and stay at 0."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.held_back = Gauge("reprieve_held_back_pods", "Preemptors held back now.", registry=registry)
        self.unoffered = Counter(
            "reprieve_unoffered_nodes",
            "Replies with victims on a node that was not offered.",
            registry=registry,
        )
        self.unoffered_misses = Counter(
            "reprieve_unoffered_misses", "Preemptors that were then not bound there.", registry=registry
        )
        self.writes = Counter(
            "reprieve_api_writes", "Writes to the API server.", ["write", "result"], registry=registry
        )
        # A series that is born at 1 shows no increase, so an alert would miss its first step.
        for write in ("event", "wake", "nominate", "clear-nomination", "note-node"):
            for result in ("ok", "failed"):
                self.writes.labels(write, result)
