import importlib
import os
import sys

from tests.simulation.engine import threads

# The order of a set of strings must be the same in a replay.
if os.environ.get("PYTHONHASHSEED") != "0":
    os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})

threads.install()
sys.exit(importlib.import_module("tests.simulation.campaign").main())
