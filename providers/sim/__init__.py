"""Simulated machines: the default backend, for trying hotnode out and for testing it."""

from providers.sim.backend import SimBackend
from providers.sim.settings import Fault, SimMachine, SimSettings

__all__ = ["Fault", "SimBackend", "SimMachine", "SimSettings"]
