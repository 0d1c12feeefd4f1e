"""All that a cache holds, read back through its indexes, with no row numbers in it."""

from extender.cache.node_texts import Field
from extender.cache.storage import ints
from extender.kube.kinds import KINDS
from extender.kube.resources import PortSet
from extender.kube.selectors import Requirement
from tests import generate
from tests.build import GPU

RESOURCES = ["cpu", "memory", "pods", GPU]
SELECTORS = [
    (),
    *((Requirement(key, None, negated),) for key in generate.LABELS for negated in (False, True)),
    *((Requirement(key, frozenset([value])),) for key, values in generate.LABELS.items() for value in values),
]


def contents(cluster):
    pods, nodes = cluster.pods, cluster.nodes

    def uids(rows):
        return sorted(pods.records[row].uid for row in rows)

    def describe_pod(row):
        rows, pod = ints([row]), pods.records[row]
        node, *facts = (column[row].item() for column in pods.facts.values())
        start, stop, budgets = cluster.budgets.of_pods(rows)
        terms = [
            sorted(
                (
                    uids(pods.terms.owners(ints([owned.affinity_class]))[0]),
                    owned.term.topology_key,
                    owned.term.weight,
                )
                for owned in index.matching(pod.labels, cluster.namespace(pod.namespace))
            )
            for index in (pods.terms.blocking, pods.terms.scoring)
        ]
        allowed = sorted(cluster.budgets.allowed[budgets[start[0] : stop[0]]])
        requests = pods.requests.amounts(rows, RESOURCES).tolist()
        return nodes.names.key(node), facts, requests, allowed, terms, uids(pods.holding(PortSet(pod.ports)))

    def describe_node(name):
        rows = nodes.rows([name])
        neighbours = {
            key: sorted(
                other for other, row in nodes.names.ids.items() if domain[row] == domain[rows[0]] != -1
            )
            for key in generate.KEYS
            for domain in [nodes.domains(key)]
        }
        amounts = [(nodes.allocatable_of(each)[rows[0]], pods.requested(each)[rows[0]]) for each in RESOURCES]
        texts = [nodes.texts.column(Field("labels", key))[rows[0]] for key in generate.KEYS]
        allocatable = nodes.allocatable.amounts(rows, RESOURCES).tolist()
        return uids(pods.on_nodes(rows)[0]), allocatable, neighbours, amounts, texts

    return {
        "records": {kind: {key: cluster.get(kind, key) for key in cluster.keys(kind)} for kind in KINDS},
        "pods": {uid: describe_pod(row) for uid, row in pods.rows.items()},
        "nodes": {name: describe_node(name) for name in nodes.records},
        "selected": [uids(pods.labels.select(selector)) for selector in SELECTORS],
        "namespaces": set(pods.labels.namespaces.ids),
        "mix": sorted(zip(*(part.tolist() for part in cluster.mix.table(RESOURCES)), strict=True)),
        "unit sizes": nodes.unit_sizes(),
        "pending": (cluster.pending.nominated, cluster.pending.claiming),
    }
