"""What every feature runs on: the state store, loops, jobs, the clock and metrics.

Its loops are JournalWriter and JournalAudit, which keep the journal up to date.
"""
