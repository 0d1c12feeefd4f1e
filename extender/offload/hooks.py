"""All that preemption knows of offload."""

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.runtime.clock import Deadline
from extender.verbs.preempt.offer import Offer


class PreemptionHooks:
    """What a preempt call asks of offload. This base class does nothing, and serves the other profiles."""

    def must_not_preempt(self, pod: Pod) -> bool:
        """True if our filter has just rejected the pod only because it could not be sure that it fits."""
        return False

    async def without_conflicts(self, incoming: Incoming, offer: Offer, deadline: Deadline) -> Offer:
        """Drop the candidate nodes where a pod that is being bound may conflict with the preemptor."""
        return offer

    def nodes_in_conflict(self, incoming: Incoming) -> frozenset[str]:
        """Return all such nodes, offered or not, without waiting for any binding."""
        return frozenset()

    def without_broken_affinity(self, incoming: Incoming, offer: Offer) -> Offer:
        """For shadow mode: drop the candidates whose victims leave the preemptor's affinity unmet."""
        return offer

    def retry_soon(self, incoming: Incoming) -> None:
        """Note that the preemptor was refused for a reason that will pass without the scheduler noticing."""

    def given_victims(self, pod: Pod) -> None:
        """Note that the preemptor was given victims, so its next nomination is the scheduler's own."""
