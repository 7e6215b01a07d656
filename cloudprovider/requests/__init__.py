"""What the autoscaler and operators ask for. A request records an intent and returns.

It has no loops. It adds slots, marks them for draining or deletion, begins resizes, and sets pauses
and cordons.
"""
