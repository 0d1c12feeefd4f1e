"""The namespace record."""

from typing import NamedTuple

from typing_extensions import TypedDict

from extender.kube.schema import Labels, NamedMetadata

NAME_LABEL = "kubernetes.io/metadata.name"  # the API server puts it on every namespace


class Namespace(NamedTuple):
    """A namespace's name, labels and annotations."""

    name: str
    labels: Labels
    annotations: Labels = ()
    is_known: bool = True  # if not, it may have any other labels

    @classmethod
    def unseen(cls, name: str) -> "Namespace":
        """Stand in for a namespace that is not in the cache, with the one label that it must have."""
        return cls(name, ((NAME_LABEL, name),), is_known=False)

    @property
    def key(self) -> str:
        return self.name


class NamespaceSchema(TypedDict):
    """The fields that we read from a Namespace's JSON."""

    metadata: NamedMetadata


def read_namespace(namespace: NamespaceSchema) -> Namespace:
    meta = namespace["metadata"]
    return Namespace(meta.get("name") or "", meta.get("labels") or (), meta.get("annotations") or ())
