"""The scenarios of `reprieve loadtest`, for plain locust and a server with a generated cluster."""

from argparse import ArgumentParser
from functools import cache

from locust import events

from extender.tools.loadtest import harness
from extender.tools.loadtest.plan import Plan
from extender.tools.loadtest.users import Offload, OneScheduler, Rollout, Steady, Storm
from loadtests.workload import DEFAULT_NODES, DEFAULT_PODS, Workload

__all__ = ["Offload", "OneScheduler", "Rollout", "Steady", "Storm"]


@cache
def _plan(nodes: int, pods: int, seed: int) -> Plan:
    return Workload(nodes, pods, seed).load_plan()


def _add_options(parser: ArgumentParser, **_: object) -> None:
    parser.add_argument("--nodes", type=int, default=DEFAULT_NODES, help="As the snapshot was generated")
    parser.add_argument("--pods", type=int, default=DEFAULT_PODS, help="As the snapshot was generated")


harness.install(lambda options: _plan(options.nodes, options.pods, options.seed))
events.init_command_line_parser.add_listener(_add_options)  # type: ignore[no-untyped-call]
