"""Fills the placeholders in a user's file, for one machine."""

from dataclasses import dataclass, replace
from functools import partial

from cloudprovider.bootstrap import parts
from cloudprovider.bootstrap.languages import jinja
from cloudprovider.bootstrap.languages.cloud_config import cloud_config, json_patch
from cloudprovider.bootstrap.languages.shell import any_file, by_content
from cloudprovider.bootstrap.languages.text import Language, bare, code, plain, urls
from cloudprovider.bootstrap.languages.yaml_text import by_name, yaml_text
from cloudprovider.bootstrap.parts import FIRST_LINES, Kind, Part
from cloudprovider.bootstrap.placeholders import LATE_NAME, LATE_PROVIDER_ID, PLACEHOLDER, Values
from cloudprovider.sdk import MisconfiguredError

RENDERED_BY_JINJA = Kind.CLOUD_CONFIG, Kind.SCRIPT, Kind.BOOTHOOK

_LANGUAGES: dict[str, Language] = {
    Kind.CLOUD_CONFIG: cloud_config,
    Kind.JSON_PATCH: json_patch,
    Kind.INCLUDE: urls,
    Kind.INCLUDE_ONCE: urls,
    Kind.PART_HANDLER: code,
    Kind.NODE_CONFIG: yaml_text,
}
_SHEBANG = "#!/bin/sh\n"
_LATE = LATE_NAME, LATE_PROVIDER_ID


@dataclass(frozen=True)
class Filler:
    values: Values
    variables: tuple[str, str] | None = None
    """`Shape.identity_template`"""

    def parts_of(self, text: str) -> list[Part]:
        return [self.part(part) for part in parts.split(text)]

    def part(self, part: Part) -> Part:
        if part.is_binary:
            return part
        values = self._without_late_flag() if part.kind == Kind.NODE_CONFIG else self.values
        filled = replace(
            part,
            text=_language_of(part.kind, part.text)(part.text, values),
            headers=tuple((name, bare(value, values)) for name, value in part.headers),
        )
        if self.variables and _has_stand_ins(filled.text):
            filled = _left_to_jinja(filled, dict(zip(_LATE, self.variables, strict=True)))
        _refuse_stand_ins(part, filled.text + str(filled.headers))
        return filled

    def raw(self, name: str, text: str) -> str:
        """For a file that goes alone, to a guest that may have neither cloud-init nor a shell."""
        if not PLACEHOLDER.search(text):
            return text
        if parts.kind_of(text) or parts.is_mime(text):
            alone = replace(self, values=replace(self.values, substitutions={}))
            return parts.join(alone.parts_of(text))
        filled = raw_language(name, text)(text, self._without_late_flag())
        _refuse_stand_ins(Part(Kind.UNSTATED, text), filled)
        return filled

    def _without_late_flag(self) -> Values:
        """On a cloud, nodeadm and its like find the provider ID by themselves."""
        flags = [flag for flag in self.values.words["kubeletArgs"] if not _has_stand_ins(flag)]
        words = {**self.values.words, "kubeletArgs": flags}
        return replace(self.values, words=words, substitutions={})


def raw_language(name: str, text: str) -> Language:
    if (language := by_name(name.lower(), text)) is not any_file:
        return language
    is_toml = any(line.startswith("[") for line in text.split("\n"))
    return code if is_toml else yaml_text


def _language_of(kind: str, text: str) -> Language:
    if kind == Kind.JINJA:
        return _template
    if kind == Kind.BOOTHOOK or kind.startswith(Kind.SCRIPT):
        return partial(_script, FIRST_LINES[Kind.BOOTHOOK] + "\n" if kind == Kind.BOOTHOOK else "")
    return _LANGUAGES.get(kind, plain)


def _script(header: str, text: str, values: Values) -> str:
    """cloud-init executes the file, which fails unless it starts with an interpreter's name."""
    script = text.removeprefix(header.strip()).lstrip()
    script = script if script.startswith("#!") else _SHEBANG + script
    return header + by_content("", script)(script, values)


def _template(text: str, values: Values) -> str:
    body = text.removeprefix(jinja.HEADER).lstrip()
    output = jinja.after_statements(body)
    language = _language_of(parts.kind_of(output) or "", output)
    statements = jinja.around(plain, body.removesuffix(output), values)
    return f"{jinja.HEADER}\n{statements}{jinja.around(language, output, values)}"


def _has_stand_ins(text: str) -> bool:
    return any(stand_in in text for stand_in in _LATE)


def _left_to_jinja(part: Part, variables: dict[str, str]) -> Part:
    if part.kind in RENDERED_BY_JINJA:
        header = "" if parts.kind_of(part.text) else FIRST_LINES[Kind(part.kind)] + "\n"
        part = replace(part, kind=Kind.JINJA, text=jinja.template_of(header + part.text))
    if part.kind == Kind.JINJA:
        part = replace(part, text=jinja.with_variables(part.text, variables))
    return part


def _refuse_stand_ins(part: Part, filled: str) -> None:
    if not _has_stand_ins(filled):
        return
    culprits = {"name"} if LATE_NAME in filled else {"providerID", "kubeletArgs"}
    first = next((each for each in PLACEHOLDER.finditer(part.text) if each[1] in culprits), None)
    line = part.line + (part.text.count("\n", 0, first.start()) if first else 0)
    raise MisconfiguredError(
        f"line {part.line if part.is_encoded else line}: this backend picks a machine's name and "
        "provider ID at launch, and nothing in the guest would fill them in here: use them only "
        "in a shell script that cloud-init runs, outside single quotes and jinja tags, or let the "
        "guest find them itself"
    )
