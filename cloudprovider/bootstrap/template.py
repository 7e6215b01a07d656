"""The user's own user-data, and the `${hotnode.NAME}` placeholders in it.

A shell rejects that spelling and jinja ignores it, so neither one's syntax needs escaping. Each
value is written in double quotes, which YAML, JSON, TOML and a shell all read as the same text.
"""

import difflib
import json
import re
from collections.abc import Mapping

import yaml

from cloudprovider.bootstrap import kubelet_flags
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Shape

_NAMES = ("cluster", "group", "name", "providerID", "labels", "taints", "kubeletArgs")
_PLACEHOLDER = re.compile(r"\$\{ *hotnode\.([\w.-]*)\}?")
_STANDS_ALONE = re.compile(r"(?<![^\s=,(\[])\$\{hotnode\.\w+\}(?![^\s,;)\]}])")
_JINJA_HEADER = re.compile(r"## template: jinja *\n", re.IGNORECASE)
_FORMATS = ("#cloud-config", "#!", "#include", "#cloud-boothook", "#part-handler")


def fill(
    text: str, group: Group, shape: Shape, *, cluster: str, name: str, provider_id: str
) -> str:
    flags = kubelet_flags.kubelet_flags(group, shape, provider_id)
    return _substitute(
        text,
        {
            "cluster": [cluster],
            "group": [group.name],
            "name": [name],
            "providerID": [provider_id],
            "labels": [kubelet_flags.labels(group, shape)],
            "taints": [kubelet_flags.taints(group)],
            "kubeletArgs": [f"--{flag}={value}" for flag, value in flags.items()],
        },
    )


def _substitute(text: str, words: Mapping[str, list[str]]) -> str:
    return _PLACEHOLDER.sub(lambda match: " ".join(map(json.dumps, words[match[1]])), text)


def is_mime(text: str) -> bool:
    headers = text.partition("\n\n")[0].lower()
    return headers.startswith(("content-type:", "mime-version:")) and "mime-version:" in headers


def validate_template(text: str) -> None:
    """Raise ValueError, with the line and the fix, for user-data that could never work."""
    for number, line in enumerate(text.split("\n"), 1):
        for match in _PLACEHOLDER.finditer(line):
            if problem := _placeholder_problem(match):
                raise ValueError(f"line {number}: {problem}")
    jinja = _JINJA_HEADER.match(text)
    body = text[jinja.end() if jinja else 0 :]
    if body.startswith("\ufeff"):
        raise ValueError("line 1: cloud-init ignores a file with a byte order mark: remove it")
    if not body.startswith(_FORMATS) and not is_mime(text):
        raise ValueError(
            f"line {2 if jinja else 1}: cloud-init would ignore this file: "
            "start it with #cloud-config or #!/bin/sh"
        )
    if re.match(r"#cloud-config(?!-)", text):
        _check_cloud_config(text)


def _placeholder_problem(match: re.Match[str]) -> str | None:
    if match[1] not in _NAMES:
        near = difflib.get_close_matches(match[1], _NAMES, n=1)
        fix = f"write ${{hotnode.{near[0]}}}" if near else f"use one of {', '.join(_NAMES)}"
        return f"{match[0]} is not a placeholder: {fix}"
    if not _STANDS_ALONE.match(match.string, match.start()):
        return (
            f"${{hotnode.{match[1]}}} becomes a quoted string: "
            "write it as a word of its own, with no quotes or spaces added"
        )
    return None


def _check_cloud_config(text: str) -> None:
    samples = {name: ["x"] for name in _NAMES} | {"kubeletArgs": ["--x", "--y"]}
    try:
        document = yaml.compose(_substitute(text, samples), yaml.SafeLoader)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(
            f"line {mark.line + 1 if mark else 1}: cloud-init would ignore this file: "
            f"fix its YAML ({getattr(error, 'problem', 'it has a control character')})"
        ) from None
    if not isinstance(document, yaml.MappingNode):
        raise ValueError("line 2: cloud-init would ignore this file: give it keys, such as runcmd")
