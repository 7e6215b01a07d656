"""YAML with no guessing: scalars stay text, duplicate keys are errors, and size is bounded."""

import re
from pathlib import Path
from typing import Any, NoReturn

import yaml

from cloudprovider.sdk import Finding

MAX_BYTES = 1024 * 1024
MAX_VALUES = 100_000
_MAX_DEPTH = 32
# One mistake in an anchor can show in hundreds of groups.
_MOST_MISTAKES = 30
_STANDARD_TAGS = "tag:yaml.org,2002:"
_CAUSES = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "this line or the one before has a no-break space; type a plain one",
    "```": "remove the Markdown fence",
}
# None of these is quoted back, since it may be a password.
_QUOTE_IT = "quote a value that starts with !, & or *"

KeyPath = tuple[str | int, ...]


class ConfigError(Exception):
    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def read_file(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than the limit of 1Mi")
    return content


class Document:
    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        self._lines: dict[KeyPath, int] = {}
        self._budget = MAX_VALUES
        self._mistakes: dict[str, int] = {}
        """With their lines."""
        self.doubts: dict[Finding, int] = {}
        root = self._compose(content)
        if not isinstance(root, yaml.MappingNode):
            self.fail((), "expected keys such as apiVersion, cluster, backends and groups")
        self.data: dict[str, Any] = self._value(root, ())

    def note(self, path: KeyPath, problem: str) -> None:
        """A mistake, after which the reading can go on."""
        message, line = self._located(path, problem)
        self._mistakes[message] = line

    def doubt(self, path: KeyPath, problem: str, fix: str) -> None:
        """A likely mistake, with which the config can still be served."""
        message, line = self._located(path, problem)
        self.doubts[Finding("warning", message, fix)] = line

    def _located(self, path: KeyPath, problem: str) -> tuple[str, int]:
        known = (path[:length] for length in range(len(path), 0, -1))
        line = next((self._lines[part] for part in known if part in self._lines), 0)
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")
        place = f"{self._name}:{line}" if line else self._name
        return ": ".join(filter(None, (place, key, problem))), line

    def fail(self, path: KeyPath, problem: str) -> NoReturn:
        self.note(path, problem)
        raise self.error()

    @property
    def has_mistakes(self) -> bool:
        return bool(self._mistakes)

    def error(self) -> ConfigError:
        """With all the mistakes so far."""
        doubts = {f"{each.problem}: {each.fix}": line for each, line in self.doubts.items()}
        lines = self._mistakes | doubts
        found = sorted(lines, key=lines.__getitem__)
        rest = [f"{self._name}: and {more} more"] if (more := len(found[_MOST_MISTAKES:])) else []
        return ConfigError(*found[:_MOST_MISTAKES], *rest)

    def _compose(self, content: bytes) -> yaml.Node | None:
        try:
            _check_nesting(content)
            roots = [root for root in yaml.compose_all(content, _LOADER) if not _is_null(root)]
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            # The parser often notices a line late.
            near = content.splitlines()[max(mark.line - 1, 0) : mark.line + 1] if mark else []
            causes = (cause for sign, cause in _CAUSES.items() if sign.encode() in b"".join(near))
            problem = next(causes, error.problem)
            if re.search(r"\b(alias|anchor|tag)\b", f"{error.context} {problem}", re.IGNORECASE):
                problem = f"an alias, anchor or tag is wrong: {_QUOTE_IT}"
            where = f":{mark.line + 1}" if mark else ""
            raise ConfigError(f"{self._name}{where}: not valid YAML: {problem}") from error
        except yaml.YAMLError as error:
            raise ConfigError(f"{self._name} is not UTF-8 text: save it as UTF-8") from error
        if len(roots) > 1:
            self.fail((), "it holds several YAML documents; keep one")
        return roots[0] if roots else None

    def _value(self, node: yaml.Node, path: KeyPath) -> Any:
        self._spend(len(path))
        is_only_a_tag = node.value == "" and node.tag not in _LOADER.yaml_constructors
        if not node.tag.startswith(_STANDARD_TAGS) or "python/" in node.tag or is_only_a_tag:
            self.fail(path, f"YAML tags are not supported: {_QUOTE_IT}")
        if _is_null(node) and not node.value and node.end_mark.index > node.start_mark.index:
            self.doubt(path, "YAML reads this as no value", _QUOTE_IT)
        if isinstance(node, yaml.MappingNode):
            entries = self._entries(node, path, len(path))
            for key, (key_node, _) in entries.items():
                self._lines[*path, key] = key_node.start_mark.line + 1
            return {key: self._value(value, (*path, key)) for key, (_, value) in entries.items()}
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[*path, index] = item.start_mark.line + 1
            return [self._value(item, (*path, index)) for index, item in enumerate(node.value)]
        return None if _is_null(node) else node.value

    def _entries(
        self, node: yaml.Node, path: KeyPath, depth: int
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own keys, over those that it merges in with `<<`."""
        if not isinstance(node, yaml.MappingNode):
            self.fail(path, "<< can only merge mappings")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        self._spend(depth)
        for key, value in node.value:
            self._spend(depth)
            if not isinstance(key, yaml.ScalarNode):
                self.fail(path, "a key must be plain text; quote a value that starts with {")
            if key.tag == _STANDARD_TAGS + "merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(source, path, depth + 1) | merged
            elif key.value in own:
                self._lines[*path, key.value] = key.start_mark.line + 1
                first = own[key.value][0].start_mark.line + 1
                self.note((*path, key.value), f"duplicate key; it is also on line {first}")
            else:
                own[key.value] = key, value
        return merged | own

    def _spend(self, depth: int) -> None:
        self._budget -= 1
        if self._budget < 0:
            self.fail((), f"with its aliases expanded it has over {MAX_VALUES} keys and values")
        if depth > _MAX_DEPTH:
            self.fail((), f"it is nested over {_MAX_DEPTH} deep, or an alias refers to itself")


_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _check_nesting(content: bytes) -> None:
    """Before composing, which recurses and would overflow the stack."""
    depth = 0
    for event in yaml.parse(content, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested over {_MAX_DEPTH} deep")


def _is_null(node: yaml.Node) -> bool:
    return node.tag == _STANDARD_TAGS + "null"
