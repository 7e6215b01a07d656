"""The pool of sleeping nodes, and schedules.

Its loops are PoolKeeper, Sleeper, Waker and ScheduleKeeper. They add and delete standby slots, and
write a record's `standby`, a slot's `waking`, and the fleet's `scheduled`. A wake for a stuck pod
makes a reservation, which growth sees through.
"""
