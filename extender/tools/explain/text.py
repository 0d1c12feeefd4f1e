"""Explanations as lines of text. Long lists are cut short; `-o json` has them whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from extender.policy.model import BuiltIn
from extender.preempt.decision import Mismatch, Outcome
from extender.preempt.record.report import Eviction, Report, Victim
from extender.tools.explain import gang
from extender.tools.explain.dry_run import Explanation
from extender.tools.explain.past import Span, WhyEvicted
from extender.tools.explain.shadow import Group, ShadowTotals
from extender.tools.explain.totals import rows_of
from extender.tools.explain.words import amount_in_words, cost_in_words, loss_in_words
from extender.tools.table import table

MAX_NAMES = 5
MAX_ROWS = 10
MAX_SCORED = 5  # nodes, each a column

REFUSALS: dict[str, str] = {
    Outcome.NEVER: "the pod has preemptionPolicy: Never",
    Outcome.NOT_PENDING: "the pod is no longer pending",
    Outcome.AWAITING_VICTIMS: "the pod was given victims a moment before",
    Outcome.AWAITING_SIBLINGS: "pods that its spread or affinity ties it to have to be bound first",
    Outcome.AWAITING_ROOM: "pods that are terminating will leave it room",
    Outcome.AWAITING_MEMBERS: "its gang's other pods have yet to be created",
    Outcome.GANG_CANNOT_START: "too few of its gang's pods could be placed",
    Outcome.DELAYED: "a node autoscaler has until the end of the policy's delay to add a node",
    Outcome.BACKING_OFF: "the pod was given victims several times, and was not bound",
    Outcome.CACHE_MISMATCH: "unprotected victims would do, but the cache could not be trusted",
    Outcome.FITS: "a node has room already",
    Outcome.ASSUMED_POD: "a pod that conflicts with it was still being bound",
    Outcome.NO_VICTIMS: "no set of lower-priority pods makes room",
    Outcome.UNCONFIRMED: "the victims could not be read again",
}


def explanation(found: Explanation) -> Iterator[str]:
    feasible = sorted(found["feasible"], key=lambda each: -each["total"])
    total = len(feasible) + len(found["failed"])
    yield f"{found['pod']} (priority {found['priority']}) fits on {len(feasible)} of {total} nodes."
    if found["failed"]:
        by_reason = ((reason, each["node"]) for each in found["failed"] for reason in each["reasons"])
        yield from _grouped_table("NODES", "FAIL BECAUSE", by_reason)
    if feasible:
        yield ""
        yield from scores_table(
            [(each["node"], each["total"], each["plugins"]) for each in feasible[:MAX_SCORED]]
        )
        if len(feasible) > MAX_SCORED:
            yield f"and {len(feasible) - MAX_SCORED} more"
        yield ""
        yield "It needs no preemption. In a large cluster, the scheduler scores only a sample of the nodes."
    if found["preemption"]:
        yield ""
        yield from _decision(found["preemption"], "would evict")
    if found["spared"]:
        by_rule = ((each["rule"], each["pod"]) for each in found["spared"])
        yield from _grouped_table("CANDIDATES", "SPARED BY", by_rule)
    if found["gang"]:
        yield from ("", *gang.lines(found["gang"]))
    if found["notes"]:
        yield ""
        yield from (f"Note: {note}" for note in found["notes"])


def scores_table(nodes: list[tuple[str, float, dict[str, float]]]) -> Iterable[str]:
    """A column for each node, given with its total and its score from each plugin."""
    rows = [[name, *(f"{scores[name]:g}" for *_, scores in nodes)] for name in nodes[0][2]]
    totals = ["Total", *(f"{total:g}" for _, total, _ in nodes)]
    return table(["SCORED BY", *(name for name, *_ in nodes)], [*rows, totals])


def why_evicted(found: WhyEvicted) -> Iterator[str]:
    for eviction in found["evictions"][-MAX_ROWS:]:
        yield from (*_eviction(eviction), "")
    seen = {each["preemptor"]["uid"] for each in found["evictions"] if each["preemptor"]}
    for entry in found["evictedBy"][-MAX_ROWS:]:
        chooser = "the stock scheduler's likely choice" if entry["mode"] == "shadow" else "named as a victim"
        preemptor = f"{entry['pod']} (priority {entry['priority']})"
        what = "this was decided" if entry["uid"] in seen else f"{found['pod']} was {chooser}"
        yield f"{entry['time']}: {what} for {preemptor}."
        yield from _decision(entry, "chose")
        yield ""
    if not (found["evictedBy"] or found["evictions"]):
        yield f"No recorded decision evicted {found['pod']}."
        yield "A drain, the kubelet or another scheduler may have, or the record may not go back far enough."
    elif not found["evictions"]:
        yield "If it went at another time, see its Preempted Event: another scheduler may have evicted it."
    if found["sparedBy"]:
        last = found["sparedBy"][-1]
        yield f"It was spared in {len(found['sparedBy'])} of them, last for {last['pod']} at {last['time']}."
    yield _span("Decisions searched", found["searched"])


def _eviction(entry: Eviction) -> Iterator[str]:
    preemptor = f", for {entry['preemptor']['pod']}" if entry["preemptor"] else ""
    yield f"{entry['time']}: {entry['scheduler']} preempted {entry['pod']} on {entry['node']}{preemptor}."
    if entry["loss"]:
        yield f"  {loss_in_words(entry['loss'], entry['workload'])}"
    if entry["rule"]:
        yield f"  It was protected by {entry['rule']}, which shadow mode does not enforce."
    if not entry["decided"]:
        yield "  No decision was made: that scheduler does not call this extender, or it was not ready."


def shadow_totals(found: ShadowTotals) -> Iterator[str]:
    yield _span("Decisions in shadow mode", found["searched"])
    yield f"Decisions that enforcing would have changed: {found['different']}."
    yield f"Pods that it would have evicted instead: {found['evictedInstead']}."
    if not found["searched"]["decisions"]:
        yield "A sidecar's record starts when it does. For earlier decisions, give saved logs with --log."
    else:
        yield from ("", *table([" ", "STOCK", "IF ENFORCING"], rows_of(found["stock"], found["ours"])))
    if found["rules"]:
        rows = ([each["rule"], each["pods"], each["heldBack"]] for each in found["rules"])
        yield ""
        yield from table(["RULE", "PODS SPARED", "PREEMPTORS HELD BACK"], rows)
    yield from _groups(["SPARED", "PODS", "BY"], found["spared"])
    yield from _groups(["EVICTED INSTEAD", "PODS", "OVERRIDING"], found["instead"])
    yield from _groups(["HELD BACK", "PODS", "BY"], found["heldBack"])
    if foretold := found["foretold"]:
        yield ""
        yield f"Of stock's victims, {foretold} are forecasts: their records have no evictions from the watch."
    for scheduler, pods in found["undecided"].items():
        yield ""
        yield f"Left out: {pods} that {scheduler} preempted with no decision. See `reprieve doctor`."


def _groups(header: list[str], groups: list[Group]) -> Iterator[str]:
    if groups:
        rows = (
            [each["workload"], each["pods"], ", ".join(each["rules"]) or "-"] for each in groups[:MAX_ROWS]
        )
        yield from ("", *table(header, rows))
    if len(groups) > MAX_ROWS:
        yield f"and {len(groups) - MAX_ROWS} more"


def _decision(entry: Report, verb: str) -> Iterator[str]:
    we = f"kube-reprieve (policy {entry['policy']})"
    if entry["mode"] == "shadow":
        yield "In shadow mode, stock's choice is the one that takes effect."
        we, verb = f"If enforcing, {we}", "would evict"
    if entry["victims"]:
        lacks = ", ".join(amount_in_words(name, amount) for name, amount in entry["shortOf"].items())
        yield f"{we} {verb}, on {entry['node']}, which is short of {lacks or 'what the scheduler saw'}:"
        yield from _victims(entry["victims"], "overrides", entry["cost"])
        best = "least harmful set" if entry["exact"] else "best set found within the step limit"
        cost = "" if entry["cost"] in (None, "default") else f", by the cost {entry['cost']}"
        if "gang" in entry and entry["gang"]["placeable"]:
            best = "part that this pod needs of the victims for its whole gang"
        yield f"That is the {best}{cost}. Nodes offered: {entry['offeredNodes']}."
        if entry.get("allNodes"):
            yield "The other nodes were searched too."
    else:
        rules = ", ".join(entry["heldBy"])
        cause = REFUSALS.get(entry["outcome"], entry["outcome"])
        if rules:
            cause = (
                f"held back by {rules}"
                if entry["outcome"] == Outcome.HELD_BACK
                else f"{cause}, because of {rules}"
            )
        yield f"{we} {verb} nobody: {cause}."
        if budgets := entry.get("heldByBudgets"):
            yield f"PDBs that allow too few disruptions: {', '.join(budgets)}."
        if until := entry.get("heldUntil"):
            yield f"Enough pods lose their protection at {until}."
    if awaited := entry.get("awaited"):
        yield f"It waits on {entry['node']} for {', '.join(awaited)} to be gone."
    if entry["pdbViolations"]:
        yield f"Victims beyond what their PDBs allow: {entry['pdbViolations']}."
    if entry["doubt"] == Mismatch.EARLIER_EXTENDER:
        yield "Only the sets that an earlier extender had approved were considered."
    elif entry["doubt"]:
        yield f"There was a cache mismatch ({entry['doubt']}), which limited the choice."
    if entry["stock"]["victims"]:
        yield f"Stock would evict, on {entry['stock']['node']}:"
        yield from _victims(entry["stock"]["victims"], "spared by", entry["cost"])
    else:
        yield "Stock would evict nobody."


def _victims(victims: list[Victim], relation: str, cost: str | None) -> Iterator[str]:
    def remark(victim: Victim) -> str:
        if victim["rule"] == BuiltIn.LESS_HARM:
            return "spared: another choice does less harm"
        return f"{relation} {victim['rule']}" if victim["rule"] else "leaving already" * victim["leaving"]

    rows = ([each["pod"], f"priority {each['priority']}", remark(each)] for each in victims)
    for victim, line in zip(victims, table([], rows), strict=True):
        yield f"  {line}"
        if "loss" in victim:
            yield f"    {loss_in_words(victim['loss'], victim.get('workload', ''))}"
        if "cost" in victim:
            yield f"    {cost_in_words(victim['cost'], cost)}"
        elif "loss" in victim and any("cost" in each for each in victims):
            yield "    Cost: none more, since it stops with an earlier victim."


def _span(title: str, span: Span) -> str:
    times = f", from {span['first']} to {span['last']}" if span["decisions"] else ""
    damaged = f" Damaged lines left out: {span['damagedLines']}." if span["damagedLines"] else ""
    return f"{title}: {span['decisions']}{times}.{damaged}"


def _grouped_table(count_title: str, key_title: str, pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """An empty line, then a row for each key with its first few names. The largest group comes first."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    rows = (
        [len(names), key, ", ".join(names[:MAX_NAMES]) + (", ..." if len(names) > MAX_NAMES else "")]
        for key, names in sorted(groups.items(), key=lambda group: -len(group[1]))
    )
    yield ""
    yield from table([count_title, key_title, "WHICH"], rows)
