"""What the autoscaler and operators ask for. A request records an intent and returns.

It has no loops. It adds slots, marks them for draining, deletion or release, begins resizes, and
sets pauses and cordons.
"""
