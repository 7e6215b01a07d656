"""YAML and JSON. Only the scalars that have a placeholder are written again."""

import json
import re
from collections.abc import Iterator

import yaml

from cloudprovider.bootstrap.languages import shell
from cloudprovider.bootstrap.languages.text import Language, bare, plain, quoted
from cloudprovider.bootstrap.placeholders import PLACEHOLDER, Values

_MASKED = re.compile(r"\$<(hotnode\.\w+)>")
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def yaml_text(text: str, values: Values) -> str:
    if not PLACEHOLDER.search(text):
        return text
    try:
        return YamlText(text, values).filled()
    except yaml.YAMLError:
        return plain(text, values)


def by_name(name: str, text: str) -> Language:
    return yaml_text if name.endswith((".yaml", ".yml", ".json")) else shell.by_content(name, text)


def masked(text: str) -> str:
    """Of the same length, and without the braces that would open a mapping."""
    if text.lstrip().startswith(("[", "{")):
        text = text.replace("\t", " ")  # JSON may be indented with them.
    return PLACEHOLDER.sub(r"$<hotnode.\1>", text)


def unmasked(text: str) -> str:
    return _MASKED.sub(r"${\1}", text)


def text_of(node: yaml.Node | None) -> str:
    return unmasked(node.value) if isinstance(node, yaml.ScalarNode) else ""


def items_of(node: yaml.Node | None) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else []


def keys_of(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {text_of(key): value for key, value in pairs}


class YamlText:
    """Name the language of the scalars that have one, and `filled` sees to the others."""

    def __init__(self, text: str, values: Values) -> None:
        self._text, self._values = text, values
        self.documents: list[yaml.Node] = list(yaml.compose_all(masked(text), yaml.SafeLoader))
        self._sources: dict[yaml.Node, str] = {}

    def fill(self, node: yaml.Node | None, language: Language) -> None:
        if not isinstance(node, yaml.ScalarNode) or not PLACEHOLDER.search(text_of(node)):
            return
        if node.style not in ("|", ">"):
            self.replace(node, language(text_of(node), self._values))
            return
        header, _, block = self._text[self._start(node) : node.end_mark.index].partition("\n")
        depth = min(len(line) - len(line.lstrip(" ")) for line in block.split("\n") if line.strip())
        filled = language(re.sub(rf"(?m)^ {{0,{depth}}}", "", block), self._values)
        self._write(node, header + "\n" + re.sub(r"(?m)^(?=.)", " " * depth, filled))

    def replace(self, node: yaml.Node, text: str) -> None:
        source = json.dumps(text, ensure_ascii=False)
        self._write(node, _UNPRINTABLE.sub(lambda match: rf"\u{ord(match[0]):04x}", source))

    def filled(self) -> str:
        for node in self._nodes():
            if isinstance(node, yaml.SequenceNode):
                self._spread(node)
            elif node not in self._sources:
                self.fill(node, shell.any_file if "\n" in text_of(node).strip() else bare)
        text = self._text
        for node in sorted(self._sources, key=lambda node: -node.start_mark.index):
            text = text[: node.start_mark.index] + self._sources[node] + text[node.end_mark.index :]
        return text

    def _spread(self, sequence: yaml.SequenceNode) -> None:
        """A list of flags takes each as an item."""
        for item in sequence.value:
            if item not in self._sources and PLACEHOLDER.fullmatch(text_of(item)):
                dash = self._text.rfind("-", 0, item.start_mark.index)
                indent = " " * (dash - self._text.rfind("\n", 0, dash) - 1)
                separator = ", " if sequence.flow_style else f"\n{indent}- "
                self._write(item, quoted(self._values.of(text_of(item)), separator))

    def _nodes(self) -> Iterator[yaml.Node]:
        """Each once, however many aliases it has, and after the list that it is in."""
        nodes, seen = list(self.documents), set(self.documents)
        for node in nodes:
            yield node
            pairs = node.value if isinstance(node, yaml.MappingNode) else [items_of(node)]
            for child in (each for pair in pairs for each in pair if each not in seen):
                seen.add(child)
                nodes.append(child)

    def _start(self, node: yaml.Node) -> int:
        properties = _ANCHOR_AND_TAG.match(self._text, node.start_mark.index)
        assert properties
        return properties.end()

    def _write(self, node: yaml.Node, source: str) -> None:
        properties = self._text[node.start_mark.index : self._start(node)]
        properties = re.sub(r"!!binary\s+", "", properties)
        # A block takes the line breaks after it along.
        is_block = isinstance(node, yaml.ScalarNode) and node.style in ("|", ">")
        end = "\n" if is_block and source.startswith('"') else ""
        self._sources.setdefault(node, properties + source + end)
