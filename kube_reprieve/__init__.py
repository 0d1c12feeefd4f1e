"""The simulator, for notebooks and scripts. These names are public, and keep working in later releases."""

from extender.policy.plugins.choice import PluginError
from extender.tools.simulate.api import Cluster, Job, Node, Queue
from kube_reprieve._simulate import Results, simulate, sweep

__all__ = ["Cluster", "Job", "Node", "PluginError", "Queue", "Results", "simulate", "sweep"]
