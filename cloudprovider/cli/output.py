"""The terminal: results go to standard output, progress to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Less what a terminal would obey."""
    return _CONTROLS.sub("", text)


class _Terminal(Console):
    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


# Names and errors come from outside, so nothing is read as markup. A pipe gets whole lines.
out = _Terminal(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400
)
err = _Terminal(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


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
