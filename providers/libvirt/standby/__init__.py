"""Putting a machine to sleep, and waking it.

The mark says that it sleeps from before the first step until after the last, so either call can
be repeated after a crash, and a machine that has stopped for any other reason is no sleeper.
"""
