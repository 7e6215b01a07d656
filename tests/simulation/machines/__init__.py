"""Hosts, their machines, and the backends that reach them."""
