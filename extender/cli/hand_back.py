"""`reprieve hand-back`"""

from pathlib import Path

import typer
import uvloop

from extender.cli import options
from extender.cli.options import option
from extender.kube.pod import DEFAULT_SCHEDULER


def hand_back(
    kubeconfig: Path | None = options.KUBECONFIG,
    scheduler_name: str = option("NAME", "The scheduler that is to be removed.", default="kube-reprieve"),
    webhook: str = option("NAME", "Its MutatingWebhookConfiguration.", default="kube-reprieve"),
) -> None:
    """Give pending pods to the default scheduler.

    It deletes the webhook that routes pods, and replaces each pod that waits for our scheduler. Running pods
    are left alone. `helm uninstall` runs it.
    """
    if scheduler_name == DEFAULT_SCHEDULER:
        raise typer.BadParameter("those pods have that scheduler already", param_hint="--scheduler-name")
    from extender.tools import hand_back

    with options.exiting_on_bad_input():
        uvloop.run(hand_back.hand_back(kubeconfig, scheduler_name, webhook, print))
