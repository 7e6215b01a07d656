class SetupError(Exception):
    """The testbed cannot go on. The message says why, and what to do."""
