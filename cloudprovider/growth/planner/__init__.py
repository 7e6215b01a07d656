"""From stuck pods to the few, small resizes that place them. Pure and deterministic."""

from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.growth.planner.explaining import explain
from cloudprovider.growth.planner.model import Allowance, Candidate, Fit, Growth, Plan, Surroundings
from cloudprovider.growth.planner.new_nodes import NewNode, NewNodes
from cloudprovider.growth.planner.packing import Backlog, nodes_for
from cloudprovider.growth.planner.planning import plan

__all__ = [
    "Allowance",
    "Backlog",
    "Candidate",
    "Fit",
    "Growth",
    "NewNode",
    "NewNodes",
    "Plan",
    "Surroundings",
    "Volumes",
    "explain",
    "nodes_for",
    "plan",
]
