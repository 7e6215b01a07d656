"""Instances on Amazon EC2. See docs/ec2.md."""

from providers.ec2.backend import Ec2Backend
from providers.ec2.settings import Ec2Machine, Ec2Settings

__all__ = ["Ec2Backend", "Ec2Machine", "Ec2Settings"]
