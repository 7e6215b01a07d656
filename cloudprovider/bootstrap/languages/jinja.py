"""Jinja templates, which cloud-init renders in the guest before it reads the result."""

import re
from collections.abc import Mapping

import jinja2

from cloudprovider.bootstrap.languages.text import Language, code
from cloudprovider.bootstrap.placeholders import PLACEHOLDER, Mistake, Values

HEADER = "## template: jinja"

_STATEMENT = r"\{%(?:(?!%\}).)*%\}|(?<!\$)\{#(?:(?!#\}).)*#\}"
_TAG = re.compile(rf"\{{\{{.*?\}}\}}|{_STATEMENT}", re.DOTALL)
_LINES_OF_STATEMENTS = re.compile(rf"^(?:[ \t]*(?:{_STATEMENT})\s*\n)+(?=( *))", re.M | re.S)
_RAW = r"\{%[-+]? *raw *-?%\}.*?\{%[-+]? *endraw *[-+]?%\}"
_HIDDEN = re.compile(r" *#hotnode_line(\d+)_\n|hotnode_tag(\d+)_")


def after_statements(text: str) -> str:
    """The text from where its output begins."""
    text = text.lstrip()
    statements = _LINES_OF_STATEMENTS.match(text)
    return text[statements.end() :] if statements else text


def syntax_mistake(text: str) -> Mistake | None:
    """It only parses: what a template gives depends on the guest."""
    try:
        jinja2.Environment(extensions=["jinja2.ext.do"]).parse(PLACEHOLDER.sub("x", text))
    except jinja2.TemplateSyntaxError as error:
        # What the error quotes of the file may be a password.
        problem = re.split(r"""[.,]| ['"]""", error.message or "")[0].lower()
        end = re.search(r"needs to be closed is '(\w+)'", error.message or "")
        hint = f"; is an {{% end{end[1]} %}} missing?" if end else ""
        return Mistake(error.lineno, f"fix its jinja ({problem}{hint})")
    return None


def without_tags(text: str) -> str:
    """Roughly what it renders as, on the same lines: an expression is a word, unless alone."""

    def stand_in(tag: re.Match[str]) -> str:
        return ("\0" if tag[0].startswith("{{") else "\1") + "\n" * tag[0].count("\n")

    marked = re.sub(r"(?m)^[ \t]*[\0\1][ \t\0\1]*$", "", _TAG.sub(stand_in, text))
    return marked.replace("\0", "x").replace("\1", "")


def around(language: Language, text: str, values: Values) -> str:
    """Tags are hidden from `language`: a line of them as a comment, and any other as a word."""
    tags: list[str] = []

    def hide(tag: re.Match[str]) -> str:
        tags.append(_TAG.sub(lambda each: _filled(each[0], values), tag[0]))
        number = len(tags)
        return f"{tag[1]}#hotnode_line{number}_\n" if tag.groups() else f"hotnode_tag{number}_"

    filled = language(_TAG.sub(hide, _LINES_OF_STATEMENTS.sub(hide, text)), values)
    return _HIDDEN.sub(lambda hidden: tags[int(hidden[1] or hidden[2]) - 1], filled)


def _filled(tag: str, values: Values) -> str:
    return tag if tag.startswith("{#") else code(tag, values)


def template_of(text: str) -> str:
    """A template that renders as this text."""
    return f"{HEADER}\n" + re.sub(r"\{[{%#]", lambda opening: f'{{{{ "{opening[0]}" }}}}', text)


def with_variables(template: str, variables: Mapping[str, str]) -> str:
    """Replace each stand-in that is outside tags, where jinja would not render another."""
    pattern = "|".join([_RAW, _TAG.pattern, *map(re.escape, variables)])
    return re.sub(pattern, lambda match: variables.get(match[0], match[0]), template, flags=re.S)
