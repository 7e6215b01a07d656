"""YAML with comments, which PyYAML cannot write."""

import sys
import textwrap
from collections.abc import Iterator, Mapping

import yaml

from cloudprovider.sdk import Commented

_WIDTH = 100


def render(heading: str, keys: Mapping[str, object]) -> str:
    return "\n".join([*_comment(heading, 0), *_lines(keys, 0)]) + "\n"


def _lines(keys: Mapping[str, object], depth: int) -> Iterator[str]:
    """They come without the indentation of `depth`, which only narrows the comments."""
    for key, given in keys.items():
        entry = given if isinstance(given, Commented) else Commented(given, "")
        lines = list(_entry(_flow(key), entry.value, depth))
        if depth == 0 and len(lines) > 1:
            yield ""
        yield from _comment(entry.comment, depth)
        yield from (f"# {line}" if entry.off else line for line in lines)


def _entry(key: str, value: object, depth: int) -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        yield f"{key}:"
        yield from (f"  {line}" for line in _lines(value, depth + 1))
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield f"{key}:"
        for item in value:
            lines = list(_lines(item, depth + 2))
            first = next(at for at, line in enumerate(lines) if not line.startswith("#"))
            yield from (f"  {'-' if at == first else ' '} {line}" for at, line in enumerate(lines))
    else:
        yield f"{key}: {_flow(value)}"


def _flow(value: object) -> str:
    """On one line, and quoted where it must be."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    listed = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, width=sys.maxsize, allow_unicode=True
    )
    return listed.strip()[1:-1]


def _comment(text: str, depth: int) -> Iterator[str]:
    """It may quote what a host has said, and no line break there may end it."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    width = _WIDTH - 2 * depth - 2
    for line in textwrap.wrap(plain, width, break_long_words=False, break_on_hyphens=False):
        yield f"# {line}"
