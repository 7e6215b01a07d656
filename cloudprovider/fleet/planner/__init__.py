"""From stuck pods to the few, small resizes that place them. Pure and deterministic."""

from cloudprovider.fleet.planner.explaining import explain
from cloudprovider.fleet.planner.model import Candidate, Fit, Growth, Plan
from cloudprovider.fleet.planner.packing import NewNode, fits, is_large_enough, nodes_needed
from cloudprovider.fleet.planner.planning import plan
from cloudprovider.fleet.volumes import Volumes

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
