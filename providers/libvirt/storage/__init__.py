"""Pools, and the volumes that hotnode keeps in them."""
