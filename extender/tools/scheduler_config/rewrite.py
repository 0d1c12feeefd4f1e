"""Writing changed data back in the form of the file that it came from."""

import io
import json
import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedBase, CommentedMap, CommentedSeq
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from extender.kube.schema import InputError
from extender.kube.text import decode
from extender.tools.scheduler_config.config import as_json


@dataclass(frozen=True)
class _Place:
    """A key or an index in one collection. It holds the collection, so that its id is not reused."""

    identity: int
    key: object
    node: object = field(compare=False)


def rewrite(data: bytes, old: Any, new: Any) -> str:
    """Turn the file `data`, which holds `old`, into `new`. YAML keeps its comments, order and quotes."""
    text = decode(data)
    plain = re.sub("\r\n?", "\n", text)
    written = (_json if plain.lstrip().startswith("{") else _yaml)(plain, old, new)
    if new == old:
        return text
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def _json(text: str, _: Any, new: Any) -> str:
    indent = re.search(r"\n([ \t]+)\S", text)
    return json.dumps(new, indent=indent[1] if indent else None, ensure_ascii=False) + "\n"


def _yaml(text: str, old: Any, new: Any) -> str:
    # ruamel.yaml drops what comes before a `---`, and an empty document after the real one would count.
    head = re.match(r"(?:(?:[ \t]*(?:#.*)?|%.*)\n)*---[ \t]*(?:#.*)?\n|", text)
    before = head[0] if head else ""
    body, *after = re.split(r"(?m)^(?=(?:---|\.\.\.)(?:\s|$))", text[len(before) :], maxsplit=1)
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**20
    try:
        editor.load(body)
    except MarkedYAMLError as error:  # ruamel.yaml is stricter than the first reading
        line = before.count("\n") + error.problem_mark.line + 1
        raise InputError(f"line {line}: {error.problem[:200]}") from None
    try:
        written = before + _edited(editor, body, old, new) + "".join(after)
        if [as_json(each) for each in yaml.safe_load_all(written) if each is not None] == [new]:
            return written
    except (YAMLError, yaml.YAMLError, LookupError):
        pass
    raise InputError("cannot be rewritten without changing its meaning; give it as plain YAML or JSON")


def _edited(editor: YAML, text: str, old: Any, new: Any) -> str:
    bare, comments = _split(text)
    tree = editor.load(bare)
    editor.indent(**_indents(tree))
    places = _places(tree, tree, {})
    tree = _updated(tree, old, new)
    editor.dump(tree, output := io.StringIO())
    return _with_comments(
        output.getvalue(), comments, places, _places(tree, editor.load(output.getvalue()), {})
    )


def _indents(tree: Any) -> dict[str, int]:
    """Return the indentation of the first nested mapping and list, as ruamel.yaml's settings."""
    found: dict[str, int] = {}
    for key, value in tree.items() if isinstance(tree, CommentedMap) else ():
        if _is_block(value) and not value.anchor.value and key in tree.lc.data:
            margin = tree.lc.key(key)[1]
            if isinstance(value, CommentedMap):
                found.setdefault("mapping", value.lc.col - margin)
            else:
                found.setdefault("offset", value.lc.col - margin)
                found.setdefault("sequence", max(value.lc.item(0)[1] - margin, found["offset"] + 2))
    return found


def _updated(node: Any, old: Any, new: Any) -> Any:
    """Edit a YAML node that holds `old`, as little as possible, so that it holds `new`."""
    if old == new:
        return node
    # An edit to a node that an alias shares would show in each of its places.
    own = isinstance(node, CommentedBase) and not node.anchor.value and not getattr(node, "merge", None)
    if own and old and isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - new.keys():
            del node[key]
        for key, value in new.items():
            if key not in old:
                node[key] = _new_node(value)
            elif value != old[key]:
                node[key] = _updated(node[key], old[key], value)
        return node
    if own and old and isinstance(old, list) and isinstance(new, list):
        changed = [i for i, each in enumerate(old) if each not in new]
        items = []
        for each in new:
            if each in old:
                items.append(node[old.index(each)])
            elif changed:
                at = changed.pop(0)
                items.append(_updated(node[at], old[at], each))
            else:
                items.append(_new_node(each))
        del node[len(items) :]
        for i, item in enumerate(items[: len(node)]):
            node[i] = item
        node.extend(items[len(node) :])
        return node
    return _new_node(new)


def _new_node(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap((key, _new_node(each)) for key, each in value.items())
    if isinstance(value, list):
        return CommentedSeq(map(_new_node, value))
    # The scheduler reads YAML 1.1, where a bare `no` is not text, and a `?` ends a value in braces.
    # ruamel.yaml writes 1.2.
    if isinstance(value, str) and ("?" in value or yaml.safe_dump(value).startswith(("'", '"'))):
        return DoubleQuotedScalarString(value)
    return value


def _is_block(node: Any) -> bool:
    return isinstance(node, CommentedMap | CommentedSeq) and bool(node) and not node.fa.flow_style()


def _split(text: str) -> tuple[str, dict[int, str]]:
    """Return the text without its empty and comment lines, and those lines by the line that follows them.

    ruamel.yaml ties such a line to the one above, so an edit would part it from its subject, or lose it.
    """
    scalars = (each for each in yaml.scan(text, yaml.CSafeLoader) if isinstance(each, yaml.ScalarToken))
    spans = ((each.start_mark.line, each.end_mark.line + bool(each.end_mark.column)) for each in scalars)
    inside = {number for start, end in spans for number in range(start, end)}
    kept: list[str] = []
    comments: defaultdict[int, str] = defaultdict(str)
    for number, line in enumerate(_lines(text)):
        if number in inside or line.strip()[:1] not in ("", "#"):
            kept.append(line)
        else:
            comments[len(kept)] += line
    return "".join(kept), comments


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _places(node: Any, parsed: Any, found: dict[_Place, int]) -> dict[_Place, int]:
    """Find the line of each key and item of `node` in `parsed`, a tree of the same shape that has lines."""
    if isinstance(node, CommentedMap):
        for key, value in parsed.non_merged_items():
            if (place := _Place(id(node), key, node)) not in found:  # an alias
                found[place] = parsed.lc.key(key)[0]
                _places(node[key], value, found)
    elif isinstance(node, CommentedSeq):
        for i, item in enumerate(node):
            if not isinstance(item, CommentedBase):
                found.setdefault(_Place(id(node), i, node), parsed.lc.item(i)[0])
            _places(item, parsed[i], found)
    return found


def _with_comments(
    text: str, comments: dict[int, str], old: dict[_Place, int], new: dict[_Place, int]
) -> str:
    """Put each comment back, above the first key or item after it that is still in the file."""
    lines = [*_lines(text), ""]
    moved = {line: new[place] for place, line in reversed(old.items()) if place in new}
    starts = sorted(moved)
    for line, comment in reversed(comments.items()):
        at = bisect_left(starts, line)
        target = moved[starts[at]] if at < len(starts) else -1
        lines[target] = comment + lines[target]
    return "".join(lines)
