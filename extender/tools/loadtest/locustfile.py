"""The scenarios, on the plan that `reprieve loadtest` has made."""

import os
from pathlib import Path

from extender.tools.loadtest import harness, plan
from extender.tools.loadtest.users import Offload, OneScheduler, Rollout, Steady, Storm

__all__ = ["Offload", "OneScheduler", "Rollout", "Steady", "Storm"]

# Not an option of locust's, which a visitor to its web UI could set. A worker has none.
if _folder := os.environ.get(plan.FOLDER):
    _plan = plan.decode(Path(_folder, plan.PLAN_FILE).read_bytes())
    # locust leaves out an abstract class. These two would have no calls under some profiles.
    Offload.abstract = not _plan.has_verb("offload/filter")
    Rollout.abstract = not _plan.apps
harness.install(lambda _: _plan, Path(_folder, plan.RESULT_FILE) if _folder else None)
