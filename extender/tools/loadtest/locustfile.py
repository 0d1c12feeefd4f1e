"""The scenarios, on the plan that `reprieve loadtest` has made."""

import os
import pickle
from pathlib import Path

from extender.tools.loadtest.calls import Calls
from extender.tools.loadtest.plan import PLAN_FILE
from extender.tools.loadtest.users import Caller, Offload, OneScheduler, Rollout, Steady, Storm

__all__ = ["Offload", "OneScheduler", "Rollout", "Steady", "Storm"]

# Not an option of locust's, which a visitor to its web UI could set.
_calls = Calls(pickle.loads(Path(os.environ[PLAN_FILE]).read_bytes()))
Caller.calls_for = lambda _: _calls
