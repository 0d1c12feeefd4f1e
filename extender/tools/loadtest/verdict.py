"""The outcome of a locust run. Locust's own tables round to whole milliseconds, and it checks no latency."""

from collections.abc import Iterator

from locust.stats import RequestStats

from extender.tools.loadtest.plan import MANY_PREEMPTORS, Object
from extender.tools.table import FIGURES, table

REFUSED = "refused"  # ends the name of a preempt call that got no victims


def figures(stats: RequestStats) -> Object:
    """Return the parts of the JSON document that locust has measured."""
    calls = [
        {
            "name": name,
            "count": entry.num_requests,
            "failed": entry.num_failures,
            "medianMs": entry.get_response_time_percentile(0.5),
            "p99Ms": entry.get_response_time_percentile(0.99),
        }
        for (name, _), entry in sorted(stats.entries.items())
    ]
    refused, total = _refusals(stats)
    return {"calls": calls, "preemptors": total, "refused": refused}


def summary(stats: RequestStats) -> Iterator[str]:
    calls = figures(stats)["calls"]
    rows = [
        [each["name"], each["count"], f"{each['medianMs']:.3f}", f"{each['p99Ms']:.3f}"] for each in calls
    ]
    yield from table(["", "calls", "median ms", "p99 ms"], rows, FIGURES)
    refused, total = _refusals(stats)
    if total:
        yield f"Preemptors refused: {refused} of {total} ({refused / total:.1%})"


def _refusals(stats: RequestStats) -> tuple[int, int]:
    preempt = [entry for entry in stats.entries.values() if entry.name.startswith("preempt")]
    refused = sum(entry.num_requests for entry in preempt if entry.name.endswith(REFUSED))
    return refused, sum(entry.num_requests for entry in preempt)


def why_it_failed(stats: RequestStats, goal: float, expects_victims: bool) -> list[str]:
    """goal: milliseconds."""
    causes = [] if stats.total.num_requests else ["no requests were made"]
    slow = ((entry.name, entry.get_response_time_percentile(0.99)) for entry in stats.entries.values())
    causes += [f"{name}: p99 is {p99:g} ms, and the goal is {goal:g}" for name, p99 in slow if p99 > goal]
    refused, total = _refusals(stats)
    if expects_victims and refused == total >= MANY_PREEMPTORS:
        causes.append("every preemptor was refused")
    if stats.total.num_failures:
        advice = "if many are wrong, check that the server has the same snapshot and policy"
        causes.append(f"{stats.total.num_failures} calls failed or had a wrong answer; {advice}")
    return causes + [
        f"{each.name}: {each.occurrences} x {each.parse_error(each.error)}" for each in stats.errors.values()
    ]
