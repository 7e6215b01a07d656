"""`make demo`. It needs only what `make run` installs, and leaves nothing behind."""

import signal
import sys
import tempfile
from pathlib import Path

from tests.demo.story import Demo, DemoError

TIME_TO_READ = 3

for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)
try:
    with tempfile.TemporaryDirectory(prefix="hotnode-demo-") as directory:
        Demo(Path(directory), pause=TIME_TO_READ if sys.stdout.isatty() else 0).run()
except KeyboardInterrupt:
    sys.exit(130)
except DemoError as error:
    sys.exit(f"error: {error}")
