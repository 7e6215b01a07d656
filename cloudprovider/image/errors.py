class BuildError(Exception):
    """The build cannot go on. The message says why, and what to do."""
