"""The built-in victim costs. Losing one member stops a whole gang, so both multiply by its size."""

from typing import Annotated

from annotated_types import Ge

from scoring.plugins import Floats, Victims, cost

# Deletion cost is an int32, so this keeps every cost positive. The dearest pod is then worth two plain ones.
PLAIN_COST = 2**31 + 1


@cost
def default(victims: Victims) -> Floats:
    """Evict the fewest pods, and of those the ones with the lowest deletion cost."""
    return (PLAIN_COST + victims.deletion_cost) * victims.gang_size


@cost
def work_lost(
    victims: Victims, resources: tuple[str, ...] = (), restart_seconds: Annotated[float, Ge(0)] = 60
) -> Floats:
    """Lose the least work: resources (by default, all) times running time, plus the time to start again."""
    return victims.size(*resources) * (victims.runtime + restart_seconds) * victims.gang_size
