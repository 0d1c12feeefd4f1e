"""The mean over time of what some pods request."""

from collections import Counter, defaultdict

from extender.kube.resources import Resources


class Usage:
    """Sums requests times seconds, with little work for each change."""

    def __init__(self, start: float) -> None:
        self._start = start
        self._pods: Counter[Resources] = Counter()
        self._missed: defaultdict[Resources, float] = defaultdict(float)  # pod-seconds before each change

    def add(self, requests: Resources, pods: int, now: float) -> None:
        """pods: below 0 for those that leave."""
        self._pods[requests] += pods
        self._missed[requests] += pods * (now - self._start)

    def mean(self, end: float, span: float) -> dict[str, float]:
        """Return the mean amounts over the `span` seconds before `end`, which hold every change.

        If no time has passed, they are the present ones.
        """
        amounts = defaultdict[str, float](float)
        for requests, pods in self._pods.items():
            pod_seconds = max(pods * (end - self._start) - self._missed[requests], 0)
            for name, amount in requests:
                amounts[name] += amount * (pod_seconds / span if span else pods)
        return dict(amounts)
