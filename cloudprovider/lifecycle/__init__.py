"""A machine's life, from its launch to the deletion of its Node.

Its loops are Inventory, Launcher, JoinTokens, Registration, RecordSync, Drainer, Deleter, Releaser
and Cleaner. They write the fleet's `hosts`, `heard`, `descriptions`, `departed`, `recorded` and
`tokens`, and a slot's `launch`, `addresses`, `machine` and `failure`.
"""
