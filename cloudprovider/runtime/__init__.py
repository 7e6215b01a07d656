"""What every feature runs on: the state store, loops, jobs, the clock and metrics.

Its loop is StateStore, which keeps the journal up to date.
"""
