"""Domains that somebody else has made: taking them on, making room in them, and letting go."""
