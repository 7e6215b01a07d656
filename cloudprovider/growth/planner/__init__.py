"""From stuck pods to the few, small resizes that place them. Pure and deterministic."""

from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.growth.planner.explaining import explain
from cloudprovider.growth.planner.model import Candidate, Fit, Growth, Plan
from cloudprovider.growth.planner.packing import NewNode, fits, is_large_enough, nodes_needed
from cloudprovider.growth.planner.planning import plan

__all__ = [
    "Candidate",
    "Fit",
    "Growth",
    "NewNode",
    "Plan",
    "Volumes",
    "explain",
    "fits",
    "is_large_enough",
    "nodes_needed",
    "plan",
]
