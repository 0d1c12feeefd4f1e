"""Node scorers, by name."""

from scoring.plugins import affinity
from scoring.plugins.api import Scorer

SCORERS: dict[str, Scorer] = {
    "affinity": affinity.score,
}
