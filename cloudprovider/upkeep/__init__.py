"""Repair, roll-outs, host drains and notices: several reasons for one replacement, with one budget.

HealthWatcher and NoticeReader find reasons, and Disruptor decides what may go ahead. Successors,
Replacer, Restarter and Migrator do the work. They write a slot's `health`, `interrupted`,
`disruption` and `succession`, and the fleet's `copied`, `setbacks` and `upkeep`.
"""
