"""Making machines, and removing them.

A domain is defined before its volumes are made and undefined after they are deleted. So whatever
step a crash interrupts, a marked domain is there to show what is left, and to hold its room.
"""
