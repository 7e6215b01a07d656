"""A reader who types a page's commands, so that the page and its test cannot drift apart."""

import os
import re
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def commands(page, heading=None):
    """The shell blocks of a page, or those under one of its headings."""
    text = (DOCS / page).read_text()
    if heading:
        text = re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", text, re.DOTALL | re.MULTILINE)[1]
    return re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


class Terminal:
    """Keeps its variables and its directory from one block to the next.

    `substitutes` maps text on the page to what is typed in its place.
    """

    def __init__(self, directory, variables, substitutes):
        self.variables = os.environ | {"PWD": str(directory)} | variables
        self.unused, self._substitutes = set(substitutes), substitutes

    def type(self, block):
        """Return what it prints. Every command must succeed."""
        for text, substitute in self._substitutes.items():
            if text in block:
                self.unused.discard(text)
                block = block.replace(text, substitute)
        print(f"$ {block}", flush=True)
        done = subprocess.run(
            ["bash", "-aec", f"exec 3>&2 2>&1\n{block}\nenv -0 >&3"],
            cwd=self.variables["PWD"],
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        print(done.stdout, flush=True)
        assert done.returncode == 0, block + done.stdout
        self.variables = dict(each.split("=", 1) for each in done.stderr.split("\0") if each)
        return done.stdout
