"""The namespace record."""

from typing import NamedTuple

from typing_extensions import TypedDict

from extender.kube.schema import Labels, NamedMetadata


class Namespace(NamedTuple):
    name: str
    labels: Labels

    @property
    def key(self) -> str:
        return self.name


class NamespaceSchema(TypedDict):
    metadata: NamedMetadata


def read_namespace(namespace: NamespaceSchema) -> Namespace:
    return Namespace(namespace["metadata"].get("name") or "", namespace["metadata"].get("labels") or ())
