from tests.support.cluster import cluster, control_plane

__all__ = ["cluster", "control_plane"]
