"""The parts of the config that the rules read."""
