"""The terminal: results go to standard output, progress to standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from itertools import zip_longest

import click
from google.protobuf.message import Message

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_AGE_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def printable(text: str) -> str:
    """Less what a terminal would obey."""
    return _CONTROLS.sub("", text)


class Painted(str):
    """Printable text with colours of our own. Whatever is added to it makes it plain again."""


def paint(*spans: tuple[str, str | None]) -> Painted:
    """Each span is a text and its colour."""
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    coloured = sys.stdout.isatty() and not is_plain
    return Painted(
        "".join(
            click.style(printable(text), colour) if coloured and colour else printable(text)
            for text, colour in spans
        )
    )


def shown(value: object) -> str:
    """Names and errors come from outside."""
    return value if isinstance(value, Painted) else printable(str(value))


def say(*lines: str) -> None:
    print(*map(shown, lines), sep="\n", flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[Painted]:
    """Like kubectl's, it never cuts or folds a cell. A column with nothing in it is left out."""
    lines = [
        line
        for row in (headers, *rows)
        for line in zip_longest(*(shown(cell).split("\n") for cell in row), fillvalue="")
    ]
    columns = [each for each in zip(*lines, strict=True) if len(each) == 1 or any(each[1:])]
    for cells in zip(*map(_padded, columns), strict=True):
        yield Painted("  ".join(cells).rstrip())


def _padded(column: Sequence[str]) -> list[str]:
    widths = [len(printable(cell)) for cell in column]
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(column, widths, strict=True)]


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
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        results = sys.stdout  # The spinner would send them to standard error.
        with Console(stderr=True).status("") as spinner, redirect_stdout(results):
            yield lambda text: spinner.update(Text(printable(text)))
        return
    last = ""

    def show(text: str) -> None:
        nonlocal last
        if text != last:
            note(text)
        last = text

    yield show
