"""The plugin API. These names are public, and keep working from release to release."""

from scoring.plugins.api import (
    Binding,
    Bools,
    Candidates,
    Floats,
    Ints,
    Part,
    Pod,
    Texts,
    Victims,
    cost,
    gang_cost,
    node_filter,
    scorer,
)

__all__ = [
    "Binding",
    "Bools",
    "Candidates",
    "Floats",
    "Ints",
    "Part",
    "Pod",
    "Texts",
    "Victims",
    "cost",
    "gang_cost",
    "node_filter",
    "scorer",
]
