"""The largest policy on the largest cluster: how long /healthz waits, and what edits leave in memory."""

import hashlib
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from extender.policy.model import MAX_RULES
from extender.policy.reload import RELEASE_AFTER
from loadtests import objects
from loadtests.bench.figure import Figure
from loadtests.bench.replay import Replayed, replayed
from loadtests.rig.processes import free_port, loopback_session, wait_for
from loadtests.rig.reprieve import write_preemption_policy
from loadtests.workload import TEAMS

EDITS = 100
LONGEST_WAIT = 1000  # milliseconds: a kubelet's default timeout for a probe
PLUGIN = """import numpy as np
from scoring.plugins import cost
table = np.ones(50 * 2**20 // 8)
@cost
def mine(victims):
    return victims.runtime + table[0]
"""


def _rules(edit: int) -> list[objects.Object]:
    """Of five kinds in turn. Only the first has a podSelector, and the last matches half of all pods."""
    rules: list[objects.Object] = []
    for i in range(MAX_RULES // 5):
        teams = {"namespaces": ["team-*"]}
        rules += [
            teams | {"podSelector": {"matchLabels": {"app": f"app-{i + edit}"}}},
            teams | {"annotations": {"checksum/config": objects.digest(f"app-{500 + i}")}},
            teams | {"priorityClassNames": [f"class-{i}"]},
            {"namespaceSelector": {"matchLabels": {"tier": f"tier-{i}"}}},
            {"namespaces": ["team-?"], "ownerKinds": ["Deployment"], "minRuntime": f"{i + 1}m"},
        ]
    return rules


class _Probe:
    """Calls /healthz without a break, and keeps the longest wait of each phase, in milliseconds."""

    def __init__(self, port: int) -> None:
        self.phase, self.longest, self._url = (
            "start",
            defaultdict[str, float](float),
            f"http://127.0.0.1:{port}/healthz",
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        done, http = threading.Event(), loopback_session()

        def call() -> None:
            while not done.wait(0.02):
                started, phase = time.perf_counter(), self.phase
                with suppress(requests.ConnectionError):  # it does not listen yet
                    http.get(self._url)
                self.longest[phase] = max(self.longest[phase], 1000 * (time.perf_counter() - started))

        (thread := threading.Thread(target=call)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def rules(scale: float) -> Iterator[Figure]:
    probe, edits = _Probe(port := free_port()), max(2, int(EDITS * scale))
    with tempfile.TemporaryDirectory() as folder, probe.running():
        policy = Path(folder, "policy.yaml")
        Path(folder, "mine.py").write_text(PLUGIN)
        write_preemption_policy(policy, protect=_rules(0), cost={"name": "mine.py"})
        size = int(5000 * scale), int(150_000 * scale)
        with replayed(Path(folder), *size, f"--policy={policy}", listen=port) as server:
            _preempt(server, "first")
            probe.phase = "namespace edits"
            for i in range(2 * TEAMS):  # an annotation that no rule reads, then a label that one does
                namespace = objects.namespace(f"team-{i % TEAMS}")
                namespace["metadata"]["annotations"] = {"note": "edited"}
                namespace["metadata"]["labels"] |= {"tier": f"tier-{i}"} if i >= TEAMS and i % 2 else {}
                server.edit(namespace)
                _preempt(server, f"urgent-{i}")
            before, probe.phase = server.extender.megabytes(peak=False), "policy edits"
            for edit in range(1, edits + 1):
                write_preemption_policy(policy, protect=_rules(edit), cost={"name": "mine.py"})
                _wait_until_in_force(server, policy)
            _preempt(server, "last")
            time.sleep(RELEASE_AFTER + 1)
            after = server.extender.megabytes(peak=False)
            longest = dict(probe.longest)
    for phase, wait in longest.items():
        yield Figure(
            "Rules", f"longest /healthz, {phase}", "ms", wait, LONGEST_WAIT, "a probe's timeout", most=1
        )
    yield Figure("Rules", f"memory after {edits} policy edits", "MB", after, before, "before", most=1.1)


def _wait_until_in_force(server: Replayed, policy: Path) -> None:
    digest = hashlib.sha256(policy.read_bytes()).hexdigest()[:12]
    wait_for(lambda: server.extender.metric("reprieve_policy_info", hash=digest), "the edit")


def _preempt(server: Replayed, name: str) -> None:
    workload = server.workload
    offer = {
        host: {"Pods": [{"UID": objects.uid(pod.name)} for pod in workload.stock_victims(host)]}
        for host in workload.names[:100]
    }
    server.extender.call("preempt?nodes=all", Pod=workload.preemptor(name), NodeNameToMetaVictims=offer)
