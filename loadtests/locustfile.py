"""Load on `reprieve serve --sample`, checking every reply.

Never aim it at an extender that a scheduler uses: each preempt reply holds room on a node for 5 seconds.
"""

import uuid
from collections.abc import Callable
from typing import Any

from locust import FastHttpUser, events, task
from locust.env import Environment

from extender.sources import snapshot

PODS = snapshot.sample_pods()
NODES = ["node-1", "node-2", "node-3", "node-4"]
OFFER = {"node-1": {"Pods": [{"UID": f"uid-worker-{i}"} for i in (1, 2, 3, 4)]}}
BEST = {"node-1": {"Pods": [{"UID": "uid-archiver"}], "NumPDBViolations": 0}}


class Scheduler(FastHttpUser):
    @task(10)
    def place(self) -> None:
        pod, feasible = PODS["web-3"], ["node-1", "node-3"]
        scores = [{"Host": "node-1", "Score": 0}, {"Host": "node-3", "Score": 10}]
        self._call("filter", lambda reply: reply["NodeNames"] == feasible, Pod=pod, NodeNames=NODES)
        self._call("prioritize", lambda reply: reply == scores, Pod=pod, NodeNames=feasible)

    @task
    def preempt(self) -> None:
        def is_right(reply: Any) -> bool:
            # Empty while an earlier reply holds the room, which this offer does not allow for.
            return reply["NodeNameToMetaVictims"] in (BEST, {})

        pod = PODS["checkout"] | {"metadata": PODS["checkout"]["metadata"] | {"uid": str(uuid.uuid4())}}
        self._call("preempt", is_right, Pod=pod, NodeNameToMetaVictims=OFFER)

    def _call(self, verb: str, is_right: Callable[[Any], bool], **args: object) -> None:
        with self.client.post(f"/{verb}", json=args, catch_response=True) as response:
            if response.status_code == 200 and not is_right(response.json()):
                response.failure(f"wrong answer: {response.text}")


def _fail_if_idle(environment: Environment, **_: object) -> None:
    if not environment.stats.total.num_requests:  # locust would exit with 0
        environment.process_exit_code = 1


events.quitting.add_listener(_fail_if_idle)  # type: ignore[no-untyped-call]
