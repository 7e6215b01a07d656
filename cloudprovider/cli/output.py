"""The terminal: results go to standard output, progress to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from google.protobuf.message import Message
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_AGE_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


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


def age(since: str) -> str:
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(since)).total_seconds()), 0)
    # Like kubectl's, it moves to a larger unit once that shows two.
    larger = (f"{seconds // n}{unit}" for unit, n in _AGE_UNITS if seconds >= 2 * n)
    return next(larger, f"{seconds}s")


def print_message(message: Message, output: str, *, one_of_many: bool = False) -> None:
    """As `json` or `yaml`. One of many is a line of JSON, or a YAML document."""
    from google.protobuf.json_format import MessageToDict

    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    if output == "json":
        print(json.dumps(fields, indent=None if one_of_many else 2, sort_keys=True), flush=True)
    else:
        import yaml

        print(yaml.safe_dump(fields, explicit_start=one_of_many), end="", flush=True)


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
