"""A full cluster under a steady stream of preemptors, in which stock would evict the protected pods.

Each open node holds a protected game, and a batch pod of higher priority. The node "closed" holds the pod
"promoted", which is the least harmful victim of all until a fault's changes protect it. Only from then on do
preemptors tolerate that node's taint. So an extender that goes by a stale cache names it.
"""

import itertools
import threading
import time
from contextlib import suppress

import requests

from loadtests.rig import etcd
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import wait_for
from tests.build import name_of, namespace, node, pdb, pod

OPEN = ["n1", "n2", "n3"]
GAME = {"role": "game"}
POLICY = {"protect": [{"name": "games", "podSelector": {"matchLabels": GAME}}]}
PROMOTED, DOOMED = pod("promoted", "closed", 4, -5), pod("doomed", "n1", priority=2000)
PROTECTED = [*(pod(f"game-{name}", name, 2, labels=GAME) for name in OPEN), PROMOTED]
CLOSED = node("closed", taints=[{"key": "closed", "effect": "NoSchedule"}])
TEAM, BUDGET = namespace("team"), pdb("budget", "none", 1)
# What a fault's changes give the label of a game, and what they delete.
RELABELLED, DELETED = [PROMOTED, CLOSED, TEAM], [DOOMED, BUDGET]
PATIENCE = 5  # seconds for one round of preemptors


class Siege:
    def __init__(self, api):
        self.api = api
        # Preemptors that the scheduler has tried, those that it has bound, and batch pods that it evicted.
        self.tried = self.bound = self.evicted = 0
        self._tolerations, self._numbers = [], itertools.count()
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run)
        api.create(*map(node, OPEN), CLOSED, TEAM, BUDGET, DOOMED, *PROTECTED, *map(self._batch, OPEN))
        self._stored = [each | api.get(each) for each in RELABELLED]

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def change(self):
        """Protect a pod, delete another, and change an object of each other kind."""
        for each in RELABELLED:
            self.api.patch(each, {"metadata": {"labels": GAME}})
        self.api.delete_each(DELETED)
        self._tolerations = [{"operator": "Exists"}]

    def change_in_etcd(self, url):
        """The same, as another API server would."""
        for each in self._stored:
            del each["metadata"]["resourceVersion"]
            each["metadata"].setdefault("labels", {}).update(GAME)
        etcd.preload(url, self._stored)
        for each in DELETED:
            etcd.remove(url, each)
        self._tolerations = [{"operator": "Exists"}]

    def lost(self):
        """The protected pods that were evicted. With no grace period, those are gone at once."""
        return set(map(name_of, PROTECTED)) - set(map(name_of, self.api.all("Pod")))

    def wait_for_tries(self):
        """More than one round, so that the last was created after this call."""
        goal = self.tried + 4
        wait_for(lambda: self.tried >= goal, "preemptors to be tried", 120)
        assert not self.lost(), f"evicted: {self.lost()}"

    def wait_for_preemptions(self):
        bound, evicted = self.bound + 3, self.evicted + 3
        wait_for(lambda: self.bound >= bound and self.evicted >= evicted, "preemptions", 120)
        assert not self.lost(), f"evicted: {self.lost()}"

    def _batch(self, on):
        return pod(f"batch-{next(self._numbers)}", on, 2, 10)

    def _run(self):
        while not self._stop.wait(0.25):
            with suppress(requests.RequestException, RuntimeError):  # the API server may be down
                self._round()

    def _round(self):
        pods = self.api.all("Pod")
        filled = {each["spec"]["nodeName"] for each in pods if name_of(each).startswith("batch")}
        for name in set(OPEN) - filled:
            self.api.create(self._batch(name))
            self.evicted += 1
        # Only now, so that there is never free room.
        self.api.delete_each(each for each in pods if name_of(each).startswith("urgent"))
        names = [f"urgent-{next(self._numbers)}" for _ in range(2)]
        new = [pod(name, cpu=2, priority=1000, tolerations=self._tolerations) for name in names]
        self.api.create(*new)
        deadline = time.monotonic() + PATIENCE
        while not self._stop.wait(0.1):
            now = [self.api.get(each) for each in new]
            bound, refused = sum("nodeName" in each["spec"] for each in now), sum(map(_is_refused, now))
            if bound + refused == len(new) or time.monotonic() > deadline:
                self.tried, self.bound = self.tried + bound + refused, self.bound + bound
                return


def _is_refused(preemptor):
    return bool(failure(preemptor)) and not preemptor["status"].get("nominatedNodeName")
