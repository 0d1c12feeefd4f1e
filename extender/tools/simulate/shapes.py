"""--cluster: nodes given as a count and a shape."""

import re
from collections.abc import Iterator, Sequence

from extender.kube.node import Node
from extender.kube.quantity import thousandths
from extender.kube.resources import GPU, PODS, in_units, is_counted
from extender.kube.schema import InputError, quote
from extender.model.scoring_config import HOSTNAME
from extender.tools.simulate.csv_trace import PODS_PER_NODE

MAX_NODES = 100_000
EXAMPLE = "16x cpu=96,memory=512Gi,gpu=8"


def nodes_of(shapes: Sequence[str]) -> list[Node]:
    """Raises InputError."""
    nodes: list[Node] = []
    for group, shape in enumerate(shapes):
        try:
            nodes += _group(shape, group, MAX_NODES - len(nodes))
        except ValueError as error:
            raise InputError(f"--cluster {quote(shape)}: {error}") from None
    return nodes


def _group(shape: str, group: int, most: int) -> Iterator[Node]:
    form = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX*:\u00d7](.*)", shape, re.DOTALL)
    if not form or not int(form[1]):
        raise ValueError(f"expected a count and a shape, as in {quote(EXAMPLE)}")
    if int(form[1]) > most:
        raise ValueError(f"a cluster may have at most {MAX_NODES:,} nodes")
    values = _pairs(form[2])
    model, rack_size = values.pop("model", ""), values.pop("rack-size", "")
    if rack_size and not (rack_size.isdecimal() and int(rack_size)):
        raise ValueError("rack-size must be a number of nodes")
    if unknown := [name for name in values if not is_counted(name)]:
        raise ValueError(f"{quote(unknown[0])} is not cpu, memory, gpu, model, rack-size or a resource")
    amounts = {name: thousandths(text) for name, text in values.items()}
    if 0 < amounts.get("memory", 0) < 2**20 * 1000:
        raise ValueError("memory needs a unit, as in 512Gi")
    allocatable = in_units({PODS: 1000 * PODS_PER_NODE} | amounts)
    for i in range(int(form[1])):
        name = f"node-{group}-{i:0{len(form[1])}}"
        labels = {HOSTNAME: name, "model": model, "rack": rack_size and f"rack-{group}-{i // int(rack_size)}"}
        yield Node(
            name, tuple((key, text) for key, text in labels.items() if text), allocatable, (), False, ()
        )


def _pairs(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in re.sub(r"\s*=\s*", "=", text).replace(",", " ").replace(";", " ").split():
        key, _, value = pair.partition("=")
        key = key if "/" in key or key.startswith("hugepages-") else key.lower().replace("_", "-")
        key = {"gpu": GPU, "gpus": GPU, "cpus": "cpu"}.get(key, key)
        if not value or key in values:
            raise ValueError(f"{quote(pair)}: expected each key once, with a value, as in {quote(EXAMPLE)}")
        values[key] = value
    if not values:
        raise ValueError(f"it has no shape, as in {quote(EXAMPLE)}")
    return values
