"""`python -m tests.bench [NAME...]` runs the benchmarks, each beside its baseline."""

import importlib
import os
import signal
import sys

from tests.support import machine

NAMES = ("site", "loop", "planner", "reaction", "growth", "startup")

machine.isolate()
# So that the servers are stopped, and their directories removed.
signal.signal(signal.SIGTERM, signal.default_int_handler)
chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"there is no benchmark {', '.join(unknown)}; try {', '.join(NAMES)}")
for name in chosen:
    print(f"\n== {name} ({os.cpu_count()} cores, load {os.getloadavg()[0]:.1f})", flush=True)
    importlib.import_module(f"tests.bench.{name}").main()
