"""Reaching a host."""
