"""An audit as lines of text. `-o json` has each list whole."""

from collections.abc import Iterator

from extender.tools.audit.exposure import Exposure, Protected
from extender.tools.audit.held_back import HeldBack
from extender.tools.audit.report import Audit
from extender.tools.doctor.findings import some
from extender.tools.explain.totals import rows_of
from extender.tools.gangs import GangAnswer
from extender.tools.table import table

MAX_CLASSES = 3  # in one cell


def lines(found: Audit) -> Iterator[str]:
    workloads = found["workloads"]
    if workloads:
        header = ["WORKLOAD", "PRIORITY", "PODS", "PREEMPTIBLE TODAY", "BY", "PROTECTED BY THE POLICY"]
        yield from (*table(header, map(_workload, workloads)), "")
    if found["preemptors"]:
        rows = ([each["name"], each["priority"], some(each["workloads"])] for each in found["preemptors"])
        yield from (*table(["PREEMPTORS", "PRIORITY", "WORKLOADS"], rows), "")
    if found["heldBack"]:
        header = ["NO PLACE FOR", "PRIORITY", "WHICH POD", "HELD BACK BY", "UNTIL"]
        yield from (*table(header, map(_held_back, found["heldBack"])), "")
    if found["gangs"]:
        header = ["WAITING GANG", "PODS", "NEEDS", "CAN START", "KUBE-REPRIEVE EVICTS", "STOCK EVICTS"]
        yield from (*table(header, map(_gang, found["gangs"])), "")
    if preemptors := (evicted := found["evictions"])["preemptors"]:
        yield f"To place the next pod of {some(preemptors)}, each alone:"
        yield from (*table([" ", "STOCK", "KUBE-REPRIEVE"], rows_of(evicted["stock"], evicted["ours"])), "")
    pods, preemptible = (
        sum(each["pods"] for each in workloads),
        sum(each["preemptible"] for each in workloads),
    )
    protected = sum(rule["pods"] for each in workloads for rule in each["protected"])
    yield f"At {found['time']}, {pods:,} pods run on {found['nodes']:,} nodes."
    yield f"Preemptible today: {preemptible:,}. Protected by policy {found['policy']}: {protected:,}."
    yield ""


def _workload(each: Exposure) -> list[object]:
    protected = "; ".join(map(_protected, each["protected"])) or "-"
    by = _classes(each["preemptibleBy"])
    return [each["workload"], each["priority"], each["pods"], each["preemptible"], by, protected]


def _protected(each: Protected) -> str:
    first, last = each["firstEnds"], each["lastEnds"]
    until = f" until {first}" * bool(first) + f" to {last or 'no end'}" * (last != first)
    but = f", not from {_classes(each['overriddenBy'])}" * bool(each["overriddenBy"])
    return f"{each['pods']} by {each['rule']}{until}{but}"


def _classes(names: list[str]) -> str:
    """The lowest are the ones to show, since the rest outrank them too."""
    more = f" and {len(names) - MAX_CLASSES} higher" * (len(names) > MAX_CLASSES)
    return ", ".join(names[::-1][:MAX_CLASSES]) + more or "-"


def _held_back(each: HeldBack) -> list[object]:
    which = "pending" if each["pending"] else "a replacement" if each["nodes"] else "one more"
    where = f", on {some(each['nodes'])}" * bool(each["nodes"])
    return [each["workload"], each["priority"], which + where, some(each["heldBy"]), each["heldUntil"] or "-"]


def _gang(each: GangAnswer) -> list[object]:
    if each["canStart"]:
        start = f"on {some(set(each['ours']['nodes'].values()))}" if each["ours"]["nodes"] else "-"
    else:
        cause = f", held back by {some(each['heldBy'])}" * bool(each["heldBy"])
        start = f"no: {each['placeable']} could be placed{cause}"
    evicted = (side["evicted"] for side in (each["ours"], each["stock"]))
    costs = (f"{totals['pods']} ({totals['coreHoursLost']:g} core-hours)" for totals in evicted)
    return [each["name"], each["members"], each["minimum"] or "-", start, *costs]
