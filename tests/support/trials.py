"""`hotnode check --launch` as a real process."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.provider import HOTNODE, hotnode


def check_launch(provider, *options):
    """With the config of a `Provider`, which need not be running."""
    return hotnode("check", "--launch", "--config", provider.config_file, *options, timeout=3000)


@contextmanager
def launching(provider):
    command = [HOTNODE, "check", "--launch", "--config", provider.config_file]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def phases(output, subject="workers on sim"):
    """Such as `boot ok, join failed, delete ok`."""
    return ", ".join(re.findall(rf"^{subject}: (\w+ (?:ok|failed|skipped))", output, re.MULTILINE))


def wait_for_line(stream, text):
    assert any(text in line for line in stream), f"it ended without saying {text!r}"
