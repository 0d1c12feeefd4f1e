"""A gang's victims, by trying every node for each member and every set of victims there."""

from collections import Counter
from itertools import chain, product

from tests.reference.affinity import labels_of
from tests.reference.kernels import subsets
from tests.reference.preemption import amounts, requests
from tests.reference.workloads import ByDefault

PROTECTED = ("w2",)  # apps


class ForGang(ByDefault):
    """The members have one priority, and only requests. With `apart`, each needs a node of its own."""

    def __init__(self, objects, members, apart, now):
        super().__init__(objects, members[0], now)
        self.members, self.apart = members, apart

    def permitted(self, victims):
        running = self.running(victims)
        return super().permitted(victims) and not any(labels_of(each)["app"] in PROTECTED for each in running)

    def holds(self, node, members, victims):
        room = amounts(self.nodes[node]["status"]["allocatable"])
        here = [each for each in self.bound if each["spec"]["nodeName"] == node and each not in victims]
        used = sum(map(requests, here + members), Counter())
        return all(used[name] <= room[name] for name in used) and not (self.apart and len(members) > 1)

    def sets_on(self, node, members):
        """Those that are enough, and have no spare victim."""
        sets = (list(each) for each in subsets(self.may_go(node)))
        enough = [each for each in sets if self.permitted(each) and self.holds(node, members, each)]
        return [
            one
            for one in enough
            if not any(self.holds(node, members, [p for p in one if p is not q]) for q in one)
        ]

    def all_sets(self):
        sets = {}  # by a node and the sizes of its members
        seen = set()
        for nodes in product(self.nodes, repeat=len(self.members)):
            keys = []
            for node in set(nodes):
                here = [member for member, own in zip(self.members, nodes, strict=True) if own == node]
                keys.append((node, *sorted(requests(member)["cpu"] for member in here)))
                if keys[-1] not in sets:
                    sets[keys[-1]] = self.sets_on(node, here)
            if frozenset(keys) not in seen:
                seen.add(frozenset(keys))
                yield from (list(chain.from_iterable(each)) for each in product(*map(sets.get, keys)))

    def least_of_all(self):
        """None if the members cannot all be placed."""
        sets = list(self.all_sets())
        ranks = [self.rank(each)[:2] for each in sets]
        best = min(ranks, default=None)
        return min(
            (self.harm(each) for each, rank in zip(sets, ranks, strict=True) if rank == best), default=None
        )
