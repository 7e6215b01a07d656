"""The package as users get it."""

import subprocess
import sys
from pathlib import Path

from tests.support import machine

ROOT = Path(__file__).parents[2]
_UV = ROOT / ".tools/uv/bin/uv"


def uv(*arguments):
    if not _UV.exists():
        machine.missing("uv, which make installs")
    subprocess.run(machine.online([_UV, "--quiet", *arguments]), check=True)


def build_wheel(directory):
    uv("build", "--python", sys.executable, "--out-dir", directory, ROOT)
    (wheel,) = directory.glob("*.whl")
    return wheel
