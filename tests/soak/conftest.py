from tests.support.cluster import cluster, control_plane
from tests.support.ec2 import ec2, ec2_server

__all__ = ["cluster", "control_plane", "ec2", "ec2_server"]
