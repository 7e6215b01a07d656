"""Reads a user's file when the config is loaded, and finds all that is wrong with it."""

import json
import re
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from cloudprovider.bootstrap import compression, parts, rereading
from cloudprovider.bootstrap.languages import jinja
from cloudprovider.bootstrap.languages.cloud_config import COMMAND_KEYS
from cloudprovider.bootstrap.languages.text import code
from cloudprovider.bootstrap.languages.yaml_text import items_of, keys_of, masked
from cloudprovider.bootstrap.parts import Kind, Part
from cloudprovider.bootstrap.placeholders import NAMES, Mistake, Values, misspellings
from cloudprovider.bootstrap.template import RENDERED_BY_JINJA, Filler

_START = "start it with #cloud-config or #!/bin/sh"
_NO_BREAK = "\N{NO-BREAK SPACE}"
_OTHER_SYSTEMS = {
    "a Talos config": r"^(machine:|version: *v1alpha1)",
    "an Ignition config": r'"ignition"\s*:',
    "Bottlerocket's settings": r"^\[settings\b",
}
_SIGNS = {
    r"^variant: *\w": "it is for Butane, so give what butane makes of it, and set raw: true",
    r"\A```": "remove the Markdown fence",
    r"\A[A-Za-z0-9+/=\n]{40,}\Z": "it is in base64, so decode it",
    r"\A## *template *: *jinja": f"write its first line as {jinja.HEADER}",
    r"(?i)^#(cloud-config\s*$|!/)": "move #cloud-config or #! to the first line, above all else",
}


@dataclass(frozen=True)
class Inspection:
    text: str
    """Enters the group's digest, so it is the same however the file was saved."""
    mistakes: list[Mistake]
    passes_taints: bool


def inspect_file(content: bytes, name: str, *, raw: bool = False) -> Inspection:
    """Raise ValueError if it is not text."""
    text = _decoded(content)
    blank_lines = 0
    if not raw:
        blank_lines = text.count("\n", 0, len(text) - len(text.lstrip()))
        text = textwrap.dedent(text).lstrip() if text[:1].isspace() else text
    filler = Filler(Values({name: ["x"] for name in NAMES}))
    mistakes = list(misspellings(text))
    try:
        if raw:
            mistakes += _in_raw_file(name.lower(), text, filler.raw(name, text))
        else:
            mistakes += _in_parts(text, filler)
    except RecursionError:
        mistakes.append(Mistake(1, "it is nested too deep"))
    mistakes = [each._replace(line=each.line + blank_lines) for each in sorted(mistakes)]
    return Inspection(text, mistakes, bool(filler.values.used & {"taints", "kubeletArgs"}))


def _decoded(content: bytes) -> str:
    try:
        text = compression.unpacked(content).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text[:2]:  # UTF-16 with no byte order mark
        raise ValueError("it is not UTF-8 text: save it as UTF-8")
    return text.replace("\r\n", "\n")


def _in_raw_file(name: str, text: str, filled: str) -> Iterator[Mistake]:
    """Only its name tells what its reader expects."""
    if not text.strip():
        yield Mistake(1, "it is empty: put the machine's config into it")
    elif text.startswith("```"):
        yield Mistake(1, "remove the Markdown fence")
    elif name.endswith((".yaml", ".yml")) and not (parts.kind_of(text) or parts.is_mime(text)):
        yield from filter(None, [_yaml_mistake(text, yaml.compose_all)])
    elif name.endswith((".json", ".ign", ".toml")):
        try:
            (tomllib if name.endswith(".toml") else json).loads(filled)
        except ValueError as error:
            # The error's own text may quote a key.
            line = re.search(r"line (\d+),? column", str(error))
            yield Mistake(int(line[1]) if line else filled.count("\n"), "fix its syntax")


def _in_parts(text: str, filler: Filler) -> Iterator[Mistake]:
    found = parts.split(text)
    if not found:
        problem = "no part starts with the boundary that Content-Type names"
        yield Mistake(1, f"cloud-init would ignore this file: {problem}")
    known = {each.problem for each in misspellings(text)}
    # A part handler can take any kind.
    handles_all = any(part.kind == Kind.PART_HANDLER for part in found)
    for part in found:
        what = "this file" if len(found) == 1 else "this part"
        flaws = [] if handles_all and part.kind == Kind.UNSTATED else _flaws(part)
        for line, problem, is_whole in (*flaws, *rereading.doubts(part.text)):
            yield Mistake(
                part.line + (0 if part.is_encoded else line - 1),
                f"cloud-init would ignore {what}: {problem}" if is_whole else problem,
                is_fatal=is_whole and len(found) == 1,
            )
        for each in misspellings(filler.part(part).text):
            if each.problem not in known:
                yield Mistake(part.line, f"in encoded text, {each.problem}", is_fatal=False)


def _flaws(part: Part) -> Iterator[Mistake]:
    """With the part's own lines. A fatal one makes cloud-init ignore the part."""
    if part.kind == Kind.UNSTATED:
        yield Mistake(1, _why_unknown(part.text))
    elif part.kind == Kind.JINJA:
        yield from _in_template(part.text)
    elif part.kind == Kind.JSON_PATCH:
        yield from _in_json_patch(part.text)
    elif part.kind == Kind.ARCHIVE:
        fix = "make it a list of parts, each with its content"
        yield _yaml_mistake(part.text) or Mistake(2, fix)
    elif part.kind == Kind.CLOUD_CONFIG:
        yield from _in_cloud_config(part.text)
    elif part.kind in (Kind.SCRIPT, Kind.BOOTHOOK) and _NO_BREAK in part.text:
        line = part.text.partition(_NO_BREAK)[0].count("\n") + 1
        problem = "a shell takes a no-break space for part of a word: type plain ones"
        yield Mistake(line, problem, is_fatal=False)


def _in_template(text: str) -> Iterator[Mistake]:
    output = jinja.after_statements(text.removeprefix(jinja.HEADER))
    kind, rendered = parts.kind_of(output), jinja.without_tags(text)
    if kind not in RENDERED_BY_JINJA:
        yield Mistake(text.removesuffix(output).count("\n") + 1, f"after {jinja.HEADER}, {_START}")
    elif mistake := jinja.syntax_mistake(text):
        yield mistake
    elif kind == Kind.CLOUD_CONFIG and (mistake := _yaml_mistake(rendered)):
        doubt = f"unless a jinja tag mends this, cloud-init would ignore it all: {mistake.problem}"
        yield mistake if rendered == text else Mistake(mistake.line, doubt, is_fatal=False)


def _why_unknown(text: str) -> str:
    signs = {sign: f"it is {what}, so set raw: true" for what, sign in _OTHER_SYSTEMS.items()}
    causes = (why for sign, why in (signs | _SIGNS).items() if re.search(sign, text, re.MULTILINE))
    return next(causes, f"{_START}, or set raw: true if it is not for cloud-init")


def _in_json_patch(text: str) -> Iterator[Mistake]:
    patch = text.removeprefix(parts.FIRST_LINES[Kind.JSON_PATCH])
    try:
        if not isinstance(json.loads(code(patch, Values({n: ["x"] for n in NAMES}))), list):
            yield Mistake(2, "make it a list of JSON Patch operations")
    except json.JSONDecodeError as error:
        yield Mistake(error.lineno, f"fix its JSON ({error.msg})")


def _in_cloud_config(text: str) -> Iterator[Mistake]:
    if mistake := _yaml_mistake(text):
        yield mistake
    elif not isinstance(root := yaml.compose(masked(text), yaml.SafeLoader), yaml.MappingNode):
        yield Mistake(2, "give it keys, such as runcmd")
    else:
        for key in COMMAND_KEYS:
            for command in items_of(keys_of(root).get(key)):
                if isinstance(command, yaml.MappingNode):
                    problem = f"a colon makes this a mapping, so all of {key} would fail: quote it"
                    yield Mistake(command.start_mark.line + 1, problem, is_fatal=False)


def _one_document(text: str, loader: Any) -> list[object]:
    return [yaml.load(text, loader)]


def _yaml_mistake(
    text: str, read: Callable[[str, Any], Iterable[object]] = _one_document
) -> Mistake | None:
    try:
        list(read(masked(text), yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # The parser often notices a line late.
        near = "\n".join(text.split("\n")[max(line - 2, 0) : line])
        # What the error quotes, such as an alias or a tag, may be a password.
        problem = re.sub(r"""(, but .*|:? ['"].*)""", "", error.problem or "")
        if "\t" in near:
            problem = "indent with spaces, not tabs"
        elif _NO_BREAK in near:
            problem = "it has a no-break space; type a plain one"
        return Mistake(line, f"fix its YAML ({problem})")
    except yaml.reader.ReaderError as error:
        return Mistake(text.count("\n", 0, error.position) + 1, "remove the control character")
    except (ValueError, KeyError, AttributeError):
        return Mistake(1, "fix its YAML (quote what looks like a date or a number, and is none)")
    return None
