"""Load on a server that has a snapshot from loadtests.workload, checking every reply.

Each user class is a scenario. Never aim one at an extender that a scheduler uses: each preempt reply holds
room on a node for 5 seconds.
"""

import random
from argparse import ArgumentParser
from functools import cache
from itertools import count
from typing import Any

import gevent  # type: ignore[import-untyped]
import locust.stats
import orjson
from locust import FastHttpUser, events, task
from locust.env import Environment
from locust.runners import WorkerRunner

from loadtests.calls import Call, Calls, sample_size
from loadtests.verdict import REFUSED, summary, why_it_failed
from loadtests.workload import DEFAULT_NODES, DEFAULT_PODS, App, Workload

PREEMPTOR_SHARE = 0.01  # of the pods that a scheduler sees

_user_numbers = count()


@cache
def _calls(nodes: int, pods: int, seed: int) -> Calls:
    return Calls(Workload(nodes, pods, seed))


class _Caller(FastHttpUser):
    abstract = True

    def on_start(self) -> None:
        self.options: Any = self.environment.parsed_options
        self.calls = _calls(self.options.nodes, self.options.pods, self.options.seed)
        worker = getattr(self.environment.runner, "worker_index", 0)
        self.rng = random.Random(f"{self.options.seed} {worker} {next(_user_numbers)}")

    def any_app(self) -> App:
        return self.rng.choice(self.calls.workload.apps)

    def schedule(self, app: App) -> None:
        """One pod, as under offload: filter on a sample, then prioritize on the nodes that pass."""
        whole, pod = self.rng.random() < self.options.whole_objects, self.calls.replica(app)
        names = self.calls.sample(self.rng, sample_size(self.options.nodes))
        self.send(self.calls.filter(app, pod, names, whole=whole), whole)
        if len(feasible := self.calls.workload.feasible(app, names)) > 1:
            self.send(self.calls.prioritize(app, pod, feasible, whole=whole), whole)

    def preempt(self) -> None:
        whole = self.rng.random() < self.options.whole_objects
        self.send(self.calls.preempt(self.calls.workload.names, whole=whole), whole)

    def next_pod(self) -> None:
        if self.rng.random() < PREEMPTOR_SHARE:
            self.preempt()
        else:
            self.schedule(self.any_app())

    def send(self, call: Call, whole: bool) -> None:
        name = f"{call.verb} (whole objects)" if whole else call.verb
        headers = {"Content-Type": "application/json"}
        body: Any = call.body  # locust takes bytes, although its annotation does not say so
        with self.client.post(
            f"/{call.verb}", body, name=name, headers=headers, catch_response=True
        ) as response:
            if response.status_code != 200:
                return
            try:
                reply = orjson.loads(response.content)
                is_right = call.is_right(reply)
            except (ValueError, LookupError, TypeError, AttributeError):
                is_right = False
            if not is_right:
                response.failure("wrong answer; do --nodes, --pods and --seed match the server's snapshot?")
            elif call.verb == "preempt" and not reply["NodeNameToMetaVictims"]:
                response.request_meta["name"] = f"{name} {REFUSED}"


class OneScheduler(_Caller):
    """A single caller, as the real scheduler is, whatever the number of users."""

    fixed_count = 1

    @task
    def run_one(self) -> None:
        self.next_pod()


class Steady(_Caller):
    """The same mix from every user."""

    @task
    def run_one(self) -> None:
        self.next_pod()


class Rollout(_Caller):
    """Ten replicas of an app at a time."""

    @task
    def run_one(self) -> None:
        app = self.any_app()
        for _ in range(10):
            self.schedule(app)


class Storm(_Caller):
    """Only preemptors, each with a new UID, and every node on offer."""

    @task
    def run_one(self) -> None:
        self.preempt()


def _add_options(parser: ArgumentParser, **_: object) -> None:
    parser.add_argument("--nodes", type=int, default=DEFAULT_NODES, help="As the snapshot was generated")
    parser.add_argument("--pods", type=int, default=DEFAULT_PODS, help="As the snapshot was generated")
    parser.add_argument("--seed", type=int, default=0, help="As the snapshot was generated")
    parser.add_argument(
        "--whole-objects", type=float, default=0.02, help="Share of pods sent without nodeCacheCapable"
    )
    parser.add_argument(
        "--latency-goal", type=float, default=250, help="Most milliseconds for any verb's 99th percentile"
    )


def _set_the_clock(**_: object) -> None:
    """gevent's timers count from its loop's last turn, so imports would use up --run-time."""
    gevent.get_hub().loop.update_now()


def _judge(environment: Environment, **_: object) -> None:
    if isinstance(environment.runner, WorkerRunner):  # the master has the totals
        return
    options: Any = environment.parsed_options
    failures = why_it_failed(environment.stats, options.latency_goal)
    print(*summary(environment.stats), *(f"FAILED: {each}" for each in failures), sep="\n")
    if failures:
        environment.process_exit_code = 1


# Three significant digits. By default, anything under half a millisecond counts as 0.
locust.stats.bucket_response_time = lambda response_time: float(f"{response_time:.3g}")  # type: ignore[assignment,return-value]
events.init_command_line_parser.add_listener(_add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(_set_the_clock)  # type: ignore[no-untyped-call]
events.quitting.add_listener(_judge)  # type: ignore[no-untyped-call]
