"""Moving a running machine to another host, and clearing up after it.

hotnode talks to both hosts, so they need no access to each other's libvirt. The machine's mark
says what is under way before it is done: a `Move` for the domain, and a `Trace` for the host that
gets or keeps copies. After a crash, `custody` works out which host has the machine, and `clearing`
follows the traces.
"""
