"""Fitting a plan to one of the scheduler's profiles."""

from extender.kube.pod import DEFAULT_SCHEDULER
from extender.kube.schema import InputError
from extender.tools.loadtest.plan import Plan
from extender.tools.scheduler_config import config, scope
from extender.tools.scheduler_config.merge import Profile, Wanted, merge


def under(profile: str, plan: Plan) -> Plan:
    """Return the plan with only the calls that `scheduler-config --profile` leads to. Raises InputError."""
    stock = {"profiles": [{"schedulerName": DEFAULT_SCHEDULER}]}
    document, _ = merge(stock, Wanted(f"http://{config.LOOPBACK}", profile=Profile(profile)))
    [entry] = document["extenders"]
    verbs = [entry[key].partition("?") for key in config.SERVED if key in entry]
    queries = {verb: mark + query for verb, mark, query in verbs}

    # The scheduler never calls preempt for a pod with preemptionPolicy: Never.
    all_nodes = scope.searches_all_nodes(entry)
    preemptors = [each._replace(all_nodes=all_nodes) for each in plan.preemptors if each.may_preempt]
    apps = plan.apps
    if profile == Profile.GUARD:
        apps = []
    elif profile == Profile.SCORE:
        # The scheduler has filtered the nodes itself, and scores them only if it has a choice.
        apps = [app._replace(samples=[s for s in app.samples if len(s.feasible()) > 1]) for app in apps]
        apps = [app for app in apps if app.samples]
    if not apps and not preemptors:
        lack = "" if profile == Profile.GUARD else ", or has a choice of nodes"
        raise InputError(
            f"under {profile} the scheduler would never call the extender, since no pod in this snapshot "
            f"could preempt{lack}. Try another --profile"
        )
    return plan._replace(apps=apps, preemptors=preemptors, queries=queries)
