"""The languages that have no other inside them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote

import yaml

from cloudprovider.bootstrap.placeholders import PLACEHOLDER, Values

Language = Callable[[str, Values], str]

_STRING = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*\'"""
_CODE = re.compile(
    rf"""(?P<long>"{{3}}.*?"{{3}}|'{{3}}.*?'{{3}})|(?P<string>{_STRING})|#[^\n]*"""
    rf"|(?P<placeholder>{PLACEHOLDER.pattern})",
    re.DOTALL,
)
_OUTSIDE_QUOTES = re.compile(rf"""(?:[^"']|{_STRING})*""")
_TEXT_IN_YAML = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z]\S*", re.IGNORECASE)


def quoted(words: Sequence[str], separator: str = " ") -> str:
    return separator.join(map(json.dumps, words))


def bare(text: str, values: Values) -> str:
    """A string that nothing will parse."""
    return PLACEHOLDER.sub(lambda match: " ".join(values.of(match[0])), text)


def urls(text: str, values: Values) -> str:
    return PLACEHOLDER.sub(lambda match: quote(bare(match[0], values), safe=":/=,"), text)


def code(text: str, values: Values) -> str:
    """TOML, JSON, Python, jinja and the like, where text must be in quotes."""

    def fill(token: re.Match[str]) -> str:
        if token["long"]:
            return token[0][:3] + plain(token[0][3:], values)
        if token["string"]:
            return bare(token[0], values)
        if not token["placeholder"]:
            return token[0]
        words, is_item = values.of(token[0]), text[: token.start()].rstrip().endswith(("[", ","))
        return quoted(words, ", ") if is_item else json.dumps(" ".join(words))

    return _CODE.sub(fill, text)


def plain(text: str, values: Values) -> str:
    """A file of unknown kind. A value is bare, unless its line shows that it needs quotes."""
    for start, end, is_item in reversed(list(_flow_scalars(text))):
        scalar = text[start:end]
        spreads = is_item and PLACEHOLDER.fullmatch(scalar)
        strings = values.of(scalar) if spreads else [bare(scalar, values)]
        text = text[:start] + quoted(strings, ", ") + text[end:]

    def fill(match: re.Match[str]) -> str:
        *earlier, before = text[: match.start()].split("\n")
        after = text[match.end() :].partition("\n")[0]
        if before.lstrip().startswith("# "):
            return match[0]
        words = values.of(match[0])
        is_alone = not (before + after).strip() and not "".join(earlier[-1:]).endswith("\\")
        if is_alone or not _OUTSIDE_QUOTES.fullmatch(before):
            return " ".join(words)
        return _in_a_line(words, before, after)

    return PLACEHOLDER.sub(fill, text)


def _flow_scalars(text: str) -> Iterator[tuple[int, int, bool]]:
    """If the text is YAML, its unquoted placeholders in {} or [], where a comma ends a value."""
    if not PLACEHOLDER.search(text):
        return
    masked = re.sub(r"\$\{[^{}\n]*\}", lambda variable: "x" * len(variable[0]), text)
    try:
        events = list(yaml.parse(masked, yaml.SafeLoader))
    except yaml.YAMLError:
        return
    around: list[yaml.CollectionStartEvent] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            around.append(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            around.pop()
        elif isinstance(event, yaml.ScalarEvent) and around and around[-1].flow_style:
            assert event.end_mark
            start, end = event.end_mark.index - len(event.value), event.end_mark.index
            is_bare = not event.style and masked[start:end] == event.value
            if is_bare and PLACEHOLDER.search(text, start, end):
                yield start, end, isinstance(around[-1], yaml.SequenceStartEvent)


def _in_a_line(words: Sequence[str], before: str, after: str) -> str:
    value = " ".join(words)
    if re.fullmatch(r"\s*(\s#.*)?", after):
        if re.fullmatch(r"\s*- +", before):
            return f"\n{before}".join(map(_yaml_scalar, words))
        if re.fullmatch(r"\s*(- +)?[\w./+-]+: +", before):
            return _yaml_scalar(value)
        is_list = len(words) > 1 and re.fullmatch(r"\s*(export +)?\w+=", before)
        if is_list or re.fullmatch(r"""\s*[\w."-]+ += +""", before):
            return json.dumps(value)
    if re.search(r'"\s*:\s*$', before):
        return json.dumps(value)
    if re.search(r"\[([^\]]*,)?\s*$", before) and re.match(r"\s*[,\]]", after):
        return quoted(words, ", ")
    is_argument = not (before[-1:] + after[:1]).strip()
    return quoted(words) if is_argument and (len(words) > 1 or not value) else value


def _yaml_scalar(value: str) -> str:
    return value if _TEXT_IN_YAML.fullmatch(value) else json.dumps(value)
