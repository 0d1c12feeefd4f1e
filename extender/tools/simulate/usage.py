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

    def mean(self, end: float) -> dict[str, float]:
        """Return the mean amounts from the start until `end`. If no time has passed, the present ones."""
        span, amounts = end - self._start, defaultdict[str, float](float)
        for requests, pods in self._pods.items():
            mean_pods = max(pods - self._missed[requests] / span, 0) if span else pods
            for name, amount in requests:
                amounts[name] += amount * mean_pods
        return dict(amounts)
