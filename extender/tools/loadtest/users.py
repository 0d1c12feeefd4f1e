"""locust's scenarios. Each user class is one, and checks every reply.

Never aim one at an extender that a scheduler uses: each preempt reply holds room on a node for 5 seconds.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from gevent import GreenletExit  # type: ignore[import-untyped]
from locust import FastHttpUser, task

from extender.tools.loadtest.calls import Call, replica
from extender.tools.loadtest.plan import PREEMPT_EVERY, App
from extender.tools.loadtest.verdict import REFUSED
from extender.tools.loadtest.workers import PlanSource

_user_numbers = count()


class Caller(FastHttpUser):
    """What the scenarios share."""

    abstract = True
    source: PlanSource  # harness.install sets it

    def on_start(self) -> None:
        self.options: Any = self.environment.parsed_options
        self.calls = Caller.source.calls()
        self.pod_numbers = count()
        worker = getattr(self.environment.runner, "worker_index", 0)
        self.rng = random.Random(f"{self.options.seed} user-{worker}-{next(_user_numbers)}")

    def any_app(self) -> App:
        return self.rng.choice(self.calls.plan.apps)

    def schedule(self, app: App) -> None:
        """One pod that needs no victims."""
        whole = self.rng.random() < self.options.whole_objects
        for call in self.calls.for_pod(replica(app.pod), self.rng.choice(app.samples), whole=whole):
            self.send(call, whole and call.verb != "offload/filter")

    def next_pod(self, preempt_every: int = PREEMPT_EVERY) -> None:
        """The first pod preempts, so that even a short run times that verb."""
        plan = self.calls.plan
        if plan.preemptors and (next(self.pod_numbers) % preempt_every == 0 or not plan.apps):
            whole = self.rng.random() < self.options.whole_objects
            self.send(self.calls.preempt(self.rng.randrange(len(plan.preemptors)), whole=whole), whole)
        else:
            self.schedule(self.any_app())

    def send(self, call: Call, whole: bool = False) -> None:
        name = f"{call.verb} (whole objects)" if whole else call.verb
        headers = {"Content-Type": "application/json"}
        body: Any = call.body  # locust takes bytes, although its annotation does not say so
        with self._counting_if_cut_off(name):
            response: Any = self.client.post(call.path, body, name=name, headers=headers, catch_response=True)
        with response:
            if response.status_code != 200:  # locust would pass a 204, and the scheduler does not
                response.failure(getattr(response, "error", None) or f"status {response.status_code}")
            elif fault := call.fault(reply := response.content or b""):
                response.failure(fault)
            elif call.is_refusal(reply):
                response.request_meta["name"] = f"{name} {REFUSED}"

    @contextmanager
    def _counting_if_cut_off(self, name: str) -> Iterator[None]:
        """locust drops a call that is unanswered when the test stops. Count one that has missed the goal."""
        started = time.perf_counter()
        try:
            yield
        except GreenletExit:
            if (milliseconds := 1000 * (time.perf_counter() - started)) > self.options.latency_goal:
                self.environment.stats.log_request("POST", name, milliseconds, 0)
            raise


class OneScheduler(Caller):
    """A single caller, as the real scheduler is, whatever the number of users."""

    fixed_count = 1

    @task
    def run_one(self) -> None:
        self.next_pod()


class Steady(Caller):
    """The same mix from every user."""

    @task
    def run_one(self) -> None:
        self.next_pod()


class Rollout(Caller):
    """Ten replicas of an app at a time."""

    @task
    def run_one(self) -> None:
        app = self.any_app()
        for _ in range(10):
            self.schedule(app)


class Storm(Caller):
    """Only preemptors, each with a new UID."""

    @task
    def run_one(self) -> None:
        self.next_pod(preempt_every=1)


class Offload(Caller):
    """The offload profile's one call for each pod."""

    @task
    def run_one(self) -> None:
        app = self.any_app()
        self.send(self.calls.offload_filter(replica(app.pod), self.rng.choice(app.samples)))
