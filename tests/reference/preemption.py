"""Preemption by trying every set of victims against the filters. It reads what `tests.build` writes."""

from collections import Counter
from datetime import datetime
from fractions import Fraction

from tests.build import REQUIRED, name_of
from tests.reference.affinity import World, labels_of, selects
from tests.reference.kernels import subsets


def amounts(resources):
    suffixes = {"m": Fraction(1, 1000), "Gi": 2**30}
    parts = {name: (text.rstrip("mGi"), text.lstrip("0123456789")) for name, text in resources.items()}
    return Counter({name: int(number) * suffixes.get(suffix, 1) for name, (number, suffix) in parts.items()})


def requests(pod):
    return amounts(pod["spec"]["containers"][0]["resources"]["requests"])


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def names_of(pods):
    return [pod.name for pod in pods]


def ports_clash(pod, other):
    def ports(each):
        for port in each["spec"]["containers"][0].get("ports", ()):
            yield (port["protocol"], port["hostPort"]), port.get("hostIP") or "0.0.0.0"

    return any(a == b and (x == y or "0.0.0.0" in (x, y)) for a, x in ports(pod) for b, y in ports(other))


class Preemption(World):
    def __init__(self, objects, pod, now):
        super().__init__(objects)
        self.pod, self.now = pod, now

    def selected(self, node):
        return self.pod["spec"].get("nodeSelector", {}).items() <= labels_of(self.nodes[node]).items()

    def tainted(self, node):
        return bool(self.nodes[node]["spec"].get("taints"))

    def lower(self, node):
        on_node = (other for other in self.bound if other["spec"]["nodeName"] == node)
        return [other for other in on_node if other["spec"]["priority"] < self.pod["spec"]["priority"]]

    def may_go(self, node):
        """Those, and the others that are about to be gone."""
        on_node = (other for other in self.bound if other["spec"]["nodeName"] == node)
        terms = self.pod["spec"]["affinity"]["podAffinity"][REQUIRED]

        def is_awaited(other):
            is_required = terms and all(self.matches(self.pod, term, other) for term in terms)
            return 0 < self.due_in(other) <= 120 and not is_required

        return [other for other in on_node if other in self.lower(node) or is_awaited(other)]

    def fits(self, node, victims):
        gone = set(map(name_of, victims))
        staying = [other for other in self.bound if name_of(other) not in gone]
        return all(self.passes(node, staying, extra) for extra in (self.nominated(self.pod, node), []))

    def passes(self, node, staying, nominated):
        here = [other for other in staying + nominated if other["spec"]["nodeName"] == node]
        room = amounts(self.nodes[node]["status"]["allocatable"])
        return (
            self.selected(node)
            and not self.tainted(node)
            and len(here) < room["pods"]
            and all(
                n + sum(requests(p)[name] for p in here) <= room[name]
                for name, n in requests(self.pod).items()
                if n
            )
            and not any(ports_clash(self.pod, other) for other in here)
            and self.rejection_among(self.pod, node, staying + nominated) is None
            and all(self.spreads(each, node, staying, nominated) for each in self.constraints())
        )

    def constraints(self):
        return self.pod["spec"].get("topologySpreadConstraints", ())

    def spreads(self, constraint, node, staying, nominated):
        key, selector = constraint["topologyKey"], constraint.get("labelSelector")
        eligible = [
            name
            for name in self.nodes
            if all(self.domain(name, each["topologyKey"]) is not None for each in self.constraints())
            and (constraint.get("nodeAffinityPolicy") == "Ignore" or self.selected(name))
            and not (constraint.get("nodeTaintsPolicy") == "Honor" and self.tainted(name))
        ]
        if node not in eligible:
            return False
        counts = {self.domain(name, key): 0 for name in eligible}
        running = [other for other in staying if "deletionTimestamp" not in other["metadata"]]
        for other in (running if selector and any(selector.values()) else []) + nominated:
            same_namespace = other["metadata"]["namespace"] == self.pod["metadata"]["namespace"]
            if (
                same_namespace
                and other["spec"]["nodeName"] in eligible
                and selects(selector, labels_of(other))
            ):
                counts[self.domain(other["spec"]["nodeName"], key)] += 1
        least = min(counts.values()) if len(counts) >= (constraint.get("minDomains") or 1) else 0
        skew = counts[self.domain(node, key)] + selects(selector, labels_of(self.pod)) - least
        return skew <= constraint["maxSkew"]

    def offer(self):
        """A greedy set of victims for each node that needs some and has some."""
        offer = {}
        for node in self.nodes:
            victims = sorted(
                self.lower(node), key=lambda p: (-p["spec"]["priority"], p["status"]["startTime"])
            )
            if self.fits(node, victims):
                for each in list(victims):
                    rest = [victim for victim in victims if victim is not each]
                    victims = rest if self.fits(node, rest) else victims
                if victims:
                    offer[node] = victims
        return offer

    def due_in(self, pod):
        due = pod["metadata"].get("deletionTimestamp")
        return seconds(due) - self.now if due else float("inf")

    def running(self, victims):
        return [victim for victim in victims if self.due_in(victim) > 120]

    def overspent(self, budgets, victims):
        def covers(budget, pod):
            return (
                budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
                and selects(budget["spec"].get("selector"), labels_of(pod))
                and self.due_in(pod) == float("inf")
                and name_of(pod) not in budget["status"].get("disruptedPods", ())
            )

        spent = ((sum(covers(budget, pod) for pod in victims), budget) for budget in budgets)
        return sum(max(0, count - budget["status"]["disruptionsAllowed"]) for count, budget in spent)

    def breaches(self, victims):
        return self.overspent(self.budgets, victims)

    def cost(self, _):
        return 1

    def gang(self, _):
        return None

    def costs(self, victims):
        """By level. A gang's is paid at that of its highest victim, and its other victims add a trifle."""

        def level(pod):
            owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())]
            return pod["spec"]["priority"], "DaemonSet" in owners

        costs, paid = Counter(), set()
        for pod in sorted(victims, key=level, reverse=True):
            if (gang := self.gang(pod)) is None:
                costs[level(pod)] += self.cost(pod)
                continue
            members = [each for each in self.bound if self.gang(each) == gang]
            ranks = sorted(set(map(self.cost, members)))
            costs[level(pod)] += Fraction(len(ranks) + ranks.index(self.cost(pod)), 2**20)
            costs[level(pod)] += 0 if gang in paid else sum(map(self.cost, members))
            paid.add(gang)
        return sorted(costs.items(), reverse=True)

    def harm(self, victims):
        running = self.running(victims)
        total = sum((amounts(node["status"]["allocatable"]) for node in self.nodes.values()), Counter())
        return (
            self.breaches(victims),
            self.costs(running),
            sum(Fraction(amount) / total[name] for v in running for name, amount in requests(v).items()),
            sum(int(self.now - seconds(victim["status"]["startTime"])) for victim in running),
        )

    def permitted(self, victims):
        return all(self.due_in(victim) > 0 for victim in victims)

    def least_harm(self, nodes):
        """None if no set will do."""
        harms = [
            self.harm(victims)
            for node in nodes
            for victims in subsets(self.may_go(node))
            if self.permitted(victims) and self.fits(node, victims)
        ]
        return min(harms, default=None)

    def check(self, decision, offered_nodes):
        self.check_names(decision.node, names_of(decision.victims), names_of(decision.awaited), offered_nodes)

    def check_names(self, node, victims, awaited, offered_nodes):
        """Assert that these victims, and the pods that are waited for, are right in every way."""
        chosen = [other for other in self.lower(node) if name_of(other) in victims]
        assert node in offered_nodes
        assert len(chosen) == len(victims), "a victim is elsewhere, or not of lower priority"
        chosen += [other for other in self.may_go(node) if name_of(other) in awaited]
        assert len(chosen) == len(victims) + len(awaited), "an awaited pod is not about to leave that node"
        assert self.permitted(chosen), "a victim is overdue or protected, or a hard budget is overspent"
        assert self.fits(node, chosen), "too few victims"
        for each in chosen:
            assert not self.fits(node, [other for other in chosen if other is not each]), "a spare victim"
        assert self.harm(chosen) == self.least_harm(offered_nodes)
