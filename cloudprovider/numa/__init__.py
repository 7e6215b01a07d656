"""Publishing each node's NUMA zones, for the topology-aware scheduler.

Its loop is TopologyPublisher. It writes nothing in the fleet.
"""
