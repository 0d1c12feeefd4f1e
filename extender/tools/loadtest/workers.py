"""Handing the master's plan to locust's workers, which then need neither the snapshot nor the policy."""

from collections.abc import Callable
from typing import Any

from gevent.event import AsyncResult  # type: ignore[import-untyped]
from locust.env import Environment
from locust.rpc import Message
from locust.runners import MasterRunner, WorkerRunner

from extender.tools.loadtest import plan
from extender.tools.loadtest.calls import Calls

MESSAGE = "reprieve-plan"  # from a worker it asks for the plan, and from the master it carries it


class PlanSource:
    """Gives each process the plan of the test that is running."""

    def __init__(self, environment: Environment, plan_for: Callable[[Any], plan.Plan]) -> None:
        """plan_for: it is given locust's options, which the web UI can change from test to test."""
        self._plan_for = plan_for
        self._calls = AsyncResult()
        environment.events.test_start.add_listener(self._start)  # type: ignore[no-untyped-call]
        if isinstance(environment.runner, MasterRunner):
            environment.runner.register_message(MESSAGE, self._send)
        elif isinstance(environment.runner, WorkerRunner):
            environment.runner.register_message(MESSAGE, self._receive)

    def calls(self) -> Calls:
        """On a worker, this waits for the master's answer."""
        calls: Calls = self._calls.get()
        return calls

    def _start(self, environment: Environment, **_: object) -> None:
        self._calls = AsyncResult()
        if isinstance(environment.runner, WorkerRunner):
            environment.runner.send_message(MESSAGE)
        else:
            self._calls.set(Calls(self._plan_for(environment.parsed_options)))

    def _send(self, environment: Environment, msg: Message, **_: object) -> None:
        if environment.runner:
            environment.runner.send_message(MESSAGE, {"plan": plan.encode(self.calls().plan)}, msg.node_id)

    def _receive(self, msg: Message, **_: object) -> None:
        self._calls.set(Calls(plan.decode(msg.data["plan"])))
