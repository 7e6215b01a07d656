"""A machine's life, from its launch to the deletion of its Node.

Its loops are Inventory, Launcher, JoinTokens, Registration, RecordSync, Drainer, Deleter and
Cleaner. They write the fleet's `hosts`, `descriptions`, `departed`, `recorded` and `tokens`, and a
slot's `launch`, `machine` and `failure`.
"""
