"""Finding the tabs and invisible characters that break a YAML file, or that silently change its meaning."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

import yaml

from extender.kube.invisible import INVISIBLE, invisible_in, to_retype
from extender.kube.schema import InputError

_LOOK_BACK = 20  # lines. A parser may read on for a while before a wrong indentation trips it
_FOR_A_SPACE = re.compile(f"^[ -]*{INVISIBLE}|^[^#'\"]*:{INVISIBLE}")
_TAB_INDENT = re.compile(r"[ -]*\t")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")  # YAML forbids these
_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")  # as libyaml counts lines

# In a Kubernetes object, these hold names, which are compared exactly. Other values may be any text.
_NAMES = frozenset(
    ("apiVersion", "kind", "namespace", "nodeName", "priorityClassName", "schedulerName", "restartPolicy")
) | {"topologyKey", "claimName", "storageClassName"}
_HOLD_NAMES = frozenset(("metadata", "labels", "matchLabels", "nodeSelector", "tolerations", "taints"))


class RecentText:
    """The last pieces of a text that a parser has read, to look in for the cause of its error."""

    def __init__(self, text: str = "") -> None:
        self._pieces = deque([text])
        self._lines_before = 0

    def keeping(self, pieces: Iterable[str]) -> Iterator[str]:
        for piece in pieces:
            self._pieces.append(piece)
            if len(self._pieces) > 2:
                self._lines_before += self._pieces.popleft().count("\n")
            yield piece

    def _lines(self) -> dict[int, str]:
        return dict(enumerate(_LINE_END.split("".join(self._pieces)), self._lines_before + 1))

    def cause(self, error: yaml.MarkedYAMLError) -> str:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        lines = self._lines()
        line = lines.get(number, "")
        # Between brackets a tab may indent, so it is the cause only if the parser stopped at it.
        at_tab = error.problem_mark and line[error.problem_mark.column :].startswith("\t")
        if at_tab and _TAB_INDENT.match(line):
            return f"line {number}: is indented with a tab, which YAML forbids; use spaces"
        if line.startswith("```"):
            return f"line {number}: is a Markdown code fence; delete it, and the one that pairs with it"
        for near in range(number, number - _LOOK_BACK, -1):
            if found := _FOR_A_SPACE.match(lines.get(near, "")):
                return f"line {near}: {to_retype(found[0][-1])}"
        return f"line {number}: {error.problem}" + f". It {to_retype(line)}" * bool(invisible_in(line))

    def control_character(self) -> str:
        for number, line in self._lines().items():
            if found := _CONTROL.search(line):
                return f"line {number}: has the control character U+{ord(found[0]):04X}; delete it"
        return "has a control character"


def check_key(key: yaml.ScalarNode) -> None:
    """Such a key is most often an indented line, which would land in the wrong mapping and be ignored."""
    if not key.style:  # quotes show that it is meant
        _refuse_invisible(key)


def check_name(outer_key: str, key: str, value: yaml.Node) -> None:
    """Refuse a name in a Kubernetes object that would match nothing, though it looks right."""
    # With no plain space after its colon, a mapping of one entry is read as a text.
    is_name = key in _NAMES or key in _HOLD_NAMES
    if outer_key in _HOLD_NAMES or (is_name and outer_key not in ("annotations", "data")):
        _refuse_invisible(value)


def _refuse_invisible(node: yaml.Node) -> None:
    if invisible_in(node.value):
        raise InputError(f"line {node.start_mark.line + 1}: {node.value[:80]!r} {to_retype(node.value)}")
