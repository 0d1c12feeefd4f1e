"""What a set of evictions takes, in all, as a table. A scale-up, shadow mode and an audit have both sides."""

from collections.abc import Iterator

from extender.preempt.record.losses import Totals


def rows_of(*sides: Totals) -> Iterator[list[str]]:
    """Yield a table's rows, with a column for each side. GPUs are left out if no victim has one."""
    titles = {
        "outages": "Outages",
        "pdbViolations": "PDB violations",
        "pods": "Pods evicted",
        "cores": "Their cores",
        "coreHoursLost": "Core-hours of work lost",
    }
    if any(each["gpus"] or each["gpuHoursLost"] for each in sides):
        titles |= {"gpus": "Their GPUs", "gpuHoursLost": "GPU-hours of work lost"}
    for key, title in titles.items():
        yield [title, *(f"{dict(each)[key]:,.1f}".removesuffix(".0") for each in sides)]
