"""`reprieve scheduler-config`"""

from enum import StrEnum
from typing import Annotated, Any

import typer
import yaml

from extender.cli.options import DEFAULT_URL, checked_url

# The scheduler multiplies our 0..10 by ten, so this gives affinity the weight that it has in-tree.
AFFINITY_WEIGHT = 2


class Profile(StrEnum):
    GUARD = "guard"
    SCORE = "score"
    OFFLOAD = "offload"


def scheduler_config(
    profile: Annotated[
        Profile,
        typer.Option(
            case_sensitive=False,
            help="guard: only preemption. score: also affinity preferences. offload: all of pod affinity.",
        ),
    ] = Profile.GUARD,
    url: Annotated[str, typer.Option(help="Where the scheduler finds the extender.")] = DEFAULT_URL,
    candidate_percentage: Annotated[
        int, typer.Option(min=0, max=100, help="Share of nodes that the scheduler offers for preemption.")
    ] = 100,
    scheduler_name: Annotated[
        str, typer.Option(help="The schedulerName that it serves.")
    ] = "default-scheduler",
    kubeconfig: Annotated[
        str | None, typer.Option(help="The scheduler's kubeconfig, if it runs without a service account.")
    ] = None,
    scorers_only: Annotated[
        bool,
        typer.Option(
            "--scorers-only",
            help="Score every node, with no in-tree scores, so that the policy's scorers alone decide.",
        ),
    ] = False,
) -> None:
    """Print a KubeSchedulerConfiguration for kube-scheduler's --config."""
    if scorers_only and profile is Profile.GUARD:
        raise typer.BadParameter("guard calls no scorer; add --profile score", param_hint="--scorers-only")
    extender: dict[str, Any] = {
        "urlPrefix": checked_url(url),
        "preemptVerb": "preempt",
        "nodeCacheCapable": True,
        # If it were ignorable, the scheduler would evict its own choice whenever we fail.
        "ignorable": False,
        "httpTimeout": "5s",
    }
    preemption = {"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": candidate_percentage}}
    scheduler: dict[str, Any] = {"schedulerName": scheduler_name, "pluginConfig": [preemption]}
    if profile is not Profile.GUARD:
        extender |= {"prioritizeVerb": "prioritize", "weight": AFFINITY_WEIGHT}
        points = ("multiPoint",) if profile is Profile.OFFLOAD else ("preScore", "score")
        scheduler["plugins"] = {point: {"disabled": [{"name": "InterPodAffinity"}]} for point in points}
    if scorers_only:
        scheduler["plugins"] |= {point: {"disabled": [{"name": "*"}]} for point in ("preScore", "score")}
        scheduler["percentageOfNodesToScore"] = 100
    if profile is Profile.OFFLOAD:
        extender["filterVerb"] = "offload/filter"
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        **({"clientConnection": {"kubeconfig": kubeconfig}} if kubeconfig else {}),
        "profiles": [scheduler],
        "extenders": [extender],
    }
    typer.echo(yaml.safe_dump(config, sort_keys=False), nl=False)
