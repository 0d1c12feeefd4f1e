"""InterPodAffinity by scanning every pod, straight from the JSON. It shares no code with the extender."""

from tests.build import PREFERRED, REQUIRED, name_of

AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
EXISTING = "node(s) didn't satisfy existing pods anti-affinity rules"


def labels_of(raw):
    return raw["metadata"].get("labels") or {}


def selects(selector, labels):
    if selector is None:
        return False
    tests = {
        "In": lambda key, values: labels.get(key) in values,
        "NotIn": lambda key, values: labels.get(key) not in values,
        "Exists": lambda key, _: key in labels,
        "DoesNotExist": lambda key, _: key not in labels,
    }
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        tests[each["operator"]](each["key"], each.get("values"))
        for each in selector.get("matchExpressions", ())
    )


def terms(pod, side, sort=REQUIRED):
    return pod["spec"].get("affinity", {}).get(side, {}).get(sort, [])


class World:
    def __init__(self, objects):
        def of(kind):
            return [each for each in objects if each["kind"] == kind]

        self.nodes = {name_of(node): node for node in of("Node")}
        self.namespaces = {name_of(each): labels_of(each) for each in of("Namespace")}
        self.budgets = of("PodDisruptionBudget")
        self.bound = [pod for pod in of("Pod") if pod["spec"].get("nodeName") in self.nodes]
        self.pending = [pod for pod in of("Pod") if not pod["spec"].get("nodeName")]

    def matches(self, owner, term, other):
        namespace = other["metadata"]["namespace"]
        if term.get("namespaces") or "namespaceSelector" in term:
            in_scope = namespace in term.get("namespaces", ()) or selects(
                term.get("namespaceSelector"), self.namespaces.get(namespace, {})
            )
        else:
            in_scope = namespace == owner["metadata"]["namespace"]
        return in_scope and selects(term.get("labelSelector"), labels_of(other))

    def domain(self, node, key):
        return labels_of(self.nodes[node]).get(key)

    def together(self, term, node, other):
        key = term["topologyKey"]
        return self.domain(node, key) == self.domain(other["spec"]["nodeName"], key) is not None

    def nominated(self, pod, node):
        """Those that count against this pod, as if bound."""
        return [
            other | {"spec": other["spec"] | {"nodeName": node}}
            for other in self.pending
            if other["status"].get("nominatedNodeName") == node
            and other["spec"]["priority"] >= pod["spec"]["priority"]
            and name_of(other) != name_of(pod)
        ]

    def rejection(self, pod, node):
        has_terms = terms(pod, "podAffinity") or terms(pod, "podAntiAffinity")
        if not has_terms and not any(self.rejection_among(pod, each, self.bound) for each in self.nodes):
            return None  # PreFilter skips the plugin, nominated pods and all
        with_nominated = self.rejection_among(pod, node, self.bound + self.nominated(pod, node))
        return with_nominated or self.rejection_among(pod, node, self.bound)

    def rejection_among(self, pod, node, others):
        if not self.affinity_holds(pod, node, others):
            return AFFINITY
        for other in others:
            if any(
                self.matches(pod, t, other) and self.together(t, node, other)
                for t in terms(pod, "podAntiAffinity")
            ):
                return ANTI_AFFINITY
        for other in others:
            if any(
                self.matches(other, t, pod) and self.together(t, node, other)
                for t in terms(other, "podAntiAffinity")
            ):
                return EXISTING
        return None

    def affinity_holds(self, pod, node, others):
        required = terms(pod, "podAffinity")
        if any(self.domain(node, term["topologyKey"]) is None for term in required):
            return False
        friends = [other for other in others if all(self.matches(pod, term, other) for term in required)]
        if all(any(self.together(term, node, friend) for friend in friends) for term in required):
            return True
        counted = any(self.together(t, each["spec"]["nodeName"], each) for each in friends for t in required)
        return not counted and all(self.matches(pod, term, pod) for term in required)

    def raw_score(self, pod, node):
        def weighted(owner):
            for side, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
                for each in terms(owner, side, PREFERRED):
                    yield sign * each["weight"], each["podAffinityTerm"]

        total = 0
        for other in self.bound:
            hard = [(1, term) for term in terms(other, "podAffinity")]
            for owner, target, pairs in (
                (pod, other, weighted(pod)),
                (other, pod, [*weighted(other), *hard]),
            ):
                total += sum(
                    w for w, t in pairs if self.matches(owner, t, target) and self.together(t, node, other)
                )
        return total

    def scores(self, pod, nodes):
        raw = [self.raw_score(pod, node) for node in nodes]
        return [10 * (each - min(raw)) // max(max(raw) - min(raw), 1) for each in raw]
