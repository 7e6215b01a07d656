"""From stuck pods to the few, small resizes that place them. Pure and deterministic."""

from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.growth.planner.explaining import explain
from cloudprovider.growth.planner.model import Candidate, Fit, Growth, Plan
from cloudprovider.growth.planner.new_nodes import NewNode, NewNodes
from cloudprovider.growth.planner.packing import Backlog
from cloudprovider.growth.planner.planning import plan

__all__ = [
    "Backlog",
    "Candidate",
    "Fit",
    "Growth",
    "NewNode",
    "NewNodes",
    "Plan",
    "Volumes",
    "explain",
    "plan",
]
