"""YAML, from libyaml's events. Its own composer would build a whole document before giving any of it."""

from collections.abc import Generator, Iterator
from types import SimpleNamespace
from typing import Any

import yaml

from extender.kube.documents import OnRepeat, YamlSize, check_keys, reading_yaml
from extender.kube.spacing import RecentText
from extender.kube.streams.parts import Part

_MAP, _SEQUENCE = yaml.CSafeLoader.DEFAULT_MAPPING_TAG, yaml.CSafeLoader.DEFAULT_SEQUENCE_TAG


class YamlReader(yaml.composer.Composer, yaml.resolver.Resolver):
    """Steps through a document and its `items`, and leaves what is inside them to PyYAML's composer."""

    def __init__(self, chunks: Iterator[str], repeated: OnRepeat, split: bool) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        self._recent = RecentText()
        chunks = self._recent.keeping(chunks)
        stream: Any = SimpleNamespace(read=lambda _: next(filter(None, chunks), ""))
        self._parser: Any = yaml.CSafeLoader(stream)
        self._repeated, self._split, self._size, self._document = repeated, split, YamlSize(), 0
        self.peek_event = self._parser.peek_event

    def check_event(self, kind: type) -> bool:
        return isinstance(self.peek_event(), kind)

    def get_event(self) -> Any:
        self._size.add(event := self._parser.get_event())
        return event

    def parts(self) -> Iterator[Part]:
        with reading_yaml(self._recent):
            self.get_event()
            while isinstance(self.get_event(), yaml.DocumentStartEvent):
                if self._opens(yaml.MappingStartEvent):
                    root = yield from self._mapping()
                else:
                    is_list = self._opens(yaml.SequenceStartEvent)
                    root = (yield from self._items("", self._document)) if is_list else self._node()
                for value in self._values(_appended(root)):
                    yield Part(self._document, "", value)
                    self._document += 1
                self.get_event()
                self.anchors = {}

    def _opens(self, kind: type) -> bool:
        """An alias or a tag would need the collection whole."""
        event: Any = self.peek_event()
        return self._split and self.check_event(kind) and event.anchor is event.tag is None

    def _mapping(self) -> Generator[Part, None, yaml.Node]:
        root, document = yaml.MappingNode(_MAP, [], self.get_event().start_mark), self._document
        while not self.check_event(yaml.MappingEndEvent):
            key = self._node()
            document += bool(root.value) and key.value == root.value[0][0].value
            is_list = key.value == "items" and self._opens(yaml.SequenceStartEvent)
            root.value.append((key, (yield from self._items("items", document)) if is_list else self._node()))
        self.get_event()
        return root

    def _items(self, key: str, document: int) -> Generator[Part, None, yaml.Node]:
        items = yaml.SequenceNode(_SEQUENCE, [], self.get_event().start_mark)
        empty, split = yaml.SequenceNode(_SEQUENCE, []), True
        while not self.check_event(yaml.SequenceEndEvent):
            node = self._node()
            if split := split and _has(node, "kind") and _has(node, "apiVersion"):
                [item] = self._values([node])
                yield Part(document, f"{key}[{len(items.value)}]", item)
            items.value.append(empty if split else node)
        self.get_event()
        return items

    def _node(self) -> Any:
        return self.compose_node(None, 0)

    def _values(self, nodes: list[yaml.Node]) -> list[Any]:
        for node in nodes:
            check_keys(node, self._repeated)
        return [yaml.CSafeLoader("").construct_document(node) for node in nodes]


def _has(node: yaml.Node, name: str) -> bool:
    return isinstance(node, yaml.MappingNode) and any(key.value == name for key, _ in node.value)


def _appended(root: yaml.Node) -> list[yaml.Node]:
    """Split objects that have no `---` between them. kubectl starts each with the same key."""
    if not isinstance(root, yaml.MappingNode) or not root.value:
        return [root]
    parts: list[yaml.Node] = []
    for key, value in root.value:
        if not parts or key.value == root.value[0][0].value:
            parts.append(yaml.MappingNode(root.tag, [], key.start_mark))
        parts[-1].value.append((key, value))
    return parts if all(_has(part, "kind") for part in parts) else [root]
