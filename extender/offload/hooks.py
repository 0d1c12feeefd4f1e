"""All that preemption knows of offload."""

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.preempt.offer import Offer
from extender.sources.clock import Deadline


class PreemptionHooks:
    """What a preempt call asks of offload. This base class does nothing, and serves the other profiles."""

    def must_not_preempt(self, pod: Pod) -> bool:
        """True if our filter has just rejected the pod only because it could not be sure that it fits."""
        return False

    async def may_preempt(self, incoming: Incoming, offer: Offer, deadline: Deadline) -> bool:
        """False if the pod may need no victims, or if a pod whose node is unknown may conflict with it."""
        return True

    def without_broken_affinity(self, incoming: Incoming, offer: Offer) -> Offer:
        """For shadow mode: drop the candidates whose victims leave the preemptor's affinity unmet."""
        return offer

    def retry_soon(self, incoming: Incoming) -> None:
        """Note that the preemptor was refused for a reason that will pass without the scheduler noticing."""

    def given_victims(self, pod: Pod, node: str = "") -> None:
        """Note that the preemptor was given victims. `node` is theirs, if we chose it."""
