"""The terminal: results go to standard output, progress to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

# Names and errors come from outside, so nothing is read as markup. A pipe gets whole lines.
out = Console(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400
)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


class CommandError(Exception):
    pass


def about(host: str, error: str) -> str:
    """A backend may have named the host already."""
    return f"{host}: {error.removeprefix(f'{host}: ')}"


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; elsewhere, a line for each change."""
    if err.is_terminal:
        with err.status("") as spinner:
            yield lambda text: spinner.update(Text(text))
        return
    last = ""

    def show(text: str) -> None:
        nonlocal last
        if text != last:
            err.print(text)
        last = text

    yield show
