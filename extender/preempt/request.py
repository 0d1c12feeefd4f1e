"""A preempt call, as the server hands it over."""

from typing import NamedTuple

from extender.preempt.offer import Offer
from extender.preempt.scope import Scope


class PreemptRequest(NamedTuple):
    """The preemptor, and the scheduler's victims on each candidate node."""

    pod: object  # its JSON; shadow mode passes the offer through even if this cannot be read
    offer: Offer
    violations: dict[str, int]  # of PDBs, by node
    field: str  # of the request, which held the offer
    scope: Scope
