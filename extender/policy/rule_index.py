"""Matching all of a policy's rules at once. A set of rules is an int, with a bit for each by position."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from operator import and_, or_

from extender.cache.owners import Owners
from extender.kube.namespace import NAME_LABEL, Namespace
from extender.kube.owner import GroupKind
from extender.kube.pod import Pod
from extender.kube.schema import Labels
from extender.kube.selectors import Requirement, Selector
from extender.policy.model import ANY_VALUE, Rule
from extender.policy.owner_state import OwnerState

MAX_KEPT = 4096  # sets of keys whose answers are remembered
_UNNAMED = "\0"  # stands for every value that no selector names


class RuleIndex:
    """A look-up takes time by the pod's labels, annotations and owners, and not by the number of rules."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._namespace_labels = _Selectors([rule.namespace_selector for rule in rules])
        self._labels = _Selectors([rule.pod_selector for rule in rules])
        self._annotations = _Selectors([tuple(_annotations(rule)) for rule in rules])
        self._namespaces = _by_word(rule.namespaces for rule in rules)
        self._globs = [each for each in self._namespaces if each and set(each) & set("*?[")]
        self._priority_classes = _by_word(rule.priority_class_names for rule in rules)
        self._owner_kinds = _by_word(rule.owner_kinds and map(str.lower, rule.owner_kinds) for rule in rules)
        self._stateless = 0
        self._states: defaultdict[GroupKind, dict[OwnerState, int]] = defaultdict(lambda: defaultdict(int))
        for position, rule in enumerate(rules):
            if rule.owner_state:
                self._states[rule.owner_state.group_kind][rule.owner_state] |= 1 << position
            else:
                self._stateless |= 1 << position

    def each(self, rules: int) -> Iterator[Rule]:
        """Yield the rules of a set, in the policy's order."""
        while rules:
            yield self._rules[(rules & -rules).bit_length() - 1]
            rules &= rules - 1

    def reaching(self, namespace: Namespace) -> int:
        globs = (glob for glob in self._globs if fnmatchcase(namespace.name, glob))
        named = _any_of(self._namespaces, (namespace.name, *globs))
        if namespace.is_known:
            return named & self._namespace_labels.matching(namespace.labels)
        # A pod can outlive its Namespace object, or be seen before it. Labels that are unknown protect it.
        return named & self._namespace_labels.allowing(NAME_LABEL, namespace.name)

    def selecting(self, pod: Pod, owners: Owners | None) -> int:
        """Leaving its namespace aside. Without `owners`, those that select it in some state of its owners."""
        if not self._rules:
            return 0
        in_state = self._stateless
        for reference in pod.owner_references:
            for state, rules in self._states.get(reference.kind, {}).items():
                in_state |= rules if state.holds(pod, owners) else 0
        return (
            in_state
            & self._labels.matching(pod.labels)
            & self._annotations.matching(pod.annotations)
            & _any_of(self._priority_classes, (pod.priority_class,))
            & _any_of(self._owner_kinds, _owner_kinds(pod))
        )


class _Selectors:
    """One selector of each rule."""

    def __init__(self, selectors: Sequence[Selector]) -> None:
        self._all = (1 << len(selectors)) - 1
        # By key: the rules that allow it to be absent, and those that allow it a value which none names.
        self._absent: defaultdict[str, int] = defaultdict(lambda: self._all)
        self._unnamed: defaultdict[str, int] = defaultdict(lambda: self._all)
        self._exceptions: defaultdict[tuple[str, str], int] = defaultdict(int)  # to those, by key and value
        self._without_others: dict[tuple[str, ...], int] = {}
        for position, selector in enumerate(selectors):
            by_key = defaultdict[str, list[Requirement]](list)
            for each in selector:
                by_key[each.key].append(each)
            for key, requirements in by_key.items():
                named = {value for each in requirements for value in each.values or ()}
                holds = {v: all(each.holds(v) for each in requirements) for v in (None, _UNNAMED, *named)}
                self._absent[key] ^= (not holds[None]) << position
                self._unnamed[key] ^= (not holds[_UNNAMED]) << position
                for value in named:
                    self._exceptions[key, value] |= (holds[value] != holds[_UNNAMED]) << position

    def allowing(self, key: str, value: str) -> int:
        return self._unnamed.get(key, self._all) ^ self._exceptions.get((key, value), 0)

    def matching(self, labels: Labels) -> int:
        found, keys = self._all, []
        for key, value in labels:
            if key in self._absent:
                found &= self.allowing(key, value)
                keys.append(key)
        if (rest := self._without_others.get(present := tuple(keys))) is None:
            if len(self._without_others) >= MAX_KEPT:
                self._without_others.clear()
            others = (rules for key, rules in self._absent.items() if key not in present)
            rest = self._without_others[present] = reduce(and_, others, self._all)
        return found & rest


def _by_word(lists: Iterable[Iterable[str] | None]) -> dict[str | None, int]:
    """Return the rules that list each word. Under None are those that have no list, and so take any."""
    found: dict[str | None, int] = {None: 0}
    for position, words in enumerate(lists):
        for word in (None,) if words is None else words:
            found[word] = found.get(word, 0) | 1 << position
    return found


def _any_of(by_word: dict[str | None, int], words: Iterable[str]) -> int:
    return reduce(or_, (by_word.get(word, 0) for word in words), by_word[None])


def _annotations(rule: Rule) -> Iterator[Requirement]:
    for key, text in rule.annotations.items():
        yield Requirement(key, None if text == ANY_VALUE else frozenset([text]))
    if rule.opt_in_annotation:
        yield Requirement(rule.opt_in_annotation, None)


def _owner_kinds(pod: Pod) -> list[str]:
    kinds = [kind.lower() for kind in pod.owners]
    # A Deployment owns its pods through a ReplicaSet, and marks them with this label.
    if "replicaset" in kinds and "pod-template-hash" in dict(pod.labels):
        kinds.append("deployment")
    return kinds
