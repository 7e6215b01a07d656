"""Cloud-config, whose commands and files are in languages of their own."""

import base64
import re
from contextlib import suppress

import yaml

from cloudprovider.bootstrap import compression
from cloudprovider.bootstrap.languages.shell import SHELL, shell
from cloudprovider.bootstrap.languages.text import code, plain
from cloudprovider.bootstrap.languages.yaml_text import (
    YamlText,
    by_name,
    items_of,
    keys_of,
    text_of,
)
from cloudprovider.bootstrap.placeholders import ATTEMPT, Values

COMMAND_KEYS = "runcmd", "bootcmd"


def cloud_config(text: str, values: Values) -> str:
    try:
        source = _CloudConfig(text, values)
    except yaml.YAMLError:
        return plain(text, values)
    for document in source.documents:
        for key, node in keys_of(document).items():
            source.fill_entries(key, items_of(node))
    return source.filled()


def json_patch(text: str, values: Values) -> str:
    header, bracket, patch = text.partition("[")
    try:
        source = _CloudConfig(bracket + patch, values)
    except yaml.YAMLError:
        return code(text, values)
    for operation in (keys_of(each) for root in source.documents for each in items_of(root)):
        key, *within = text_of(operation.get("path")).removeprefix("/").split("/")
        if (value := operation.get("value")) and len(within) < 2:
            source.fill_entries(key, [value] if within else items_of(value))
    return header + source.filled()


class _CloudConfig(YamlText):
    def fill_entries(self, key: str, entries: list[yaml.Node]) -> None:
        for entry in entries:
            if key in COMMAND_KEYS:
                self._fill_command(entry)
            elif key == "write_files":
                self._fill_file(keys_of(entry))

    def _fill_command(self, command: yaml.Node) -> None:
        """A string is for the shell. A list is the arguments themselves."""
        self.fill(command, shell)
        earlier = ""
        for argument in items_of(command):
            if re.search(rf"{SHELL}.* -[a-z]*c$", earlier):
                self.fill(argument, shell)
            earlier += f" {text_of(argument)}"

    def _fill_file(self, file: dict[str, yaml.Node]) -> None:
        if (content := file.get("content")) is None:
            return
        path, encoding = text_of(file.get("path")), text_of(file.get("encoding")).lower()
        is_binary = content.tag.endswith(":binary")
        if not (is_binary or re.search("gz|b(ase)?64", encoding)):
            self.fill(content, by_name(path, text_of(content)))
        elif ATTEMPT.search(text := _decoded(text_of(content), encoding, is_binary=is_binary)):
            self.replace(content, by_name(path, text)(text, self._values))
            if encoding:
                self.replace(file["encoding"], "text/plain")


def _decoded(content: str | bytes, encoding: str, *, is_binary: bool) -> str:
    """Empty for what is not text, and so has no placeholders."""
    with suppress(ValueError):
        for _ in range(is_binary + ("64" in encoding)):
            content = base64.b64decode(content)
        if isinstance(content, bytes):
            return compression.unpacked(content).decode() if "gz" in encoding else content.decode()
    return ""
